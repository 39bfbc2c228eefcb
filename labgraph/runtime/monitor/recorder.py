"""`lg.Monitor`."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from importlib import import_module
from time import perf_counter
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from labgraph.graph.types import Array
from labgraph.runtime import latest, session
from labgraph.runtime.guards.report import Report
from labgraph.runtime.modes import BIG, NanGuardMode
from labgraph.runtime.monitor.history import Series, SeriesName, thinned
from labgraph.runtime.monitor.progress import show
from labgraph.runtime.monitor.snapshots import Snapshots
from labgraph.runtime.monitor.statistics import PENDING_ROWS, Table
from labgraph.runtime.namesakes import Namesakes
from labgraph.tensor.shared import Shared

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function
    from labgraph.runtime.program import Outcome, Program

State = Literal["running", "paused", "stopped", "closed"]
RATE = SeriesName("calls_per_second", "rate", "calls_per_second")
PROGRESS_SECONDS = 0.25
KEPT_REPORTS = 100
REPORTS_WITH_INPUTS = 10


class TrainingStopped(KeyboardInterrupt):
    """Raised by the first training call after `Monitor.stop`. A monitor's `with` block ends quietly on it."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of its own traceback."""
        return [f"TrainingStopped: {self}"]


class Monitor:
    """Records every call of a function with updates inside its `with` block, and shows it live.

    Calls are numbered from 0. Snapshots for `rewind` take at most `snapshot_bytes`: by default 256 MiB, or
    for a large model room for eight, within a quarter of the free memory. With `show=False` there is
    neither widget nor progress line. Every method may be called from any thread.
    """

    def __init__(
        self, name: str | None = None, *, snapshot_bytes: int | None = None, show: bool = True
    ) -> None:
        self.name = name
        self.calls = 0
        self.state: State = "running"
        self.big = BIG
        self.reports: list[Report] = []
        self.report_count = 0
        self.rewinds: list[tuple[int, int]] = []
        self.thread = threading.get_ident()
        self._lock = threading.RLock()
        self._turn = threading.Lock()  # a rewind holds it, so that a busy loop cannot starve the rewind
        self._may_run = threading.Event()
        self._wants_showing, self._hidden = show, show
        self._subscribers: list[Callable[[Monitor, str], None]] = []
        self._series: dict[str, tuple[SeriesName, Series]] = {}
        # A monitor may outlast many models, as in a search for settings, so it keeps none of them alive.
        self._tables: weakref.WeakKeyDictionary[Program, Table] = weakref.WeakKeyDictionary()
        self._undrained: dict[Table, None] = {}
        self._functions: weakref.WeakKeyDictionary[Function, None] = weakref.WeakKeyDictionary()
        self._labels: dict[weakref.ref[Shared], str] = {}
        self._namesakes = Namesakes()
        self._snapshots = Snapshots(snapshot_bytes)
        self._tick = perf_counter(), 0
        self._announced_reports = 0

    def __enter__(self) -> Monitor:
        if self.state == "closed":
            self.state, self._hidden = "running", self._wants_showing
        self.thread, self._tick = threading.get_ident(), (perf_counter(), self.calls)
        latest.last_monitor = self
        if self not in session.monitors:
            session.monitors.append(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        was_stopped = self.state == "stopped"
        self.close()
        return was_stopped and isinstance(error, TrainingStopped)

    def __repr__(self) -> str:
        return f"<Monitor {self.state}: {self.calls} calls, {self.report_count} guard reports>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy is closed, and has the curves and the reports but no snapshots."""
        with self._lock:
            self._drain()
        kept = ("name", "calls", "big", "reports", "report_count", "rewinds", "_series")
        return {name: vars(self)[name] for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Monitor.__init__(self, show=False)
        vars(self).update(state, state="closed")

    @property
    def history(self) -> dict[str, Array]:
        """Each series' values. A very long series is thinned: `curve` gives the call of each point."""
        return {series.name: self.curve(series.name)[1] for series in self.series()}

    @property
    def snapshots(self) -> list[int]:
        """The calls to which `rewind` can return."""
        return self._snapshots.calls

    @property
    def functions(self) -> list[Function]:
        """The functions that were recorded."""
        return list(self._functions)

    def series(self) -> list[SeriesName]:
        """The name and kind of each series."""
        with self._lock:
            self._drain()
            return [name for name, _ in self._series.values()]

    def curve(self, name: str, points: int | None = None) -> tuple[Array, Array]:
        """A series' calls and values, thinned to about `points` without losing an extreme."""
        with self._lock:
            self._drain()
            if name not in self._series:
                raise KeyError(f"the monitor has no series {name!r}; it has {', '.join(self._series)}")
            calls, values = self._series[name][1].points()
        calls, values = thinned(calls, values, points or len(calls))
        return calls.copy(), values.copy()

    def magnitudes(self, variable: Shared) -> tuple[Array, Array]:
        """The calls that updated a shared variable, and its largest magnitude after each."""
        name = f"{self._labels.get(weakref.ref(variable))}/largest"
        return self.curve(name) if name in (s.name for s in self.series()) else (np.empty(0), np.empty(0))

    def log(self, /, **numbers: Any) -> None:
        """Add a point, at the latest call, to the series of each name."""
        points = {name: np.asarray(number) for name, number in numbers.items()}
        if wrong := [name for name, x in points.items() if x.size != 1 or x.dtype.kind not in "biuf"]:
            raise TypeError(f"monitor.log takes one number for each name, and {wrong[0]} is not one")
        with self._lock:
            if not points.keys() <= self._series.keys():
                self._drain()  # An output has the first claim to its name.
            latest_call = np.array([max(self.calls - 1, 0)])
            for name, value in points.items():
                self._extend(SeriesName(name, "logged", name), latest_call, value.astype(float).reshape(1))
        if self.state != "closed":
            self.after_call()

    def figure(self) -> Any:
        """The curves, as a matplotlib figure."""
        return import_module("labgraph.widgets").monitor_figure(self)

    def rewind(self, call: int) -> int:
        """Restore the latest snapshot taken at or before that call, and return its number.

        Snapshot n holds every updated variable, optimiser and random state included, as it was before call
        n. The history stays, and later calls go on counting.
        """
        with self._turn:
            with self._lock:
                snapshot = self._snapshots.find(call)
                if self.calls not in self._snapshots.calls:
                    self._snapshots.take(self.calls)  # so that the rewind itself can be undone
                    snapshot = self._snapshots.find(call) if call >= self.calls else snapshot
            snapshot.restore()
            self.rewinds.append((self.calls, snapshot.call))
        self._notify("state")
        return snapshot.call

    def pause(self) -> None:
        """Hold the next training call until `resume` or `stop`."""
        self._may_run.clear()
        self._change("paused", ("running",))

    def resume(self) -> None:
        """End a pause."""
        self._change("running", ("paused",))

    def stop(self) -> None:
        """End the monitor's block at the next training call."""
        self._change("stopped", ("running", "paused"))

    def close(self) -> None:
        """Stop recording."""
        if self in session.monitors:
            session.monitors.remove(self)
        if self.state != "closed":
            self._measure_rate(perf_counter())
            self.state = "closed"
            self._may_run.set()
            with self._lock:
                self._drain()
                self._tables.clear()
            self._notify("closed")
            self._subscribers = [] if self._wants_showing else self._subscribers

    def subscribe(self, callback: Callable[[Monitor, str], None]) -> None:
        """Have `callback(monitor, event)` hear of "progress", "report", "state" and "closed"."""
        self._subscribers.append(callback)

    def before_call(self) -> None:
        """Honour a pause or a stop. Functions call this, `record` and `after_call`."""
        while self.state == "paused":
            self._may_run.wait(0.1)
            self._tick = perf_counter(), self.calls
        with self._turn:
            is_stopped = self.state == "stopped"
        if is_stopped:
            raise TrainingStopped(f"training was stopped after {self.calls} calls")

    def record(
        self,
        function: Function,
        program: Program,
        old: Sequence[Any],
        outcome: Outcome,
        reports: Sequence[Report],
    ) -> None:
        """Note a call that has run and not yet committed."""
        with self._lock:
            table = self._tables.get(program) or self._meet(function, program)
            self._undrained[table] = None
            table.add(self.calls, old, outcome)
            if len(table.rows) >= PENDING_ROWS:
                self._drain()
            self._snapshots.offer(self.calls, by_rows=bool(outcome.rows))
            for report in reports:
                self._keep(report, self.calls)
            self.calls += 1

    def after_call(self) -> None:
        """Tell the subscribers, if it is time to."""
        if self._hidden:
            self._hidden = False
            show(self)
        now = perf_counter()
        if now - self._tick[0] >= PROGRESS_SECONDS:
            self._measure_rate(now)
            self._notify("progress")
        if self._announced_reports < self.report_count:
            self._announced_reports = self.report_count
            self._notify("report")

    def add_report(self, report: Report) -> None:
        """Note the report of a call that trains nothing, such as a validation."""
        with self._lock:
            self._keep(report, max(self.calls - 1, 0))
        self.after_call()

    def _meet(self, function: Function, program: Program) -> Table:
        if isinstance(mode := program.variant.mode, NanGuardMode):
            self.big = mode.big
        self._drain()
        self._functions[function] = None
        self._snapshots.cover(function.definition.targets)
        return self._tables.setdefault(program, Table(function, program, self._label))

    def _label(self, variable: Shared) -> str:
        if (key := weakref.ref(variable)) not in self._labels:
            self._labels[key] = self._namesakes.label(variable.name or "unnamed")
        return self._labels[key]

    def _keep(self, report: Report, call: int) -> None:
        """The first reports and the latest stay, and only a few hold on to their batches and graphs."""
        report.call = call if report.call is None else report.call
        self.reports.append(report)
        self.report_count += 1
        if len(self.reports) > 2 * REPORTS_WITH_INPUTS:
            earlier = self.reports[-REPORTS_WITH_INPUTS - 1]
            earlier.inputs, earlier.function, earlier.variable = {}, None, None
        if len(self.reports) > KEPT_REPORTS:
            del self.reports[KEPT_REPORTS // 2]

    def _drain(self) -> None:
        for table in self._undrained:
            for points in table.drain():
                self._extend(*points)
        self._undrained.clear()

    def _extend(self, name: SeriesName, calls: Array, values: Array) -> None:
        if name.name in self._series and self._series[name.name][0].group != name.group:
            name = name._replace(name=f"{name.name} ({name.group})")
        if name.name in self._series:
            self._series[name.name][1].extend(calls, values)
        else:
            self._series[name.name] = name, Series(calls, values)

    def _measure_rate(self, now: float) -> None:
        with self._lock:
            (then, calls), self._tick = self._tick, (now, self.calls)
            if self.calls > calls and now > then:
                self._drain()
                self._extend(
                    RATE, np.array([self.calls - 1]), np.array([(self.calls - calls) / (now - then)])
                )

    def _change(self, state: State, allowed_from: tuple[State, ...]) -> None:
        if self.state in allowed_from:
            self.state = state
            if state != "paused":
                self._may_run.set()
            self._notify("state")

    def _notify(self, event: str) -> None:
        for callback in list(self._subscribers):
            callback(self, event)
