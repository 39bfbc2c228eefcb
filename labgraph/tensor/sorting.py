"""Sorting and searching, which are library calls outside a loop, and what is built on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor import reductions
from labgraph.tensor.arithmetic import ceil, floor
from labgraph.tensor.creation import full_like, ones
from labgraph.tensor.indexing import flatnonzero, flip, set_subtensor, take, take_along_axis
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import INDEX, Axes, length_of, normalize_axes, shape
from labgraph.tensor.logic import equal, isnan, not_equal, switch
from labgraph.tensor.promotion import SingleResult, as_float, convert, convert_for, promote
from labgraph.tensor.shapes import expand_dims, flat_or_along, moveaxis
from labgraph.tensor.slicing import slice_axis


@dataclass(frozen=True)
class Sort(SingleResult):
    """The elements along an axis in ascending order, with NaN last."""

    axis: int
    library: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> TensorType:
        return inputs[0].type

    def perform(self, *values: Array) -> Array:
        return np.sort(values[0], self.axis)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        (x,) = node.inputs
        return set_subtensor(take_along_axis(g, ArgSort(self.axis)(x), self.axis), g)


@dataclass(frozen=True)
class ArgSort(SingleResult):
    """The positions that sort an axis. Equal elements keep their order."""

    axis: int
    library: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> TensorType:
        return TensorType("int64", inputs[0].type.shape)

    def perform(self, *values: Array) -> Array:
        # NumPy's unstable sort is several times faster, so it is used, and the ties put in order after.
        x = np.moveaxis(values[0], self.axis, -1)
        if x.dtype == "float32" and x.shape[-1] < 1 << 32:
            return np.moveaxis(_order_of_singles(x), -1, self.axis)
        order, ranked = np.argsort(x), np.sort(x)
        rises = (ranked[..., :-1] != ranked[..., 1:]) & (ranked[..., :-1] == ranked[..., :-1])
        tied = ~rises.all(-1)
        if tied.any():
            keys = order[tied]
            runs = np.zeros_like(keys)
            runs[:, 1:] = rises[tied].cumsum(-1) * x.shape[-1]
            order[tied] = np.sort(keys + runs) - runs
        return np.moveaxis(order, -1, self.axis)


def _order_of_singles(x: Array) -> Array:
    """A stable argsort by one plain sort, of integers that hold each value's rank above its position."""
    bits = np.where(np.isnan(x), np.nan, x + 0).view(np.int32)  # One NaN, and one zero.
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(x.shape[-1])
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


@dataclass(frozen=True)
class SearchSorted(SingleResult):
    """Where values would go in a sorted vector."""

    side: Literal["left", "right"]
    library: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> TensorType:
        return TensorType("int64", inputs[1].type.shape)

    def perform(self, *values: Array) -> Any:
        return np.searchsorted(values[0], values[1], self.side)


def sort(x: Value, axis: int | None = -1, kind: str | None = None, descending: bool = False) -> Variable:
    """`x` sorted along an axis, with NaN counting as the largest. Every `kind` gives the same result."""
    x, axis = flat_or_along(x, axis)
    return flip(Sort(axis)(x), axis) if descending else Sort(axis)(x)


def argsort(x: Value, axis: int | None = -1, kind: str | None = None, descending: bool = False) -> Variable:
    """The positions that sort `x` along an axis. Whatever the `kind`, equal elements keep their order."""
    x, axis = flat_or_along(x, axis)
    if descending:
        return length_of(x, axis) - 1 - flip(ArgSort(axis)(flip(x, axis)), axis)
    return ArgSort(axis)(x)


def top_k(x: Value, k: Value, axis: int = -1) -> tuple[Variable, Variable]:
    """The `k` largest elements along an axis, largest first, and their positions."""
    order = slice_axis(argsort(x, axis, descending=True), axis, None, k)
    return take_along_axis(x, order, axis), order


def searchsorted(
    x: Value, values: Value, side: Literal["left", "right"] = "left", sorter: Value = None
) -> Variable:
    """For each value, where inserting it keeps the vector `x` in order. `x` is sorted, or `x[sorter]` is."""
    x, values = promote(x if sorter is None else as_variable(x)[sorter], values)
    if x.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            f"searchsorted needs a vector and side 'left' or 'right', not {describe(x)} and {side!r}"
        )
    return SearchSorted(side)(x, values)


def unique(x: Value, axis: int | None = None) -> Variable:
    """The distinct elements of `x`, or slices along an axis, sorted. Finding them ends a native region."""
    if axis is not None:
        return unique_all(x, axis)[0]
    ranked = sort(x, None)
    return ranked[_starts_of_runs(ranked[:, None])]


def _starts_of_runs(rows: Variable) -> Variable:
    """Which rows differ from the one before. NaN counts as equal to itself."""
    differ = not_equal(rows[1:], rows[:-1]) & ~(isnan(rows[1:]) & isnan(rows[:-1]))
    return set_subtensor(ones(length_of(rows, 0), "bool")[1:], reductions.any(differ, 1))


@dataclass(frozen=True)
class RowOrder(SingleResult):
    """The positions that sort the rows of a matrix by their first column, then their second, and so on."""

    library: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> TensorType:
        return TensorType("int64", inputs[0].type.shape[:1])

    def perform(self, *values: Array) -> Array:
        return np.lexsort([np.arange(len(values[0])), *values[0].T[::-1]])


def unique_all(x: Value, axis: int | None = None) -> tuple[Variable, Variable, Variable, Variable]:
    """`unique(x, axis)`, where each first occurs, which of them each element or slice is, and counts."""
    source, along = flat_or_along(x, axis)
    rows = moveaxis(source, along, 0)[..., None].flatten(2)
    order = argsort(source) if source.ndim == 1 else RowOrder()(rows)
    is_new = _starts_of_runs(rows[order])
    groups, starts = reductions.cumsum(is_new) - 1, flatnonzero(is_new)
    inverse = set_subtensor(order[order], groups)
    counts = set_subtensor(full_like(starts, order.size)[:-1], starts[1:]) - starts
    first = order[starts]
    return take(source, first, along), first, inverse.reshape(shape(x)) if axis is None else inverse, counts


def percentile(x: Value, q: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """`quantile`, for `q` from 0 to 100."""
    return quantile(x, as_variable(q) / 100, axis, keepdims)


def quantile(x: Value, q: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The `q`-th quantiles, for `q` from 0 to 1, interpolated linearly. The axes of `q` come first."""
    x, q = as_float(x), as_variable(q)
    if q.known is not None and not 0 <= q.known <= 1:
        raise ValueError(f"a quantile lies between 0 and 1, not at {q.known}")
    axes = tuple(sorted(normalize_axes(axis, x)))
    ranked = moveaxis(sort(reductions.merge_axes(x, axes)), -1, 0)
    place = as_float(q) * (length_of(ranked, 0) - 1)
    below, above = ranked[convert(floor(place), INDEX)], ranked[convert(ceil(place), INDEX)]
    fraction = convert_for(expand_dims(place - floor(place), range(q.ndim, below.ndim)), x)
    result = switch(equal(fraction, 0), below, below * (1 - fraction) + above * fraction)
    result = switch(isnan(ranked[-1]), np.nan, result)
    return expand_dims(result, [q.ndim + place for place in axes]) if keepdims else result


def median(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The middle element, or the mean of the middle two."""
    return quantile(x, 0.5, axis, keepdims)
