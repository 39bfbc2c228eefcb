"""Evaluating a graph with NumPy: the reference that every device is tested against."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.performing import perform
from labgraph.graph.traversal import toposort
from labgraph.graph.types import Array

__all__ = ["Evaluator", "Perform", "evaluate", "perform"]

Perform = Callable[[Node, Sequence[Array]], Sequence[Array]]


def evaluate(
    outputs: Sequence[Variable], given: Mapping[Variable, Array], perform: Perform = perform
) -> list[Array]:
    """The outputs' values, computing only what they need. Results may alias the given arrays."""
    return Evaluator(given, outputs)(given.values(), perform)


class Evaluator:
    """A graph put in order once, to be evaluated many times. A value is dropped after its last use."""

    def __init__(self, inputs: Iterable[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = list(inputs), outputs
        given = set(self.inputs)
        nodes = toposort(outputs, given)
        read = [*outputs, *(variable for node in nodes for variable in node.inputs)]
        self._constants: dict[Variable, Array] = {
            v: v.value for v in read if isinstance(v, Constant) and v not in given
        }
        # Going backwards, the first reader of a value is its last. A branch runs only when it is chosen.
        eager = {output.owner for output in outputs if output not in given}
        kept = {*outputs, *given, *self._constants}
        self._order: list[tuple[Node, bool, list[Variable]]] = []
        for node in reversed(nodes):
            if node in eager:
                needed = node.inputs[:1] if node.op.lazy else node.inputs
                eager.update(variable.owner for variable in needed if variable not in given)
                finished = [v for v in dict.fromkeys((*node.outputs, *needed)) if v not in kept]
                is_plain = not node.op.lazy and given.isdisjoint(node.outputs)
                self._order.append((node, is_plain, finished))
            kept.update(node.inputs)
        self._order.reverse()
        if any(node.op.lazy for node in nodes):
            # A branch may run later than its place in the order, and read any value then.
            self._order = [(node, is_plain, []) for node, is_plain, _ in self._order]

    def __call__(self, arguments: Iterable[Array], perform: Perform = perform) -> list[Array]:
        values: dict[Variable, Array] = dict(zip(self.inputs, arguments, strict=True))
        values.update(self._constants)
        value_of = values.__getitem__
        with np.errstate(all="ignore"):
            for node, is_plain, finished in self._order:
                if is_plain:
                    values.update(zip(node.outputs, perform(node, [*map(value_of, node.inputs)])))  # noqa: B905
                else:
                    _demand(node.outputs, values, perform)
                for variable in finished:
                    del values[variable]
        return [*map(value_of, self.outputs)]


def _demand(outputs: Sequence[Variable], values: dict[Variable, Array], perform: Perform) -> None:
    """Add the outputs to the values, with what the chosen branches need."""
    stack = list(reversed(outputs))
    while stack:
        variable = stack[-1]
        if variable in values:
            stack.pop()
            continue
        if (node := variable.owner) is None:
            raise KeyError(variable)
        needed = _needed(node, values)
        if missing := [v for v in needed if v not in values]:
            stack.extend(reversed(missing))
            continue
        arguments = [values[v] for v in needed]
        results = arguments if node.op.lazy else perform(node, arguments)
        for output, result in zip(node.outputs, results, strict=True):
            values.setdefault(output, result)


def _needed(node: Node, values: Mapping[Variable, Array]) -> Sequence[Variable]:
    if not node.op.lazy:
        return node.inputs
    condition = node.inputs[0]
    if condition not in values:
        return [condition]
    return [node.inputs[position] for position in node.op.select(values[condition])]
