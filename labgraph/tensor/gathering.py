"""Reading and writing the elements that index arrays or a mask select."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.types import Array, StaticShape, TensorType
from labgraph.tensor.creation import zeros, zeros_like
from labgraph.tensor.inputs import describe
from labgraph.tensor.lengths import broadcast_operands, lengths_of, product
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.promotion import SingleResult, typed
from labgraph.tensor.shapes import Iota, Reshape, shape_padright
from labgraph.tensor.slicing import written_type, zero_of


def _gathered_shape(x: Variable, indices: Sequence[Variable]) -> StaticShape:
    if len(indices) > x.ndim:
        raise GraphError(f"{describe(x)} has too few axes for {len(indices)} indices")
    return broadcast_operands("indexing", indices) + x.type.shape[len(indices) :]


@dataclass(frozen=True)
class Gather(SingleResult):
    """`x[indices]`, for int64 arrays that broadcast together and index the leading axes."""

    def infer(self, *inputs: Variable) -> TensorType:
        return typed(_gathered_shape(inputs[0], inputs[1:]), inputs[0])

    def perform(self, *values: Array) -> Array:
        return values[0][values[1:]]

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        x, *indices = node.inputs
        return Scatter(True)(zeros_like(x), g, *indices)


@dataclass(frozen=True)
class Scatter(SingleResult):
    """A copy of `x` with `y` added or written to `x[indices]`. Of several writes, the last wins."""

    accumulate: bool

    @property
    def label(self) -> str:
        return "scatter_add" if self.accumulate else "scatter"

    def infer(self, *inputs: Variable) -> TensorType:
        x, y, *indices = inputs
        return written_type(x, y, _gathered_shape(x, indices))

    def perform(self, *values: Array) -> Array:
        result, indices = values[0].copy(), np.broadcast_arrays(*values[2:])
        trailing = result.shape[len(indices) :]
        # NumPy writes in the order of memory, which is row-major only once the indices are flat.
        flat = tuple(index.ravel() for index in indices)
        rows = np.broadcast_to(values[1], indices[0].shape + trailing).reshape(flat[0].shape + trailing)
        if self.accumulate:
            np.add.at(result, flat, rows)
        else:
            result[flat] = np.ascontiguousarray(rows)
        return result

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        x, _, *indices = node.inputs
        if position == 0:
            return g if self.accumulate else Scatter(False)(g, zero_of(g), *indices)
        taken = Gather()(g, *indices)
        if self.accumulate:
            return taken
        # Only the last write to a place counts. Writing each one's number there finds it.
        trailing = x.ndim - len(indices)
        lengths = lengths_of(taken, range(taken.ndim - trailing))
        numbers = Reshape()(Iota()(product(lengths)), *lengths)
        winners = Scatter(False)(zeros(lengths_of(x, range(len(indices))), "int64"), numbers, *indices)
        return switch(shape_padright(equal(Gather()(winners, *indices), numbers), trailing), taken, 0)


@dataclass(frozen=True)
class Nonzero(Op):
    """The positions of a mask's true elements, a vector for each axis.

    Any further inputs are the lengths that the mask must have: those of the axes that it indexes.
    """

    def infer(self, *inputs: Variable) -> list[TensorType]:
        return [TensorType("int64", (None,))] * inputs[0].ndim

    def perform(self, *values: Array) -> list[Array]:
        mask, expected = values[0], tuple(map(int, values[1:]))
        if expected and mask.shape != expected:
            raise IndexError(f"a mask of shape {mask.shape} cannot index axes of shape {expected}")
        # This is several times faster than np.nonzero on more than one axis.
        positions = [np.flatnonzero(mask)]
        for length in mask.shape[:0:-1]:
            outer = positions[0] // max(length, 1)
            positions[:1] = outer, positions[0] - outer * length
        return positions
