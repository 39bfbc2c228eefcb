"""Operations that give the same elements another shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.limits import reserve
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, StaticShape, TensorType, format_shape
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import (
    Axes,
    Length,
    MakeVector,
    as_integer,
    as_length,
    as_lengths,
    differ,
    either,
    fits,
    known_length,
    known_shape,
    length_of,
    lengths_of,
    normalize_axes,
    normalize_axis,
    product,
)
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.promotion import SingleResult, typed

__all__ = [
    "BroadcastTo",
    "DimShuffle",
    "Iota",
    "Length",
    "MakeVector",
    "Reshape",
    "SpecifyShape",
    "SumToShape",
]


@dataclass(frozen=True)
class DimShuffle(SingleResult):
    """Axes in a new order, with "x" for a new one of length 1. Those left out must have length 1."""

    order: tuple[int | str, ...]

    views = True

    def infer(self, *inputs: Variable) -> TensorType:
        (x,) = inputs
        for axis, length in enumerate(x.type.shape):
            if axis not in self.order and length not in (1, None):
                raise GraphError(f"cannot drop axis {axis} of {describe(x)}: its length is not 1")
        return typed([x.type.shape[axis] if isinstance(axis, int) else 1 for axis in self.order], x)

    def perform(self, *values: Array) -> Array:
        (x,) = values
        kept = [axis for axis in self.order if isinstance(axis, int)]
        dropped = [axis for axis in range(x.ndim) if axis not in kept]
        moved = x.transpose(dropped + kept).squeeze(tuple(range(len(dropped))))
        return np.expand_dims(moved, [place for place, axis in enumerate(self.order) if axis == "x"])

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        axes = range(node.inputs[0].ndim)
        return DimShuffle(tuple(self.order.index(axis) if axis in self.order else "x" for axis in axes))(g)


class ToLengths(SingleResult):
    """An operation on a tensor, followed by the lengths that decide the shape of its result."""

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs[1:]


@dataclass(frozen=True)
class Reshape(ToLengths):
    """The same elements, in row-major order, in another shape. One length may be -1."""

    views = True

    def infer(self, *inputs: Variable) -> TensorType:
        x, *lengths = inputs
        asked = tuple(map(known_length, lengths))
        given = [length for length in asked if length is not None and length != -1]
        total, part = _static_size(x.type.shape), math.prod(given)
        wrong = asked.count(-1) > 1 or min(given, default=0) < 0 or (-1 in asked and part == 0)
        if total is not None and None not in asked and not wrong:
            wrong = total % part != 0 if -1 in asked else total != part
        if wrong:
            raise GraphError(f"cannot reshape {describe(x)} to {format_shape(asked)}")
        rest = total // part if total is not None and part and None not in asked else None
        return typed([rest if length == -1 else length for length in asked], x)

    def perform(self, *values: Array) -> Array:
        if not values[0].flags.c_contiguous:
            reserve(values[0].nbytes)
        return values[0].reshape(_lengths(values[1:], lowest=-1))

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return Reshape()(g, *lengths_of(node.inputs[0]))


@dataclass(frozen=True)
class BroadcastTo(ToLengths):
    """A tensor repeated to fill a shape."""

    label = "broadcast"

    views = True

    def infer(self, *inputs: Variable) -> TensorType:
        x, *lengths = inputs
        shape = known_shape(lengths)
        if not fits(x.type.shape, shape):
            raise GraphError(f"cannot broadcast {describe(x)} to {format_shape(shape)}")
        return typed(shape, x)

    def perform(self, *values: Array) -> Array:
        return np.broadcast_to(values[0], _lengths(values[1:]))

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return g


@dataclass(frozen=True)
class SumToShape(ToLengths):
    """The adjoint of broadcasting: a sum over the axes that the shape lacks, or has with length 1."""

    label = "sum_to_shape"

    def infer(self, *inputs: Variable) -> TensorType:
        x, *lengths = inputs
        shape = known_shape(lengths)
        if not fits(shape, x.type.shape):
            raise GraphError(f"cannot sum {describe(x)} down to {format_shape(shape)}")
        return typed(shape, x)

    def perform(self, *values: Array) -> Array:
        x, shape = values[0], _lengths(values[1:])
        padded = (1,) * (x.ndim - len(shape)) + shape
        axes = tuple(axis for axis, length in enumerate(padded) if length == 1 and x.shape[axis] != 1)
        return (x.sum(axes, x.dtype) if axes else x).reshape(shape)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return broadcast_like(g, node.inputs[0])


@dataclass(frozen=True)
class SpecifyShape(ToLengths):
    """A tensor unchanged, and an error unless it has each of the lengths that is not -1."""

    label = "specify_shape"

    views = True

    def infer(self, *inputs: Variable) -> TensorType:
        x, *lengths = inputs
        asked = tuple(None if length.known == -1 else known_length(length) for length in lengths)
        if len(asked) != x.ndim or any(map(differ, asked, x.type.shape)):
            raise GraphError(f"{describe(x)} should have shape {format_shape(asked)}")
        return typed(list(map(either, x.type.shape, asked)), x)

    def perform(self, *values: Array) -> Array:
        x, asked = values[0], tuple(None if length == -1 else int(length) for length in values[1:])
        if any(map(differ, asked, x.shape)):
            raise ValueError(f"a value of shape {x.shape} should have shape {format_shape(asked)}")
        return x

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return g


@dataclass(frozen=True)
class Iota(SingleResult):
    """The int64 vector 0, 1, ..., n - 1."""

    label = "arange"
    # The length that stands for a range whose step is zero.
    ZERO_STEP = -(2**62)

    def infer(self, *inputs: Variable) -> TensorType:
        if inputs[0].known == self.ZERO_STEP:
            raise GraphError("the step of a slice or a range cannot be zero")
        return TensorType("int64", known_shape(inputs))

    def perform(self, *values: Array) -> Array:
        return np.arange(_lengths(values)[0], dtype="int64")

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs


def _lengths(values: Sequence[Array], lowest: int = 0) -> tuple[int, ...]:
    shape = tuple(map(int, values))
    if min(shape, default=0) < lowest:
        raise ValueError(f"the shape {shape} has a negative length")
    return shape


def _static_size(shape: StaticShape) -> int | None:
    if None in shape and 0 not in shape:
        return None
    return math.prod(length or 0 for length in shape)


def dimshuffle(x: Value, order: Any) -> Variable:
    """The axes of `x` in that order, with "x" for a new one. Any that is left out must have length 1."""
    x = as_variable(x)
    order = [order] if isinstance(order, int | str) else list(order)
    kept = iter(normalize_axes([axis for axis in order if not _is_new(axis)], x))
    return DimShuffle(tuple("x" if _is_new(axis) else next(kept) for axis in order))(x)


def _is_new(axis: Any) -> bool:
    return isinstance(axis, str) and axis == "x"


def reorder(x: Variable, order: Sequence[int | str]) -> Variable:
    """`DimShuffle`, or `x` itself where that would change nothing."""
    return x if tuple(order) == tuple(range(x.ndim)) else DimShuffle(tuple(order))(x)


def with_rank(x: Variable, rank: int) -> Variable:
    """`x` with leading axes of length 1, to make up that many."""
    return reorder(x, [*["x"] * (rank - x.ndim), *range(x.ndim)])


def along(vector: Variable, axis: int, rank: int) -> Variable:
    """A vector laid along one of `rank` axes."""
    return reorder(vector, [0 if place == axis else "x" for place in range(rank)])


def positions(x: Variable, axis: int) -> Variable:
    """Each element's position along an axis of `x`, in a shape that broadcasts with it."""
    return along(Iota()(length_of(x, axis)), axis % x.ndim, x.ndim)


