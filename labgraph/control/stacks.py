"""The stacked results of a loop that runs in Python."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from labgraph.graph.limits import ALWAYS_FITS, check_memory
from labgraph.graph.types import Array

# Steps that run before a loop is refused for its memory, so that an early fault shows as itself.
TRIAL_STEPS = 1024


class Stacks:
    """Arrays that gain a row at each of `n_steps` steps, or of fewer if the loop `may_stop`."""

    def __init__(self, first: Sequence[Array], n_steps: int, may_stop: bool) -> None:
        self.first, self.n_steps, self.may_stop = first, n_steps, may_stop
        self._row_bytes = sum(row.nbytes for row in first)
        self._room = max(1, min(n_steps, TRIAL_STEPS, ALWAYS_FITS // max(self._row_bytes, 1)))
        check_memory(self._room * self._row_bytes)
        self._arrays = [np.empty((self._room, *row.shape), row.dtype) for row in first]
        self._count = 0

    def append(self, rows: Sequence[Array]) -> None:
        """Add one step's results, which have the shapes of the first."""
        if self._count == self._room:
            self._room = min(2 * self._room, self.n_steps) if self.may_stop else self.n_steps
            check_memory(self._room * self._row_bytes)
            for position, filled in enumerate(self._arrays):
                self._arrays[position] = np.empty((self._room, *filled.shape[1:]), filled.dtype)
                self._arrays[position][: self._count] = filled
        for array, row in zip(self._arrays, rows, strict=True):
            array[self._count] = row
        self._count += 1

    def arrays(self, reverse: bool) -> list[Array]:
        """The rows so far, in the order in which they came or its reverse."""
        return [array[: self._count][:: -1 if reverse else 1] for array in self._arrays]
