"""Sparse matrices, as the coordinates and values of their stored elements. Work grows with those alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.graph.types import Array
from labgraph.tensor import inputs
from labgraph.tensor.arranging import repeat
from labgraph.tensor.checks import require
from labgraph.tensor.creation import arange, zeros, zeros_like
from labgraph.tensor.indexing import inc_subtensor, nonzero
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.joins import concatenate
from labgraph.tensor.lengths import as_length, lengths_of, normalize_axis
from labgraph.tensor.logic import equal
from labgraph.tensor.promotion import promote
from labgraph.tensor.reductions import cumsum
from labgraph.tensor.shapes import broadcast_to, shape_padright, specify_shape
from labgraph.tensor.sorting import argsort, searchsorted, unique_all
from labgraph.tensor.summation import einsum


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix that has `data[k]` at `(rows[k], columns[k])` and zeros elsewhere. No position is repeated.

    Its five parts are ordinary variables, so derivatives reach `data`.
    """

    data: Variable
    rows: Variable
    columns: Variable
    height: Variable
    width: Variable

    # Leaves `array @ sparse` to this class.
    __array_ufunc__ = None

    @property
    def parts(self) -> list[Variable]:
        """The variables to give a function as inputs or outputs, in the order of `arrays_of`."""
        return [self.data, self.rows, self.columns, self.height, self.width]

    @property
    def T(self) -> Sparse:
        """The transpose."""
        return Sparse(self.data, self.columns, self.rows, self.width, self.height)

    def with_data(self, data: Variable) -> Sparse:
        """The matrix with other values at the same positions."""
        return replace(self, data=data)

    def toarray(self) -> Variable:
        """The dense matrix."""
        blank = zeros((self.height, self.width), self.data.dtype)
        return inc_subtensor(blank[self.rows, self.columns], self.data)

    def sample(self, dense: Value) -> Variable:
        """The elements at the stored positions of a dense value that broadcasts to this shape."""
        return broadcast_to(dense, (self.height, self.width))[self.rows, self.columns]

    def sum(self, axis: int | None = None) -> Variable:
        """The dense sum of all the elements, of each column (axis 0) or of each row."""
        if axis is None:
            return self.data.sum()
        lines = self if normalize_axis(axis, 2) else self.T
        return lines._row_totals(self.data.astype(self.data.sum().dtype))

    def _row_totals(self, terms: Variable) -> Variable:
        return inc_subtensor(zeros([self.height, *lengths_of(terms)[1:]], terms.dtype)[self.rows], terms)

    def slice_rows(self, start: Value = None, stop: Value = None) -> Sparse:
        """The rows that `[start:stop]` selects."""
        kept = broadcast_to(0, [self.height])
        first, count = 0 if start is None else kept[:start].shape[0], kept[start:stop].shape[0]
        (chosen,) = nonzero((self.rows >= first) & (self.rows < first + count))
        return Sparse(self.data[chosen], self.rows[chosen] - first, self.columns[chosen], count, self.width)

    def take_rows(self, indices: Value) -> Sparse:
        """The rows that a vector of indices selects."""
        wanted, order = arange(self.height)[indices], argsort(self.rows)
        starts, ends = (searchsorted(self.rows[order], wanted, side) for side in ("left", "right"))
        rows = repeat(arange(wanted.size), ends - starts)
        chosen = order[arange(rows.size) + (ends - cumsum(ends - starts))[rows]]
        return Sparse(self.data[chosen], rows, self.columns[chosen], wanted.size, self.width)

    def __matmul__(self, dense: Value) -> Variable:
        data, dense = promote(self.data, dense)
        if dense.ndim not in (1, 2):
            raise GraphError(f"a sparse matrix multiplies a vector or a matrix, not {describe(dense)}")
        dense = specify_shape(dense, [self.width, *[None] * (dense.ndim - 1)])
        return self._row_totals(shape_padright(data, dense.ndim - 1) * dense[self.columns])

    def __rmatmul__(self, dense: Value) -> Variable:
        return (self.T @ as_variable(dense).T).T

    def _like(self, other: Sparse) -> Variable:
        """The data, and an error unless the other matrix has this shape."""
        fits = equal(self.height, other.height) & equal(self.width, other.width)
        return require(self.data, fits, "these sparse matrices have different shapes")

    def __add__(self, other: Sparse) -> Sparse:
        pairs = zip((self._like(other), self.rows, self.columns), other.parts, strict=False)
        data, rows, columns = map(concatenate, pairs)
        return from_coordinates(data, rows, columns, (self.height, self.width))

    def __mul__(self, other: Sparse) -> Sparse:
        # Each matrix, at the positions that either stores.
        first = self + other.with_data(zeros_like(other.data))
        second = self.with_data(zeros_like(self.data)) + other
        return first.with_data(first.data * second.data)


