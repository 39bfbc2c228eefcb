"""`theano.gradient`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from labgraph import autodiff, control
from labgraph.autodiff.derivatives import (
    DisconnectedInputError,
    arranged_like,
    as_constants,
    as_variables,
    require_connected,
)
from labgraph.autodiff.fitting import spread_over
from labgraph.autodiff.overrides import stop_gradient
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import placeholder, toposort
from labgraph.tensor.arithmetic import add
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.inputs import as_variable, settle
from labgraph.tensor.promotion import Cast, as_float, convert_for
from labgraph.theano.absent import DisconnectedType, NullType, NullTypeGradError
from labgraph.theano.connections import connected
from labgraph.theano.protocol import moving_forwards
from labgraph.theano.usage import count_as_used
from labgraph.theano.walks import ancestors


@hide_frames
def grad(
    cost: Variable | None,
    wrt: Any,
    consider_constant: Iterable[Variable] | None = None,
    disconnected_inputs: Any = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, Any] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Any:
    """`lg.grad`, which here also takes integer variables, and may give None for an unused one."""
    if return_disconnected not in ("zero", "None", "Disconnected"):
        raise ValueError(
            f"return_disconnected is 'zero', 'None' or 'Disconnected', not {return_disconnected!r}"
        )
    targets = as_variables(wrt, "wrt")
    constants = as_constants(consider_constant)
    seeds = _seeds(cost, known_grads or {})
    outputs = [*seeds, *([] if cost is None or cost in (known_grads or ()) else [as_variable(cost)])]
    count_as_used([*outputs, *seeds.values(), *targets])
    used = connected(outputs)
    unused = [x for x in targets if x not in used]
    _report_unused([] if unused and _has_gradients(outputs) else unused, disconnected_inputs)
    has_cost = len(outputs) > len(seeds)
    try:
        results = _gradients(cost if has_cost else None, seeds, targets, constants)
    except NullTypeGradError as error:
        if null_gradients != "return":
            raise
        if len(targets) == 1:
            return arranged_like(wrt, [NullType(error.args[0])()])
        options = constants, "ignore", add_names, known_grads, return_disconnected, null_gradients
        return arranged_like(wrt, [grad(cost, x, *options) for x in targets])
    for x, result in zip(targets, results, strict=True):
        if result.owner and result.origin.phase == "backward":
            # Programs compare the two types, and ours may have declared more lengths or fewer.
            result.type = result.type._replace(shape=x.type.shape)
            if add_names and x.declared_name and isinstance(cost, Variable) and cost.declared_name:
                result.name = f"(d{cost.declared_name}/d{x.declared_name})"
    if return_disconnected == "zero":
        return arranged_like(wrt, results)
    absent = None if return_disconnected == "None" else DisconnectedType()()
    return arranged_like(wrt, [g if x in used else absent for x, g in zip(targets, results, strict=True)])


def _seeds(cost: Any, known_grads: Mapping[Variable, Any]) -> dict[Variable, Any]:
    kinds = {variable: getattr(gradient, "type", None) for variable, gradient in known_grads.items()}
    if cost is None and not known_grads:
        raise TypeError("grad needs a cost, or known_grads")
    for kind in kinds.values():
        if isinstance(kind, NullType):
            raise NullTypeGradError(kind.why_null)
    return {x: g for x, g in known_grads.items() if not isinstance(kinds[x], DisconnectedType)}


def _has_gradients(outputs: Sequence[Variable]) -> bool:
    """A derivative may lose a variable that Theano's kept, so that one of it is zero here but no error."""
    return any(x.origin.phase == "backward" for x in ancestors(outputs))


def _report_unused(unused: Sequence[Variable], policy: Any) -> None:
    require_connected([], [placeholder(x, x.type._replace(dtype="float64")) for x in unused], policy)


def _gradients(
    cost: Any, seeds: Mapping[Variable, Any], targets: Sequence[Variable], constants: Sequence[Variable]
) -> list[Variable]:
    """An integer's gradient is the sum of those of its conversions to floats, and of its own seed."""
    floats = {x: g for x, g in seeds.items() if x.type.is_float}
    parts: dict[Variable, list[Variable]] = {x: [x] if x.type.is_float else [] for x in targets}
    outputs = [*floats, *([] if cost is None else [as_variable(cost)])]
    for node in toposort(outputs) if not all(parts.values()) else ():
        x = node.inputs[0] if isinstance(node.op, Cast) and node.out.type.is_float else None
        if x is not None and x in parts and not x.type.is_float:
            parts[x].append(node.out)
    every = [part for group in parts.values() for part in group]
    # In Theano a known gradient replaces what would flow into its variable. So a twin takes the seed.
    inner = {x for node in toposort(outputs) for x in node.inputs if x in floats} if floats else set()
    known = {_twin(x) if x in inner else x: g for x, g in floats.items()}
    found = autodiff.grad(cost, every, [*constants, *inner], "ignore", known_grads=known) if outputs else []
    gradients = dict(zip(every, found or map(zeros_like, every), strict=True))
    gradients |= {x: spread_over(convert_for(floats[x], x), x) for x in inner if x in gradients}
    results = []
    for x in targets:
        terms = [gradients[part] for part in parts[x]]
        if not x.type.is_float:
            own = seeds.get(x, 1.0 if x is cost else None)
            terms += [] if own is None else [as_float(own)]
        results.append(settle(reduce(add, terms)) if terms else zeros_like(x, "floatX"))
    return results


