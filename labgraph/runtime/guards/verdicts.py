"""The last word on a call whose flag has tripped, and its report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labgraph.control.scan_op import Scan
from labgraph.graph.diagnostics import notes_at
from labgraph.graph.limits import check_memory
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.source import source_of
from labgraph.graph.traversal import leaves
from labgraph.graph.types import Array
from labgraph.runtime.arrays import first_index, to_host
from labgraph.runtime.definition import Definition
from labgraph.runtime.guards.births import Birth, Search
from labgraph.runtime.guards.checks import Checked, threshold
from labgraph.runtime.guards.dependence import Dependence, is_pointwise
from labgraph.runtime.guards.flow import Flow
from labgraph.runtime.guards.hints import ROUNDING, TOO_LARGE, UNREPLAYED, hint
from labgraph.runtime.guards.report import Kind, Phase, Report
from labgraph.runtime.guards.steps import Level, written_levels
from labgraph.runtime.modes import BIG, Action, NanGuardMode
from labgraph.runtime.program import Outcome, Program
from labgraph.runtime.replay import Recording, scan_name
from labgraph.tensor.shared import Shared, parameters

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function

NON_FINITE = NanGuardMode(big_is_error=False)


def may_have_tripped(program: Program, outcome: Outcome, mode: NanGuardMode) -> bool:
    """Whether NanGuardMode's checks call for a replay."""
    allowed = threshold(mode, program.variant.exact)
    pairs = zip(program.keys, outcome.readings, strict=True)
    return not all(reading <= allowed for key, reading in pairs if isinstance(key, Checked))


def mode_report(function: Function, values: Sequence[Any], mode: NanGuardMode) -> Report | None:
    """The report of the first value that the mode forbids, or None after a false alarm."""
    definition = function.definition
    try:
        recording = _replay(function, values, mode)
    except MemoryError as error:
        raise MemoryError(f"NanGuardMode saw a suspect value, but cannot replay the call: {error}") from None
    seeds = {v: np.broadcast_to(True, recording[v].shape) for v in definition.stable}
    search = Search(Flow(definition.stable, mode.limit), len(definition.outputs), mode, everywhere=True)
    used = set(leaves(definition.stable))
    birth = search.run(recording, [leaf for leaf in definition.leaves if leaf in used], seeds)
    return None if birth is None else _explained(function, values, birth, mode.action)


def update_report(
    function: Function, values: Sequence[Any], outcome: Outcome, action: Action, may_replay: bool
) -> Report | None:
    """The report of an update that turns a finite element into NaN or inf, or None if there is none."""
    definition = function.definition
    olds = values[len(definition.inputs) :]
    spoiled = {}
    for position, (old, new) in enumerate(zip(olds, outcome.new_values, strict=False)):
        if new.dtype.kind == "f" and (where := _spoiled(to_host(old), to_host(new))).any():
            spoiled[position] = where
    if not spoiled:
        return None
    birth, excuse = None, ROUNDING if may_replay else UNREPLAYED
    try:
        if may_replay:
            birth = _birth_of_spoiled(definition, _replay(function, values, NON_FINITE), spoiled)
    except MemoryError:
        excuse = TOO_LARGE
    if birth:
        report = _explained(function, values, birth, action)
    else:
        position, where = next(iter(spoiled.items()))
        result = definition.stable[len(definition.outputs) + position]
        index = first_index(where)
        value = float(to_host(outcome.new_values[position])[index])
        report = _bare(function, values, result, "update", index, value, action)
        report.traced = False
        report.hint = "the update is a constant." if result.owner is None else excuse
    report.spoiled = tuple(definition.targets[position].name or "an unnamed variable" for position in spoiled)
    return report


def _birth_of_spoiled(
    definition: Definition, recording: Recording, spoiled: dict[int, Array]
) -> Birth | None:
    seeds: dict[Variable, Array] = {}
    for position, where in spoiled.items():
        result = definition.stable[len(definition.outputs) + position]
        if recording[result].shape == where.shape:
            seeds[result] = np.asarray(where & ~np.isfinite(recording[result]) | seeds.get(result, False))
    flow = Flow(definition.stable, BIG)
    # A mask is blamed only if nothing else can be.
    for excusing in (True, False):
        search = Search(flow, len(definition.outputs), NON_FINITE, False, excusing)
        if birth := search.run(recording, definition.leaves, seeds):
            return birth
    return None


