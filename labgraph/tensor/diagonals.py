"""Diagonals and triangles of matrices."""

from __future__ import annotations

from labgraph.graph.nodes import Variable
from labgraph.tensor import reductions
from labgraph.tensor.arithmetic import maximum, minimum
from labgraph.tensor.creation import diagonal_offsets
from labgraph.tensor.indexing import set_subtensor
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import as_length, length_of, lengths_of
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.shapes import BroadcastTo, Iota, expand_dims, moveaxis
from labgraph.tensor.slicing import zero_of


def _on_diagonal(x: Variable, offset: Value) -> Variable:
    """A diagonal of the last two axes, as an indexed variable that can also be written to."""
    rows, columns = lengths_of(x, (-2, -1))
    offset = as_length(offset)
    if offset.known == 0:
        steps = Iota()(minimum(rows, columns))
        return x[..., steps, steps]
    first_row, first_column = maximum(-offset, 0), maximum(offset, 0)
    steps = Iota()(maximum(minimum(rows - first_row, columns - first_column), 0))
    return x[..., steps + first_row, steps + first_column]


def _matrices(x: Value, label: str) -> Variable:
    x = as_variable(x)
    if x.ndim < 2:
        raise ValueError(f"{label} needs at least two axes, not {describe(x)}")
    return x


def diagonal(x: Value, offset: Value = 0, axis1: int = 0, axis2: int = 1) -> Variable:
    """A diagonal of two axes, as the last axis of the result."""
    return _on_diagonal(moveaxis(_matrices(x, "diagonal"), (axis1, axis2), (-2, -1)), offset)


def trace(x: Value, offset: Value = 0, axis1: int = 0, axis2: int = 1) -> Variable:
    """The sum along a diagonal."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1)


def diag_embed(x: Value, k: Value = 0) -> Variable:
    """Square matrices that have the last axis of `x` on diagonal `k`, and zeros elsewhere."""
    x, k = as_variable(x), as_length(k)
    if k.known == 0:
        return switch(equal(diagonal_offsets(length_of(x, -1)), 0), expand_dims(x, -2), zero_of(x))
    order = length_of(x, -1) + abs(k)
    blank = BroadcastTo()(zero_of(x), *lengths_of(x, range(x.ndim - 1)), order, order)
    return set_subtensor(_on_diagonal(blank, k), x)


def diag(x: Value, k: Value = 0) -> Variable:
    """Diagonal `k` of a matrix, or the matrix that has a vector on that diagonal."""
    x = as_variable(x)
    if x.ndim not in (1, 2):
        raise ValueError(
            f"diag needs a vector or a matrix, not {describe(x)}: see T.diagonal and T.diag_embed"
        )
    return diag_embed(x, k) if x.ndim == 1 else _on_diagonal(x, k)


def fill_diagonal(x: Value, value: Value, offset: Value = 0) -> Variable:
    """A copy of `x` with a value on a diagonal of its last two axes."""
    return set_subtensor(_on_diagonal(_matrices(x, "fill_diagonal"), offset), value)


def _offsets(x: Variable) -> Variable:
    return diagonal_offsets(*lengths_of(x, (max(x.ndim - 2, 0), -1)))


def tril(x: Value, k: Value = 0) -> Variable:
    """`x` with zeros above diagonal `k` of its last two axes."""
    x = as_variable(x)
    return switch(_offsets(x) <= k, x, zero_of(x))


def triu(x: Value, k: Value = 0) -> Variable:
    """`x` with zeros below diagonal `k` of its last two axes."""
    x = as_variable(x)
    return switch(_offsets(x) >= k, x, zero_of(x))
