"""Repeating, padding and rotating the elements of a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labgraph.graph.nodes import Constant, Variable
from labgraph.tensor import reductions
from labgraph.tensor.arithmetic import clip, maximum, minimum
from labgraph.tensor.indexing import fit_positions, flip, nonzero, take
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.joins import Concatenate, stack
from labgraph.tensor.lengths import (
    Axes,
    as_length,
    as_lengths,
    items_of,
    length_of,
    lengths_of,
    normalize_axis,
)
from labgraph.tensor.logic import not_equal, switch
from labgraph.tensor.promotion import convert_for, promote
from labgraph.tensor.shapes import (
    BroadcastTo,
    Iota,
    Reshape,
    SpecifyShape,
    along,
    broadcast_arrays,
    expand_dims,
    flat_or_along,
    flatten,
    positions,
    swapaxes,
    with_rank,
)
from labgraph.tensor.slicing import slice_axis, write_block
from labgraph.tensor.sorting import searchsorted

Widths = Sequence[tuple[Variable, Variable]]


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


def as_pairs(given: Any, count: int, subject: str) -> list[tuple[Any, Any]]:
    """A (before, after) pair for each axis, from one value, one pair, or a pair for each."""
    rows = items_of(given) or [given]
    table = [items_of(row) or [row] for row in rows] if any(map(items_of, rows)) else [rows]
    if len(table) not in (1, count) or any(len(row) > 2 for row in table):
        raise ValueError(
            f"{subject} must be a number, a pair, or a pair for each of {count} axes, not {given}"
        )
    return [(row[0], row[-1]) for row in table] * (count if len(table) == 1 else 1)


def pad_with(x: Variable, widths: Widths, fill: Value = 0) -> Variable:
    """`x` with a constant around its last axes."""
    if all(width.known == 0 for pair in widths for width in pair):
        return x
    lengths = lengths_of(x)
    key = [slice(None)] * x.ndim
    for axis, (before, after) in enumerate(widths, x.ndim - len(widths)):
        if before.known != 0 or after.known != 0:
            key[axis] = slice(before, before + lengths[axis])
            lengths[axis] = key[axis].stop + after
    return write_block(BroadcastTo()(convert_for(fill, x), *lengths), key, x)


def _mirrored(place: Variable, period: Variable, repeats_edge: int) -> Variable:
    phase = place % maximum(period, 1)
    return minimum(phase, period - repeats_edge - phase)


# For each mode, the position that is copied to a place outside a line of length n.
_SOURCES: dict[str, Callable[[Variable, Variable], Variable]] = {
    "edge": lambda place, n: clip(place, 0, n - 1),
    "wrap": lambda place, n: place % n,
    "reflect": lambda place, n: _mirrored(place, 2 * n - 2, 0),
    "symmetric": lambda place, n: _mirrored(place, 2 * n, 1),
}


def pad(x: Value, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Variable:
    """`x` extended as in NumPy's modes "constant", "edge", "wrap", "reflect" and "symmetric"."""
    x = as_variable(x)
    if mode != "constant" and mode not in _SOURCES:
        raise ValueError(
            f"mode must be one of constant, {', '.join(_SOURCES)}, not {mode!r}: or use T.concatenate"
        )
    widths = [(as_length(a), as_length(b)) for a, b in as_pairs(pad_width, x.ndim, "pad_width")]
    if any((width.known or 0) < 0 for pair in widths for width in pair):
        raise ValueError(f"pad_width {pad_width} is negative: crop with a slice")
    fills = as_pairs(constant_values, x.ndim, "constant_values")
    nothing = as_length(0)
    result = x
    if mode == "constant" and fills and all(fill is fills[0][0] for pair in fills for fill in pair):
        result = pad_with(x, widths, fills[0][0])
    else:
        for axis, (before, after) in enumerate(widths):
            untouched = [(nothing, nothing)] * (x.ndim - axis - 1)
            if mode == "constant":
                result = pad_with(result, [(before, nothing), *untouched], fills[axis][0])
                result = pad_with(result, [(nothing, after), *untouched], fills[axis][1])
            elif before.known != 0 or after.known != 0:
                length = length_of(x, axis)
                outside = Iota()(before) - before, Iota()(after) + length
                head, tail = (take(result, _SOURCES[mode](places, length), axis) for places in outside)
                result = Concatenate(axis)(head, result, tail)
    return +x if result is x else result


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


def kron(a: Value, b: Value) -> Variable:
    """The Kronecker product."""
    a, b = promote(a, b)
    rank = max(a.ndim, b.ndim)
    a, b = with_rank(a, rank), with_rank(b, rank)
    blocks = expand_dims(a, range(1, 2 * rank, 2)) * expand_dims(b, range(0, 2 * rank, 2))
    return Reshape()(blocks, *(length_of(a, axis) * length_of(b, axis) for axis in range(rank)))


def cross(a: Value, b: Value, axis: int = -1) -> Variable:
    """The cross product of vectors of length 3 along an axis."""

    def components(x: Variable) -> list[Variable]:
        lines = x.dimshuffle(normalize_axis(axis, x), *(p for p in range(x.ndim) if p != axis % x.ndim))
        return list(SpecifyShape()(lines, *as_lengths([3] + [-1] * (x.ndim - 1))))

    u, v = map(components, promote(a, b))
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


def meshgrid(*vectors: Value, indexing: str = "xy") -> list[Variable]:
    """Grids of coordinates from vectors. "xy" lays the first along the columns, "ij" along the rows."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    swapped = {0: 1, 1: 0} if indexing == "xy" and len(vectors) > 1 else {}
    return broadcast_arrays(
        *(along(flatten(x), swapped.get(i, i), len(vectors)) for i, x in enumerate(vectors))
    )


def choose(indices: Value, choices: Value, *, mode: str = "raise") -> Variable:
    """For each element, that of the choice which `indices` names there. `mode` is that of `take`."""
    options = (
        stack(broadcast_arrays(*promote(*choices))) if isinstance(choices, Sequence) else as_variable(choices)
    )
    if (indices := as_variable(indices)).type.is_float:
        raise TypeError(f"choose takes integer indices, not {indices.dtype}")
    indices = fit_positions(indices.astype("int64"), length_of(options, 0), mode)
    rank = max(indices.ndim, options.ndim - 1)
    first = expand_dims(options, range(1, 2 + rank - options.ndim))
    return first[(with_rank(indices, rank), *(positions(first, axis)[0] for axis in range(1, rank + 1)))]


def select(conditions: Sequence[Value], choices: Sequence[Value], default: Value = 0) -> Variable:
    """For each element, that of the choice whose condition is the first to hold, else the default."""
    result, *options = promote(default, *choices)
    for condition, option in reversed(list(zip(conditions, options, strict=True))):
        result = switch(condition, option, result)
    return result


def argwhere(x: Value) -> Variable:
    """The positions of the non-zero elements, a row for each."""
    return stack(nonzero(x), 1)
