"""Conditions that are tested when a function runs."""

from __future__ import annotations

from dataclasses import dataclass

from numpy.linalg import LinAlgError

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.promotion import Precision, SingleResult, convert
from labgraph.tensor.reductions import all as all_of

_ERRORS = {
    error.__name__: error for error in (ValueError, IndexError, TypeError, AssertionError, LinAlgError)
}


@dataclass(frozen=True)
class Require(SingleResult):
    """Its first input, and an error unless the second, a boolean scalar, is true."""

    message: str
    error: str

    views = True
    only_moves = True

    def infer(self, *inputs: Variable) -> TensorType:
        return inputs[0].type

    def perform(self, *values: Array) -> Array:
        if not values[1]:
            raise _ERRORS[self.error](self.message)
        return values[0]

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return g


def require(x: Value, condition: Value, message: str, error: type[Exception] = ValueError) -> Variable:
    """`x`, and an error in any call that computes it while the condition is not true everywhere.

    `error` is `ValueError`, `IndexError`, `TypeError`, `AssertionError` or NumPy's `LinAlgError`.
    """
    if error not in _ERRORS.values():
        raise TypeError(f"error must be one of {', '.join(_ERRORS)}, not {error!r}")
    x, holds = as_variable(x), convert(condition, Precision("bool"))
    if holds.known is None:
        return Require(message, error.__name__)(x, all_of(holds))
    if not holds.known:
        raise error(message)
    return +x
