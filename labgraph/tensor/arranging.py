"""Repeating, rotating and differencing the elements of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from labgraph.graph.nodes import Constant, Variable
from labgraph.tensor import reductions
from labgraph.tensor.arithmetic import maximum
from labgraph.tensor.indexing import flip, take
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.lengths import (
    Axes,
    as_length,
    as_lengths,
    length_of,
    lengths_of,
    normalize_axis,
)
from labgraph.tensor.logic import not_equal, switch
from labgraph.tensor.shapes import (
    BroadcastTo,
    Iota,
    Reshape,
    SpecifyShape,
    expand_dims,
    flat_or_along,
    flatten,
    swapaxes,
    with_rank,
)
from labgraph.tensor.slicing import slice_axis
from labgraph.tensor.sorting import searchsorted


def repeat_axes(x: Variable, counts: dict[int, Variable], each: bool) -> Variable:
    """`x` with each element (or else the whole line) along some axes repeated a number of times."""
    spread: list[Variable] = []
    merged, new = [], []
    for axis, length in enumerate(lengths_of(x)):
        if axis in counts:
            new.append(len(spread) + each)
            spread += [length, counts[axis]] if each else [counts[axis], length]
        else:
            spread.append(length)
        merged.append(length * counts[axis] if axis in counts else length)
    return Reshape()(BroadcastTo()(expand_dims(x, new), *spread), *merged)


def tile(x: Value, reps: Value, ndim: int | None = None) -> Variable:
    """`x` repeated whole, `reps` times along each of its last axes."""
    counts = as_lengths(reps, ndim)
    x = with_rank(as_variable(x), len(counts))
    by_axis = {axis: count for axis, count in enumerate(counts, x.ndim - len(counts)) if count.known != 1}
    return repeat_axes(x, by_axis, each=False)


def repeat(x: Value, repeats: Value, axis: int | None = None) -> Variable:
    """Each element along an axis repeated, all as often or each by its own count."""
    x, axis = flat_or_along(x, axis)
    counts = as_variable(repeats)
    if counts.ndim == 0 or counts.type.shape == (1,):
        return repeat_axes(x, {axis: as_lengths(counts)[0]}, each=True)
    if counts.ndim != 1 or counts.type.is_float:
        raise TypeError(f"repeats must be an integer or a vector of integers, not {counts.type}")
    if isinstance(counts, Constant):
        x = SpecifyShape()(x, *(as_length(len(counts.value) if a == axis else -1) for a in range(x.ndim)))
        return take(x, np.repeat(np.arange(len(counts.value)), counts.value), axis)
    counts = BroadcastTo()(counts.astype("int64"), length_of(x, axis))
    # A negative count makes the length negative, which is an error.
    total = switch(reductions.any(counts < 0), -1, reductions.sum(counts))
    return take(x, searchsorted(reductions.cumsum(counts), Iota()(total), "right"), axis)


def roll(x: Value, shift: Value, axis: Axes = None) -> Variable:
    """`x` with its elements moved along some axes; those that leave at one end come in at the other."""
    x = as_variable(x)
    if axis is None:
        return Reshape()(roll(flatten(x), shift, 0), *lengths_of(x))
    shifts = as_lengths(shift)
    axes = [normalize_axis(place, x) for place in (axis if isinstance(axis, Sequence) else [axis])]
    count = max(len(shifts), len(axes))
    for distance, place in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        length = length_of(x, place)
        moved = distance % maximum(length, 1)
        if distance.known is None:
            # Slices whose lengths depend on data would end a native region.
            x = take(x, Iota()(length) - moved, place)
        else:
            pieces = slice_axis(x, place, length - moved), slice_axis(x, place, None, length - moved)
            x = SpecifyShape()(Concatenate(place)(*pieces), *lengths_of(x))
    return x


def diff(x: Value, n: int = 1, axis: int = -1) -> Variable:
    """The differences of neighbours along an axis, taken `n` times."""
    x = as_variable(x)
    axis = normalize_axis(axis, x)
    if n < 0:
        raise ValueError(f"the order of diff cannot be {n}")
    for _ in range(n):
        later, earlier = slice_axis(x, axis, 1), slice_axis(x, axis, None, -1)
        x = not_equal(later, earlier) if x.type.dtype == "bool" else later - earlier
    return x if n else +x


def fliplr(x: Value) -> Variable:
    """`x` with its columns in reverse order."""
    return flip(x, 1)


def flipud(x: Value) -> Variable:
    """`x` with its rows in reverse order."""
    return flip(x, 0)


def rot90(x: Value, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Variable:
    """`x` turned `k` times by a right angle, from the first axis towards the second."""
    turned = flip(x, [(), axes[1:], axes, axes[:1]][k % 4])
    return swapaxes(turned, *axes) if k % 2 else turned
