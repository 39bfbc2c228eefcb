"""Theano's answers to `if variable:`, on which old programs rely as a test for None."""

from __future__ import annotations

from labgraph.graph.nodes import Variable
from labgraph.graph.operators import Operators

_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")


def answer_as_theano() -> None:
    """Make a variable true, and `x == 0` false. `x < 0` stays an error, as it was in Theano."""
    Variable.__bool__ = _truth  # type: ignore[method-assign, assignment]


def _truth(variable: Variable) -> bool:
    if variable.identity_truth is not None:
        return variable.identity_truth
    is_ordering = variable.owner is not None and variable.owner.op.label in _ORDERINGS
    return Operators.__bool__(variable) if is_ordering or variable.truth is not None else True
