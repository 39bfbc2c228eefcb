"""Theano's answers to `if variable:`, on which old programs rely as a test for None."""

from __future__ import annotations

import numpy as np

from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.operators import Operators
from labgraph.graph.types import Array

_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
# The operations in which a program counts or combines the results of `==`.
_ARITHMETIC = ("cast", "add", "positive", "equal", "not_equal", "bitwise_and", "bitwise_or", *_ORDERINGS)


def answer_as_theano() -> None:
    """Make a variable true, and `x == 0` false. `x < 0` stays an error, as it was in Theano."""
    Variable.__bool__ = _truth  # type: ignore[method-assign, assignment]


def _truth(variable: Variable) -> bool:
    if identities := _identities_under(variable):
        return bool(evaluate([variable], identities)[0])
    if (identity := _identity(variable)) is not None:
        return identity
    is_ordering = variable.owner is not None and variable.owner.op.label in _ORDERINGS
    return Operators.__bool__(variable) if is_ordering else True


def _identity(variable: Variable) -> bool | None:
    return variable.identity_truth if variable.truth is None else variable.truth


def _identities_under(variable: Variable) -> dict[Variable, Array]:
    """The results of `==` that a variable is made of, if it was a Python number in Theano.

    `sum(length == -1 for length in shape) > 1` is such a variable, when a length is symbolic.
    """
    found: dict[Variable, Array] = {}
    pending, seen = [variable], set()
    while pending:
        part = pending.pop()
        if part in seen or (isinstance(part, Constant) and not part.ndim):
            continue
        seen.add(part)
        if part is not variable and (identity := _identity(part)) is not None:
            found[part] = np.asarray(identity)
        elif part.owner is not None and part.owner.op.label in _ARITHMETIC:
            pending += part.owner.inputs
        else:
            return {}
    return found
