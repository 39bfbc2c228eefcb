"""Earlier values of shared variables, dense for recent calls and sparse for old ones."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from time import perf_counter
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from labgraph.graph.limits import available_memory
from labgraph.tensor.commit import assign, read
from labgraph.tensor.shared import Shared

MAXIMUM_COUNT = 200
DROPPED_TOGETHER = 16  # since choosing them costs more than a small call
FEWEST_USEFUL = 8
USUAL_BUDGET = 1 << 28
# Keeping an array makes the next call write to cold memory, so large snapshots are spaced out in time.
FREE_BYTES = 1 << 18
SECONDS_PER_BYTE = 2e-8
LONGEST_GAP = 32  # calls

_call, _size = attrgetter("call"), attrgetter("size")


class Snapshot(NamedTuple):
    """The values from before a call. Committed arrays never change, so none is a copy."""

    call: int
    values: dict[ref[Shared], Any]
    size: int

    @staticmethod
    def of(call: int, values: dict[ref[Shared], Any]) -> Snapshot:
        """The snapshot with these values."""
        return Snapshot(call, values, sum([value.nbytes for value in values.values()]))

    def restore(self) -> None:
        """Give the values back to those variables that still exist."""
        variables = _alive(self.values)
        assign(list(variables.values()), [self.values[key] for key in variables])


def _alive(keys: Iterable[ref[Shared]]) -> dict[ref[Shared], Shared]:
    return {key: variable for key in keys if (variable := key()) is not None}


class Snapshots:
    """The snapshots of one monitor, within a budget of bytes, which by default follows the model's size."""

    def __init__(self, budget: int | None) -> None:
        self.budget, self._follows_model = USUAL_BUDGET if budget is None else budget, budget is None
        self._kept: list[Snapshot] = []
        self._variables: list[ref[Shared]] = []
        self._due = 0.0

    @property
    def calls(self) -> list[int]:
        """The number of each snapshot."""
        return list(map(_call, self._kept))

    def cover(self, variables: Sequence[Shared]) -> None:
        """Include these variables, and forget those that are gone."""
        self._variables = list(_alive([*self._variables, *map(ref, variables)]))
        present = self._present()
        # No recorded call has updated a new variable, so it was always as it is.
        self._kept = [
            Snapshot.of(call, {key: values.get(key, value) for key, value in present.items()})
            for call, values, _ in self._kept
        ]
        wanted = FEWEST_USEFUL * sum(value.nbytes for value in present.values())
        if self._follows_model and wanted > self.budget:
            self.budget = max(self.budget, min(wanted, available_memory() // 4))

    def offer(self, call: int, by_rows: bool) -> None:
        """Take a snapshot if it is cheap or due. After an update of rows, one costs a copy of the table."""
        gap = call - self._kept[-1].call if self._kept else 0
        if gap == 0 or (gap >= LONGEST_GAP and not by_rows) or perf_counter() >= self._due:
            self.take(call)

    def take(self, call: int) -> None:
        """Keep the present values, and drop the snapshots that will be missed least."""
        kept, snapshot = self._kept, Snapshot.of(call, self._present())
        if kept and kept[-1].call == call:
            kept.pop()
        kept.append(snapshot)
        self._due = perf_counter() + snapshot.size * SECONDS_PER_BYTE if snapshot.size > FREE_BYTES else 0.0
        if len(kept) > MAXIMUM_COUNT:
            self._drop(DROPPED_TOGETHER)
        while kept and sum(map(_size, kept)) > self.budget:
            self._drop(1)

    def find(self, call: int) -> Snapshot:
        """The latest snapshot at or before the call."""
        position = bisect_right(self._kept, call, key=_call) - 1
        if position < 0:
            kept = f"the earliest is {self._kept[0].call}" if self._kept else "none is kept"
            raise ValueError(
                f"there is no snapshot at or before call {call}: {kept}. "
                f"Snapshots have {self.budget:,} bytes, which Monitor(snapshot_bytes=...) changes"
            )
        return self._kept[position]

    def _present(self) -> dict[ref[Shared], Any]:
        variables = _alive(self._variables)
        return dict(zip(variables, read(variables.values()), strict=True))

    def _drop(self, count: int) -> None:
        """Drop those whose loss leaves the smallest gaps for their age. Of the last two, the newer stays."""
        if len(self._kept) < 3:
            del self._kept[0]
            return
        calls = np.array(self.calls)
        order = 1 + np.argsort((calls[2:] - calls[:-2]) / (calls[-1] - calls[1:-1]), kind="stable")
        # Neighbours would leave one wide gap.
        for position in sorted(order[order % 2 == order[0] % 2][:count], reverse=True):
            del self._kept[position]
