"""A function's graph, checked and completed: givens put in, default updates added, dtypes settled."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from labgraph.control import scan_updates, stabilize, verify
from labgraph.graph.diagnostics import Diagnostic, Fix, Kind, notes_at
from labgraph.graph.errors import GraphError, GraphWarning, MissingInputError
from labgraph.graph.nodes import STEP_ONLY, Constant, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.source import source_of
from labgraph.graph.traversal import leaves, placeholder, substitute
from labgraph.graph.types import DTYPES, Array
from labgraph.runtime.garbage import collect_if_due
from labgraph.tensor.elementwise import Cast
from labgraph.tensor.inputs import as_variable, settle
from labgraph.tensor.shared import Shared

# Each gives default updates for variables that a graph does not read, such as a layer's moving averages.
update_finders: list[Callable[[Sequence[Variable]], Mapping[Shared, Variable]]] = []


@dataclass(eq=False)
class Definition:
    """What a function computes, as the user wrote it. `shared` starts with the updated variables."""

    inputs: list[Variable]
    outputs: list[Variable]
    targets: list[Shared]
    new_values: list[Variable]
    shared: list[Shared]

    @property
    def leaves(self) -> list[Variable]:
        """The variables that a call gives values to, in order."""
        return [*self.inputs, *self.shared]

    @property
    def results(self) -> list[Variable]:
        """The outputs, then the new value of each target."""
        return [*self.outputs, *self.new_values]

    @cached_property
    def stable(self) -> list[Variable]:
        """The results after the stabilising rewrites: what every mode computes."""
        return list(stabilize(self.results))

    def verify(self, values: Sequence[Array]) -> None:
        """Raise the error that these leaf values' shapes prove, if any."""
        verify(self.results, dict(zip(self.leaves, values, strict=True)))


def define(
    inputs: Sequence[Variable],
    outputs: Sequence[Any],
    updates: Any,
    givens: Any,
    no_default_updates: bool | Collection[Shared],
) -> Definition:
    """Check the arguments of `lg.function`, and make its graph."""
    _check_inputs(inputs)
    new_values = {}
    for target, value in as_pairs(updates, "updates"):
        if not isinstance(target, Shared):
            raise GraphError(f"only a shared variable can be updated, and {_called(target)} is not one")
        if target in new_values:
            raise GraphError(f"{_called(target)} is updated twice; write one expression for its new value")
        new_values[target] = fitted(value, target, "update")
    # An input may be a computed variable: the graph is then cut there.
    cuts = {v: placeholder(v, v.type._replace(weak=False)) for v in inputs if v.owner is not None}
    replacements = {**cuts, **_replacements(givens, inputs, cuts)}
    results = [settle(as_variable(output)) for output in outputs] + list(new_values.values())
    targets = list(new_values)
    exempt = set(no_default_updates) if not isinstance(no_default_updates, bool) else set()
    while True:
        final = substitute(results, replacements) if replacements else results
        used = leaves(final)
        settled = {*targets, *exempt}
        defaults = [(v, v.default_update) for v in used if isinstance(v, Shared) and v not in settled]
        defaults += [
            pair for find in update_finders for pair in find(final).items() if pair[0] not in settled
        ]
        added = {v: fitted(value, v, "default update") for v, value in defaults if value is not None}
        if no_default_updates is True or not added:
            break
        targets += added
        results = [*results, *added.values()]
    inputs = [cuts.get(variable, variable) for variable in inputs]
    _check_complete(used, inputs)
    collect_if_due(used)
    _warn_of_dropped_updates(final, targets)
    for target in targets:
        # Updates may reshape a state, and a checkpoint of it must still fit the same graph built again.
        if not target.deferred:
            vars(target).setdefault("first_shape", target.value.shape)
    shared = list(dict.fromkeys([*targets, *(v for v in used if isinstance(v, Shared))]))
    return Definition(inputs, final[: len(outputs)], targets, final[len(outputs) :], shared)


def _called(variable: object) -> str:
    if not isinstance(variable, Variable):
        return f"a {type(variable).__name__}"
    return f"'{variable.name}'" if variable.name else f"the unnamed {variable.type}"


def as_pairs(pairs: Any, what: str) -> list[tuple[Any, Any]]:
    """A dict, a list of pairs or None, as a list of pairs."""
    if pairs is None:
        return []
    if isinstance(pairs, Mapping):
        return list(pairs.items())
    if isinstance(pairs, Iterable) and not isinstance(pairs, Variable):
        items = list(pairs)
        if all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
            return [(variable, value) for variable, value in items]
    raise TypeError(f"{what} must be a dict, or a list of (variable, expression) pairs")


