"""Products of two tensors."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.limits import reserve
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.joins import stack
from labgraph.tensor.lengths import (
    INDEX,
    as_lengths,
    broadcast_static,
    differ,
    length_of,
    normalize_axes,
    normalize_axis,
)
from labgraph.tensor.promotion import SingleResult, convert, promote, typed
from labgraph.tensor.shapes import Reshape, SpecifyShape, along, expand_dims, flatten, with_rank

Labels = tuple[int, ...]


@dataclass(frozen=True)
class Contract(SingleResult):
    """`einsum` of two operands. Each label is in at least two of the three lists, and once in each.

    Labels in all three broadcast. Those that the output lacks are summed, and their lengths must be equal.
    """

    left: Labels
    right: Labels
    output: Labels

    label = "dot"

    def infer(self, *inputs: Variable) -> TensorType:
        a, b = inputs
        lengths = dict(zip(self.left, a.type.shape, strict=True))
        for axis, (label, length) in enumerate(zip(self.right, b.type.shape, strict=True)):
            if label in lengths:
                merged = broadcast_static([(lengths[label],), (length,)])
                if merged is None or (label not in self.output and differ(lengths[label], length)):
                    raise GraphError(
                        f"cannot multiply {describe(a)} by {describe(b)}: axis {self.left.index(label)} "
                        f"of the first has length {lengths[label]}, but axis {axis} of the second "
                        f"has {length}"
                    )
                (length,) = merged
            lengths[label] = length
        return typed([lengths[label] for label in self.output], a, b)

    def perform(self, *values: Array) -> Array:
        batch = [label for label in self.output if label in self.left and label in self.right]
        rows = [label for label in self.left if label not in self.right]
        columns = [label for label in self.right if label not in self.left]
        summed = [label for label in self.left if label not in self.output]
        a, row_shape, left_sum = _as_matrices(values[0], self.left, batch, rows, summed)
        b, right_sum, column_shape = _as_matrices(values[1], self.right, batch, summed, columns)
        if left_sum != right_sum:
            raise ValueError(
                f"cannot multiply {values[0].shape} by {values[1].shape}: the summed axes differ"
            )
        result = np.matmul(a, b)
        order = batch + rows + columns
        result = result.reshape(result.shape[:-2] + row_shape + column_shape)
        return result.transpose([order.index(label) for label in self.output])

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        a, b = node.inputs
        if position == 0:
            return contract(g, self.output, b, self.right, self.left)
        return contract(a, self.left, g, self.output, self.right)


def _as_matrices(
    x: Array, labels: Labels, batch: list[int], rows: list[int], columns: list[int]
) -> tuple[Array, tuple[int, ...], tuple[int, ...]]:
    x = x.transpose([labels.index(label) for label in batch + rows + columns])
    if not x.flags.forc:
        reserve(x.nbytes)  # The reshape copies, and a view of windows is far larger than its image.
    split = len(batch) + len(rows)
    row_shape, column_shape = x.shape[len(batch) : split], x.shape[split:]
    return (
        x.reshape(*x.shape[: len(batch)], math.prod(row_shape), math.prod(column_shape)),
        row_shape,
        column_shape,
    )


def contract(
    a: Value, left: Sequence[Hashable], b: Value, right: Sequence[Hashable], output: Sequence[Hashable]
) -> Variable:
    """`Contract` on any values and labels. Labels are numbered in order, so that equal products merge."""
    a, b = promote(a, b)
    numbers = {label: number for number, label in enumerate(dict.fromkeys([*left, *right]))}
    op = Contract(*(tuple(numbers[label] for label in labels) for labels in (left, right, output)))
    if a.type.dtype == "bool":
        return op(convert(a, INDEX), convert(b, INDEX)) > 0
    return op(a, b)


def tensordot(a: Value, b: Value, axes: Any = 2) -> Variable:
    """A sum of products over the last `axes` axes of `a` and first of `b`, or over two lists of axes."""
    a, b = promote(a, b)
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    first, second = normalize_axes(first, a), normalize_axes(second, b)
    if len(first) != len(second):
        raise ValueError(f"tensordot needs as many axes of one operand as of the other, not {axes}")
    left = list(range(a.ndim))
    right = [first[second.index(axis)] if axis in second else a.ndim + axis for axis in range(b.ndim)]
    return contract(a, left, b, right, [label for label in left + right if label not in first])


def dot(a: Value, b: Value) -> Variable:
    """NumPy's `dot`: a sum over the last axis of `a` and the last but one (or the only one) of `b`."""
    a, b = promote(a, b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


def matmul(a: Value, b: Value) -> Variable:
    """`a @ b`: matrix products, over leading axes that broadcast."""
    a, b = promote(a, b)
    if not a.ndim or not b.ndim:
        raise TypeError("@ needs vectors or matrices: multiply by a scalar with *")
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    left: list[Hashable] = [*range(2 - a.ndim, 0), *rows, "sum"]
    right: list[Hashable] = [*range(2 - b.ndim, 0), "sum", *columns]
    return contract(a, left, b, right, [*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns])


def batched_tensordot(a: Value, b: Value, axes: Any = 2) -> Variable:
    """`tensordot` for each position of the first axis, which both operands share."""
    a, b = promote(a, b)
    first, second = (range(-axes, 0), range(1, axes + 1)) if isinstance(axes, int | np.integer) else axes
    first, second = normalize_axes(first, a), normalize_axes(second, b)
    if len(first) != len(second) or 0 in first + second or not a.ndim or not b.ndim:
        raise ValueError(f"cannot sum {describe(a)} and {describe(b)} over {axes}: axis 0 is the batch")
    left = list(range(a.ndim))
    right = [first[second.index(axis)] if axis in second else a.ndim + axis for axis in range(1, b.ndim)]
    return contract(a, left, b, [0, *right], [label for label in left + right if label not in first])


def batched_dot(a: Value, b: Value) -> Variable:
    """`dot` for each position of the first axis, which both operands share."""
    a, b = promote(a, b)
    return batched_tensordot(a, b, (-1, max(b.ndim - 2, 1)) if min(a.ndim, b.ndim) > 1 else 0)


def inner(a: Value, b: Value) -> Variable:
    """The sum of products over the last axis of each."""
    a, b = promote(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def vdot(a: Value, b: Value) -> Variable:
    """The dot product of the flattened operands."""
    return dot(flatten(a), flatten(b))


def outer(a: Value, b: Value) -> Variable:
    """The matrix of every product of an element of `a` with one of `b`."""
    a, b = (x if x.ndim == 1 else flatten(x) for x in promote(a, b))
    return along(a, 0, 2) * along(b, 1, 2)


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
