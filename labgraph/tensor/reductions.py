"""Sums, products and extremes over axes, and their running forms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import FLOATS, UNSIGNED, Array, TensorType
from labgraph.tensor.indexing import flip
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import (
    INDEX,
    Axes,
    entries,
    is_shape_vector,
    length_of,
    lengths_of,
    normalize_axes,
    product,
)
from labgraph.tensor.logic import equal, isnan, not_equal, switch
from labgraph.tensor.promotion import Precision, SingleResult, convert, convert_for, typed
from labgraph.tensor.recurrence import Recurrence, advanced, delayed
from labgraph.tensor.shapes import (
    Reshape,
    broadcast_like,
    expand_dims,
    flat_or_along,
    flatten,
    moveaxis,
    positions,
)

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True)
class Reduce(SingleResult):
    """A "sum", "prod", "max" or "min" over some axes, which are dropped. The dtype stays."""

    kind: str
    axes: tuple[int, ...]
    may_be_empty: bool = False

    @property
    def label(self) -> str:
        return self.kind

    def needs_elements(self, dtype: str) -> bool:
        """Whether an empty axis is an error. Otherwise it gives the identity of the reduction."""
        exempt = ("bool", "uint32", "uint64") if self.kind == "max" else ("bool",)
        return self.kind in ("max", "min") and not self.may_be_empty and dtype not in exempt

    def infer(self, *inputs: Variable) -> TensorType:
        (x,) = inputs
        if self.needs_elements(x.type.dtype):
            require_elements(self.kind, x, self.axes)
        return typed([length for axis, length in enumerate(x.type.shape) if axis not in self.axes], x)

    def perform(self, *values: Array) -> Any:
        (x,) = values
        if x.dtype == bool:
            return x.any(self.axes) if self.kind in ("max", "sum") else x.all(self.axes)
        if self.kind in ("max", "min") and not self.needs_elements(x.dtype.name):
            initial = dtype_limits(x.dtype.name)[self.kind == "min"]
            return _UFUNCS[self.kind].reduce(x, self.axes, initial=initial)
        # NumPy sums pairwise only along a contiguous axis; a wider total is as accurate along the others.
        total = "float64" if x.dtype.kind == "f" and self.kind == "sum" else x.dtype
        return _UFUNCS[self.kind].reduce(x, self.axes, total)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        (x,), (y,) = node.inputs, node.outputs
        g = restore_axes(g, self.axes)
        if self.kind == "sum":
            return broadcast_like(g, x)
        if self.kind == "prod":
            return g * _product_of_others(x, self.axes)
        winners = equal(x, restore_axes(y, self.axes)) | isnan(x)
        return switch(winners, g / sum(convert_for(winners, x), self.axes, keepdims=True), 0)


def dtype_limits(dtype: str) -> tuple[float, float]:
    """The lowest and highest values of a dtype."""
    if dtype in FLOATS:
        return -np.inf, np.inf
    return (False, True) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def require_elements(label: str, x: Variable, axes: tuple[int, ...]) -> None:
    """Refuse an extreme over an axis that is known to be empty."""
    for axis in axes:
        if x.type.shape[axis] == 0:
            raise GraphError(f"cannot take the {label} over axis {axis} of {describe(x)}, which is empty")


def restore_axes(x: Variable, axes: tuple[int, ...]) -> Variable:
    """The result of a reduction with its dropped axes back, at length 1."""
    return expand_dims(x, axes) if axes else x


def merge_axes(x: Variable, axes: tuple[int, ...]) -> Variable:
    """`x` with those axes made into one last axis."""
    if not axes:
        return expand_dims(x, -1)
    moved = x if axes == (x.ndim - 1,) else moveaxis(x, axes, range(-len(axes), 0))
    return moved if len(axes) == 1 else flatten(moved, x.ndim - len(axes) + 1)


def _product_of_others(x: Variable, axes: tuple[int, ...]) -> Variable:
    """For each element, the product of the others. Dividing the whole product by it would fail at zero."""
    line = merge_axes(x, axes)
    others = delayed(cumprod(line, -1), -1, 1) * advanced(flip(cumprod(flip(line, -1), -1), -1), -1, 1)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return moveaxis(Reshape()(others, *lengths_of(x, [*kept, *axes])), range(len(kept), x.ndim), axes)


@dataclass(frozen=True)
class Cumulative(SingleResult):
    """A running "sum" or "prod" along an axis."""

    kind: str
    axis: int

    @property
    def label(self) -> str:
        return f"cum{self.kind}"

    def infer(self, *inputs: Variable) -> TensorType:
        return inputs[0].type

    def perform(self, *values: Array) -> Array:
        return _UFUNCS[self.kind].accumulate(values[0], self.axis, values[0].dtype)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        axis = self.axis
        if self.kind == "sum":
            return flip(cumsum(flip(g, axis), axis), axis)
        # Dividing each product by one of its factors would fail at a zero, and wherever it underflows.
        return delayed(node.outputs[0], axis, 1) * Recurrence(axis)(advanced(node.inputs[0], axis, 0), g)


@dataclass(frozen=True)
class ArgExtreme(SingleResult):
    """The position of the first "max" or "min" along the last axis, or of the first NaN."""

    kind: str

    @property
    def label(self) -> str:
        return f"arg{self.kind}"

    def infer(self, *inputs: Variable) -> TensorType:
        (x,) = inputs
        require_elements(self.label, x, (x.ndim - 1,))
        return TensorType("int64", x.type.shape[:-1])

    def perform(self, *values: Array) -> Array:
        return getattr(np, self.label)(values[0], -1)

    def expand(self, *inputs: Variable) -> Variable:
        (x,) = inputs
        winners = equal(x, _reduce(self.kind, x, -1, True))
        if x.type.is_float:
            winners = winners | not_equal(x, x)
        return min(switch(winners, positions(x, -1), length_of(x, -1)), -1)


def _reduce(kind: str, x: Variable, axis: Axes, keepdims: bool) -> Variable:
    axes = tuple(sorted(normalize_axes(axis, x)))
    if not axes:
        return +x
    result = Reduce(kind, axes)(x)
    return restore_axes(result, axes) if keepdims else result


def _accumulator(x: Value, dtype: Any) -> Variable:
    """`x` in the dtype that NumPy sums it in."""
    x = as_variable(x)
    if dtype is not None:
        return x.astype(dtype)
    return x if x.type.is_float else convert(x, Precision("uint64") if x.type.dtype in UNSIGNED else INDEX)


def sum(
    x: Value, axis: Axes = None, dtype: Any = None, keepdims: bool = False, acc_dtype: Any = None
) -> Variable:
    """The sum over some axes, or all, computed in `acc_dtype`. Integers and booleans sum in 64 bits."""
    if acc_dtype is not None:
        return sum(x, axis, acc_dtype, keepdims).astype(_accumulator(x, dtype).dtype)
    return _reduce("sum", _accumulator(x, dtype), axis, keepdims)


def prod(
    x: Value, axis: Axes = None, dtype: Any = None, keepdims: bool = False, acc_dtype: Any = None
) -> Variable:
    """The product over some axes, or all, computed in `acc_dtype`."""
    if acc_dtype is not None:
        return prod(x, axis, acc_dtype, keepdims).astype(_accumulator(x, dtype).dtype)
    x = _accumulator(x, dtype)
    if is_shape_vector(x) and normalize_axes(axis, x) and not keepdims:
        return +product(entries(x) or [])
    return _reduce("prod", x, axis, keepdims)


def max(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The largest element over some axes, or NaN if there is one. Ties share the gradient."""
    return _reduce("max", as_variable(x), axis, keepdims)


