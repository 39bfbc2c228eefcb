"""The past values of a state with taps: those that it starts with, and those that one carry holds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, StaticShape, TensorType
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.indexing import set_subtensor
from labgraph.tensor.inputs import describe
from labgraph.tensor.joins import concatenate
from labgraph.tensor.promotion import SingleResult, convert_for
from labgraph.tensor.shapes import specify_shape


@dataclass(frozen=True)
class FirstRows(SingleResult):
    """The rows that the entry of `outputs_info` at `position` starts with, and an error if it has too few."""

    depth: int
    position: int

    label = "initial rows"

    def infer(self, *inputs: Variable) -> TensorType:
        (initial,) = inputs
        self._require(initial.type.shape, describe(initial))
        return initial.type._replace(shape=(self.depth, *initial.type.shape[1:]))

    def perform(self, *values: Array) -> Array:
        self._require(values[0].shape, str(values[0].shape))
        return values[0][: self.depth]

    def _require(self, shape: StaticShape, description: str) -> None:
        if not shape or (shape[0] is not None and shape[0] < self.depth):
            raise GraphError(
                f"outputs_info[{self.position}] looks {self.depth} steps back, but starts as {description}",
                fix=f"stack {self.depth} initial values along a first axis, the oldest first",
            )

    def expand(self, *inputs: Variable) -> Variable:
        (initial,) = inputs
        return specify_shape(initial[: self.depth], [self.depth, *[None] * (initial.ndim - 1)])

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return set_subtensor(zeros_like(node.inputs[0])[: self.depth], g)


@dataclass(frozen=True)
class PushRow(SingleResult):
    """A history without its oldest row, and with a newest one.

    The result takes the row's dtype and shape, so that a row that does not fit shows as a conflict.
    """

    depth: int

    label = "history"

    def infer(self, *inputs: Variable) -> TensorType:
        row = inputs[1].type
        return row._replace(shape=(self.depth, *row.shape))

    def perform(self, *values: Array) -> Array:
        history, row = values
        if history.shape[1:] != row.shape:
            return np.broadcast_to(row, (self.depth, *row.shape))
        return np.concatenate([history[1:], row[None]])

    def expand(self, *inputs: Variable) -> Variable:
        history, row = inputs
        return concatenate([convert_for(history[1:], row), row[None]])

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return g[-1] if position else concatenate([zeros_like(g[:1]), g[:-1]])