def transpose(x: Value, axes: Axes = None) -> Variable:
    """The axes of `x` in the given order, or reversed."""
    x = as_variable(x)
    order = tuple(reversed(range(x.ndim))) if axes is None else normalize_axes(axes, x)
    if len(order) != x.ndim:
        raise ValueError(f"transpose needs all {x.ndim} axes of {describe(x)}, not {axes}")
    return DimShuffle(order)(x)


def swapaxes(x: Value, axis1: int, axis2: int) -> Variable:
    """`x` with two axes exchanged."""
    x = as_variable(x)
    first, second = normalize_axis(axis1, x), normalize_axis(axis2, x)
    return DimShuffle(tuple({first: second, second: first}.get(axis, axis) for axis in range(x.ndim)))(x)


def matrix_transpose(x: Value) -> Variable:
    """`x` with its last two axes exchanged."""
    return swapaxes(x, -2, -1)


def moveaxis(x: Value, source: Axes, destination: Axes) -> Variable:
    """`x` with some axes moved to new places, and the others in their order."""
    x = as_variable(x)
    moved = dict(zip(normalize_axes(destination, x), normalize_axes(source, x), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved.values())
    return DimShuffle(tuple(moved[place] if place in moved else next(others) for place in range(x.ndim)))(x)


def expand_dims(x: Value, axis: int | Sequence[int]) -> Variable:
    """`x` with new axes of length 1 at those places of the result."""
    x = as_variable(x)
    rank = x.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    new, old = normalize_axes(axis, rank), iter(range(x.ndim))
    return DimShuffle(tuple("x" if place in new else next(old) for place in range(rank)))(x)


def squeeze(x: Value, axis: Axes = None) -> Variable:
    """`x` without the given axes of length 1, or without all that are declared to have that length."""
    x = as_variable(x)
    declared = [place for place, length in enumerate(x.type.shape) if length == 1]
    dropped = normalize_axes(declared if axis is None else axis, x)
    return DimShuffle(tuple(place for place in range(x.ndim) if place not in dropped))(x)


def shape_padleft(x: Value, n_ones: int = 1) -> Variable:
    """`x` with new leading axes of length 1."""
    return expand_dims(x, range(n_ones))


def shape_padright(x: Value, n_ones: int = 1) -> Variable:
    """`x` with new trailing axes of length 1."""
    return expand_dims(x, range(-n_ones, 0))


def atleast_1d(x: Value) -> Variable:
    """`x`, with a scalar made a vector."""
    return with_rank(as_variable(x), 1)


def atleast_2d(x: Value) -> Variable:
    """`x`, with a scalar or a vector made a row."""
    return with_rank(as_variable(x), 2)


def atleast_3d(x: Value) -> Variable:
    """`x` with at least three axes, added where NumPy adds them."""
    x = atleast_2d(x)
    return expand_dims(x, -1) if x.ndim == 2 else x


def reshape(x: Value, shape: Value, ndim: int | None = None) -> Variable:
    """The elements of `x` in another shape. One length may be -1. `ndim` counts those of a symbolic shape."""
    return Reshape()(as_variable(x), *as_lengths(shape, ndim))


def flatten(x: Value, ndim: int = 1) -> Variable:
    """`x` with its trailing axes merged, so that `ndim` remain."""
    x, ndim = as_variable(x), as_integer(ndim, "ndim")
    if not 1 <= ndim <= max(x.ndim, 1):
        raise ValueError(f"cannot flatten {describe(x)} to {ndim} axes")
    lengths = lengths_of(x)
    return Reshape()(x, *lengths[: ndim - 1], product(lengths[ndim - 1 :]))


def ravel(x: Value) -> Variable:
    """The elements of `x` as a vector."""
    return flatten(x)


def flat_or_along(x: Value, axis: int | None) -> tuple[Variable, int]:
    """A variable and one of its axes. An axis of None means that of the flattened variable, as in NumPy."""
    x = as_variable(x)
    return (flatten(x), 0) if axis is None else (x, normalize_axis(axis, x))


def broadcast_to(x: Value, shape: Value) -> Variable:
    """`x` repeated to fill a shape."""
    return BroadcastTo()(as_variable(x), *as_lengths(shape))


def broadcast_like(x: Value, model: Variable) -> Variable:
    """`x` repeated to fill the shape of `model`."""
    return BroadcastTo()(as_variable(x), *lengths_of(model))


def broadcast_lengths(operands: Sequence[Variable]) -> list[Variable]:
    """The lengths of the shape that variables broadcast to."""
    lengths = []
    for axis in range(-max((x.ndim for x in operands), default=0), 0):
        rivals = [length_of(x, axis) for x in operands if x.ndim >= -axis and x.type.shape[axis] != 1]
        length, *others = (
            [rival for rival in rivals if rival.known is not None][:1] or rivals or [as_length(1)]
        )
        for other in others:
            length = switch(equal(length, 1), other, length)
        lengths.append(length)
    return lengths


def broadcast_arrays(*values: Value) -> list[Variable]:
    """The values, each repeated to fill their common shape."""
    operands = [as_variable(value) for value in values]
    lengths = broadcast_lengths(operands)
    return [BroadcastTo()(x, *lengths) for x in operands]


def sum_to_shape(x: Value, shape: Value) -> Variable:
    """`x` summed over the axes along which that shape would broadcast to it."""
    return SumToShape()(as_variable(x), *as_lengths(shape))


def specify_shape(x: Value, shape: Value) -> Variable:
    """`x`, declared to have these lengths (None for any). Another length is an error."""
    x = as_variable(x)
    if isinstance(shape, list | tuple):
        shape = [-1 if length is None else length for length in shape]
    return SpecifyShape()(x, *as_lengths(shape, x.ndim))


def addbroadcast(x: Value, *axes: int) -> Variable:
    """`x`, declared to have length 1 on these axes. Such an axis broadcasts whether declared or not."""
    x = as_variable(x)
    ones = normalize_axes(axes, x)
    return specify_shape(x, [1 if axis in ones else None for axis in range(x.ndim)])


def unbroadcast(x: Value, *axes: int) -> Variable:
    """`x` unchanged. Theano needed this to give a row the type of a matrix; labgraph does not."""
    x = as_variable(x)
    normalize_axes(axes, x)
    return +x
