"""A monitor on a worker that sends what it records, and the one at home that receives it."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labgraph.graph.types import Array
from labgraph.nn.sweeps.shipping import at_home
from labgraph.runtime import latest
from labgraph.runtime.guards.report import Report
from labgraph.runtime.monitor import Monitor, SeriesName
from labgraph.runtime.monitor.history import thinned

POINTS_IN_A_MESSAGE = 2000
# A report keeps the batch that tripped it only if that is small: all messages pass through the scheduler.
INPUT_BYTES = 1 << 22


class News(NamedTuple):
    """What a run has recorded since its last message."""

    calls: int
    big: float
    points: list[tuple[SeriesName, Array, Array]]
    reports: list[Report]


class Relay(Monitor):
    """Hands `send` its news a few times a second, and at each guard report."""

    def __init__(self, send: Callable[[News], None]) -> None:
        super().__init__(show=False)
        self._points: defaultdict[SeriesName, list[tuple[Array, Array]]] = defaultdict(list)
        self._new_reports: list[Report] = []
        self.subscribe(lambda _, event: None if event == "state" else send(self._news()))

    def _extend(self, name: SeriesName, calls: Array, values: Array) -> None:
        super()._extend(name, calls, values)
        self._points[name].append((calls, values))

    def _keep(self, report: Report, call: int) -> None:
        super()._keep(report, call)
        is_small = sum(array.nbytes for array in report.inputs.values()) <= INPUT_BYTES
        self._new_reports.append(dataclasses.replace(report, inputs=report.inputs if is_small else {}))

    def _news(self) -> News:
        with self._lock:
            self._drain()
            chunks, self._points = self._points, defaultdict(list)
            reports, self._new_reports = self._new_reports, []
        points = []
        for name, parts in chunks.items():
            calls, values = map(np.concatenate, zip(*parts, strict=True))
            points.append((name, *thinned(calls, values, POINTS_IN_A_MESSAGE)))
        return News(self.calls, self.big, points, reports)


class Mirror(Monitor):
    """The curves and guard reports of a run in another process. It holds no snapshots."""

    def __init__(self, name: str) -> None:
        super().__init__(name, snapshot_bytes=0, show=False)

    def receive(self, news: News) -> None:
        """Add a relay's news, and tell the views."""
        with self._lock:
            self.calls, self.big = news.calls, news.big
            self._tick = self._tick[0], self.calls  # The rate is the worker's to measure.
            for points in news.points:
                self._extend(*points)
            for report in news.reports:
                latest.last_report = at_home(report)
                self._keep(latest.last_report, self.calls)
        self._notify("report" if news.reports else "progress")
