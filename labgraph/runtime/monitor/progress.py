"""Showing a monitor: the widget in a notebook, and a progress line elsewhere."""

from __future__ import annotations

import sys
from collections import deque
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labgraph.runtime.monitor.recorder import Monitor

SHOWN_SERIES = 4
SECONDS_BETWEEN_LOG_LINES = 10.0
WIDGETS_IN_A_CELL = 8

# The number of the cell in which each of the last few monitors was shown.
_latest_cells: deque[int] = deque(maxlen=WIDGETS_IN_A_CELL)


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def progress_bar(unit: str, total: int | None = None, items: Any = None) -> Any:
    """A tqdm bar, which writes seldom where it goes to a log."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else SECONDS_BETWEEN_LOG_LINES
    return tqdm(items, total=total, unit=unit, mininterval=interval, miniters=1)


def show(monitor: Monitor) -> None:
    """Start to show a monitor."""
    if in_notebook() and _cell_has_room():
        import_module("labgraph.widgets").show_monitor(monitor)
    else:
        monitor.subscribe(_ProgressLine())


def _cell_has_room() -> bool:
    """A loop around `fit` would otherwise fill the notebook with widgets, and spend its time drawing them."""
    cell = sys.modules["IPython"].get_ipython().execution_count
    has_room = _latest_cells.count(cell) < WIDGETS_IN_A_CELL
    _latest_cells.append(cell)
    return has_room


class _ProgressLine:
    def __init__(self) -> None:
        self.bar = progress_bar(" calls")

    def __call__(self, monitor: Monitor, event: str) -> None:
        names = [series.name for series in monitor.series() if series.group in ("output", "logged")]
        shown = [f"{name}={monitor.curve(name)[1][-1]:.4g}" for name in names[:SHOWN_SERIES]]
        if monitor.reports:
            shown.append(f"guard reports={monitor.report_count}")
        self.bar.set_postfix_str(", ".join(shown), refresh=False)
        self.bar.update(monitor.calls - self.bar.n)
        if event == "closed":
            self.bar.close()
