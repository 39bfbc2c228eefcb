"""What an analysis knows about a graph, across the boundaries of its scans."""

from __future__ import annotations

from labgraph.control.scan_op import Scan
from labgraph.control.states import Literal
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import StaticShape
from labgraph.tensor.lengths import differ


def unequal(first: StaticShape, second: StaticShape) -> bool:
    """Whether two shapes are known to differ."""
    return len(first) != len(second) or any(map(differ, first, second))


class Facts:
    """`twins` has more precise types for variables, and `outer` the source of each inner leaf."""

    def __init__(self) -> None:
        self.twins: dict[Variable, Variable] = {}
        self.outer: dict[Variable, Variable] = {}
        # The step results whose dtype is known to be in conflict, with the names of their states.
        self.retyped: dict[Variable, str] = {}

    def twin(self, variable: Variable) -> Variable:
        """The variable, with all that is known of its shape and value."""
        return self.twins.get(variable, variable)

    def shape(self, variable: Variable) -> StaticShape:
        """The lengths that are known of a variable."""
        return self.twin(variable).type.shape

    def enter(self, node: Node) -> None:
        """Link the leaves of a scan's step to the node's inputs."""
        assert isinstance(node.op, Scan)
        step = node.op.step
        results = dict(zip(step.carries, step.next_carries, strict=True))
        for leaf, outer in zip(step.inputs, node.inputs[1:], strict=True):
            self.outer.setdefault(leaf, results.get(leaf, outer) if isinstance(outer, Literal) else outer)

    def sources(self, variable: Variable) -> list[Variable]:
        """What a variable is made from directly, looking into and out of scans."""
        node = variable.owner
        if node is None:
            return [self.outer[variable]] if variable in self.outer else []
        if isinstance(node.op, Scan):
            self.enter(node)
            return [node.op.step.outputs[variable.index]]
        return list(node.inputs)
