"""Choosing among several tensors, element by element."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.graph.nodes import Variable
from labgraph.tensor.checks import require
from labgraph.tensor.indexing import fit_positions
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.joins import stack
from labgraph.tensor.lengths import (
    length_of,
)
from labgraph.tensor.logic import switch
from labgraph.tensor.promotion import promote
from labgraph.tensor.shapes import (
    broadcast_arrays,
    expand_dims,
    positions,
    with_rank,
)


def choose(indices: Value, choices: Value, *, mode: str = "raise") -> Variable:
    """For each element, that of the choice which `indices` names there. `mode` is that of `take`."""
    options = (
        stack(broadcast_arrays(*promote(*choices))) if isinstance(choices, Sequence) else as_variable(choices)
    )
    if (indices := as_variable(indices)).type.is_float:
        raise TypeError(f"choose takes integer indices, not {indices.dtype}")
    indices = fit_positions(indices.astype("int64"), length_of(options, 0), mode)
    indices = require(indices, indices >= 0, "choose takes no negative index: see mode=", IndexError)
    rank = max(indices.ndim, options.ndim - 1)
    first = expand_dims(options, range(1, 2 + rank - options.ndim))
    return first[(with_rank(indices, rank), *(positions(first, axis)[0] for axis in range(1, rank + 1)))]


def select(conditions: Sequence[Value], choices: Sequence[Value], default: Value = 0) -> Variable:
    """For each element, that of the choice whose condition is the first to hold, else the default."""
    result, *options = promote(default, *choices)
    for condition, option in reversed(list(zip(conditions, options, strict=True))):
        result = switch(condition, option, result)
    return result
