"""Running a graph with NumPy while keeping its values, for traces, guard reports and DebugMode."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from labgraph.control.scan_op import Scan
from labgraph.graph.evaluate import Evaluator, perform
from labgraph.graph.limits import reserve
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.types import Array
from labgraph.runtime.tapes import Tape


def scan_name(node: Node) -> str:
    """What reports call a scan: its name, or else that of its step."""
    assert isinstance(node.op, Scan)
    return node.op.name or node.op.function_name or "scan"


class Recording:
    """One evaluation of one graph. Of a scan it keeps a tape, and replays a step on demand.

    A guard gives the `limit` of its magnitudes, for the patterns of the tapes.
    """

    def __init__(self, graph: Evaluator, arguments: Iterable[Array], limit: float | None = None) -> None:
        self.values, self.limit = dict(zip(graph.inputs, arguments, strict=True)), limit
        self.nodes: list[Node] = []
        self.tapes: dict[Node, Tape] = {}
        self._steps: dict[Node, Evaluator] = {}
        graph(list(self.values.values()), self._perform)
        for output in graph.outputs:
            self._settle(output)

    @staticmethod
    def of(
        outputs: Sequence[Variable], given: Mapping[Variable, Array], limit: float | None = None
    ) -> Recording:
        """The recording of these outputs."""
        return Recording(Evaluator(given, outputs), given.values(), limit)

    def __getitem__(self, variable: Variable) -> Array:
        return variable.value if isinstance(variable, Constant) else self.values[variable]

    def step(self, node: Node, index: int) -> Recording:
        """One step of a scan, recorded."""
        assert isinstance(node.op, Scan)
        if node not in self._steps:
            self._steps[node] = Evaluator(node.op.step.inputs, node.op.step.outputs)
        return Recording(self._steps[node], self.tapes[node][index], self.limit)

    def chosen(self, node: Node) -> list[Variable]:
        """The operands that a lazy node passed on."""
        return [node.inputs[position] for position in node.op.select(self[node.inputs[0]])]

    def _perform(self, node: Node, arguments: Sequence[Array]) -> Sequence[Array]:
        for operand in node.inputs:
            self._settle(operand)
        if isinstance(node.op, Scan):
            self.tapes[node] = Tape(node, arguments, self.limit)
        results = self.tapes[node].results if node in self.tapes else perform(node, arguments)
        if not node.op.views:
            reserve(sum([result.nbytes for result in results]))
        self._keep(node, results)
        return results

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
