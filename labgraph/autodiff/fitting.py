"""Giving a cotangent the dtype and run-time shape of its variable: the one place that undoes broadcasting."""

from __future__ import annotations

from collections.abc import Iterable

from labgraph.graph.nodes import Node, Variable
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.gathering import Gather, Scatter
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.lengths import lengths_of
from labgraph.tensor.products import Contract
from labgraph.tensor.reductions import Cumulative, Reduce
from labgraph.tensor.shapes import DimShuffle, Reshape, SpecifyShape, SumToShape, broadcast_like
from labgraph.tensor.slicing import SetSlice, Slice

_NEVER_BROADCAST = (
    Concatenate,
    Cumulative,
    DimShuffle,
    Gather,
    Reduce,
    Reshape,
    Slice,
    SpecifyShape,
    SumToShape,
)
_MOST_FACTORS = 8


def in_dtype_of(cotangent: Variable, variable: Variable) -> Variable:
    """A cotangent in the precision of its variable."""
    wanted, given = variable.type, cotangent.type
    if given.dtype == wanted.dtype and (wanted.weak or not given.weak):
        return cotangent
    return Cast(wanted.dtype, wanted.weak)(cotangent)


def spread_over(value: Variable, variable: Variable) -> Variable:
    """A user's cotangent or tangent, which may be of a smaller shape, in the type of its variable."""
    value = in_dtype_of(value, variable)
    return broadcast_like(value, variable) if value.ndim or variable.ndim else value


class Fitter:
    """Fits cotangents to the inputs of these nodes, adding no sum where the shapes are provably equal."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        # An elementwise result has the broadcast shape of its factors, so equal factors prove equal shapes.
        self._factors: dict[Variable, frozenset[Variable]] = {}
        self._lengths: dict[Variable, list[Variable]] = {}
        for node in nodes:
            if isinstance(node.op, Elementwise | Cast):
                factors = frozenset[Variable]().union(*map(self._factors_of, node.inputs))
                if len(factors) <= _MOST_FACTORS:
                    self._factors[node.outputs[0]] = factors

    def _factors_of(self, variable: Variable) -> frozenset[Variable]:
        return self._factors.get(variable, frozenset([variable] if variable.type.shape else []))

    def fit(self, cotangent: Variable, node: Node, position: int) -> Variable:
        """The cotangent that a node's rule gave for one input, in the type of that input."""
        variable = node.inputs[position]
        if cotangent.type.ndim > variable.type.ndim or self._may_be_broadcast(node, position):
            if variable not in self._lengths:
                self._lengths[variable] = lengths_of(variable)
            cotangent = SumToShape()(cotangent, *self._lengths[variable])
        return in_dtype_of(cotangent, variable)

    def _may_be_broadcast(self, node: Node, position: int) -> bool:
        op, variable = node.op, node.inputs[position]
        if all(length not in (None, 1) for length in variable.type.shape):
            return False
        if isinstance(op, Elementwise | Cast):
            own = self._factors_of(variable)
            return not all(self._factors_of(other) <= own for other in node.inputs)
        if isinstance(op, Contract):
            return any(label in op.left and label in op.right for label in op.output)
        if isinstance(op, SetSlice | Scatter):
            return position > 0
        return not (isinstance(op, _NEVER_BROADCAST) or getattr(op, "exact_cotangents", False))
