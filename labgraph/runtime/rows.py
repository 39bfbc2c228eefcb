"""Updates of a few rows of a large table, at the cost of those rows.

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

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array
from labgraph.tensor.gathering import Scatter
from labgraph.tensor.shared import Shared
from labgraph.tensor.slicing import SetSlice

LARGE_TABLE = 1 << 16  # elements; a smaller table is copied sooner than Python can avoid it


class Change(NamedTuple):
    """A variable's whole new value, and the part that a call wrote, before and after."""

    value: Array
    before: Array
    after: Array


class _Spare(NamedTuple):
    current: Array
    previous: Array
    stale: tuple[Any, ...]


_spares: dict[int, list[_Spare]] = {}


def row_update(target: Shared, new_value: Variable) -> Node | None:
    """The node that writes rows of the target, if that is all that its update does."""
    node = new_value.owner
    if node is None or not node.inputs or node.inputs[0] is not target or target.value.size < LARGE_TABLE:
        return None
    if isinstance(node.op, SetSlice):
        first = node.op.pattern[0]
        return node if first == "index" or (first[0] and first[1]) else None
    return node if isinstance(node.op, Scatter) else None


def write_rows(target: Shared, table: Array, node: Node, operands: Sequence[Array]) -> Change:
    """The table after the node's write, leaving `table` as it is."""
    op = node.op
    assert isinstance(op, Scatter | SetSlice)
    rows, *positions = operands
    index = tuple(positions) if isinstance(op, Scatter) else _basic_index(op, positions)
    before = table[index]
    result = _spare_copy(target, table)
    with np.errstate(all="ignore"):
        if not op.accumulate:
            result[index] = rows
        elif isinstance(op, Scatter):
            _add_rows(result, positions, np.broadcast_to(rows, before.shape))
        else:
            result[index] += rows
    _spares[id(target)].append(_Spare(result, table, index))
    return Change(result, before, result[index])


def _basic_index(op: SetSlice, scalars: Sequence[Array]) -> tuple[Any, ...]:
    numbers = map(int, scalars)
    return tuple(
        next(numbers)
        if entry == "index"
        else slice(next(numbers) if entry[0] else None, next(numbers) if entry[1] else None, entry[2])
        for entry in op.pattern
    )


def _add_rows(table: Array, indices: Sequence[Array], rows: Array) -> None:
    """`np.add.at` is many times quicker in one dimension."""
    width = math.prod(table.shape[len(indices) :])
    starts = np.ravel_multi_index(tuple(indices), table.shape[: len(indices)], mode="wrap") * width
    np.add.at(table.reshape(-1), np.add.outer(starts, np.arange(width)).reshape(-1), rows.reshape(-1))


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
