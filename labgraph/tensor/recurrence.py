"""The linear recurrence, in which running products have their derivatives of every order."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.creation import full_like, zeros
from labgraph.tensor.indexing import flip
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import lengths_of
from labgraph.tensor.promotion import SingleResult, typed
from labgraph.tensor.shapes import moveaxis
from labgraph.tensor.slicing import on_axis, slice_axis, write_block


@dataclass(frozen=True)
class Recurrence(SingleResult):
    """`s[i] = terms[i] + factors[i] * s[i + 1]` along an axis, from its end. The last factor is zero."""

    axis: int

    def infer(self, *inputs: Variable) -> TensorType:
        return typed(inputs[0].type.shape, *inputs)

    def perform(self, *values: Array) -> Array:
        factors, result = values[0].swapaxes(0, self.axis), values[1].swapaxes(0, self.axis).copy()
        for place in reversed(range(len(result) - 1)):
            result[place] += factors[place] * result[place + 1]
        return result.swapaxes(0, self.axis)

    def expand(self, *inputs: Variable) -> Variable:
        factors, terms = (moveaxis(x, self.axis, 0) for x in inputs)
        start = zeros(lengths_of(terms)[1:], terms.type.dtype)
        # Loops are built on tensors, so this one use of them points down the layers.
        results, _ = import_module("labgraph.control").scan(
            lambda factor, term, later: term + factor * later, [factors, terms], start, reverse=True
        )
        return moveaxis(results, 0, self.axis)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        axis = self.axis
        for_terms = flip(self(flip(delayed(node.inputs[0], axis, 0), axis), flip(g, axis)), axis)
        return for_terms if position else for_terms * advanced(node.outputs[0], axis, 0)


def delayed(x: Variable, axis: int, first: Value) -> Variable:
    """`x` moved one place along an axis, behind a new first value."""
    return write_block(full_like(x, first), on_axis(x, axis, slice(1, None)), slice_axis(x, axis, None, -1))


def advanced(x: Variable, axis: int, last: Value) -> Variable:
    """`x` moved one place back along an axis, before a new last value."""
    return write_block(full_like(x, last), on_axis(x, axis, slice(None, -1)), slice_axis(x, axis, 1))
