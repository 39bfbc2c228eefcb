"""Reading and replacing the values of shared variables: all at once, and one writer at a time."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from labgraph.tensor.shared import Shared

Result = TypeVar("Result")
_value = attrgetter("value")


def read(variables: Iterable[Shared]) -> list[Any]:
    """The variables' values at one instant."""
    return list(map(_value, variables))


def commit(variables: Iterable[Shared], values: Iterable[Any]) -> None:
    """Replace every value. The loop runs no bytecode, so no interrupt or thread sees it half done."""
    deque(map(setattr, variables, repeat("value"), values), maxlen=0)


def assign(variables: Sequence[Shared], values: Sequence[Any]) -> None:
    """Commit values from outside a call, after any running call that updates the same variables."""
    writers_of(variables).exclusively(commit, variables, values)


class Writers:
    """The lock of a set of variables. Sets that one function updates together merge into one."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.successor: Writers | None = None
        _every_set.add(self)

    def exclusively(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """Run the action while no other thread writes these variables."""
        writers = self
        while True:
            with writers.lock:
                if writers.successor is None:
                    return action(*arguments)
            writers = writers.successor

    def current(self) -> Writers:
        """The set into which this one has merged."""
        writers = self
        while writers.successor is not None:
            writers = writers.successor
        return writers


_every_set: weakref.WeakSet[Writers] = weakref.WeakSet()
_by_variable: dict[int, Writers] = {}
_registry = Writers()


def writers_of(variables: Sequence[Shared]) -> Writers:
    """The one set that holds all these variables."""
    while True:
        with _registry.lock:
            found = [_by_variable[id(v)].current() for v in variables if id(v) in _by_variable]
            merged = found[0] if found else Writers()
            for variable in variables:
                if id(variable) not in _by_variable:
                    weakref.finalize(variable, _by_variable.pop, id(variable), None)
                    _by_variable[id(variable)] = merged
        other = next((writers for writers in found if writers is not merged), None)
        if other is None:
            return merged
        # Wait for the other set's running call first, and never while holding the registry.
        with other.lock, _registry.lock:
            if other.successor is None and merged.current() is not other:
                other.successor = merged


def _after_fork() -> None:
    """The threads that held locks do not exist in the child."""
    for writers in list(_every_set):
        writers.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
