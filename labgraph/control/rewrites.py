"""The rewrites that every function runs, in every mode."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.autodiff.stabilize import stabilize as stabilize_values
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Variable
from labgraph.graph.rewriting import Observer, Rewrite, apply_rewrites
from labgraph.graph.traversal import toposort
from labgraph.tensor.arithmetic import minimum
from labgraph.tensor.lengths import lengths_of
from labgraph.tensor.shapes import BroadcastTo
from labgraph.tensor.slicing import WHOLE, Slice


def last_state_of_stopped_loop(result: Variable) -> Variable | None:
    """`states[-1]` of a loop with `until` is its final carry, which needs no room for n_steps rows."""
    node = result.owner
    if node is None or not isinstance(node.op, Slice) or node.op.pattern[:1] != ("index",):
        return None
    rows, index, *others = node.inputs
    ran = rows.owner
    if index.known != -1 or ran is None or ran.op != Slice(((False, True, 1), *[WHOLE] * (rows.ndim - 1))):
        return None
    stack, count = ran.inputs
    loop = stack.owner
    if loop is None or not isinstance(loop.op, Scan) or loop.op.step.until is None:
        return None
    carry = loop.op.step.carry_of(stack.index)
    if carry is None or count is not loop.outputs[-1] or stack.index < len(loop.op.step.carries):
        return None
    final = loop.outputs[carry]
    # With no steps there is still no last row.
    return node.op(BroadcastTo()(final, minimum(loop.inputs[0], 1), *lengths_of(final)), index, *others)


_LAST_STATE = Rewrite("last_state_of_stopped_loop", last_state_of_stopped_loop)


def _stops_early(outputs: Sequence[Variable]) -> bool:
    steps = [node.op.step for node in toposort(outputs) if isinstance(node.op, Scan)]
    return any(step.until is not None or _stops_early(step.outputs) for step in steps)


def stabilize(outputs: Sequence[Variable], observe: Observer | None = None) -> list[Variable]:
    """The outputs with unstable forms replaced, and with no stack of which only the last row is read."""
    stable = stabilize_values(outputs, (), observe)
    return apply_rewrites(stable, [_LAST_STATE], (), observe) if _stops_early(stable) else stable
