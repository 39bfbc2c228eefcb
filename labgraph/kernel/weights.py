"""The shared variables that a cell replaces: for `--keep`, and for the warning about stale functions."""

from __future__ import annotations

import weakref
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from labgraph.graph.source import source_of
from labgraph.kernel.namespaces import bindings, bound
from labgraph.nn.weights import HasWeights
from labgraph.runtime import session
from labgraph.tensor.shared import Shared, creation_hooks

# By serial. A layer that waits for data keeps its forerunners alive, through any edits until then.
_offered: weakref.WeakValueDictionary[int, Shared] = weakref.WeakValueDictionary()


class Weights:
    """What was there when a cell began. `first_serials` has the first serial number of each cell so far."""

    def __init__(self, namespace: Mapping[str, Any], first_serials: Sequence[int]) -> None:
        self._namespace, self._first_serials = namespace, first_serials
        self.first_serial = first_serials[-1]
        self._before = {name: v for name, v in bindings(namespace).items() if isinstance(v, Shared)}

    def mark_replaced(self) -> None:
        """Tell the functions that use a variable whose name now means a new one."""
        now = bindings(self._namespace) if self._before else {}
        for name, old in self._before.items():
            new = now.get(name)
            # A loop's variable is bound again too, but to a weight of another name.
            if isinstance(new, Shared) and new.serial > self.first_serial and new.name == old.name:
                session.mark_replaced(old, name)

    @contextmanager
    def kept(self) -> Iterator[None]:
        """In the block, a new shared variable takes the value of its forerunner, if that fits."""
        forerunners = self._forerunners()
        _offered.update({old.serial: old for queue in forerunners.values() for old in queue})

        def inherit(new: Shared) -> None:
            queue = forerunners.get(_identity(new))
            old = queue.pop(0) if queue else None
            if old is not None and (old.type.dtype, old.value.shape) == (new.type.dtype, new.value.shape):
                new.value = old.get_value()

        creation_hooks.append(inherit)
        try:
            yield
        finally:
            creation_hooks.remove(inherit)

    def _forerunners(self) -> dict[str, list[Shared]]:
        """By name, the variables of the latest cell that made any, in order: layers may share a name."""
        used = [variable for function in list(session.functions) for variable in function.shared]
        used += [weight for model in bound(self._namespace, HasWeights) for weight in model.weights]
        found: dict[str, list[Shared]] = {}
        for variable in sorted(
            {*self._before.values(), *used, *_offered.values()}, key=lambda variable: variable.serial
        ):
            namesakes = found.setdefault(_identity(variable), [])
            if namesakes and self._cell_of(namesakes[0]) != self._cell_of(variable):
                namesakes.clear()
            namesakes.append(variable)
        for name, variable in self._before.items():
            if _identity(variable) == name and not any(variable is other for other in found[name]):
                found[name] = [variable]
        return found

    def _cell_of(self, variable: Shared) -> int:
        return bisect(self._first_serials, variable.serial)


def _identity(variable: Shared) -> str:
    """The name, or for a variable without one, as in a list of weights, the line that made it."""
    source = source_of(variable.origin)
    return variable.name or (source.text.strip() if source else "")
