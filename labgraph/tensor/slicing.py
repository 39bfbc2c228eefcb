"""Reading and writing a strided block of a tensor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.types import Array, StaticShape, TensorType, format_shape
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.lengths import as_length, fits, known_length
from labgraph.tensor.promotion import SingleResult, convert_for, typed

# One entry for each axis: "index", which takes a scalar and drops the axis, or
# (has_start, has_stop, step), which takes a scalar for each bound that it has.
Entry: TypeAlias = str | tuple[bool, bool, int]
Pattern: TypeAlias = tuple[Entry, ...]
Item = TypeVar("Item")

WHOLE: Entry = (False, False, 1)


def to_key(pattern: Pattern, scalars: Sequence[Any]) -> tuple[Any, ...]:
    """The index, as Python would spell it, that a pattern and its scalars stand for."""
    rest = iter(scalars)
    return tuple(
        next(rest)
        if isinstance(entry, str)
        else slice(_next_if(entry[0], rest), _next_if(entry[1], rest), entry[2])
        for entry in pattern
    )


def _next_if(present: bool, items: Iterator[Item]) -> Item | None:
    return next(items) if present else None


def from_key(key: Sequence[Any]) -> tuple[Pattern, list[Variable]]:
    """The pattern and scalars for an index or a slice on every axis. Steps are Python integers."""
    pattern: list[Entry] = []
    scalars = []
    for part in key:
        if isinstance(part, slice):
            pattern.append((part.start is not None, part.stop is not None, part.step or 1))
            scalars += [as_length(bound) for bound in (part.start, part.stop) if bound is not None]
        else:
            pattern.append("index")
            scalars.append(as_length(part))
    return tuple(pattern), scalars


def _bounds(part: slice) -> list[Variable]:
    return [bound for bound in (part.start, part.stop) if bound is not None]


def _sliced_shape(x: Variable, pattern: Pattern, scalars: Sequence[Variable]) -> StaticShape:
    shape: list[int | None] = []
    for length, part in zip(x.type.shape, to_key(pattern, scalars), strict=True):
        if not isinstance(part, slice):
            continue
        if length is None or any(bound.known is None for bound in _bounds(part)):
            shape.append(0 if length == 0 else None)
        else:
            start, stop = (
                None if bound is None else known_length(bound) for bound in (part.start, part.stop)
            )
            shape.append(len(range(length)[start : stop : part.step]))
    return tuple(shape)


def _slice_bounds(pattern: Pattern, scalars: Sequence[Variable]) -> list[Variable]:
    return [bound for part in to_key(pattern, scalars) if isinstance(part, slice) for bound in _bounds(part)]


@dataclass(frozen=True)
class Slice(SingleResult):
    """NumPy's basic indexing."""

    pattern: Pattern

    views = True

    def infer(self, *inputs: Variable) -> TensorType:
        return typed(_sliced_shape(inputs[0], self.pattern, inputs[1:]), inputs[0])

    def known(self, *inputs: Variable) -> int | float | None:
        x, *indices = inputs
        if isinstance(x, Constant) and x.ndim == 1 and (index := known_length(indices[0])) is not None:
            return x.value[index].item() if -len(x.value) <= index < len(x.value) else None
        return None

    def perform(self, *values: Array) -> Array:
        return values[0][to_key(self.pattern, list(map(int, values[1:])))]

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        x, *scalars = node.inputs
        return SetSlice(self.pattern, True)(zeros_like(x), g, *scalars)

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return _slice_bounds(self.pattern, node.inputs[1:])


@dataclass(frozen=True)
class SetSlice(SingleResult):
    """A copy of a tensor with one block replaced, or added to."""

    pattern: Pattern
    accumulate: bool

    @property
    def label(self) -> str:
        return "inc_subtensor" if self.accumulate else "set_subtensor"

    def infer(self, *inputs: Variable) -> TensorType:
        x, y, *scalars = inputs
        return written_type(x, y, _sliced_shape(x, self.pattern, scalars))

    def perform(self, *values: Array) -> Array:
        result, y = values[0].copy(), values[1]
        block = result[(*to_key(self.pattern, list(map(int, values[2:]))), ...)]
        np.copyto(block, block + y if self.accumulate else y)
        return result

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        scalars = node.inputs[2:]
        if position == 1:
            return Slice(self.pattern)(g, *scalars)
        return g if self.accumulate else SetSlice(self.pattern, False)(g, zero_of(g), *scalars)

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return _slice_bounds(self.pattern, node.inputs[2:])


def zero_of(x: Variable) -> Variable:
    """A scalar zero with the dtype of `x`."""
    return convert_for(0, x)


def written_type(x: Variable, y: Variable, part: StaticShape) -> TensorType:
    """The type of `x` once `y` has been written to a part of that shape."""
    if not fits(y.type.shape, part):
        raise GraphError(f"cannot write {describe(y)} to a {format_shape(part)} part of {describe(x)}")
    return typed(x.type.shape, x, y)


def take_block(x: Variable, key: Sequence[Any]) -> Variable:
    """`x[key]`, for an index or a slice on every axis."""
    pattern, scalars = from_key(key)
    return Slice(pattern)(x, *scalars)


def write_block(x: Variable, key: Sequence[Any], y: Variable, accumulate: bool = False) -> Variable:
    """`x` with `y` written or added to `x[key]`."""
    pattern, scalars = from_key(key)
    return SetSlice(pattern, accumulate)(x, y, *scalars)


def on_axis(x: Variable, axis: int, part: Any) -> list[Any]:
    """The key that indexes one axis of `x` and keeps the others whole."""
    return [part if place == axis % x.ndim else slice(None) for place in range(x.ndim)]


def slice_axis(x: Variable, axis: int, start: Value = None, stop: Value = None, step: int = 1) -> Variable:
    """A slice along one axis."""
    return take_block(x, on_axis(x, axis, slice(start, stop, step)))
