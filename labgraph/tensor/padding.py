"""Extending a tensor beyond its edges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from labgraph.graph.nodes import Variable
from labgraph.tensor.arithmetic import clip, maximum, minimum
from labgraph.tensor.indexing import take
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.lengths import (
    as_length,
    items_of,
    length_of,
    lengths_of,
)
from labgraph.tensor.promotion import convert_for
from labgraph.tensor.shapes import (
    BroadcastTo,
    Iota,
)
from labgraph.tensor.slicing import write_block

Widths = Sequence[tuple[Variable, Variable]]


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