def _twin(x: Variable) -> Variable:
    if x.owner is None:
        return stop_gradient(x)
    with inheriting(x.origin):
        return Node(x.owner.op, x.owner.inputs).outputs[x.index]


def _listed(group: Any) -> list[Any]:
    return list(group) if isinstance(group, list | tuple) else [group]


@hide_frames
def Lop(
    f: Any, wrt: Any, eval_points: Any, consider_constant: Any = None, disconnected_inputs: str = "raise"
) -> Any:
    """The product of `eval_points` with the Jacobian of `f`."""
    # Through copies, each output adds its part even where another is computed from it.
    known = {output.copy(): point for output, point in zip(_listed(f), _listed(eval_points), strict=True)}
    return grad(None, wrt, consider_constant, disconnected_inputs, known_grads=known)


@hide_frames
def Rop(
    f: Any, wrt: Any, eval_points: Any, disconnected_outputs: str = "raise", return_disconnected: str = "zero"
) -> Any:
    """The product of the Jacobian of `f` with `eval_points`."""
    pairs = list(zip(as_variables(wrt, "wrt"), map(as_variable, _listed(eval_points)), strict=True))
    for x, point in pairs:
        if x.ndim != point.ndim:
            raise ValueError(f"Rop cannot move {x!r} along {point!r}: their ranks differ")
    pairs = [(x, point) for x, point in pairs if x.type.is_float]
    outputs, targets = as_variables(f, "f"), [x for x, _ in pairs]
    points = [point for _, point in pairs]
    count_as_used([*outputs, *targets, *_listed(eval_points)])
    token = moving_forwards.set(True)
    try:
        results = autodiff.jvp(list(map(as_float, outputs)), targets, points, "ignore")
    finally:
        moving_forwards.reset(token)
    for position, output in enumerate(outputs):
        if connected([output]).isdisjoint(as_variables(wrt, "wrt")) and not _has_gradients([output]):
            message = f"{output.name or f'f[{position}]'} uses none of wrt"
            if disconnected_outputs == "raise":
                raise DisconnectedInputError(message, fix='pass disconnected_outputs="ignore" for zeros')
            if disconnected_outputs == "warn":
                warnings.warn(message, stacklevel=3)
            if return_disconnected.lower() != "zero":
                results[position] = None if return_disconnected.lower() == "none" else DisconnectedType()()
    return arranged_like(f, results)


@hide_frames
def jacobian(
    expression: Variable, wrt: Any, consider_constant: Any = None, disconnected_inputs: Any = "raise"
) -> Any:
    """`lg.jacobian`."""
    count_as_used([expression, *as_variables(wrt, "wrt")])
    return control.jacobian(expression, wrt, consider_constant, disconnected_inputs)


@hide_frames
def hessian(
    cost: Variable, wrt: Any, consider_constant: Any = None, disconnected_inputs: Any = "raise"
) -> Any:
    """`lg.hessian`."""
    count_as_used([cost, *as_variables(wrt, "wrt")])
    return control.hessian(cost, wrt, consider_constant, disconnected_inputs)


def format_as(use_list: bool, use_tuple: bool, outputs: Any) -> Any:
    """The outputs as a list, as a tuple, or the only one by itself."""
    listed = _listed(outputs)
    return listed if use_list else tuple(listed) if use_tuple else listed[0]


def subgraph_grad(
    wrt: list[Variable], end: list[Variable], start: Any = None, cost: Any = None, details: bool = False
) -> tuple[Any, ...]:
    """The gradients of `wrt` and of `end`, from a cost and known gradients, going no further than `end`."""
    targets = [*wrt, *end]
    of_start = grad(None, targets, end, "ignore", known_grads=start) if start else None
    of_cost = None if cost is None else grad(cost, targets, end, "ignore")
    if not (parts := [part for part in (of_start, of_cost) if part is not None]):
        raise TypeError("subgraph_grad needs a cost, or start")
    total = [reduce(add, terms) for terms in zip(*parts, strict=True)]
    return (total[: len(wrt)], total[len(wrt) :], of_start, of_cost)[: 4 if details else 2]
