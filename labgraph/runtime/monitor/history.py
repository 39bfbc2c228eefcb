"""Series of numbers over calls, in bounded memory, thinned without losing a spike."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from labgraph.graph.types import Array

Group = Literal["output", "logged", "watched", "norm", "largest", "update_ratio", "line", "rate"]
CAPACITY = 1 << 15  # points of one series; up to here every call is kept


class SeriesName(NamedTuple):
    """A series' key in `history`, its kind, and the variable or line that it is about."""

    name: str
    group: Group
    subject: str


def thinned(calls: Array, values: Array, points: int) -> tuple[Array, Array]:
    """About so many points: the ends, and in each span of calls the lowest, highest and first non-finite."""
    if len(calls) <= points:
        return calls, values
    # Spans are aligned powers of two, so thinning again merges whole spans.
    span = 1 << int((calls[-1] - calls[0]) * 3 // max(points, 3)).bit_length()
    spans = (
        calls // span
        if calls[-1] - calls[0] >= points
        else np.arange(len(calls)) * max(points // 3, 1) // len(calls)
    )
    opens = np.r_[True, spans[1:] != spans[:-1]]
    starts, members = np.flatnonzero(opens), np.cumsum(opens) - 1
    finite = np.isfinite(values)
    numbers = np.where(finite, values, np.nan)
    keep = np.zeros(len(calls), bool)
    keep[[0, -1]] = True
    for chosen in (
        ~finite,
        *(numbers == pick.reduceat(numbers, starts)[members] for pick in (np.fmin, np.fmax)),
    ):
        candidates = np.flatnonzero(chosen)
        keep[candidates[np.unique(members[candidates], return_index=True)[1]]] = True
    return calls[keep], values[keep]


class Series:
    """One series. New points wait in chunks, so that adding them costs no copy of the whole."""

    def __init__(self, calls: Array, values: Array) -> None:
        self._chunks, self._count = [(calls, values)], len(calls)

    def extend(self, calls: Array, values: Array) -> None:
        """Add points."""
        self._chunks.append((calls, values))
        self._count += len(calls)
        if self._count > CAPACITY:
            self._chunks = [thinned(*self.points(), CAPACITY // 2)]
            self._count = len(self._chunks[0][0])
        elif len(self._chunks) > 256:
            self.points()

    def points(self) -> tuple[Array, Array]:
        """The calls and the values, in the order of the calls."""
        if len(self._chunks) > 1:
            calls, values = map(np.concatenate, zip(*self._chunks, strict=True))
            order = np.argsort(calls, kind="stable")  # two functions may feed one series
            self._chunks = [(calls[order], values[order])]
        return self._chunks[0]
