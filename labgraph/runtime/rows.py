"""Writing a few rows of a large table, at the cost of those rows.

A committed array is never written. The table's previous array becomes a spare: once nothing else refers
to it, the rows in which it is stale are mended, the new rows are written, and it is swapped in.
"""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from labgraph.control.scan_op import split
from labgraph.graph.types import Array
from labgraph.runtime.row_updates import RowUpdate
from labgraph.tensor.shared import Shared
from labgraph.tensor.slicing import SetSlice, to_key


class Change(NamedTuple):
    """A variable's whole new value, and the part that a call wrote: its rows, before and after."""

    value: Array
    rows: Any
    before: Array
    after: Array


class _Spare(NamedTuple):
    current: Array
    previous: Array
    stale: tuple[Any, ...]


_spares: dict[int, list[_Spare]] = {}


def write_rows(target: Shared, table: Array, update: RowUpdate, values: Sequence[Array]) -> Change:
    """The table after an update, given the values of its operands. `table` stays as it is."""
    *writes, rest = split(values, *(operands for _, operands in update.writes))
    op = update.writes[0][0]
    with np.errstate(all="ignore"):
        if isinstance(op, SetSlice):
            rows, *scalars = writes[0]
            index = to_key(op.pattern, list(map(int, scalars)))
            before = table[(*index, ...)]
            after = before + rows if op.accumulate else rows
        else:
            index, before, after = _scattered(table, writes, op.accumulate, is_gradient=bool(rest))
        result = _spare_copy(target, table)
        result[index] = after
        if rest and rest[0] != 0:
            result += rest[0]
            return Change(result, slice(None), table, result)
    _spares[id(target)].append(_Spare(result, table, index))
    return Change(result, index[0], before, result[(*index, ...)])


def _scattered(
    table: Array, writes: Sequence[Sequence[Array]], accumulate: bool, is_gradient: bool
) -> tuple[tuple[Any, ...], Array, Array]:
    """The index of the distinct places that are written, and their values before and after."""
    count = len(writes[0]) - 1
    leading, trailing = table.shape[:count], table.shape[count:]
    places, rows = [], []
    for values, *positions in writes:
        shape = np.shape(np.broadcast_to(False, leading)[tuple(positions)])  # raises IndexError
        places.append(np.ravel(np.ravel_multi_index(tuple(positions), leading, mode="wrap")))
        rows.append(np.broadcast_to(values, shape + trailing).reshape(-1, *trailing))
    distinct, slots = np.unique(np.concatenate(places), return_inverse=True)
    index = np.unravel_index(distinct, leading)
    before = table[index]
    after = np.zeros_like(before) if is_gradient else before.copy()
    if accumulate:
        # `np.add.at` is many times quicker in one dimension.
        width = math.prod(trailing)
        elements = np.add.outer(slots * width, np.arange(width))
        np.add.at(after.reshape(-1), elements.reshape(-1), np.concatenate(rows, axis=None))
    else:
        after[slots] = np.concatenate(rows)
    return index, before, before + after if is_gradient else after


def _spare_copy(target: Shared, table: Array) -> Array:
    """A private array equal to the table."""
    if id(target) not in _spares:
        _spares[id(target)] = []
        weakref.finalize(target, _spares.pop, id(target), None)
    if not _spares[id(target)]:
        return table.copy()
    current, spare, stale = _spares[id(target)].pop()
    unshared = np.empty(0)
    # A snapshot, a reader in another thread and a view each hold a reference.
    if current is not table or not spare.flags.owndata or sys.getrefcount(spare) > sys.getrefcount(unshared):
        return table.copy()
    spare.flags.writeable = True
    spare[stale] = table[stale]
    return spare
