"""Operations on images that are composed from windows and indexing."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.tensor.arithmetic import clip, floor
from labgraph.tensor.creation import arange
from labgraph.tensor.indexing import take
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.lengths import INDEX, Axes, length_of, lengths_of, normalize_axes
from labgraph.tensor.padding import pad_with
from labgraph.tensor.promotion import as_float, convert, promote
from labgraph.tensor.shapes import along
from labgraph.tensor.summation import einsum
from labgraph.tensor.windows import as_steps, as_widths, margins_for, per_axis, sliding_windows, spans_of


def upsample_linear(x: Value, ratio: Any = 2, axes: Axes = (-2, -1)) -> Variable:
    """`x` made `ratio` times as long on each of the axes, by linear interpolation.

    Element i lands at `i * ratio + (ratio - 1) // 2`, and the edges are repeated beyond the outermost ones.
    A `Fraction` upsamples by its numerator, and keeps one element in every `denominator`.
    """
    x = as_float(x)
    chosen = normalize_axes(axes, x)
    for axis, factor in zip(chosen, per_axis(ratio, len(chosen), "ratio"), strict=True):
        length = length_of(x, axis)
        factor, step = factor.as_integer_ratio() if isinstance(factor, Fraction) else (factor, 1)
        place = (arange(0, length * factor, step) - (factor - 1) // 2) / factor
        below = convert(floor(place), INDEX)
        first, second = (take(x, clip(below + offset, 0, length - 1), axis) for offset in (0, 1))
        fraction = along(place - below, axis, x.ndim)
        x = first * (1 - fraction) + second * fraction
    return x


def local_conv2d(
    x: Value, w: Value, stride: Any = 1, padding: Any = "valid", dilation: Any = 1, groups: int = 1
) -> Variable:
    """`conv2d` with a kernel of its own for each position: `w` is (out, rows, columns, in, height, width)."""
    x, w = promote(x, w)
    if x.ndim != 4 or w.ndim != 6:
        raise GraphError(
            f"local_conv2d takes an image of 4 axes and kernels of 6, not {describe(x)} and {describe(w)}"
        )
    sizes, strides = lengths_of(w, (4, 5)), as_steps(stride, 2, "stride")
    spans = spans_of(sizes, as_steps(dilation, 2, "dilation"))
    padded = pad_with(x, as_widths(margins_for(padding, lengths_of(x, (2, 3)), spans, strides)))
    windows = sliding_windows(padded, sizes, strides, dilation)
    batch, channels, *rest = lengths_of(windows)
    filters, *kernel = lengths_of(w)
    grouped = windows.reshape(batch, groups, channels // groups, *rest)
    result = einsum("bgirchw,gorcihw->bgorc", grouped, w.reshape(groups, filters // groups, *kernel))
    return result.reshape(batch, filters, *rest[:2])
