"""The course of one call: choose a program, run it, judge it, commit, and tell the monitors."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, Literal, cast

from labgraph.runtime import latest, session
from labgraph.runtime.arrays import to_host
from labgraph.runtime.definition import Definition
from labgraph.runtime.device import Device
from labgraph.runtime.guards.judge import Judge
from labgraph.runtime.guards.report import NanGuardError, NanGuardWarning, Report
from labgraph.runtime.modes import Mode, NanGuardMode
from labgraph.runtime.program import Outcome, Program, Variant
from labgraph.runtime.row_updates import worth_writing_by_rows
from labgraph.runtime.watches import watches_of
from labgraph.tensor.commit import commit, read, writers_of
from labgraph.tensor.shared import Shared

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function
    from labgraph.runtime.monitor import Monitor

KEPT_PROGRAMS = 8


class Caller:
    """Runs the calls of one function, and keeps the programs that they needed."""

    def __init__(self, definition: Definition, device: Device, guard: bool | Literal["skip"]) -> None:
        self.definition, self.device, self.guard = definition, device, guard
        self.judge = Judge(definition, guard)
        self._programs: dict[Variant, Program] = {}
        self._dropped_compilations = 0
        self._by_rows: tuple[int, ...] | None = None
        self._writers = writers_of(definition.targets) if definition.targets else None

    @property
    def compilations(self) -> int:
        """Native builds, over all programs."""
        return self._dropped_compilations + sum(p.engine.compilations for p in list(self._programs.values()))

    def call(
        self, function: Function, arguments: list[Any], mode: Mode, profile: bool, cell: session.Cell | None
    ) -> tuple[Program, list[Any]]:
        """The program that ran, and its outputs."""
        monitors: Sequence[Monitor] = ()
        watches = None
        if function.trains and (session.monitors or cell):
            monitors = _monitors(cell)
            for monitor in monitors:
                monitor.before_call()
            watches = watches_of(self.definition) if monitors else None
        if self._by_rows is None:
            self._by_rows = worth_writing_by_rows(self.definition, arguments)
        is_exact = mode in self.judge.needs_exact
        variant = Variant(mode, bool(self.guard), profile, watches, is_exact, self._by_rows)
        program = self._programs.get(variant) or self._build(variant)
        if self._writers is None:
            outcome, reports = self._run(function, program, arguments, monitors)
        else:
            outcome, reports = self._writers.exclusively(self._run, function, program, arguments, monitors)
        for monitor in monitors:
            monitor.after_call()
        for report in reports:
            _announce(report)
        return program, outcome.outputs

    def shortcut(self, function: Function, program: Program) -> Callable[[list[Any]], list[Any]] | None:
        """From arguments to outputs with the least work, for calls that no cell or monitor is watching."""
        variant, engine = program.variant, program.engine
        if (
            not program.on_host
            or program.row_updates
            or variant.profile
            or isinstance(variant.mode, NanGuardMode)
        ):
            return None
        shared, targets, judge = self.definition.shared, self.definition.targets, self.judge
        if not shared:
            return engine
        if self._writers is None:
            return lambda arguments: engine([*arguments, *map(to_host, read(shared))])
        exclusively, start = self._writers.exclusively, len(self.definition.outputs)
        is_guarded, owner = bool(program.keys), weakref.ref(function)

        def run(values: list[Any]) -> list[Any]:
            values += map(to_host, read(shared))
            results = engine(values)
            if is_guarded and not results[-1][0] < inf:
                return conclude(values, program.outcome(values, results))
            commit(targets, results[start:])
            judge.in_a_row = 0
            return results[:start]

        def conclude(values: list[Any], outcome: Outcome) -> list[Any]:
            reports = judge.reports(cast("Function", owner()), program, values, outcome)
            judge.settle(outcome, reports)
            for report in reports:
                _announce(report)
            return outcome.outputs

        return partial(exclusively, run)

    def _build(self, variant: Variant) -> Program:
        if len(self._programs) >= KEPT_PROGRAMS:
            self._dropped_compilations += self._programs.pop(next(iter(self._programs))).engine.compilations
        return self._programs.setdefault(variant, Program(self.definition, variant, self.device))

    def _run(
        self, function: Function, program: Program, arguments: list[Any], monitors: Sequence[Monitor]
    ) -> tuple[Outcome, list[Report]]:
        shared = self.definition.shared
        old = read(shared)
        values = [*map(to_host, arguments + old)] if program.on_host else arguments + self._resident(old)
        outcome = program.outcome(values, program.engine(values))
        if program.variant.profile:
            from labgraph.runtime.profiles import Profile

            function.profile = function.profile or Profile()
            function.profile.add(program.engine)
        reports = self.judge.reports(function, program, values, outcome)
        for monitor in monitors:
            monitor.record(function, program, old, outcome, reports)
        self.judge.settle(outcome, reports)
        return outcome, reports

    def _resident(self, values: list[Any]) -> list[Any]:
        """The shared values on the device, where those that are only read then stay."""
        uploaded = list(map(self.device.accelerator.upload, values))
        for variable, old, new in zip(self.definition.shared, values, uploaded, strict=True):
            if new is not old:
                _replace(variable, old, new)
        return uploaded


def _replace(variable: Shared, old: Any, new: Any) -> None:
    """Swap in a copy, unless another thread is updating the variable or just has."""
    writers = writers_of([variable])
    if writers.lock.acquire(blocking=False):
        try:
            if writers.successor is None and variable.value is old:
                variable.value = new
        finally:
            writers.lock.release()


def _monitors(cell: session.Cell | None) -> list[Monitor]:
    """The monitors that record a training call. A cell's own stands in where the user has opened none."""
    opened = session.open_monitors()
    if opened or cell is None or not cell.wants_monitor:
        return opened
    if cell.monitor is None:
        from labgraph.runtime.monitor import Monitor

        cell.monitor = latest.last_monitor = Monitor()
    return [cell.monitor]


def _announce(report: Report) -> None:
    latest.last_report = report
    if report.call is None:
        for monitor in session.recording_monitors():
            monitor.add_report(report)
    if report.action == "raise":
        raise NanGuardError(report)
    if report.action == "warn":
        warnings.warn(str(report), NanGuardWarning, stacklevel=6)
