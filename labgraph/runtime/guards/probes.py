"""Bringing tallies out of scans and conditionals, without running a branch that is not taken."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labgraph.control.ifelse import IfElse
from labgraph.control.scan_op import Scan, split
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import reapply, rebuild, toposort
from labgraph.runtime.guards.tallies import Tally, tally
from labgraph.tensor.elementwise import Elementwise

# For each node that only a branch needs, a boolean scalar that says whether it runs.
Gates = dict[Node, Variable]


class Probe:
    """Decides what to tally in one graph: a function's, or a step's."""

    def enter(self, node: Node) -> Probe | None:
        """The probe for a scan's step, if it wants one. Called just before `visit` of that node."""
        raise NotImplementedError

    def visit(self, node: Node) -> None:
        """Meet a node, after its producers."""

    def finish(
        self, nodes: list[Node], outputs: Sequence[Variable], gates: Gates
    ) -> list[tuple[Tally, Node | None]]:
        """The tallies, each with the node whose running it depends on."""
        raise NotImplementedError


def probed(outputs: Sequence[Variable], probe: Probe) -> tuple[list[Variable], list[Tally]]:
    """The outputs, from scans that also report their steps' tallies, and all the tallies."""
    nodes = toposort(outputs)
    scans: dict[Node, tuple[list[Variable], list[Tally]]] = {}
    for node in nodes:
        if isinstance(node.op, Scan) and (inner := probe.enter(node)) is not None:
            scans[node] = probed(node.op.step.outputs, inner)
        probe.visit(node)
    gates = lazy_gates(nodes, outputs)
    own = probe.finish(nodes, outputs, gates)
    surfaced: list[tuple[Tally, Node | None]] = []

    def visit(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        if node not in scans or not scans[node][1]:
            return reapply(node, inputs)
        results, tallies = _extended(node, inputs, *scans[node])
        surfaced.extend((item, node) for item in tallies)
        return results

    copies = rebuild([*outputs, *(item.value for item, _ in own), *gates.values()], {}, visit)
    tallies = []
    for item, maker in own + surfaced:
        value = copies.get(item.value, item.value)
        if maker in gates:
            zero = Constant(np.zeros((), value.type.dtype))
            value = IfElse()(copies.get(gates[maker], gates[maker]), value, zero)
        tallies.append(item._replace(value=value))
    return [copies.get(output, output) for output in outputs], tallies


def _extended(
    node: Node, inputs: Sequence[Variable], step_outputs: list[Variable], tallies: list[Tally]
) -> tuple[list[Variable], list[Tally]]:
    """The scan with a stack for each maximum, which compiles to a running one, and a sum for each sum."""
    assert isinstance(node.op, Scan)
    step = node.op.step.with_outputs(step_outputs)
    maxima = [item for item in tallies if item.kind == "max"]
    totals = [item for item in tallies if item.kind == "sum"]
    extended = replace(
        step,
        stacks=(*step.stacks, *(item.value for item in maxima)),
        sums=(*step.sums, *(item.value for item in totals)),
    )
    with inheriting(node.origin):
        results = Node(node.op.with_step(extended), inputs).outputs
        kept, stacks, sums, summed, count = split(
            results, step.carries + step.stacks, maxima, step.sums, totals
        )
        stacks = [stack[: count[0]] for stack in stacks] if count else stacks
        outer = [
            tally(item.key, item.kind, v) for item, v in zip(maxima + totals, stacks + summed, strict=True)
        ]
    results = (*kept, *sums, *count)
    for new, old in zip(results, node.outputs, strict=True):
        new.declared_name = old.declared_name
    return list(results), outer


def lazy_gates(nodes: list[Node], outputs: Sequence[Variable]) -> Gates:
    """The gate of each node that only some branch of a conditional needs."""
    if not any(node.op.lazy for node in nodes):
        return {}
    reasons: dict[Node | None, dict[Variable | None, None]] = {v.owner: {None: None} for v in outputs}
    gates = {}
    for node in reversed(nodes):
        gate = None
        if None not in reasons[node]:
            for reason in reasons[node]:
                assert reason is not None
                gate = gates[node] = reason if gate is None else Elementwise("logical_or")(gate, reason)
        conditions = [gate] * len(node.inputs)
        if node.op.lazy:
            choices = [node.inputs[0], Elementwise("logical_not")(node.inputs[0])]
            if gate is not None:
                choices = [IfElse()(gate, choice, Constant(np.array(False))) for choice in choices]
            conditions = [gate, *(choice for choice in choices for _ in node.outputs)]
        for variable, condition in zip(node.inputs, conditions, strict=True):
            reasons.setdefault(variable.owner, {})[condition] = None
    return gates
