"""One runnable form of a function: its graph with the checks and statistics that the call wants."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.graph.types import Array
from labgraph.runtime.arrays import to_host
from labgraph.runtime.definition import Definition
from labgraph.runtime.device import Device
from labgraph.runtime.engines import Reference, compiled
from labgraph.runtime.guards.tallies import Tally, peak, readings
from labgraph.runtime.modes import DebugMode, Mode, NanGuardMode
from labgraph.runtime.row_updates import row_update
from labgraph.runtime.rows import Change, write_rows

UPDATES = "updates"  # the key of the largest magnitude among all new values


class Variant(NamedTuple):
    """What decides the graph that a call runs.

    `watches` is None unless a monitor records the call. `exact` asks for NanGuardMode's dearer checks.
    `by_rows` has the positions of the targets of which only the changed rows are written.
    """

    mode: Mode
    guarded: bool
    profile: bool = False
    watches: tuple[int, ...] | None = None
    exact: bool = False
    by_rows: tuple[int, ...] = ()


class Outcome(NamedTuple):
    """What a run gave, before anything is committed. `rows` is keyed by position among the targets."""

    outputs: list[Any]
    new_values: list[Any]
    rows: dict[int, Change]
    readings: list[float]


class Program:
    """A variant of a function, on one device."""

    def __init__(self, definition: Definition, variant: Variant, device: Device) -> None:
        if isinstance(variant.mode, DebugMode):
            from labgraph.runtime.debugging.rewrites import Audit

            self.audit = Audit(definition, variant.mode.extra_rewrites)
            definition = self.audit.rewritten
        self.definition, self.variant, self.device = definition, variant, device
        self.on_host = device.accelerator is None or variant.mode == "reference"
        graph, tallies = self._instrumented()
        count = len(definition.outputs)
        outputs, new_values = graph[:count], graph[count:]
        found = {p: row_update(definition.targets[p], new_values[p]) for p in variant.by_rows if self.on_host}
        self.row_updates = {position: update for position, update in found.items() if update}
        whole = {position: v for position, v in enumerate(new_values) if position not in self.row_updates}
        tallies += self._update_tallies(whole)
        outputs += [*whole.values(), *(v for update in self.row_updates.values() for v in update.operands)]
        self.keys: list[Hashable] = []
        if tallies:
            self.keys, vector = readings(tallies)
            outputs.append(vector)
        self.positions = {key: position for position, key in enumerate(self.keys)}
        self.graph = outputs
        self.engine = self._engine()

    def outcome(self, values: list[Any], results: list[Any]) -> Outcome:
        """What the engine's results mean, given the values of the definition's leaves."""
        definition = self.definition
        numbers = to_host(results.pop()).tolist() if self.keys else []
        start = len(definition.outputs)
        end = start + len(definition.targets) - len(self.row_updates)
        new_values, rows = results[start:end], {}
        for position, update in self.row_updates.items():
            operands = results[end : end + len(update.operands)]
            end += len(operands)
            table = values[len(definition.inputs) + position]
            rows[position] = write_rows(definition.targets[position], table, update, operands)
            new_values.insert(position, rows[position].value)
        return Outcome(results[:start], new_values, rows, numbers)

    def may_spoil(self, outcome: Outcome) -> bool:
        """Whether any new value is NaN or inf."""
        if UPDATES in self.positions and not outcome.readings[self.positions[UPDATES]] < np.inf:
            return True
        return bool(outcome.rows) and not all(np.isfinite(row.after).all() for row in outcome.rows.values())

    def lower(self, values: Sequence[Array]) -> Any:
        """The native program for these values."""
        return self._compiled().lower(values)

    def _instrumented(self) -> tuple[list[Variable], list[Tally]]:
        """The stable graph, with what its scans must report for NanGuardMode and for watches."""
        mode, watches = self.variant.mode, self.variant.watches
        if not isinstance(mode, NanGuardMode) and not watches:
            return list(self.definition.stable), []
        from labgraph.runtime.instruments import instrument

        return instrument(self.definition, self.variant)

    def _update_tallies(self, new_values: dict[int, Variable]) -> list[Tally]:
        floats = {position: value for position, value in new_values.items() if value.type.is_float}
        tallies = [peak(UPDATES, value) for value in floats.values()] if self.variant.guarded else []
        if self.variant.watches is not None:
            from labgraph.runtime.monitor.statistics import variable_tallies

            for position, value in floats.items():
                tallies += variable_tallies(position, self.definition.targets[position], value)
        return tallies

    def _engine(self) -> Any:
        definition, mode = self.definition, self.variant.mode
        if mode == "reference":
            return Reference(definition.leaves, self.graph, definition.verify, self.variant.profile)
        if isinstance(mode, DebugMode):
            from labgraph.runtime.debugging.engine import Debugged

            return Debugged(self.audit, self.graph, self.device, self._compiled())
        return self._compiled()

    def _compiled(self) -> Any:
        definition = self.definition
        options = {"profile": True} if self.variant.profile else {}
        return compiled(definition.leaves, self.graph, self.device, definition.verify, **options)