def from_coordinates(data: Value, rows: Value, columns: Value, shape: Value) -> Sparse:
    """The matrix with these elements. Those at one position add up, and finding them ends a native region."""
    data, rows, columns = as_variable(data), *(as_variable(x).astype("int64") for x in (rows, columns))
    height, width = as_length(shape[0]), as_length(shape[1])
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    places = require(rows * width + columns, inside, "an element lies outside its sparse matrix")
    _, first, inverse, _ = unique_all(places)
    totals = inc_subtensor(zeros(first.shape, data.dtype)[inverse], data)
    return Sparse(totals, rows[first], columns[first], height, width)


def from_dense(x: Value) -> Sparse:
    """The non-zero elements of a matrix."""
    if (x := as_variable(x)).ndim != 2:
        raise GraphError(f"only a matrix can be sparse, not {describe(x)}")
    rows, columns = nonzero(x)
    return Sparse(x[rows, columns], rows, columns, *lengths_of(x))


def matrix(name: str | None = None, dtype: Any = None) -> Sparse:
    """An input. A function takes its `parts`, and is called with `arrays_of` a SciPy matrix."""
    kinds = {"data": dtype, "rows": "int64", "columns": "int64"}
    vectors = [inputs.vector(name and f"{name}.{part}", kind) for part, kind in kinds.items()]
    return Sparse(
        *vectors, *(inputs.scalar(name and f"{name}.{part}", "int64") for part in ("height", "width"))
    )


def constant(value: Any) -> Sparse:
    """A fixed matrix, from one of SciPy's."""
    return Sparse(*map(inputs.constant, arrays_of(value)))


def arrays_of(value: Any) -> list[Array]:
    """The values of the five parts for a SciPy matrix, row by row."""
    if not hasattr(value, "tocsr"):
        raise TypeError(f"expected a sparse matrix of SciPy, not this {type(value).__name__}")
    compressed = value.tocsr(copy=True)
    compressed.sum_duplicates()
    stored = compressed.tocoo()
    return [stored.data, *(np.asarray(part, "int64") for part in (stored.row, stored.col, *stored.shape))]


def vstack(blocks: Sequence[Sparse]) -> Sparse:
    """Matrices one below another."""
    *starts, height = accumulate((block.height for block in blocks), initial=as_length(0))
    fits = as_variable([equal(block.width, blocks[0].width) for block in blocks])
    data = require(concatenate([block.data for block in blocks]), fits, "these sparse matrices do not stack")
    rows = concatenate([block.rows + start for block, start in zip(blocks, starts, strict=True)])
    return Sparse(data, rows, concatenate([block.columns for block in blocks]), height, blocks[0].width)


def hstack(blocks: Sequence[Sparse]) -> Sparse:
    """Matrices side by side."""
    return vstack([block.T for block in blocks]).T


def block_dot(weights: Value, x: Value, sources: Value, targets: Value) -> Variable:
    """Chosen blocks of the product of chosen blocks of a vector, for each row of a batch.

    `weights` is (source blocks, target blocks, in, out) and `x` is (batch, sources, in). `sources` and
    `targets` hold each row's block numbers. The result is (batch, targets, out).
    """
    chosen = as_variable(weights)[as_variable(sources)[:, :, None], as_variable(targets)[:, None, :]]
    return einsum("bsi,bstio->bto", x, chosen)
