"""The inspector and the monitor: Python models, graph layout, SVG and matplotlib figures."""

from labgraph.widgets.figure import monitor_figure
from labgraph.widgets.inspector import Inspector, inspect
from labgraph.widgets.monitor import MonitorView, show_monitor

__all__ = ["Inspector", "MonitorView", "inspect", "monitor_figure", "show_monitor"]
