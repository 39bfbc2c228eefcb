"""Convolution and its transpose, for channels-first images. Kernels are not flipped."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import TensorType
from labgraph.tensor.composite import Composite
from labgraph.tensor.indexing import flip
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.lengths import as_length, as_lengths, differ, known_shape, lengths_of
from labgraph.tensor.padding import pad_with
from labgraph.tensor.products import contract
from labgraph.tensor.promotion import promote, typed
from labgraph.tensor.shapes import BroadcastTo, Reshape, specify_shape
from labgraph.tensor.slicing import take_block, write_block, zero_of
from labgraph.tensor.windows import (
    Steps,
    Windows,
    as_steps,
    as_widths,
    margins_for,
    padded_shape,
    per_axis,
    spans_of,
    window_counts,
)

ROLES = ("image", "kernel", "output")
ALL = slice(None)


@dataclass(frozen=True)
class Convolution(Composite):
    """One of image, kernel and output, from the other two: a convolution, or either of its adjoints.

    The inputs are those two, in that order; the padding before each axis; that after each; and, unless
    the result is the output, the result's spatial lengths.
    """

    result: str
    strides: Steps
    dilations: Steps
    groups: int = 1

    exact_cotangents = True

    @property
    def label(self) -> str:
        stem = {"image": "conv_transpose", "kernel": "conv_kernel_gradient", "output": "conv"}[self.result]
        return f"{stem}{len(self.strides)}d"

    def _parts(
        self, inputs: Sequence[Variable]
    ) -> tuple[dict[str, Variable], Sequence[Variable], Sequence[Variable]]:
        end = 2 + 2 * len(self.strides)
        given = dict(zip([role for role in ROLES if role != self.result], inputs[:2], strict=True))
        return given, inputs[2:end], inputs[end:]

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs[2:]

    def infer(self, *inputs: Variable) -> TensorType:
        _, margins, lengths = self._parts(inputs)
        a, b = inputs[:2]
        (a_first, a_second), (b_first, b_second) = a.type.shape[:2], b.type.shape[:2]
        spatial = known_shape(lengths)
        if self.result == "kernel":
            return typed((b_second, a_second and a_second // self.groups, *spatial), a, b)
        x, w = (a, b) if self.result == "output" else (b, a)
        inner = w.type.shape[1] and w.type.shape[1] * self.groups
        taken = inner if self.result == "output" else w.type.shape[0]
        if differ(x.type.shape[1], taken):
            raise GraphError(
                f"{self.label}: the image {describe(x)} has {x.type.shape[1]} channels on axis 1, "
                f"but the kernel {describe(w)} takes {taken}"
            )
        if (w.type.shape[0] or 0) % self.groups:
            raise GraphError(f"axis 0 of the kernel {describe(w)} does not divide into {self.groups} groups")
        if self.result == "image":
            return typed((b_first, inner, *spatial), a, b)
        counts = window_counts(x, padded_shape(x, margins), w.type.shape[2:], self.strides, self.dilations)
        return typed((a_first, b_first, *counts), a, b)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        given, margins, _ = self._parts(node.inputs)
        wanted = list(given)[position]
        lengths = [] if wanted == "output" else _spatial(given[wanted])
        given[self.result] = g
        return replace(self, result=wanted)(
            *(given[role] for role in ROLES if role != wanted), *margins, *lengths
        )

    def expand(self, *inputs: Variable) -> Variable:
        given, margins, lengths = self._parts(inputs)
        sizes = lengths if self.result == "kernel" else _spatial(given["kernel"])
        places = [("place", axis) for axis in range(len(sizes))]
        offsets = [("offset", axis) for axis in range(len(sizes))]
        labels: dict[str, list[Hashable]] = {
            "image": ["batch", "in", *places],
            "kernel": ["out", "in", *offsets],
            "output": ["batch", "out", *places],
        }
        if self.result == "image":
            windowed, other = "output", "kernel"
            spread = self._spread(given["output"], margins, lengths, sizes)
            given = {"kernel": flip(given["kernel"], range(2, spread.ndim)), "output": spread}
        else:
            windowed, other = "image", "kernel" if self.result == "output" else "output"
            given["image"] = pad_with(given["image"], as_widths(margins))
        if self.groups > 1:
            given = {role: self._split_groups(x, int(role != "kernel")) for role, x in given.items()}
            for role, names in labels.items():
                names.insert(int(role != "kernel"), "group")
        strides = (1,) * len(sizes) if self.result == "image" else self.strides
        windows = Windows(strides, self.dilations)(given[windowed], *sizes)
        result = contract(
            windows, labels[windowed] + offsets, given[other], labels[other], labels[self.result]
        )
        return result if self.groups == 1 else _merge_groups(result, int(self.result != "kernel"))

    def _spread(
        self,
        output: Variable,
        margins: Sequence[Variable],
        lengths: Sequence[Variable],
        sizes: Sequence[Variable],
    ) -> Variable:
        """The output among zeros, so that the window at a place of the image holds all that it fed."""
        room, put, kept = [], [], []
        axes = as_widths(margins), lengths, spans_of(sizes, self.dilations), _spatial(output), self.strides
        for (before, after), length, span, count, stride in zip(*axes, strict=True):
            room.append(span + before + length + after + (stride - 1))
            put.append(slice(span, span + count * stride, stride))
            kept.append(slice(before, before + length + span))
        blank = BroadcastTo()(zero_of(output), *lengths_of(output, (0, 1)), *room)
        return take_block(write_block(blank, [ALL, ALL, *put], output), [ALL, ALL, *kept])

    def _split_groups(self, x: Variable, axis: int) -> Variable:
        lengths = lengths_of(x)
        lengths[axis : axis + 1] = as_length(self.groups), lengths[axis] // self.groups
        return Reshape()(x, *lengths)


def _merge_groups(x: Variable, axis: int) -> Variable:
    lengths = lengths_of(x)
    lengths[axis : axis + 2] = [lengths[axis] * lengths[axis + 1]]
    return Reshape()(x, *lengths)


def _spatial(x: Variable) -> list[Variable]:
    return lengths_of(x, range(2, x.ndim))


def _prepared(
    result: str, rank: int, x: Value, w: Value, stride: Any, dilation: Any, groups: int
) -> tuple[Convolution, Variable, Variable, list[Variable]]:
    x, w = promote(x, w)
    steps = as_steps(stride, rank, "stride"), as_steps(dilation, rank, "dilation")
    op = Convolution(result, *steps, *as_steps(groups, 1, "groups"))
    if x.ndim != rank + 2 or w.ndim != rank + 2:
        raise GraphError(
            f"{op.label} takes an image (batch, channels, ...) and a kernel of {rank + 2} axes each, "
            f"not {describe(x)} and {describe(w)}"
        )
    return op, x, w, spans_of(_spatial(w), op.dilations)


def _convolution(rank: int) -> Callable[..., Variable]:
    def convolve(
        x: Value, w: Value, stride: Any = 1, padding: Any = "valid", dilation: Any = 1, groups: int = 1
    ) -> Variable:
        """Slide a kernel (out, in, ...) over images (batch, in, ...), without flipping it.

        `padding` is "valid", "same", "full", "half", "causal", a number, or a number or a pair for each axis.
        """
        op, x, w, spans = _prepared("output", rank, x, w, stride, dilation, groups)
        return op(x, w, *margins_for(padding, _spatial(x), spans, op.strides))

    convolve.__name__ = convolve.__qualname__ = f"conv{rank}d"
    return convolve


def _transposed(rank: int) -> Callable[..., Variable]:
    def convolve(
        x: Value,
        w: Value,
        stride: Any = 1,
        padding: Any = "valid",
        dilation: Any = 1,
        groups: int = 1,
        *,
        output_padding: Any = 0,
        output_size: Any = None,
    ) -> Variable:
        """The adjoint of the convolution with the same kernel and settings, so the kernel is (in, out, ...).

        Strides leave a choice of spatial lengths. The default is the shortest, or `stride` times those of
        `x` for "same"; `output_padding` adds to that, and `output_size` gives them outright.
        """
        op, x, w, spans = _prepared("image", rank, x, w, stride, dilation, groups)
        lengths = [count * step for count, step in zip(_spatial(x), op.strides, strict=True)]
        if output_size is not None:
            lengths = as_lengths(per_axis(output_size, rank, "output_size"))
        margins = margins_for(padding, lengths, spans, op.strides)
        if output_size is None and not (isinstance(padding, str) and padding == "same"):
            extras = per_axis(output_padding, rank, "output_padding")
            if any(not 0 <= extra < step for extra, step in zip(extras, op.strides, strict=True)):
                raise ValueError(
                    f"output_padding {output_padding} must be less than the stride, and not negative"
                )
            axes = zip(lengths, op.strides, spans, as_widths(margins), extras, strict=True)
            lengths = [n + (extra + 1 - step) + span - sum(widths) for n, step, span, widths, extra in axes]
        elif output_size is not None:
            axes_given = zip(lengths, op.strides, spans, as_widths(margins), strict=True)
            counts = [(n + sum(widths) - span - 1) // step + 1 for n, step, span, widths in axes_given]
            x = specify_shape(x, [None, None, *counts])
        return op(w, x, *margins, *lengths)

    convolve.__name__ = convolve.__qualname__ = f"conv_transpose{rank}d"
    return convolve


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed, (1, 2, 3))
