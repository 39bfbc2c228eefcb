"""What surrounds a call: the open monitors, and the notebook cell that is running."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from labgraph.runtime.modes import Mode, resolve_mode

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function
    from labgraph.runtime.monitor import Monitor
    from labgraph.tensor.shared import Shared

KEPT_FUNCTIONS = 4


class Noted:
    """Functions, each once. A cell may go through many models, so only the latest few are kept alive."""

    def __init__(self) -> None:
        self._all: weakref.WeakKeyDictionary[Function, None] = weakref.WeakKeyDictionary()
        self.latest: deque[Function] = deque(maxlen=KEPT_FUNCTIONS)

    def add(self, function: Function) -> None:
        """Note a function."""
        if not self.latest or self.latest[-1] is not function:
            self._all[function] = None
            self.latest.append(function)

    def __iter__(self) -> Iterator[Function]:
        return iter(list(self._all))


@dataclass
class Cell:
    """The options of a running cell, and the functions that it has built and called."""

    mode: Mode | None
    profile: bool
    wants_monitor: bool
    monitor: Monitor | None = None
    thread: int = field(default_factory=threading.get_ident)
    built: Noted = field(default_factory=Noted)
    called: Noted = field(default_factory=Noted)


cells: list[Cell] = []
monitors: list[Monitor] = []
functions: weakref.WeakSet[Function] = weakref.WeakSet()


@contextmanager
def cell(mode: object = None, profile: bool = False, monitor: bool = True) -> Iterator[Cell]:
    """Give a mode and profiling to the functions that the block builds or calls, and monitor its training."""
    running = Cell(None if mode is None else resolve_mode(mode), profile, monitor)
    cells.append(running)
    try:
        yield running
    finally:
        cells[:] = [other for other in cells if other is not running]
        if running.monitor is not None:
            running.monitor.close()


def current_cell() -> Cell | None:
    """The innermost cell that this thread is running."""
    thread = threading.get_ident()
    for running in reversed(cells):
        if running.thread == thread:
            return running
    return None


def open_monitors() -> list[Monitor]:
    """The monitors that record this thread's calls: its own, or if it has none, those of every thread."""
    thread = threading.get_ident()
    return [monitor for monitor in monitors if monitor.thread == thread] or monitors[:]


def recording_monitors() -> list[Monitor]:
    """The open monitors or, if there are none, that of the running cell, once it has one."""
    running = current_cell()
    return open_monitors() or ([running.monitor] if running and running.monitor else [])


def mark_replaced(variable: Shared, name: str) -> None:
    """Say that `name` now means another variable, so that each function on the old one warns once."""
    variable.replaced_name = name  # type: ignore[attr-defined]
    for function in list(functions):
        if any(variable is used for used in function.shared):
            function.notice_replaced()


def _after_fork() -> None:
    """A child must not draw in its parent's notebook, nor wait on a pause that nobody can end."""
    cells.clear()
    monitors.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
