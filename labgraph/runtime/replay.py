"""Running a graph with NumPy while keeping its values, for traces, guard reports and DebugMode."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from labgraph.control.scan_op import Scan
from labgraph.control.stacks import TRIAL_STEPS
from labgraph.graph.evaluate import Evaluator, evaluate, perform
from labgraph.graph.limits import check_memory, reserve
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.types import Array

# A guard's search visits every step of a scan up to this long. In a longer one it looks for repeats.
SHORT_SCAN = 200
BYTES_OF_AN_ARRAY_OBJECT = 160


def scan_name(node: Node) -> str:
    """What reports call a scan: its name, or else that of its step."""
    assert isinstance(node.op, Scan)
    return node.op.name or node.op.function_name or "scan"


class Recording:
    """One evaluation of one graph. Of a scan it keeps each step's inputs, and replays the step on demand.

    With a `limit`, each step of a long scan also has a pattern, which tells its elements beyond that limit.
    """

    def __init__(
        self, outputs: Sequence[Variable], given: Mapping[Variable, Array], limit: float | None = None
    ) -> None:
        self.values, self.limit = dict(given), limit
        self.patterns: dict[Node, dict[int, int]] = {}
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
        return Recording(
            step.outputs, dict(zip(step.inputs, self.tapes[node][index], strict=True)), self.limit
        )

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
        step, n_steps, limit = node.op.step, int(arguments[0]), self.limit
        evaluator = Evaluator(step.inputs, step.outputs)
        tape = self.tapes[node] = {}
        patterns = self.patterns[node] = {}
        carries = step.split_inputs(arguments[1:])[1]
        step_bytes = sum(carry.nbytes for carry in carries) + BYTES_OF_AN_ARRAY_OBJECT * len(arguments)

        def run_step(values: Sequence[Array], index: int) -> list[Array]:
            reserve(step_bytes)
            if len(tape) == TRIAL_STEPS and step.until is None:
                check_memory((n_steps - TRIAL_STEPS) * step_bytes)
            tape[index] = values
            if limit is None or n_steps <= SHORT_SCAN:
                return evaluator(values)
            pattern = _Pattern(limit, values[len(step.constants) :])
            results = evaluator(values, pattern.perform)
            patterns[index] = pattern.digest()
            return results

        return node.op.run(arguments, run_step)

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


class _Pattern:
    """Which elements, of all that one step computes, are NaN, infinite or beyond a limit."""

    def __init__(self, limit: float, leaves: Sequence[Array]) -> None:
        self._limit = np.float64(limit)
        self._arrays = [leaf for leaf in leaves if leaf.dtype.kind == "f"]
        self._digest = 0

    def perform(self, node: Node, arguments: Sequence[Array]) -> Sequence[Array]:
        if isinstance(node.op, Scan):
            inner = Evaluator(node.op.step.inputs, node.op.step.outputs)
            results = node.op.run(
                arguments, lambda values, _: (inner(values, self.perform), self.digest())[0]
            )
        else:
            results = perform(node, arguments)
        if not node.op.views:
            self._arrays += [result for result in results if result.dtype.kind == "f"]
        return results

    def digest(self) -> int:
        if self._arrays:
            values, self._arrays = np.concatenate(self._arrays, axis=None), []
            places = np.flatnonzero(~(np.abs(values) <= self._limit))
            bad = values[places]
            kinds = (np.isnan(bad), np.isinf(bad), bad > 0) if bad.size else ()
            self._digest = hash((self._digest, places.tobytes(), *(kind.tobytes() for kind in kinds)))
        return self._digest
