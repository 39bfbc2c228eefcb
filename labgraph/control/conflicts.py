"""Conflicts: states whose dtype or shape the step changes, each traced to its cause."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from labgraph.control.edits import retype_cause, retype_initial, with_shape
from labgraph.control.facts import Facts, unequal
from labgraph.control.history import PushRow
from labgraph.control.scan_op import Scan
from labgraph.control.states import holds
from labgraph.control.widening import Cause, causes_of
from labgraph.graph.diagnostics import Diagnostic, Fix, Kind, Note, notes_at
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.source import source_of
from labgraph.graph.traversal import leaves, placeholder, toposort
from labgraph.graph.types import StaticShape, TensorType, format_shape
from labgraph.tensor.elementwise import Elementwise
from labgraph.tensor.lengths import differ

_MOST_CAUSES_SHOWN = 3


class _State(NamedTuple):
    carry: Variable
    result: Variable
    # For a state with deep taps, one row of its carry, with whose shape that of the result is compared.
    row: Variable | None = None

    @property
    def name(self) -> str:
        return self.carry.name or "state"

    @property
    def start(self) -> Variable:
        return self.carry if self.row is None else self.row


def conflicts(op: Scan, facts: Facts) -> list[Diagnostic]:
    """The conflicts of a scan's own states."""
    states = list(map(_State, op.step.carries, op.step.next_carries))
    retyped = [state for state in states if state.carry.type.dtype != state.result.type.dtype]
    reshaped = [_by_row(s, facts) for s in states if unequal(facts.shape(s.carry), facts.shape(s.result))]
    found = [_dtype_conflict(op, state, _others(state, retyped, facts.retyped), facts) for state in retyped]
    facts.retyped |= {state.result: state.name for state in retyped}
    return found + [_shape_conflict(op, state, _others(state, reshaped, {}), facts) for state in reshaped]


def _by_row(state: _State, facts: Facts) -> _State:
    """A state as its user sees it: with deep taps, the step returns one row of the carry."""
    node = state.result.owner
    if node is None or not isinstance(node.op, PushRow):
        return state
    row = placeholder(state.carry, state.carry.type._replace(shape=facts.shape(state.carry)[1:]))
    return _State(state.carry, node.inputs[1], row)


def _others(state: _State, states: Sequence[_State], earlier: Mapping[Variable, str]) -> dict[Variable, str]:
    """The results of the other states in conflict. Of two that share a result, each has its own report."""
    names = {**earlier, **{other.result: other.name for other in states}}
    return {result: name for result, name in names.items() if result is not state.result}


def _diagnostic(
    kind: Kind, state: _State, message: str, guilty: Variable, path: Sequence[Variable]
) -> Diagnostic:
    message = f"state '{state.name}' {message}"
    path = (*path, state.carry)
    return Diagnostic(
        kind, "error", message, source_of(guilty.origin), state.name, variable=guilty, path=path
    )


def _consequence(diagnostic: Diagnostic, other: str) -> Diagnostic:
    assert diagnostic.variable is not None
    return replace(
        diagnostic,
        message=f"{diagnostic.message}, only because state '{other}' does",
        notes=notes_at(diagnostic.variable.origin, f"from state '{other}'"),
        fixes=[Fix(f"mend state '{other}'")],
        follows=other,
    )


def _initial_notes(state: _State, facts: Facts, label: str | None = None) -> list[Note]:
    initial = facts.outer.get(state.carry)
    return [] if initial is None else notes_at(initial.origin, label)[-1:]


def _dtype_conflict(op: Scan, state: _State, others: Mapping[Variable, str], facts: Facts) -> Diagnostic:
    own, result = state.carry.type, state.result.type
    wide = "float" if result.weak else result.dtype
    message = f"starts as {own.dtype} but {op.subject} returns {wide}"

    def is_wide(variable: Variable) -> bool:
        return variable.type.is_float == result.is_float and not holds(own, variable.type)

    causes = causes_of([state.result], is_wide, op.step, facts, others)
    direct = [cause for cause in causes if cause.root not in others]
    first = (direct or causes)[0]
    diagnostic = _diagnostic("dtype", state, message, first.guilty, first.path)
    if not direct:
        return _consequence(diagnostic, others[first.root])
    notes = [
        note for cause in direct[:_MOST_CAUSES_SHOWN] for note in _cause_notes(cause, wide, cause is first)
    ]
    if _is_odd_one_out(op, own, facts):
        notes += _initial_notes(state, facts)
        fixes = [retype_initial(state.carry, facts, "floatX" if result.weak else result.dtype)]
    else:
        fixes = list(dict.fromkeys(retype_cause(cause, own.dtype) for cause in direct))
    return replace(diagnostic, notes=notes, fixes=fixes)


def _cause_notes(cause: Cause, wide: str, first: bool) -> list[Note]:
    label = f"{'first' if first else 'also'} {wide} here"
    if cause.subject is not None:
        label += f", because {cause.subject} is {wide}"
    return [*notes_at(cause.guilty.origin, label), *map(Note, cause.definition())]


