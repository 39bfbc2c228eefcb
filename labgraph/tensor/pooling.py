"""Max and mean pooling over the last axes, and upsampling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import TensorType
from labgraph.tensor import reductions
from labgraph.tensor.arranging import repeat_axes
from labgraph.tensor.composite import Composite
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import as_lengths, lengths_of
from labgraph.tensor.logic import equal, isnan, switch
from labgraph.tensor.padding import pad_with
from labgraph.tensor.promotion import as_float, convert_for, typed
from labgraph.tensor.shapes import broadcast_to, shape_padright
from labgraph.tensor.slicing import take_block
from labgraph.tensor.windows import (
    OverlapAdd,
    Steps,
    are_fixed,
    as_steps,
    as_widths,
    margins_for,
    padded_shape,
    per_axis,
    sliding_windows,
    window_counts,
)


@dataclass(frozen=True)
class Pooling:
    """The size and spacing of windows over the last axes, as integers or as symbolic scalars."""

    sizes: tuple[Value, ...]
    strides: tuple[Value, ...]
    may_be_empty: bool = False

    @property
    def axes(self) -> range:
        return range(-len(self.sizes), 0)

    @property
    def dilations(self) -> Steps:
        return (1,) * len(self.sizes)

    def windows(self, x: Variable, margins: Sequence[Variable], fill: Value = 0) -> Variable:
        """The windows of `x` once it is padded."""
        padded = pad_with(x, as_widths(margins), fill)
        return sliding_windows(padded, self.sizes, self.strides, may_be_empty=self.may_be_empty)

    def largest(self, x: Variable, *margins: Variable) -> Variable:
        """The largest element of each window."""
        return reductions.max(self.windows(x, margins, reductions.dtype_limits(x.type.dtype)[0]), self.axes)

    def inside(self, x: Variable, margins: Sequence[Variable]) -> Variable:
        """Which elements of each window are no padding."""
        return self.windows(broadcast_to(True, lengths_of(x, self.axes)), margins)


@dataclass(frozen=True)
class MaxPool(Pooling, Composite):
    """The largest element of each window. The inputs after the first are the margins."""

    label = "max_pool"
    exact_cotangents = True

    def infer(self, *inputs: Variable) -> TensorType:
        x, *margins = inputs
        steps = self.strides, self.dilations
        counts = window_counts(x, padded_shape(x, margins), self.sizes, *steps, self.may_be_empty)
        return typed(x.type.shape[: -len(counts)] + counts, x)

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs[1:]

    def expand(self, *inputs: Variable) -> Variable:
        return self.largest(*inputs)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        # The padding here is zero under a mask, and not -inf, which would trip a guard.
        (x, *margins), rank = node.inputs, len(self.sizes)
        windows = self.windows(x, margins)
        winners = equal(windows, shape_padright(node.outputs[0], rank)) | isnan(windows)
        if padded := _pads(margins):
            winners = winners & self.inside(x, margins)
        shares = switch(
            winners, shape_padright(g / reductions.sum(convert_for(winners, x), self.axes), rank), 0
        )
        lengths, add_back = lengths_of(x, self.axes), OverlapAdd(self.strides, self.dilations)
        if not padded:
            return add_back(shares, *lengths)
        axes = list(zip(lengths, as_widths(margins), strict=True))
        whole = add_back(shares, *(before + length + after for length, (before, after) in axes))
        inner = [slice(before, before + length) for length, (before, _) in axes]
        return take_block(whole, [slice(None)] * (x.ndim - rank) + inner)


def _pads(margins: Sequence[Variable]) -> bool:
    return any(margin.known != 0 for margin in margins)


def _prepared(
    rank: int,
    x: Variable,
    size: Any,
    stride: Any,
    padding: Any,
    may_be_empty: bool,
    may_be_padding: bool = False,
) -> tuple[Pooling, list[Variable]]:
    if x.ndim < rank:
        raise GraphError(f"cannot pool {describe(x)} over {rank} axes")
    sizes, strides = (
        per_axis(size, rank, "size"),
        per_axis(size if stride is None else stride, rank, "stride"),
    )
    if are_fixed(sizes + strides):
        op: Pooling = MaxPool(as_steps(sizes, rank, "size"), as_steps(strides, rank, "stride"), may_be_empty)
    else:
        op = Pooling(tuple(as_lengths(sizes)), tuple(as_lengths(strides)), may_be_empty)
    spans = as_lengths([size - 1 for size in op.sizes])
    margins = margins_for(padding, lengths_of(x, op.axes), spans, op.strides)
    for margin, span in zip(margins, spans * 2, strict=True):
        if not may_be_padding and margin.known and (margin > span).known:
            raise ValueError(f"padding {margin.known} must be less than the window's size {(span + 1).known}")
    return op, margins


def max_pooling(rank: int, may_be_empty: bool = False) -> Callable[..., Variable]:
    """The function that takes maxima over that many axes."""

    def pool(x: Value, size: Any, stride: Any = None, padding: Any = "valid") -> Variable:
        """The largest element of each window over the last axes. `stride` defaults to `size`."""
        x = as_variable(x)
        op, margins = _prepared(rank, x, size, stride, padding, may_be_empty)
        return op(x, *margins) if isinstance(op, MaxPool) else op.largest(x, *margins)

    pool.__name__ = pool.__qualname__ = f"max_pool{rank}d"
    return pool


def mean_pooling(rank: int, may_be_empty: bool = False) -> Callable[..., Variable]:
    """The function that takes means over that many axes."""

    def pool(
        x: Value, size: Any, stride: Any = None, padding: Any = "valid", include_padding: bool = False
    ) -> Variable:
        """The mean of each window over the last axes. Padding counts as zeros only with `include_padding`."""
        x = as_float(x)
        op, margins = _prepared(rank, x, size, stride, padding, may_be_empty, include_padding)
        total = reductions.sum(op.windows(x, margins), op.axes)
        if include_padding or not _pads(margins):
            return total / math.prod(op.sizes)
        return total / reductions.sum(op.inside(x, margins), op.axes)

    pool.__name__ = pool.__qualname__ = f"mean_pool{rank}d"
    return pool


max_pool1d, max_pool2d, max_pool3d = map(max_pooling, (1, 2, 3))
mean_pool1d, mean_pool2d, mean_pool3d = map(mean_pooling, (1, 2, 3))


def upsample2d(x: Value, size: Any = 2) -> Variable:
    """`x` with each element of its last two axes repeated `size` times along each."""
    x = as_variable(x)
    if x.ndim < 2:
        raise GraphError(f"cannot upsample {describe(x)} over 2 axes")
    return repeat_axes(x, dict(enumerate(as_lengths(per_axis(size, 2, "size")), x.ndim - 2)), each=True)