def min(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The smallest element over some axes, or NaN if there is one. Ties share the gradient."""
    return _reduce("min", as_variable(x), axis, keepdims)


def any(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """Whether any element is non-zero."""
    return max(convert(x, Precision("bool")), axis, keepdims)


def all(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """Whether every element is non-zero."""
    return min(convert(x, Precision("bool")), axis, keepdims)


def _position_of(kind: str, x: Value, axis: Axes, keepdims: bool) -> Variable:
    x = as_variable(x)
    axes = tuple(sorted(normalize_axes(axis, x)))
    result = ArgExtreme(kind)(merge_axes(x, axes))
    return restore_axes(result, axes) if keepdims else result


def argmax(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The position of the first largest element, or of the first NaN."""
    return _position_of("max", x, axis, keepdims)


def argmin(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The position of the first smallest element, or of the first NaN."""
    return _position_of("min", x, axis, keepdims)


def cumsum(x: Value, axis: int | None = None, dtype: Any = None) -> Variable:
    """The running sum along an axis, or over the flattened `x`."""
    x, axis = flat_or_along(_accumulator(x, dtype), axis)
    return Cumulative("sum", axis)(x)


def cumprod(x: Value, axis: int | None = None, dtype: Any = None) -> Variable:
    """The running product along an axis, or over the flattened `x`."""
    x, axis = flat_or_along(_accumulator(x, dtype), axis)
    return Cumulative("prod", axis)(x)
