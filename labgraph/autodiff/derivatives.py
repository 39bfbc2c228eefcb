"""`grad` and `jvp`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from labgraph.autodiff.backward import backpropagate
from labgraph.autodiff.fitting import spread_over
from labgraph.autodiff.stabilize import stabilize
from labgraph.graph.errors import GraphError, GraphWarning
from labgraph.graph.nodes import STEP_ONLY, Node, Variable, next_serial
from labgraph.graph.origin import inheriting
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import toposort
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.promotion import convert_for

Disconnected = Literal["raise", "warn", "ignore"]
Seeds = Sequence[tuple[Variable, Variable]]

# For the node of a gradient, the costs as they were before stabilising, so that DebugMode can check that too.
rewritten_costs: WeakKeyDictionary[Node, Sequence[Variable]] = WeakKeyDictionary()

_CALL_IT = "derivatives are of expressions, not of functions: write x = T.vector(); lg.grad(f(x), x)"


class DisconnectedInputError(GraphError):
    """A derivative was asked for with respect to a variable that the result does not use."""


class UndifferentiableError(GraphError, TypeError):
    """A derivative was asked of, or with respect to, something that has none."""


def as_variables(group: Any, subject: str) -> list[Variable]:
    """The variables in one variable, a sequence or a dict."""
    members = group.values() if isinstance(group, Mapping) else group
    several = isinstance(members, Iterable) and not hasattr(members, "ndim")
    variables: list[Any] = list(members) if several else [members]
    for variable in variables:
        if not isinstance(variable, Variable):
            fix = _CALL_IT if callable(variable) else None
            if isinstance(variable, np.ndarray) and subject == "wrt":
                fix = "make it a variable with lg.shared(array), and build the cost from that"
            raise UndifferentiableError(
                f"{subject} must hold variables, not {type(variable).__name__}", fix=fix
            )
    return variables


def as_constants(consider_constant: Any) -> list[Variable]:
    """The variables through which nothing flows, which may be None."""
    return [] if consider_constant is None else as_variables(consider_constant, "consider_constant")


def arranged_like(group: Any, results: Sequence[Any]) -> Any:
    """Results in the form of the group that they are for: one, a list, a tuple or a dict."""
    if isinstance(group, Variable):
        return results[0]
    if isinstance(group, Mapping):
        return dict(zip(group, results, strict=True))
    return tuple(results) if isinstance(group, tuple) else list(results)


def require_connected(outputs: Sequence[Variable], wrt: Sequence[Variable], policy: Disconnected) -> None:
    """Refuse integer variables and, by the policy, those that the outputs do not use."""
    if policy not in ("raise", "warn", "ignore"):
        raise GraphError(f'disconnected_inputs is "raise", "warn" or "ignore", not {policy!r}')
    for variable in wrt:
        if not variable.type.is_float:
            message = (
                f"{variable.name or 'a variable in wrt'} is {variable.type.dtype}, so it has no gradient"
            )
            raise UndifferentiableError(message, fix="declare it as a float", kind="dtype")
    if policy == "ignore":
        return
    used = {*outputs, *(variable for node in toposort(outputs) for variable in node.inputs)}
    unused = [v.name or f"wrt[{position}]" for position, v in enumerate(wrt) if v not in used]
    if unused:
        names = ", ".join(unused[:5]) + (f" and {len(unused) - 5} more" if len(unused) > 5 else "")
        fix = 'leave it out of wrt, or pass disconnected_inputs="ignore" for a gradient of zeros'
        missing = next(v for v in wrt if v not in used)
        if missing.of_step:
            fix = f"{STEP_ONLY}: differentiate by the sequence or the initial state, or call grad in the step"
        elif missing.owner is not None and not used.isdisjoint(missing.owner.inputs):
            fix = "each expression is a new variable: build the cost from this one, or index the gradient"
        error = DisconnectedInputError(f"the cost does not use {names}", fix=fix)
        if policy == "raise":
            raise error
        warnings.warn(GraphWarning(str(error)), stacklevel=4)


def pull_back(
    seeds: Seeds, wrt: Sequence[Variable], constants: Iterable[Variable] = (), guarded: bool = False
) -> list[Variable]:
    """The cotangents of `wrt` through the stabilised graph, with zeros where nothing flows."""
    outputs, cotangents = [output for output, _ in seeds], [cotangent for _, cotangent in seeds]
    constants = set(constants)

    def through(stable: Sequence[Variable], targets: Sequence[Variable]) -> dict[Variable, Variable | None]:
        results = backpropagate(zip(stable, cotangents, strict=True), targets, constants, guarded)
        return dict(zip(targets, results, strict=True))

    stable, stable_serial = stabilize(outputs, constants), next_serial()
    computed = [variable for variable in wrt if variable.owner is not None]
    is_rewritten = any(new is not old for new, old in zip(stable, outputs, strict=True))
    if not computed or not is_rewritten:
        found = through(stable, wrt)
    else:
        # Keeping an intermediate may block a rewrite, which must not cost the leaves their stability.
        found = through(stable, [variable for variable in wrt if variable.owner is None])
        found |= through(stabilize(outputs, [*constants, *computed]), computed)
    if is_rewritten:
        made = [g.owner for g in found.values() if g is not None and g.owner and g.serial > stable_serial]
        rewritten_costs.update(dict.fromkeys(made, outputs))
    return [_zeros(variable) if (result := found[variable]) is None else result for variable in wrt]


def _zeros(variable: Variable) -> Variable:
    with inheriting(variable.origin._replace(phase="backward")):
        return zeros_like(variable)


def _seed(output: Variable, value: Value) -> tuple[Variable, Variable]:
    with inheriting(output.origin._replace(phase="backward")):
        return output, spread_over(convert_for(value, output), output)


@hide_frames
def grad(
    cost: Variable | None,
    wrt: Any = None,
    consider_constant: Iterable[Variable] | None = None,
    disconnected_inputs: Disconnected = "raise",
    *,
    known_grads: Mapping[Variable, Value] | None = None,
) -> Any:
    """The gradient of a scalar cost with respect to a variable, or to each in a list, tuple or dict.

    Nothing flows through the variables in `consider_constant`. `known_grads` maps variables to
    gradients that come from elsewhere; with it, the cost may be None. A variable that the cost does
    not use is an error, unless `disconnected_inputs` is "ignore" or "warn", which give zeros.
    """
    if callable(cost):
        raise UndifferentiableError("the cost must be a variable, not a function", fix=_CALL_IT)
    if wrt is None:
        raise UndifferentiableError("grad needs wrt", fix="for every weight, pass lg.parameters(cost)")
    targets = as_variables(wrt, "wrt")
    seeds = [_seed(output, value) for output, value in (known_grads or {}).items()]
    if cost is None and not seeds:
        raise UndifferentiableError("grad needs a cost, or known_grads")
    if cost is not None:
        cost = as_variable(cost)
        if cost.ndim:
            fix = "reduce it with .sum() or .mean(), or use lg.jacobian"
            raise UndifferentiableError(f"the cost must be a scalar, not {describe(cost)}", fix=fix)
        seeds.append(_seed(cost, 1))
    require_connected([output for output, _ in seeds], targets, disconnected_inputs)
    constants = as_constants(consider_constant)
    return arranged_like(wrt, pull_back(seeds, targets, constants))


@hide_frames
def jvp(f: Any, wrt: Any, tangents: Any, disconnected_inputs: Disconnected = "raise") -> Any:
    """The derivative of `f`, one variable or several, when each of `wrt` moves along its tangent."""
    outputs, targets = as_variables(f, "f"), as_variables(wrt, "wrt")
    if isinstance(wrt, Mapping) and isinstance(tangents, Mapping):
        tangents = [tangents[key] for key in wrt]
    directions = [tangents] if isinstance(wrt, Variable) or isinstance(tangents, Variable) else list(tangents)
    if len(directions) != len(targets):
        raise GraphError(f"jvp needs one tangent for each of {len(targets)} variables, not {len(directions)}")
    require_connected(outputs, targets, disconnected_inputs)
    # The backward pass is linear in its seeds, so its own derivative is the forward one, at any seeds.
    anywhere = [_zeros(output) for output in outputs]
    pulled = pull_back(list(zip(outputs, anywhere, strict=True)), targets)
    seeds = [_seed(cotangent, direction) for cotangent, direction in zip(pulled, directions, strict=True)]
    results = backpropagate(seeds, anywhere)
    return arranged_like(f, [zero if r is None else r for r, zero in zip(results, anywhere, strict=True)])
