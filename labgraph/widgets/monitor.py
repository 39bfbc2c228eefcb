"""The monitor's widget. Its whole state is in traits, so a view that renders late misses nothing."""

from __future__ import annotations

import base64
import io
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import comm
import numpy as np
import traitlets
from IPython.display import DisplayHandle

from labgraph.widgets.base import View
from labgraph.widgets.charts import Chart, charts, state_chart
from labgraph.widgets.document import Document
from labgraph.widgets.figure import monitor_figure
from labgraph.widgets.locations import Json, location

if TYPE_CHECKING:
    from labgraph.runtime.guards.report import Report
    from labgraph.runtime.monitor import Monitor

COMM_TARGET = "labgraph.monitor"
MOST_REPORTS = 20
# Drawing may take this share of the training's time.
DRAWING_SHARE = 0.03
SECONDS_BETWEEN_STILLS = 60

_views: weakref.WeakValueDictionary[str, MonitorView] = weakref.WeakValueDictionary()


class MonitorView(View):
    """Live charts of one monitor, or of several named runs, with buttons that steer them.

    It does not keep a monitor, with its snapshots, alive.
    """

    address = traitlets.Unicode().tag(sync=True)
    progress = traitlets.Dict().tag(sync=True)
    reports = traitlets.List(traitlets.Dict()).tag(sync=True)
    graph = traitlets.Dict(None, allow_none=True).tag(sync=True)

    def __init__(self, runs: Monitor | Mapping[str, Monitor] | None = None) -> None:
        super().__init__(
            view="monitor", progress={"status": "running", "summary": "", "snapshots": [], "charts": []}
        )
        self.address = self.model_id
        self._runs: weakref.WeakValueDictionary[str, Monitor] = weakref.WeakValueDictionary()
        self._described: weakref.WeakKeyDictionary[Report, Json] = weakref.WeakKeyDictionary()
        self._document: tuple[weakref.ref[Any], dict[Any, int]] | None = None
        self._handle: DisplayHandle | None = None
        self._picture: Json = {}
        self._next_drawing, self._next_still = 0.0, time.monotonic() + SECONDS_BETWEEN_STILLS
        self._stopped = False
        self._drawing = threading.Lock()
        _views[self.address] = self
        self.on_msg(lambda _, command, __: self.obey(command))
        comm.get_comm_manager().register_target(COMM_TARGET, _accept_commands)
        for name, monitor in (runs if isinstance(runs, Mapping) else {"": runs} if runs else {}).items():
            self.add(name, monitor)

    def add(self, name: str, monitor: Monitor) -> None:
        """Show one more run, under a name."""
        self._runs[name] = monitor
        monitor.subscribe(self._notice)
        self.refresh()

    def show(self) -> MonitorView:
        """Display the widget in an output whose still image follows the runs."""
        self._handle = DisplayHandle()
        self._handle.display({**self.live(), "text/plain": repr(self)}, raw=True)
        return self

    def obey(self, command: Mapping[str, Any]) -> None:
        """Carry out a button's command. While a cell is running, this is called on another thread."""
        for monitor in list(self._runs.values()):
            if command["action"] == "rewind":
                with suppress(ValueError):  # The snapshot was dropped after the list was drawn.
                    monitor.rewind(int(command["call"]))
            elif command["action"] in ("pause", "resume", "stop"):
                getattr(monitor, command["action"])()
        if self._runs:
            self.refresh()  # A closed monitor no longer tells its subscribers.
        else:
            self.progress = {
                **self.progress,
                "snapshots": [],
                "summary": "A later run has replaced this one.",
            }

    def refresh(self) -> None:
        """Send the runs' present state to the view."""
        with self._drawing, self.hold_sync():
            runs = dict(self._runs)
            reports = [(name, report) for name, monitor in runs.items() for report in monitor.reports]
            half = MOST_REPORTS // 2
            self.reports = [self._report(*entry) for entry in reports[:half] + reports[half:][-half:]]
            self.progress = {
                "status": self._status(runs),
                "summary": _summary(runs),
                "snapshots": sorted({call for monitor in runs.values() for call in monitor.snapshots}),
                "charts": list(map(_chart_json, charts(runs))),
            }

    def still(self) -> Json:
        """The matplotlib figure."""
        if runs := dict(self._runs):
            png = io.BytesIO()
            monitor_figure(runs).savefig(png, format="png", dpi=80)
            self._picture = {"image/png": base64.b64encode(png.getvalue()).decode()}
        return {**self._picture, "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<Monitor: {self.progress['summary']}>"

    def _notice(self, monitor: Monitor, event: str) -> None:
        start = time.monotonic()
        self._stopped |= monitor.state == "stopped"
        is_routine = event == "progress" or (event == "report" and len(monitor.reports) > 1)
        if self.comm is None or (is_routine and start < self._next_drawing):
            return
        self.refresh()
        self._next_drawing = start + min((time.monotonic() - start) / DRAWING_SHARE, 2)
        if self._handle and (event == "closed" or (event == "progress" and start > self._next_still)):
            self._handle.update(self)
            self._next_still = time.monotonic() + SECONDS_BETWEEN_STILLS

    def _status(self, runs: Mapping[str, Monitor]) -> str:
        states = {monitor.state for monitor in runs.values()}
        if active := [state for state in ("running", "paused") if state in states]:
            return active[0]
        failed = any(report.action == "raise" for monitor in runs.values() for report in monitor.reports[-1:])
        return "stopped" if self._stopped else "failed" if failed else "finished"

    def _report(self, run: str, report: Report) -> Json:
        if report not in self._described:
            states = state_chart(report)
            self._described[report] = {
                "call": report.call or 0,
                "title": f"{run} call {report.call}: {report.summary}".strip(),
                "text": str(report),
                "location": report.source and location(report.source),
                "item": self._item(report),
                "states": states and _chart_json(states),
            }
        return self._described[report]

    def _item(self, report: Report) -> int | None:
        """The report's node in the graph of the first function that had a report."""
        function = report.function
        if function is None or report.variable is None:
            return None
        if self._document is None:
            document = Document(
                function.outputs, list(function.updates.values()), shapes=function.last_shapes
            )
            self.graph = document.to_json()
            numbers = {origin: item.as_written.number for origin, item in document.by_origin.items()}
            self._document = weakref.ref(function), numbers
        drawn, numbers = self._document
        return numbers.get(report.variable.origin) if drawn() is function else None


def show_monitor(runs: Monitor | Mapping[str, Monitor]) -> MonitorView:
    """Display a monitor, or several named ones in the same charts."""
    return MonitorView(runs).show()


def _accept_commands(channel: comm.base_comm.BaseComm, _: object) -> None:
    """Python never sends on this comm, which keeps it on its own subshell, free of the running cell."""

    def receive(message: Mapping[str, Any]) -> None:
        command = message["content"]["data"]
        if view := _views.get(command["monitor"]):
            view.obey(command)

    channel.on_msg(receive)


def _summary(runs: Mapping[str, Monitor]) -> str:
    monitors = list(runs.values())
    parts = [f"{len(runs)} runs"] if len(runs) > 1 else []
    parts.append(f"{sum(monitor.calls for monitor in monitors):,} calls")
    if len(monitors) == 1:
        (monitor,) = monitors
        rates = [monitor.curve(name)[1][-1] for name, group, _ in monitor.series() if group == "rate"]
        parts += [f"{rate:,.0f} a second" for rate in rates if monitor.state == "running"]
        parts += [f"rewound to call {to}" for _, to in monitor.rewinds[-1:]]
    if reports := sum(monitor.report_count for monitor in monitors):
        parts.append(f"{reports} guard report{'s' * (reports > 1)}")
    return " · ".join(parts)


def _chart_json(chart: Chart) -> Json:
    lines = [
        {
            "label": line.label,
            "colour": line.colour,
            "dash": list(line.dash),
            "calls": np.asarray(line.calls, float).tobytes(),
            "values": np.asarray(line.values, float).tobytes(),
        }
        for line in chart.lines
    ]
    finite = chart.threshold is not None and np.isfinite(chart.threshold)
    return {**chart._asdict(), "lines": lines, "threshold": chart.threshold if finite else None}
