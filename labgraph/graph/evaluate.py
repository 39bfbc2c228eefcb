"""Evaluating a graph with NumPy: the reference that every device is tested against."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.types import Array

Perform = Callable[[Node, Sequence[Array]], Sequence[Array]]


def perform(node: Node, arguments: Sequence[Array]) -> list[Array]:
    """A node's reference results, as arrays of its declared dtypes."""
    results = node.op.perform(*arguments)
    if not isinstance(results, list | tuple):
        results = [results]
    return [np.asarray(r, output.type.dtype) for r, output in zip(results, node.outputs, strict=True)]


def evaluate(
    outputs: Sequence[Variable], given: Mapping[Variable, Array], perform: Perform = perform
) -> list[Array]:
    """The outputs' values, computing only what they need. Results may alias the given arrays."""
    values = dict(given)
    stack = list(reversed(outputs))
    with np.errstate(all="ignore"):
        while stack:
            variable = stack[-1]
            if variable in values:
                stack.pop()
            elif isinstance(variable, Constant):
                values[variable] = variable.value
            elif (node := variable.owner) is None:
                raise KeyError(variable)
            else:
                needed = _needed(node, values)
                if missing := [v for v in needed if v not in values]:
                    stack.extend(reversed(missing))
                    continue
                arguments = [values[v] for v in needed]
                results = arguments if node.op.lazy else perform(node, arguments)
                for output, result in zip(node.outputs, results, strict=True):
                    values.setdefault(output, result)
    return [values[output] for output in outputs]


def _needed(node: Node, values: Mapping[Variable, Array]) -> Sequence[Variable]:
    if not node.op.lazy:
        return node.inputs
    condition = node.inputs[0]
    if condition not in values:
        return [condition]
    return [node.inputs[position] for position in node.op.select(values[condition])]
