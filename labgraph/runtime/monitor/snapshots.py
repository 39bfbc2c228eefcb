"""Earlier values of shared variables, dense for recent calls and sparse for old ones."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from labgraph.runtime.commit import read
from labgraph.tensor.shared import Shared

MAXIMUM_COUNT = 200
# Keeping an array makes the next call write to cold memory, so large snapshots are spaced out in time.
FREE_BYTES = 1 << 18
SECONDS_PER_BYTE = 2e-8
LONGEST_GAP = 32  # calls


class Snapshots:
    """Snapshot n holds the values from before call n. Committed arrays never change, so none is copied."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.calls: list[int] = []
        self._variables: dict[Shared, None] = {}
        self._values: list[list[Any]] = []
        self._sizes: list[int] = []
        self._due = 0.0

    def cover(self, variables: Sequence[Shared]) -> None:
        """Include these variables. No recorded call has updated a new one, so it was always as it is."""
        new = [variable for variable in variables if variable not in self._variables]
        self._variables.update(dict.fromkeys(new))
        present = read(new)
        for values in self._values:
            values += present

    def offer(self, call: int, by_rows: bool) -> None:
        """Take a snapshot if it is cheap or due. After an update of rows, one costs a copy of the table."""
        overdue = (
            not self.calls or call == self.calls[-1] or (call - self.calls[-1] >= LONGEST_GAP and not by_rows)
        )
        if overdue or perf_counter() >= self._due:
            self.take(call)

    def take(self, call: int) -> None:
        """Keep the present values, and drop the snapshots that will be missed least."""
        if self.calls and self.calls[-1] == call:
            self._drop(-1)
        values = read(self._variables)
        self.calls.append(call)
        self._values.append(values)
        self._sizes.append(sum([value.nbytes for value in values]))
        self._due = (
            perf_counter() + self._sizes[-1] * SECONDS_PER_BYTE if self._sizes[-1] > FREE_BYTES else 0.0
        )
        while len(self.calls) > MAXIMUM_COUNT or (self.calls and sum(self._sizes) > self.budget):
            self._drop(self._least_missed())

    def find(self, call: int) -> tuple[int, list[Shared], list[Any]]:
        """The latest snapshot at or before the call: its number, variables and values."""
        position = bisect_right(self.calls, call) - 1
        if position < 0:
            kept = f"the earliest is {self.calls[0]}" if self.calls else "none is kept"
            raise ValueError(
                f"there is no snapshot at or before call {call}: {kept}. "
                f"Snapshots have {self.budget:,} bytes, which Monitor(snapshot_bytes=...) changes"
            )
        return self.calls[position], list(self._variables), list(self._values[position])

    def _least_missed(self) -> int:
        """The snapshot whose loss leaves the smallest gap for its age. Of the last two, the newer stays."""
        if len(self.calls) < 3:
            return 0
        calls = np.array(self.calls)
        return 1 + int(((calls[2:] - calls[:-2]) / (calls[-1] - calls[1:-1])).argmin())

    def _drop(self, position: int) -> None:
        del self.calls[position], self._values[position], self._sizes[position]
