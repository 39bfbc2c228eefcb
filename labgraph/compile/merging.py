"""One loop for a scan and for the copy of it that a gradient runs to record the states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.traversal import reapply, substitute, toposort


def merge_repeated_loops(outputs: Sequence[Variable]) -> list[Variable]:
    """Native loops would merge as values anyway, but later. A loop in Python would run twice."""
    groups: dict[tuple[int, ...], list[Node]] = {}
    for node in toposort(outputs):
        if isinstance(op := node.op, Scan) and op.step.until is None and not op.step.sums:
            same = (*node.inputs, *op.step.inputs, *op.step.next_carries)
            groups.setdefault((op.reverse, *map(id, same)), []).append(node)
    twins = {node: group for group in groups.values() if len(group) > 1 for node in group}
    merged: dict[Node, Sequence[Variable]] = {}

    def visit(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        if node in twins and node not in merged:
            merged.update(_as_one(twins[node], inputs))
        return merged.get(node) or reapply(node, inputs)

    return substitute(outputs, {}, visit) if twins else list(outputs)


def _as_one(nodes: Sequence[Node], inputs: Sequence[Variable]) -> dict[Node, list[Variable]]:
    """Each node's outputs, from one loop that has the stacks of all."""
    loops = {node: node.op for node in nodes if isinstance(node.op, Scan)}
    first = loops[nodes[0]]
    rows = tuple(row for loop in loops.values() for row in loop.step.stacks)
    step = replace(first.step, stacks=rows)
    finals, stacks, *_ = step.split_outputs(reapply(nodes[0], inputs, first.with_step(step)))
    remaining = iter(stacks)
    return {node: [*finals, *(next(remaining) for _ in loop.step.stacks)] for node, loop in loops.items()}
