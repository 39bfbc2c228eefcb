"""`MonitorMode`'s graph: each operation is followed by one that shows its values to the user's functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import reapply, substitute, toposort
from labgraph.graph.types import Array
from labgraph.theano.protocol import Passing
from labgraph.theano.text import debugprint

Callback = Callable[[int, Node, Any], Any] | None


class Watch(Passing):
    """`(*outputs, *inputs)` of a node. As in Theano, the function `before` sees no outputs."""

    def __init__(self, number: int, node: Node, before: Callback, after: Callback) -> None:
        self.number, self.node, self.before, self.after = number, node, before, after
        self.count = len(node.outputs)

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        thunk = SimpleNamespace(inputs=[[value] for value in inputs[self.count :]], outputs=output_storage)
        if self.before:
            self.before(self.number, self.node, thunk)
        super().perform(node, inputs, output_storage)
        if self.after:
            self.after(self.number, self.node, thunk)


def watched(outputs: Sequence[Variable], before: Callback, after: Callback, since: int) -> list[Variable]:
    """The outputs, with a `Watch` on each node that is newer than the serial `since`."""
    numbers = count()

    def visit(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        results = reapply(node, inputs)
        # Watching a conditional would compute both of its branches, and a weak float would lose precision.
        if node.op.lazy or any(y.type.weak or y.known is not None for y in results):
            return results
        with inheriting(node.origin):
            return Watch(next(numbers), node, before, after).make_node(*results, *inputs).outputs

    older = {y: y for node in toposort(outputs) for y in node.outputs if y.serial < since}
    return substitute(outputs, older, visit)


def detect_nan(i: int, node: Node, fn: Any) -> None:
    """A `post_func` that prints the node and its values if a result holds NaN."""
    if any(np.isnan(value).any() for (value,) in fn.outputs if np.asarray(value).dtype.kind == "f"):
        print("*** NaN detected ***")
        debugprint(node)
        print(f"Inputs : {[value for (value,) in fn.inputs]}\nOutputs: {[value for (value,) in fn.outputs]}")
