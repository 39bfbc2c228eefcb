"""Checking compiled code against the reference, and narrowing a difference down to its cause."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from labgraph.control.scan_op import Scan
from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import Array
from labgraph.runtime.arrays import to_host
from labgraph.runtime.debugging.errors import BadKernel, BadOptimization, DebugModeError, Steps
from labgraph.runtime.debugging.rewrites import Audit
from labgraph.runtime.debugging.rounding import Difference, distance, first_difference, noisy_runs
from labgraph.runtime.device import Device
from labgraph.runtime.engines import compiled
from labgraph.runtime.guards.dependence import is_pointwise
from labgraph.runtime.guards.flow import moves
from labgraph.runtime.guards.probes import lazy_gates
from labgraph.runtime.replay import Recording, scan_name

Given = Mapping[Variable, Array]


class Debugged:
    """A compiled graph whose every call is checked.

    An error in a gradient can vanish in a small update, so a second build also returns the result of each
    product, reduction and scan.
    """

    def __init__(self, audit: Audit, outputs: Sequence[Variable], device: Device, engine: Any) -> None:
        self.audit, self.outputs, self.device, self.engine = audit, outputs, device, engine
        self.inputs = audit.written.leaves
        heavy = [node for node in _eager_nodes(outputs) if not (is_pointwise(node) or moves(node))]
        results = set(outputs)
        self.milestones = [
            v for node in heavy for v in _defined(node) if v.type.is_float and v not in results
        ]
        self.exposing = (
            compiled(self.inputs, self.milestones, device, audit.written.verify) if self.milestones else None
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def __call__(self, values: list[Any]) -> list[Any]:
        arrays = list(map(to_host, values))
        self.audit.written.verify(arrays)
        self.audit.check(arrays)
        results = self.engine(values)
        outputs = [*self.outputs, *self.milestones]
        found = [*results, *(self.exposing(values) if self.exposing else ())]
        given = dict(zip(self.inputs, arrays, strict=True))
        if (wrong := _disagreement(outputs, given, found)) is not None:
            graph = self.outputs if wrong[0] in set(self.outputs) else self.milestones
            raise _Narrowing(self.device, given, ()).blame(graph, *wrong)
        return results


class _Narrowing:
    """Finds the first guilty node of one graph, by compiling ever closer parts of it."""

    def __init__(self, device: Device, given: Given, steps: Steps) -> None:
        self.device, self.given, self.steps = device, given, steps

    def blame(
        self, outputs: Sequence[Variable], variable: Variable, difference: Difference
    ) -> DebugModeError:
        """The error for a graph whose compiled form gets that variable wrong."""
        nodes = _eager_nodes(outputs)
        findings = {len(nodes): (list(outputs), (variable, difference))}

        def is_wrong(count: int) -> bool:
            part = _frontier(nodes[:count], outputs)
            if wrong := self._run(part):
                findings[count] = part, wrong
            return wrong is not None

        count = bisect_left(range(len(nodes)), True, lo=min(1, len(nodes)), key=is_wrong)
        part, (variable, difference) = findings[count]
        if variable.owner and isinstance(variable.owner.op, Scan) and (inner := self._within(variable.owner)):
            return inner
        from labgraph.compile.pipeline import PASSES

        for name in PASSES:
            if self._run(part, disabled=frozenset([name])) is None:
                return BadOptimization(name, variable, None, difference, self.steps)
        return BadKernel(variable, difference, self.steps, self.device.name)

    def _within(self, node: Node) -> DebugModeError | None:
        """The error of the first step that is wrong even when compiled alone."""
        assert isinstance(node.op, Scan)
        step = node.op.step
        engine = compiled(step.inputs, step.outputs, self.device)
        for index, values in Recording.of(node.outputs, self.given).tapes[node].items():
            given = dict(zip(step.inputs, (np.array(value, order="C") for value in values), strict=True))
            if wrong := _disagreement(step.outputs, given, engine(list(given.values()))):
                inner = _Narrowing(self.device, given, (*self.steps, (scan_name(node), index)))
                return inner.blame(step.outputs, *wrong)
        return None

    def _run(self, outputs: Sequence[Variable], **options: Any) -> tuple[Variable, Difference] | None:
        engine = compiled(list(self.given), outputs, self.device, **options)
        return _disagreement(outputs, self.given, engine(list(self.given.values()))) if outputs else None


def _disagreement(
    outputs: Sequence[Variable], given: Given, found: Sequence[Any]
) -> tuple[Variable, Difference] | None:
    expected = evaluate(outputs, given)

    def deviations() -> Iterator[list[Array]]:
        return (list(map(distance, expected, run)) for run in noisy_runs(outputs, given))

    wrong = first_difference(expected, list(map(to_host, found)), deviations)
    return wrong and (outputs[wrong[0]], wrong[1])


def _eager_nodes(outputs: Sequence[Variable]) -> list[Node]:
    nodes = toposort(outputs)
    gates = lazy_gates(nodes, outputs)
    return [node for node in nodes if node not in gates]


def _defined(node: Node) -> Sequence[Variable]:
    """The outputs that hold no scratch memory, as the stacks of a loop that may stop early do."""
    if isinstance(node.op, Scan) and node.op.step.until is not None:
        carries, _, sums, count = node.op.step.split_outputs(node.outputs)
        return [*carries, *sums, *count]
    return node.outputs


def _frontier(nodes: Sequence[Node], outputs: Sequence[Variable]) -> list[Variable]:
    """What the rest of the graph reads from these first nodes, the latest node's results first."""
    first = set(nodes)
    read = {*outputs, *(v for node in toposort(outputs) if node not in first for v in node.inputs)}
    return [variable for node in reversed(nodes) for variable in _defined(node) if variable in read]
