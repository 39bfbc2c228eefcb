"""The errors of a loop whose shapes depend on data, and so show only at some step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from labgraph.control.conflicts import conflicts
from labgraph.control.facts import Facts
from labgraph.control.scan_op import Scan
from labgraph.graph.errors import GraphError, ScanConflictError
from labgraph.graph.evaluate import evaluate, perform
from labgraph.graph.nodes import Node
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import placeholder_for_value
from labgraph.graph.types import Array


def changed_state(op: Scan, values: Sequence[Array], index: int) -> GraphError:
    """The conflict that these inner values show, traced by running that step again."""
    facts, given = Facts(), dict(zip(op.step.inputs, values, strict=True))

    def recording(node: Node, arguments: Sequence[Array]) -> Sequence[Array]:
        results = perform(node, arguments)
        given.update(zip(node.outputs, results, strict=True))
        return results

    given.update(zip(op.step.outputs, evaluate(op.step.outputs, given, recording), strict=True))
    facts.twins = {variable: placeholder_for_value(variable, value) for variable, value in given.items()}
    found = conflicts(op, facts)
    return ScanConflictError(
        diagnostics=[
            replace(d, message=f"{d.message} at step {index}", outputs=op.step.outputs) for d in found
        ]
    )


def changed_output(op: Scan, first: Sequence[Array], later: Sequence[Array], index: int) -> GraphError:
    """The error for an output whose rows cannot be stacked."""
    position = next(i for i, (a, b) in enumerate(zip(first, later, strict=True)) if a.shape != b.shape)
    with inheriting(op.step.stacks[position].origin):
        return GraphError(
            f"{op.subject} returns shape {later[position].shape} at step {index}, "
            f"but {first[position].shape} before, so its results cannot be stacked",
            fix="pad the result to one shape, as with T.set_subtensor(T.zeros(n)[:k], value)",
        )
