"""What outlives an error: `lg.last_report` and `lg.last_monitor`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labgraph.runtime.guards.report import Report
    from labgraph.runtime.monitor import Monitor

last_report: Report | None = None
last_monitor: Monitor | None = None
