"""Which elements of a node's operands a set of its result's elements depends on, for given values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.traversal import placeholder
from labgraph.graph.types import Array
from labgraph.runtime.guards.flow import SOFTMAXES, function_of, moves, only_tests
from labgraph.tensor import linalg
from labgraph.tensor.elementwise import Bitcast, Cast, Elementwise
from labgraph.tensor.gathering import Scatter
from labgraph.tensor.lengths import Length
from labgraph.tensor.products import Contract
from labgraph.tensor.reductions import Cumulative, Reduce
from labgraph.tensor.shapes import SumToShape
from labgraph.tensor.slicing import SetSlice
from labgraph.tensor.sorting import Sort

Mask = Array | None  # None selects nothing
_SUMS = (Contract, Cumulative, Reduce, Scatter, SetSlice, SumToShape)


def is_pointwise(node: Node) -> bool:
    """Whether each element of the result reads only the same element of each operand."""
    return isinstance(node.op, Elementwise | Cast | Bitcast)


def gathers_terms(node: Node) -> bool:
    """Whether each element of the result combines a fixed set of the operands' elements, as a sum does."""
    return isinstance(node.op, _SUMS) or node.op.label.startswith("conv")


def shows_nan(node: Node) -> bool:
    """Whether a NaN in an operand counts only if the node's result has one, as that of a sort does."""
    is_plain = is_pointwise(node) or moves(node) or node.op.lazy
    return not is_plain and all(output.type.is_float for output in node.outputs)


def fitted(mask: Array, shape: tuple[int, ...]) -> Array:
    """The mask of an operand of that shape, from one over the shape to which it was broadcast."""
    if mask.shape == shape:
        return mask
    mask = np.asarray(mask.any(tuple(range(mask.ndim - len(shape)))))
    stretched = tuple(axis for axis in range(-mask.ndim, 0) if shape[axis] == 1)
    return np.broadcast_to(mask.any(stretched, keepdims=True), shape)


class Dependence:
    """Answers for any node. A derivative taken at all ones shows which elements feed which."""

    def __init__(self) -> None:
        self._derivatives: dict[Node, tuple[list[Variable], Sequence[Variable | None]]] = {}
        self._random = np.random.default_rng(0)

    def operands(
        self, node: Node, arguments: Sequence[Array], results: Sequence[Array], masks: Sequence[Mask]
    ) -> list[Mask]:
        """A mask for each operand, given those of the node's results."""
        live = [(result, mask) for result, mask in zip(results, masks, strict=True) if mask is not None]
        if type(node.op).__module__.startswith(linalg.__name__):
            passed = _whole_matrices(arguments, [mask for _, mask in live])
        else:
            passed = self._feeding(node, arguments, live[0][1] if len(masks) == 1 else np.array(True))
        if not shows_nan(node) or any((np.isnan(result) & mask).any() for result, mask in live):
            return passed
        return [None if m is None else m & (a == a) for m, a in zip(passed, arguments, strict=True)]

    def _feeding(self, node: Node, arguments: Sequence[Array], mask: Array) -> list[Mask]:
        if only_tests(node) or isinstance(node.op, Length):
            return [None] * len(arguments)
        if is_pointwise(node):
            masks = _pointwise(function_of(node), arguments, mask)
            return [
                fitted(np.asarray(m), argument.shape) for m, argument in zip(masks, arguments, strict=True)
            ]
        if isinstance(node.op, Sort):
            return [np.broadcast_to(mask.any(node.op.axis, keepdims=True), mask.shape)]
        everything: list[Mask] = [np.broadcast_to(True, argument.shape) for argument in arguments]
        structured = gathers_terms(node) or node.op.label.startswith(SOFTMAXES)
        if not node.outputs[0].type.is_float or not (moves(node) or (structured and not mask.all())):
            return everything
        leaves, derivatives = self._derivatives.get(node) or self._differentiate(node)
        # Unequal weights, so that the terms of a softmax's derivative cannot cancel.
        weights = mask * self._random.uniform(1, 2, mask.shape)
        values = [np.ones_like(a) if a.dtype.kind == "f" else a for a in arguments]
        given = dict(zip(leaves, [*values, np.asarray(weights, node.outputs[0].type.dtype)], strict=True))
        for position, derivative in enumerate(derivatives):
            if derivative is not None:
                (value,) = evaluate([derivative], given)
                everything[position] = fitted(np.asarray(value != 0), arguments[position].shape)
        return everything

    def _differentiate(self, node: Node) -> tuple[list[Variable], Sequence[Variable | None]]:
        inputs = [
            placeholder(variable, known=None if variable.type.is_float else variable.known)
            for variable in node.inputs
        ]
        cotangent = placeholder(node.outputs[0])
        wanted = [variable.type.is_float for variable in inputs]
        derivatives = node.op.vjp(Node(node.op, inputs), [cotangent], wanted)
        self._derivatives[node] = [*inputs, cotangent], derivatives
        return self._derivatives[node]


def _whole_matrices(arguments: Sequence[Array], masks: Sequence[Array]) -> list[Mask]:
    """Each matrix of a batch feeds all of its own results, and no others."""
    rank = max(argument.ndim for argument in arguments) - 2
    live = reduce(np.logical_or, [mask.any(tuple(range(rank, mask.ndim))) for mask in masks])
    return [
        np.broadcast_to(fitted(np.asarray(live), a.shape[:-2])[..., None, None], a.shape) for a in arguments
    ]


def _pointwise(function: str | None, arguments: Sequence[Array], mask: Array) -> list[Array]:
    if function == "switch":
        condition, first, second = arguments
        return [mask & (first != second), mask & condition, mask & ~condition]
    if function == "absorbing_multiply":
        return [mask, mask & (arguments[0] != 0)]
    if function in ("fmax", "fmin"):
        return [mask & ~np.isnan(argument) for argument in arguments]
    return [mask] * len(arguments)
