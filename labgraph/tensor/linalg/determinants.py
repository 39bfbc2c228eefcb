"""The determinant, whose derivative exists at singular matrices too."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import TensorType
from labgraph.tensor.composite import Composite
from labgraph.tensor.inputs import constant
from labgraph.tensor.linalg.primitives import SignLogDet, inverse, order_of
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.promotion import typed
from labgraph.tensor.shapes import along, positions, shape_padright
from labgraph.tensor.transcendental import cos, exp


@dataclass(frozen=True)
class Determinant(Composite):
    """The determinant of each square matrix."""

    label = "det"

    def infer(self, *inputs: Variable) -> TensorType:
        (a,) = inputs
        order_of(a, self.label)
        return typed(a.type.shape[:-2], a)

    def expand(self, *inputs: Variable) -> Variable:
        sign, logarithm = Node(SignLogDet(), inputs).outputs
        return sign * exp(logarithm)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        # The cofactors are det(a) * inv(a).T. For a singular matrix they are the mean of those of two
        # neighbours, one on each side, which is right to the square of their distance.
        (a,) = node.inputs
        dtype = a.type.dtype
        sizes = abs(a).sum(-1, keepdims=True)
        direction = cos((positions(a, -2) * a.shape[-1] + positions(a, -1) + 1) ** 2)
        singular = shape_padright(equal(Node(SignLogDet(), [a]).outputs[0], 0), 2)
        offset = switch(singular, switch(sizes > 0, sizes, 1) * direction, 0)
        distances = constant(np.array([-1, 1], dtype) * np.sqrt(np.finfo(dtype).eps))
        neighbours = a + along(distances, 0, a.ndim + 1) * offset
        cofactors = shape_padright(self.expand(neighbours), 2) * inverse(neighbours).mT
        return shape_padright(g, 2) * cofactors.mean(0)
