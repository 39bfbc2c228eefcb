"""Sliding windows over the last axes of a tensor, and the padding and strides that place them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, StaticShape, TensorType, format_shape
from labgraph.tensor.arithmetic import maximum
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import as_integer, as_length, as_lengths, items_of, known_shape, lengths_of
from labgraph.tensor.promotion import typed
from labgraph.tensor.shapes import ToLengths

Steps = tuple[int, ...]


@dataclass(frozen=True)
class Windows(ToLengths):
    """Every window of the given sizes over the last axes, with shape (*leading, *positions, *sizes)."""

    strides: Steps
    dilations: Steps
    may_be_empty: bool = False

    exact_cotangents = True

    views = True

    def infer(self, *inputs: Variable) -> TensorType:
        x, *sizes = inputs
        split = x.ndim - len(sizes)
        steps = self.strides, self.dilations
        counts = window_counts(x, x.type.shape[split:], known_shape(sizes), *steps, self.may_be_empty)
        return typed(x.type.shape[:split] + counts + known_shape(sizes), x)

    def perform(self, *values: Array) -> Array:
        x, *sizes = values
        spans = [(int(size) - 1) * dilation + 1 for size, dilation in zip(sizes, self.dilations, strict=True)]
        places = zip(x.shape[-len(sizes) :], spans, self.strides, strict=True)
        counts = [max((length - span) // stride + 1, 0) for length, span, stride in places]
        if self.may_be_empty and 0 in counts:
            return np.zeros((*x.shape[: -len(sizes)], *counts, *map(int, sizes)), x.dtype)
        axes: Any = tuple(range(-len(sizes), 0))
        every = np.lib.stride_tricks.sliding_window_view(x, spans, axes)
        key: Any = (..., *(slice(None, None, step) for step in self.strides + self.dilations))
        return every[key]

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        spatial = lengths_of(node.inputs[0], range(-len(self.strides), 0))
        return OverlapAdd(self.strides, self.dilations)(g, *spatial)


@dataclass(frozen=True)
class OverlapAdd(ToLengths):
    """The adjoint of `Windows`: each window added back at its place, in zeros of the given lengths."""

    strides: Steps
    dilations: Steps

    label = "overlap_add"
    exact_cotangents = True

    def infer(self, *inputs: Variable) -> TensorType:
        windows, *lengths = inputs
        return typed(windows.type.shape[: -2 * len(lengths)] + known_shape(lengths), windows)

    def perform(self, *values: Array) -> Array:
        windows, rank = values[0], len(self.strides)
        result = np.zeros(windows.shape[: -2 * rank] + tuple(map(int, values[1:])), windows.dtype)
        for offsets in np.ndindex(windows.shape[-rank:]):
            axes = zip(offsets, windows.shape[-2 * rank : -rank], self.strides, self.dilations, strict=True)
            places: Any = [slice(k * gap, k * gap + count * stride, stride) for k, count, stride, gap in axes]
            result[(..., *places)] += windows[(..., *offsets)]
        return result

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return Windows(self.strides, self.dilations)(
            g, *lengths_of(node.inputs[0], range(-len(self.strides), 0))
        )


def window_counts(
    x: Variable,
    lengths: StaticShape,
    sizes: StaticShape,
    strides: Steps,
    dilations: Steps,
    may_be_empty: bool = False,
) -> StaticShape:
    """How many windows fit along each of these lengths of `x`, where known."""
    counts = []
    for length, size, stride, dilation in zip(lengths, sizes, strides, dilations, strict=True):
        count = None if length is None or size is None else (length - (size - 1) * dilation - 1) // stride + 1
        if size == 0 or (count is not None and count < 1 and not may_be_empty):
            gaps = f" with dilation {dilation}" if dilation > 1 else ""
            raise GraphError(f"a window of {format_shape(sizes)}{gaps} does not fit in {describe(x)}")
        counts.append(count and max(count, 0))
    return tuple(counts)


def padded_shape(x: Variable, margins: Sequence[Variable]) -> StaticShape:
    """What is known of the last lengths of `x`, given its margins: all those before, then all those after."""
    rank, widths = len(margins) // 2, known_shape(margins)
    columns = zip(x.type.shape[-rank:], widths[:rank], widths[rank:], strict=True)
    return tuple(None if None in column else sum(filter(None, column)) for column in columns)


def as_widths(margins: Sequence[Variable]) -> list[tuple[Variable, Variable]]:
    """Margins as a (before, after) pair for each axis."""
    return list(zip(margins[: len(margins) // 2], margins[len(margins) // 2 :], strict=True))


def per_axis(value: Any, rank: int, subject: str) -> list[Any]:
    """A value for each axis, from one for all or a sequence."""
    is_open_vector = isinstance(value, Variable) and value.type.shape == (None,)
    values = as_lengths(value, rank) if is_open_vector else items_of(value) or [value] * rank
    if len(values) != rank:
        raise ValueError(f"{subject} must be one value or {rank} of them, not {value}")
    return values


def are_fixed(values: Sequence[Value]) -> bool:
    """Whether some integers are all known when the graph is built."""
    return all(not isinstance(value, Variable) or value.known is not None for value in values)


def as_steps(value: Any, rank: int, subject: str) -> Steps:
    """A positive integer for each axis."""
    steps = tuple(as_integer(step, subject) for step in per_axis(value, rank, subject))
    if min(steps) < 1:
        raise ValueError(f"{subject} must be at least 1, not {value}")
    return steps


def spans_of(sizes: Sequence[Variable], dilations: Steps) -> list[Variable]:
    """The distance from the first element of a window to its last, along each axis."""
    return [size - 1 if gap == 1 else (size - 1) * gap for size, gap in zip(sizes, dilations, strict=True)]


def margins_for(
    padding: Any, lengths: Sequence[Variable], spans: Sequence[Variable], strides: Steps
) -> list[Variable]:
    """The widths that a padding puts before each axis, and then those that it puts after each."""
    paddings = (
        [padding] * len(spans) if isinstance(padding, str) else per_axis(padding, len(spans), "padding")
    )
    pairs = [axis_margins(*axis) for axis in zip(paddings, lengths, spans, strides, strict=True)]
    margins = [as_length(pair[side]) for side in (0, 1) for pair in pairs]
    if any((margin.known or 0) < 0 for margin in margins):
        raise ValueError(f"padding {padding} is negative: crop with a slice")
    return margins


def axis_margins(padding: Any, length: Value, span: Value, stride: Value) -> Sequence[Value]:
    """The widths before and after one axis, for integers or symbolic scalars."""
    if not isinstance(padding, str):
        return per_axis(padding, 2, "the padding of an axis")
    if padding == "same":
        total = span if isinstance(stride, int) and stride == 1 else maximum(span - (length - 1) % stride, 0)
        return total // 2, total - total // 2
    if padding == "half":
        return [(span + 1) // 2] * 2
    named = {"valid": (0, 0), "full": (span, span), "causal": (span, 0)}
    if padding not in named:
        raise ValueError(
            f"padding must be 'valid', 'same', 'full', 'half', 'causal' or numbers, not {padding!r}"
        )
    return named[padding]


def sliding_windows(
    x: Value, size: Any, stride: Any = 1, dilation: Any = 1, *, may_be_empty: bool = False
) -> Variable:
    """Every window of `size` over the last axes of `x`, with shape (*leading, *positions, *size).

    The sizes and the strides may be symbolic. Unless `may_be_empty`, it is an error if no window fits.
    """
    x, sizes = as_variable(x), as_lengths(size)
    if not 0 < len(sizes) <= x.ndim:
        raise ValueError(f"{describe(x)} has no windows of {len(sizes)} axes")
    strides, dilations = per_axis(stride, len(sizes), "stride"), as_steps(dilation, len(sizes), "dilation")
    if are_fixed(strides):
        return Windows(as_steps(strides, len(sizes), "stride"), dilations, may_be_empty)(x, *sizes)
    every = Windows((1,) * len(sizes), dilations, may_be_empty)(x, *sizes)
    return every[(..., *(slice(None, None, step) for step in strides), *[slice(None)] * len(sizes))]
