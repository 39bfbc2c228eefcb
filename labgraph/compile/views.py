"""Constructors of the values that only rearrange elements. Each returns the simplest equal value."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from labgraph.compile.affine import Affine, Index, along, compose, identity
from labgraph.compile.lengths import Length, Shape, counters_in, never_negative, product
from labgraph.compile.program import row_major
from labgraph.compile.values import Value, make

# Beyond this, choosing a piece at each step costs more than joining the pieces once.
MOST_PIECES_TO_SELECT = 3


def literal(element: Any, dtype: str, shape: Shape = ()) -> Value:
    return make("literal", (), np.asarray(element).astype(dtype).tobytes(), shape, dtype)


def element_of(value: Value) -> Any:
    """The element of a literal, as a NumPy scalar."""
    return np.frombuffer(value.detail, value.dtype)[0]


def is_literal(value: Value, element: float) -> bool:
    return value.kind == "literal" and bool(element_of(value) == element)


def ramp(affine: Affine, shape: Shape) -> Value:
    affine = _without_unit_steps(affine, shape)
    if isinstance(affine.offset, int) and not affine.axes:
        return literal(affine.offset, "int64", shape)
    return make("ramp", (), affine, shape, "int64")


def scalar_length(length: Length, shape: Shape = ()) -> Value:
    return ramp(along(None, len(shape), length), shape)


def view(source: Value, index: Index, shape: Shape) -> Value:
    """The elements of the source at `index`, which the caller has proved to be within bounds."""
    if 0 in shape:
        return literal(0, source.dtype, shape)
    rank = len(shape)
    if source.kind == "literal":
        return make("literal", (), source.detail, shape, source.dtype)
    if source.kind == "ramp":
        return ramp(source.detail.compose(index, rank), shape)
    if source.kind == "view":
        source, index = source.arguments[0], compose(source.detail, index, rank)
    index = normalized(index, shape)
    if shape == source.shape and index == normalized(identity(rank), shape):
        return source
    if source.kind == "concatenate" and (piece := _view_of_pieces(source, index, shape)) is not None:
        return piece
    return make("view", (source,), index, shape, source.dtype)


def normalized(index: Index, shape: Shape) -> Index:
    return tuple(_without_unit_steps(entry, shape) for entry in index) if 1 in shape else index


def _without_unit_steps(entry: Affine, shape: Shape) -> Affine:
    steps = tuple(0 if length == 1 else step for step, length in zip(entry.steps, shape, strict=True))
    return Affine(entry.offset, steps)


def spread(source: Value, axes: Sequence[int | None], shape: Shape) -> Value:
    """The source with its axes at these positions of `shape` (None takes index 0), broadcast on the rest."""
    return view(source, tuple(along(axis, len(shape)) for axis in axes), shape)


def keep_axes(source: Value, axes: Sequence[int]) -> Value:
    """Only these axes of the source, in this order, at index 0 of the others."""
    positions = [axes.index(axis) if axis in axes else None for axis in range(source.rank)]
    return spread(source, positions, tuple(source.shape[axis] for axis in axes))


def real_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length != 1]


def squeeze(source: Value) -> Value:
    return keep_axes(source, real_axes(source.shape))


def unsqueeze(source: Value, shape: Shape) -> Value:
    return spread(source, real_axes(shape), shape)


def narrow(source: Value, axis: int, start: Length, length: Length) -> Value:
    """A range of one axis."""
    index = tuple(along(other, source.rank, start if other == axis else 0) for other in range(source.rank))
    return view(source, index, replaced(source.shape, axis, length))


def element(source: Value, position: Length, axis: int = 0) -> Value:
    """One index of an axis, which is dropped."""
    others = [other for other in range(source.rank) if other != axis]
    return keep_axes(narrow(source, axis, position, 1), others)


def replaced(shape: Shape, axis: int, length: Length) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def varies(value: Value, axis: int) -> bool:
    """False if the value is known to be the same all along the axis."""
    if value.kind == "view":
        return any(entry.steps[axis] != 0 for entry in value.detail)
    if value.kind == "ramp":
        return bool(value.detail.steps[axis] != 0)
    return value.kind != "literal" and value.shape[axis] != 1


def spans_of(groups: Sequence[int]) -> list[range]:
    """The axes in each group, given how many neighbours each one takes."""
    return [range(start, end) for start, end in pairwise(accumulate(groups, initial=0))]


def merge_axes(source: Value, groups: Sequence[int]) -> Value:
    """The source with each group of neighbouring axes as one axis."""
    spans = spans_of(groups)
    shape = tuple(product(source.shape[axis] for axis in span) for span in spans)
    if 1 in source.shape:
        counts = [sum(source.shape[axis] != 1 for axis in span) for span in spans]
        return unsqueeze(merge_axes(squeeze(source), [count for count in counts if count]), shape)
    if len(groups) == source.rank:
        return source
    if source.kind == "literal":
        return make("literal", (), source.detail, shape, source.dtype)
    return make("reshape", (source,), tuple(groups), shape, source.dtype)


def split_axes(source: Value, groups: Sequence[Shape]) -> Value:
    """The source with each axis as several, whose lengths multiply to it."""
    shape = tuple(length for group in groups for length in group)
    index, start = [], 0
    for group in groups:
        index.append(Affine(0, (0,) * start + row_major(group) + (0,) * (len(shape) - start - len(group))))
        start += len(group)
    return view(source, tuple(index), shape)


def concatenate(pieces: Sequence[Value], axis: int) -> Value:
    flat: list[Value] = []
    for piece in pieces:
        for part in piece.arguments if piece.kind == "concatenate" and piece.detail == axis else (piece,):
            if flat and part.kind == flat[-1].kind == "literal" and part.detail == flat[-1].detail:
                shape = replaced(part.shape, axis, flat[-1].shape[axis] + part.shape[axis])
                flat[-1] = make("literal", (), part.detail, shape, part.dtype)
            elif part.shape[axis] != 0:
                flat.append(part)
    if len(flat) <= 1:
        return (flat or pieces)[0]
    shape = replaced(flat[0].shape, axis, boundaries(flat, axis)[-1])
    return make("concatenate", tuple(flat), axis, shape, flat[0].dtype)


def boundaries(pieces: Sequence[Value], axis: int) -> list[Length]:
    """Where each piece starts, and where the last one ends."""
    starts: list[Length] = [0]
    for piece in pieces:
        starts.append(starts[-1] + piece.shape[axis])
    return starts


def _view_of_pieces(source: Value, index: Index, shape: Shape) -> Value | None:
    """A view of a concatenation that needs no joining, if there is one."""
    axis, pieces = source.detail, source.arguments
    entry = index[axis]
    if not all(isinstance(step, int) for step in entry.steps):
        return None

    def piece_at(piece: Value, position: Affine) -> Value:
        return view(piece, (*index[:axis], position, *index[axis + 1 :]), shape)

    low = high = entry.offset
    for step, length in zip(entry.steps, shape, strict=True):
        if never_negative(step):
            high = high + step * (length - 1)
        else:
            low = low + step * (length - 1)
    starts = boundaries(pieces, axis)
    for piece, start, end in zip(pieces, starts, starts[1:], strict=False):
        if never_negative(low - start) and never_negative(end - 1 - high):
            return piece_at(piece, entry._replace(offset=entry.offset - start))

    # The gradient of `states[-1]` is zeros and one row: a step picks between them, and no stack is made.
    simple = all(piece.kind == "literal" or piece.shape[axis] == 1 for piece in pieces)
    if not (simple and len(pieces) <= MOST_PIECES_TO_SELECT and counters_in([low]) and not entry.axes):
        return None
    options = [piece_at(piece, along(None, len(shape))) for piece in pieces]
    result = options[-1]
    for option, end in zip(options[-2::-1], starts[-2::-1], strict=False):
        before = make("map", (scalar_length(low), scalar_length(end)), "less", (), "bool")
        result = make("map", (spread(before, (), shape), option, result), "switch", shape, source.dtype)
    return result
