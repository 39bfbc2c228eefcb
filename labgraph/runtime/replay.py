"""Running a graph with NumPy while keeping its values, for traces, guard reports and DebugMode."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from labgraph.control.scan_op import Scan
from labgraph.graph.evaluate import evaluate, perform
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.types import Array


def scan_name(node: Node) -> str:
    """What reports call a scan: its name, or else that of its step."""
    assert isinstance(node.op, Scan)
    return node.op.name or node.op.function_name or "scan"


class Recording:
    """One evaluation of one graph. Of a scan it keeps each step's inputs, and replays the step on demand."""

    def __init__(self, outputs: Sequence[Variable], given: Mapping[Variable, Array]) -> None:
        self.values = dict(given)
        self.nodes: list[Node] = []
        self.tapes: dict[Node, dict[int, Sequence[Array]]] = {}
        self.results = evaluate(outputs, given, self._perform)
        for output in outputs:
            self._settle(output)

    def __getitem__(self, variable: Variable) -> Array:
        return variable.value if isinstance(variable, Constant) else self.values[variable]

    def step(self, node: Node, index: int) -> Recording:
        """One step of a scan, recorded."""
        assert isinstance(node.op, Scan)
        step = node.op.step
        return Recording(step.outputs, dict(zip(step.inputs, self.tapes[node][index], strict=True)))

    def chosen(self, node: Node) -> list[Variable]:
        """The operands that a lazy node passed on."""
        return [node.inputs[position] for position in node.op.select(self[node.inputs[0]])]

    def _perform(self, node: Node, arguments: Sequence[Array]) -> Sequence[Array]:
        for operand in node.inputs:
            self._settle(operand)
        results = self._scan(node, arguments) if isinstance(node.op, Scan) else perform(node, arguments)
        self._keep(node, results)
        return results

    def _scan(self, node: Node, arguments: Sequence[Array]) -> list[Array]:
        assert isinstance(node.op, Scan)
        inputs, outputs = node.op.step.inputs, node.op.step.outputs
        tape = self.tapes[node] = {}

        def step(values: Sequence[Array], index: int) -> list[Array]:
            tape[index] = values
            return evaluate(outputs, dict(zip(inputs, values, strict=True)))

        return node.op.run(arguments, step)

    def _keep(self, node: Node, results: Sequence[Array]) -> None:
        self.nodes.append(node)
        self.values.update(zip(node.outputs, results, strict=True))

    def _settle(self, variable: Variable) -> None:
        """Record the lazy nodes behind a computed variable, which `evaluate` passes without a word."""
        pending = [variable]
        while pending:
            node = pending[-1].owner
            if node is None or pending[-1] in self.values:
                pending.pop()
                continue
            condition = node.inputs[0]
            needed = self.chosen(node) if condition.owner is None or condition in self.values else [condition]
            if missing := [v for v in needed if v.owner is not None and v not in self.values]:
                pending += missing
            else:
                self._keep(node, [self[v] for v in needed])
