"""Labels and tokens: integers that count from 0, so that a negative one is a mistake."""

from __future__ import annotations

from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable


def unwrapped(indices: Variable, length: Any) -> Variable:
    """The indices, with each negative one sent out of range, where NumPy would count it from the end."""
    indices = indices.astype("int64")
    return T.switch(indices < 0, indices - length, indices)


def outlier(array: Any, lowest: float, highest: float) -> float | None:
    """The least or the greatest of an array's numbers, if that is beyond these bounds."""
    if array.dtype.kind not in "iuf" or not array.size:
        return None
    return next((x for x in (array.min().item(), array.max().item()) if x < lowest or x > highest), None)