def _check_inputs(inputs: Sequence[Variable]) -> None:
    seen = set()
    for variable in inputs:
        if not isinstance(variable, Variable):
            raise TypeError(f"inputs must be variables, such as T.matrix(), not {_called(variable)}")
        if isinstance(variable, Shared | Constant):
            raise GraphError(
                f"{_called(variable)} already has a value, so it cannot be an input. Leave it out, "
                "or put an input in its place with givens="
            )
        if variable in seen:
            raise GraphError(f"{_called(variable)} is listed twice among the inputs")
        seen.add(variable)


def _check_complete(used: Sequence[Variable], inputs: Sequence[Variable]) -> None:
    taken = set(inputs)
    for variable in (*inputs, *used):
        # The Theano layer keeps Python objects in scalars, which no other maker can declare.
        if (dtype := variable.type.dtype) not in (*DTYPES, "object"):
            raise GraphError(f"{_called(variable)} is {dtype}, a dtype that labgraph does not compute in")
        if variable not in taken and not isinstance(variable, Shared | Constant):
            namesake = variable.name is not None and variable.name in (other.name for other in inputs)
            fix = (
                "the input of that name is another variable, so run the lines that build the graph again"
                if namesake
                else "add it to the inputs, or give it a value with givens="
            )
            if variable.of_step:
                fix = f"{STEP_ONLY}: return what you need from the step, with None for it in outputs_info"
            message = f"the graph needs {_called(variable)}, which is not an input"
            raise MissingInputError(diagnostics=[_diagnostic("shape", message, variable, "made here", fix)])


def _warn_of_dropped_updates(results: Sequence[Variable], targets: Sequence[Shared]) -> None:
    updated = set(targets)
    for variable, node in scan_updates(results).items():
        if isinstance(variable, Shared) and variable not in updated and not variable.is_random_state:
            message = f"a scan updates {_called(variable)}, but this function drops the update"
            fix = "pass the scan's second result to lg.function as updates="
            diagnostic = _diagnostic("shape", message, node.outputs[0], None, fix)
            warnings.warn(
                GraphWarning(str(diagnostic), replace(diagnostic, severity="warning")), stacklevel=5
            )


def _diagnostic(kind: Kind, message: str, guilty: Variable, label: str | None, fix: str) -> Diagnostic:
    notes = notes_at(guilty.origin, label)
    source = source_of(guilty.origin)
    return Diagnostic(
        kind, "error", message, source, None, [Fix(fix)], notes, variable=guilty, outputs=[guilty]
    )


def _replacements(
    givens: Any, inputs: Sequence[Variable], cuts: Mapping[Variable, Variable]
) -> dict[Variable, Variable]:
    replacements = {}
    taken = set(inputs)
    for variable, value in as_pairs(givens, "givens"):
        if not isinstance(variable, Variable):
            raise TypeError(f"givens replace variables, not {_called(variable)}")
        if variable in taken:
            raise GraphError(f"{_called(variable)} is both an input and replaced by givens; choose one")
        replacements[variable] = fitted(value, variable, "replacement in givens")
    return dict(zip(replacements, substitute(list(replacements.values()), cuts), strict=True))


def fitted(value: Any, target: Variable, role: str) -> Variable:
    """The value in the target's dtype, if that loses nothing that the user chose."""
    dtype = target.type.dtype
    if type(value) is int or (type(value) is float and target.type.is_float):
        value = Constant(np.asarray(value, dtype))
    value = as_variable(value)
    if value.type.ndim != target.type.ndim:
        message = (
            f"{_called(target)} has {target.type.ndim} dimension(s) but its {role} has {value.type.ndim}"
        )
        fix = f"reshape or reduce the {role} to {target.type.ndim} dimension(s)"
        raise GraphError(diagnostics=[_diagnostic("shape", message, value, str(value.type), fix)])
    if value.type.dtype == dtype and not value.type.weak:
        return value
    adapts = target.type.is_float and (value.type.weak or not value.type.is_float)
    if not adapts and not np.can_cast(value.type.dtype, dtype):
        raise _narrowing(value, target, role)
    with inheriting(value.origin):
        return Cast(dtype)(value)


def _narrowing(value: Variable, target: Variable, role: str) -> GraphError:
    """The conflict, traced to the first operand that had the wider dtype."""
    cause = value
    while cause.owner and (wide := [v for v in cause.owner.inputs if v.type[::2] == value.type[::2]]):
        # An operand that was only widened to meet another is not the cause.
        cause = min(wide, key=lambda v: v.owner is not None and isinstance(v.owner.op, Cast))
    dtype, wider = target.type.dtype, value.dtype
    message = f"{_called(target)} is {dtype} but its {role} is {wider}"
    fix = f'make {cause.name or "that value"} {dtype}, or end the {role} with .astype("{dtype}")'
    label = f"{cause.name} is {wider}" if cause.name else f"first {wider} here"
    diagnostic = _diagnostic("dtype", message, cause, label, fix)
    notes = [*notes_at(value.origin), *diagnostic.notes] if cause is not value else diagnostic.notes
    return GraphError(diagnostics=[replace(diagnostic, notes=notes, outputs=[value])])