def _is_odd_one_out(op: Scan, own: TensorType, facts: Facts) -> bool:
    """Whether the initial state is what to change: it is an integer, or nothing else has its precision."""
    if not own.is_float:
        return True
    carries = set(op.step.carries)
    # Outside the loop too: a float64 sequence may be float32 data that met one stray weight.
    read = [facts.outer.get(leaf, leaf) for leaf in leaves(op.step.outputs) if leaf not in carries]
    data = [leaf for leaf in leaves(read) if leaf.ndim or not isinstance(leaf, Constant)]
    floats = {leaf.type.dtype for leaf in data if leaf.type.is_float and not leaf.type.weak}
    return floats == {"float64"} and any(leaf.type.dtype == "float64" for leaf in op.step.sequences)


class _Growth:
    """Follows the lengths that a step's result has and its state lacks."""

    def __init__(self, state: _State, facts: Facts) -> None:
        self.facts = facts
        self.before, self.after = facts.shape(state.start), facts.shape(state.result)
        same_rank = len(self.before) == len(self.after)
        pairs = enumerate(zip(self.before, self.after, strict=False))
        self.axes = [axis for axis, pair in pairs if same_rank and differ(*pair)]
        self.from_state = {state.carry}
        for node in toposort([state.result]):
            if not self.from_state.isdisjoint(node.inputs):
                self.from_state.update(node.outputs)

    def shows_in(self, variable: Variable) -> bool:
        """Whether a variable has the wrong rank or length already."""
        shape = self.facts.shape(variable)
        if not self.axes:
            grown = len(self.after) > len(self.before)
            return (
                len(shape) > len(self.before)
                if grown
                else 0 < len(shape) < len(self.before) or shape == self.after
            )
        aligned = len(shape) == len(self.after) and any(shape[axis] == self.after[axis] for axis in self.axes)
        return aligned or any(
            shape.count(self.after[a]) > self.before.count(self.after[a]) for a in self.axes
        )

    def supplies(self, variable: Variable) -> bool:
        """Whether the wrong rank or length may come from a variable."""
        shape = self.facts.shape(variable)
        return any(self.after[axis] in shape for axis in self.axes) if self.axes else self.shows_in(variable)

    def to_guilty(self, result: Variable, others: Mapping[Variable, str]) -> list[Variable]:
        """From the result back to the first variable on the state's way that is wrong."""
        path = [result]
        while path[-1] not in others and (node := path[-1].owner) is not None:
            earlier = [v for v in node.inputs if v in self.from_state and v.owner and self.shows_in(v)]
            if not earlier:
                break
            path.append(min(earlier, key=others.__contains__))
        return path

    def to_root(self, guilty: Variable, others: Mapping[Variable, str]) -> list[Variable]:
        """From the guilty variable's operand back to what first had the wrong length."""
        path: dict[Variable, None] = {}
        variable = guilty
        while variable not in others:
            sources = [v for v in self.facts.sources(variable) if v not in self.from_state and v not in path]
            candidates = [v for v in sources if self.shows_in(v)] or [v for v in sources if self.supplies(v)]
            if not candidates:
                break
            variable = min(candidates, key=others.__contains__)
            path[variable] = None
        return list(path)


def _shape_conflict(op: Scan, state: _State, others: Mapping[Variable, str], facts: Facts) -> Diagnostic:
    growth = _Growth(state, facts)
    before, after = format_shape(growth.before), format_shape(growth.after)
    way = growth.to_guilty(state.result, others)
    upstream = growth.to_root(way[-1], others)
    path = [*reversed(upstream), *reversed(way)]
    guilty = way[-2] if way[-1] in others else way[-1]
    inner = way[-1].owner
    grew = (
        inner is not None and isinstance(inner.op, Elementwise) and _broadcasts(growth.before, growth.after)
    )
    message = f"starts with shape {before} but {op.subject} returns {after}"
    diagnostic = _diagnostic("broadcast" if grew else "shape", state, message, guilty, path)
    if path[0] in others:
        return _consequence(diagnostic, others[path[0]])
    label = f"{'broadcast to' if grew else 'first'} {format_shape(facts.shape(guilty))} here"
    root = path[0] if upstream else None
    if root is not None and (root.name or root.owner is None):
        label += f", because {root.name or 'an operand'} is {format_shape(facts.shape(root))}"
    notes = notes_at(guilty.origin, label) + ([] if root is None else notes_at(root.origin)[-1:])
    if not grew and (place := _misplaced(op, state, facts)) is not None:
        fix = Fix(
            f"return the results in the order of outputs_info: result {place} has the shape of the state"
        )
    elif grew:
        fix = with_shape(state.start, state.result, facts)
    else:
        fix = Fix(
            f"make {op.subject} return shape {before}, or start '{state.name}' with the shape that it keeps"
        )
    return replace(diagnostic, notes=notes + _initial_notes(state, facts), fixes=[fix])


def _misplaced(op: Scan, state: _State, facts: Facts) -> str | None:
    """A plain output that fits a state, and lies on the way from it to the result returned in its place."""
    shape, fed_back = facts.shape(state.start), set(op.step.next_carries)
    used = {variable for node in toposort([state.result]) for variable in node.inputs if variable.owner}
    for position, other in enumerate(op.step.stacks):
        fits = None not in shape and facts.shape(other) == shape
        if fits and other in used and other not in fed_back and state.carry in set(leaves([other])):
            return f"'{other.name}'" if other.name else str(position)
    return None


def _broadcasts(before: StaticShape, after: StaticShape) -> bool:
    pairs = zip(reversed(before), reversed(after), strict=False)
    return len(before) <= len(after) and all(a == 1 or not differ(a, b) for a, b in pairs)
