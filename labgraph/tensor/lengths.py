"""Lengths and axes: the integer scalars that shapes are made of."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.types import Array, StaticShape, TensorType, format_shape
from labgraph.tensor.inputs import Value, as_variable, describe, frozen
from labgraph.tensor.promotion import Precision, SingleResult, convert

Axes: TypeAlias = int | Sequence[int] | None

INDEX = Precision("int64")
# A constant vector up to this long may be a shape, and so is taken apart into scalars.
LONGEST_SHAPE = 32


@dataclass(frozen=True)
class Length(SingleResult):
    """The length of one axis."""

    axis: int

    views = True

    def infer(self, *inputs: Variable) -> TensorType:
        return TensorType("int64", ())

    def known(self, *inputs: Variable) -> int | None:
        return inputs[0].type.shape[self.axis]

    def perform(self, *values: Array) -> int:
        return values[0].shape[self.axis]


@dataclass(frozen=True)
class MakeVector(SingleResult):
    """A vector of int64 scalars, such as a shape."""

    label = "vector"

    def infer(self, *inputs: Variable) -> TensorType:
        return TensorType("int64", (len(inputs),))

    def perform(self, *values: Array) -> Array:
        return np.array(values, "int64")


def is_shape_vector(x: Any) -> bool:
    """Whether a value is a vector that was made from scalars."""
    return isinstance(x, Variable) and x.owner is not None and type(x.owner.op) is MakeVector


def entries(x: Variable) -> list[Variable] | None:
    """The scalars in a shape vector or a short constant vector of integers, else None."""
    if x.owner is not None and is_shape_vector(x):
        return list(x.owner.inputs)
    if (
        isinstance(x, Constant)
        and x.ndim == 1
        and x.value.dtype.kind == "i"
        and len(x.value) <= LONGEST_SHAPE
    ):
        return [as_length(value) for value in x.value]
    return None


def length_of(x: Variable, axis: int) -> Variable:
    """The length of an axis, as a constant if it is declared."""
    declared = x.type.shape[axis]
    return Length(axis % x.ndim)(x) if declared is None else as_length(declared)


def lengths_of(x: Variable, axes: Iterable[int] | None = None) -> list[Variable]:
    """The lengths of some axes, or of all."""
    return [length_of(x, axis) for axis in (range(x.ndim) if axes is None else axes)]


def product(lengths: Sequence[Variable]) -> Variable:
    """The product of integer scalars."""
    return reduce(operator.mul, lengths) if lengths else as_length(1)


def shape(x: Value) -> Variable:
    """The lengths of `x` at run time, as a vector."""
    return MakeVector()(*lengths_of(as_variable(x)))


def size(x: Value, axis: Axes = None) -> Variable:
    """The number of elements in `x`, or along some of its axes."""
    x = as_variable(x)
    return product(lengths_of(x, normalize_axes(axis, x)))


def ndim(x: Value) -> int:
    """The number of axes of `x`."""
    return as_variable(x).ndim


def as_length(value: Value) -> Variable:
    """An integer as an int64 scalar."""
    if isinstance(value, int | np.integer):
        return frozen(np.array(value, "int64"))
    x = as_variable(value)
    if x.type.is_float or x.ndim:
        advice = ": divide with //, or convert with .astype('int64')" if x.type.is_float else ""
        raise TypeError(f"a length or a position must be an integer scalar, not {x.type}{advice}")
    return convert(x, INDEX)


def as_lengths(shape: Value, ndim: int | None = None) -> list[Variable]:
    """A shape (an integer, a sequence of them, or a vector) as int64 scalars."""
    if isinstance(shape, list | tuple):
        return [as_length(length) for length in shape]
    vector = as_variable(shape)
    if vector.ndim != 1:
        return [as_length(vector)]
    count = ndim if vector.type.shape[0] is None else vector.type.shape[0]
    if count is None:
        raise TypeError(
            "the number of lengths in this shape is unknown: pass a tuple such as (s[0], s[1]), "
            "or declare it with T.specify_shape(s, (2,))"
        )
    return entries(vector) or [as_length(vector[position]) for position in range(count)]


def known_length(length: Variable) -> int | None:
    """The value of an integer scalar, where the graph settles it."""
    return None if length.known is None else int(length.known)


def known_shape(lengths: Sequence[Variable]) -> StaticShape:
    """The static shape that these lengths give. A negative one is an error."""
    static = tuple(map(known_length, lengths))
    if any(length is not None and length < 0 for length in static):
        raise GraphError(f"the shape {format_shape(static)} has a negative length")
    return static


def as_integer(value: Value, subject: str) -> int:
    """An integer that must be known when the graph is built."""
    if isinstance(value, Variable):
        if value.known is None:
            raise TypeError(f"{subject} must be a Python integer, not a symbolic value")
        value = value.known
    return operator.index(value)


def items_of(value: Value) -> list[Any] | None:
    """The items of a sequence or an array, and None for a single value."""
    return list(value) if isinstance(value, Sequence) or getattr(value, "ndim", None) else None


def normalize_axis(axis: Value, x: Variable | int) -> int:
    """An axis of a variable, or of that many axes, counted from the front."""
    count = x if isinstance(x, int) else x.ndim
    axis = as_integer(axis, "an axis")
    if not -count <= axis < count:
        raise np.exceptions.AxisError(axis, count, None if isinstance(x, int) else describe(x))
    return int(axis % count)


def normalize_axes(axes: Axes, x: Variable | int) -> tuple[int, ...]:
    """Distinct axes, counted from the front and in the order given. None stands for all."""
    if axes is None:
        return tuple(range(x if isinstance(x, int) else x.ndim))
    if isinstance(axes, Variable) and (axes.type.is_float or None in axes.type.shape):
        raise TypeError(
            f"an axis must be a Python integer, not {describe(axes)}: "
            "to compare two tensors element by element, write T.maximum or T.minimum"
        )
    given = items_of(axes)
    result = tuple(normalize_axis(axis, x) for axis in ([axes] if given is None else given))
    if len(set(result)) != len(result):
        raise ValueError(f"an axis is repeated in {axes}")
    return result


def broadcast_static(shapes: Sequence[StaticShape]) -> StaticShape | None:
    """The shape that these broadcast to, or None if they cannot."""
    result = shapes[0] if shapes else ()
    for other in shapes[1:]:
        if not other or other == result:
            continue
        if len(other) > len(result):
            result, other = other, result
        merged = list(result)
        for axis, length in enumerate(other, len(result) - len(other)):
            if merged[axis] == 1 or (merged[axis] is None and length != 1):
                merged[axis] = length
            elif length not in (1, None, merged[axis]):
                return None
        result = tuple(merged)
    return result


def broadcast_operands(label: str, operands: Sequence[Variable], core: int = 0) -> StaticShape:
    """The shape that operands broadcast to, leaving aside their last `core` axes."""
    result = broadcast_static([x.type.shape[: len(x.type.shape) - core] for x in operands])
    if result is None:
        shapes = " and ".join(describe(x) for x in operands if x.ndim)
        raise GraphError(f"{label} cannot broadcast {shapes} together")
    return result


def fits(shape: StaticShape, target: StaticShape) -> bool:
    """Whether `shape` may broadcast to `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(b is None or a in (1, None, b) for a, b in pairs)


def differ(first: int | None, second: int | None) -> bool:
    """Whether two static lengths are known to be unequal."""
    return first is not None and second is not None and first != second


def either(first: int | None, second: int | None) -> int | None:
    """What is known of a length that must equal both."""
    return second if first is None else first
