"""Operations that are one node in the user's graph, but are defined by their expansion."""

from __future__ import annotations

from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.types import Array
from labgraph.tensor.promotion import SingleResult


class Composite(SingleResult):
    """An operation whose reference is its expansion, evaluated with NumPy."""

    def expand(self, *inputs: Variable) -> Variable:
        raise NotImplementedError

    def perform(self, *values: Array) -> Array:
        return evaluate([self.expand(*map(Constant, values))], {})[0]