def _spoiled(old: Array, new: Array) -> Array:
    """A value of another shape has no old elements to compare, so it is spoiled if it holds more bad ones."""
    bad, was_bad = ~np.isfinite(new), ~np.isfinite(old)
    return np.asarray(bad & (~was_bad if old.shape == new.shape else bad.sum() > was_bad.sum()))


def _replay(function: Function, values: Sequence[Any], mode: NanGuardMode) -> Recording:
    definition = function.definition
    given = dict(zip(definition.leaves, map(to_host, values), strict=True))
    return Recording.of(definition.stable, given, mode.limit)


def _bare(
    function: Function,
    values: Sequence[Any],
    variable: Variable,
    phase: Phase,
    index: tuple[int, ...],
    value: float,
    action: Action,
) -> Report:
    """A report with all that needs no replay."""
    kind: Kind = "nan" if np.isnan(value) else "inf" if np.isinf(value) else "big"
    names = dict(zip(function.inputs, function.input_names, strict=True))
    report = Report(kind, "constant", source_of(variable.origin), phase, index, value)
    if node := variable.owner:
        report.op, report.inner_op = node.origin.differentiated or node.op.label, node.op.label
    elif variable in names:
        report.op = f"input '{names[variable]}'"
    elif isinstance(variable, Shared):
        report.op = f"shared variable '{variable.name or '?'}'"
    report.inputs = {name: _kept(argument) for name, argument in zip(names.values(), values, strict=False)}
    # One line of the user's may stand for all the layers of a model.
    label = f"in {'/'.join(variable.origin.groups)}" if variable.origin.groups else ""
    report.notes = tuple(notes_at(variable.origin, label if node else None))
    report.action, report.variable, report.function = action, variable, function
    return report


def _kept(argument: Any) -> Array:
    """A copy of an argument, which its caller may fill again, unless there is no room for one."""
    try:
        check_memory(argument.nbytes)
    except MemoryError:
        return to_host(argument)
    return to_host(argument).copy()


def _explained(function: Function, values: Sequence[Any], birth: Birth, action: Action) -> Report:
    value = float(birth.recording[birth.variable][birth.index])
    report = _bare(function, values, birth.variable, birth.phase, birth.index, value, action)
    report.operands = _operands(birth.variable.owner, birth) if birth.variable.owner else ()
    levels = written_levels(birth.levels)
    report.path = tuple((scan_name(level.node), level.step) for level in levels)
    report.states = _states(levels[-1]) if levels else {}
    # An optimiser's state grows with the weights, which are the better thing to name.
    weights = parameters(function.outputs) or function.shared
    given = dict(zip(function.definition.leaves, values, strict=True))
    report.hint = hint(report, {weight: to_host(given[weight]) for weight in weights})
    return report


def _operands(node: Node, birth: Birth) -> tuple[Any, ...]:
    """Each float operand's element there, or where many feed the result, the largest of them."""
    if isinstance(node.op, Scan):
        return ()
    arguments = [birth.recording[operand] for operand in node.inputs]
    shape = birth.recording[birth.variable].shape
    if is_pointwise(node):
        return tuple(np.broadcast_to(argument, shape)[birth.index].item() for argument in arguments)
    element = np.zeros(shape, bool)
    element[birth.index] = True
    own = [element if output is birth.variable else None for output in node.outputs]
    masks = Dependence().operands(node, arguments, [birth.recording[v] for v in node.outputs], own)
    feeding = [
        a[mask] for a, mask in zip(arguments, masks, strict=True) if mask is not None and a.dtype.kind == "f"
    ]
    return tuple(values[np.abs(values).argmax()].item() for values in feeding if values.size)


def _states(level: Level) -> dict[str, Array]:
    node = level.node
    assert isinstance(node.op, Scan)
    tape, states = level.recording.tapes[node], {}
    for position, (leaf, before) in enumerate(zip(node.op.step.carries, tape.states, strict=True)):
        if leaf.type.is_float:
            magnitudes = np.abs(before[: len(tape)]).max(tuple(range(1, before.ndim)), initial=0)
            final = np.abs(tape.results[position]).max(initial=0)
            after = np.r_[final, magnitudes[:-1]] if node.op.reverse else np.r_[magnitudes[1:], final]
            states[leaf.name or f"state {position}"] = after.astype(float)
    return states
