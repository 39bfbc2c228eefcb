"""The last word on a call whose flag has tripped, and its report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from labgraph.control.scan_op import Scan
from labgraph.graph.diagnostics import notes_at
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.source import source_of
from labgraph.graph.types import Array
from labgraph.runtime.arrays import to_host
from labgraph.runtime.guards.births import Birth, Search
from labgraph.runtime.guards.checks import Checked, limit_of, threshold
from labgraph.runtime.guards.dependence import Dependence, is_pointwise
from labgraph.runtime.guards.flow import Flow
from labgraph.runtime.guards.hints import ROUNDING, hint
from labgraph.runtime.guards.report import Kind, Report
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
    recording = _replay(function, values)
    seeds = {v: np.broadcast_to(True, recording[v].shape) for v in definition.stable}
    search = Search(Flow(definition.stable, limit_of(mode)), len(definition.outputs), mode, everywhere=True)
    birth = search.run(recording, definition.leaves, seeds)
    return None if birth is None else _report(function, birth, recording, mode.action)


def update_report(
    function: Function, values: Sequence[Any], outcome: Outcome, action: Action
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
    recording = _replay(function, values)
    results = definition.stable[len(definition.outputs) :]
    seeds: dict[Variable, Array] = {}
    for position, where in spoiled.items():
        replayed = recording[results[position]]
        if replayed.shape == where.shape:
            seeds[results[position]] = np.asarray(
                where & ~np.isfinite(replayed) | seeds.get(results[position], False)
            )
    flow = Flow(definition.stable, BIG)
    searches = (
        Search(flow, len(definition.outputs), NON_FINITE, False, excusing) for excusing in (True, False)
    )
    birth = next(filter(None, (search.run(recording, definition.leaves, seeds) for search in searches)), None)
    if birth is not None:
        report = _report(function, birth, recording, action)
    else:
        position, where = next(iter(spoiled.items()))
        index = tuple(map(int, np.argwhere(where)[0]))
        birth = Birth((), results[position], "update", index, recording, ())
        report = _report(
            function, birth, recording, action, float(to_host(outcome.new_values[position])[index])
        )
        report.hint = ROUNDING if birth.variable.owner else report.hint
    return replace(
        report, spoiled=tuple(definition.targets[p].name or "an unnamed variable" for p in spoiled)
    )


def _spoiled(old: Array, new: Array) -> Array:
    """A value of another shape has no old elements to compare, so it is spoiled if it holds more bad ones."""
    bad, was_bad = ~np.isfinite(new), ~np.isfinite(old)
    return np.asarray(bad & (~was_bad if old.shape == new.shape else bad.sum() > was_bad.sum()))


def _replay(function: Function, values: Sequence[Any]) -> Recording:
    definition = function.definition
    return Recording(definition.stable, dict(zip(definition.leaves, map(to_host, values), strict=True)))


def _report(
    function: Function, birth: Birth, whole: Recording, action: Action, value: float | None = None
) -> Report:
    variable, node = birth.variable, birth.variable.owner
    value = float(birth.recording[variable][birth.index]) if value is None else value
    kind: Kind = "nan" if np.isnan(value) else "inf" if np.isinf(value) else "big"
    names = dict(zip(function.inputs, function.input_names, strict=True))
    report = Report(kind, "constant", source_of(variable.origin), birth.phase, birth.index, value)
    if node is not None:
        report.op, report.inner_op = node.origin.differentiated or node.op.label, node.op.label
        report.operands = _operands(node, birth)
    elif variable in names:
        report.op = f"input '{names[variable]}'"
    elif isinstance(variable, Shared):
        report.op = f"shared variable '{variable.name or '?'}'"
    levels = written_levels(birth.levels)
    report.path = tuple((scan_name(level.node), level.step) for level in levels)
    report.states = _states(levels[-1]) if levels else {}
    report.inputs = {name: whole[leaf].copy() for leaf, name in names.items()}
    report.notes = tuple(notes_at(variable.origin, "" if node else None))
    report.action, report.variable, report.function = action, variable, function
    # An optimiser's state grows with the weights, which are the better thing to name.
    weights = parameters(function.outputs) or function.shared
    report.hint = hint(report, {weight: whole[weight] for weight in weights})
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
    masks = Dependence().operands(node, arguments, element)
    feeding = [
        a[mask] for a, mask in zip(arguments, masks, strict=True) if mask is not None and a.dtype.kind == "f"
    ]
    return tuple(values[np.abs(values).argmax()].item() for values in feeding if values.size)


def _states(level: Level) -> dict[str, Array]:
    node = level.node
    assert isinstance(node.op, Scan)
    step, tape = node.op.step, level.recording.tapes[node]
    before = [step.split_inputs(values)[1] for values in tape.values()]
    after = [*before[1:], [level.recording[output] for output in node.outputs]]
    states = {}
    for position, leaf in enumerate(step.carries):
        if leaf.type.is_float:
            magnitudes = np.full(int(level.recording[node.inputs[0]]), np.nan)
            magnitudes[list(tape)] = [np.abs(values[position]).max(initial=0) for values in after]
            states[leaf.name or f"state {position}"] = magnitudes
    return states
