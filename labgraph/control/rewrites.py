"""The rewrites that every function runs, and those that spare a loop its stacks."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from labgraph.autodiff.stabilize import stabilize as stabilize_values
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.rewriting import Observer, Rewrite, apply_rewrites
from labgraph.graph.traversal import reapply, substitute, toposort
from labgraph.tensor.arithmetic import minimum
from labgraph.tensor.lengths import lengths_of
from labgraph.tensor.shapes import BroadcastTo
from labgraph.tensor.slicing import WHOLE, Slice


def trim_of_stopped_loop(rows: Variable) -> Node | None:
    """The node `stack[:steps_run]` of a loop with `until`, if that is what made the rows."""
    trim = rows.owner
    if trim is None or trim.op != Slice(((False, True, 1), *[WHOLE] * (rows.ndim - 1))):
        return None
    stack, count = trim.inputs
    loop = stack.owner
    if loop is None or not isinstance(loop.op, Scan) or loop.op.step.until is None:
        return None
    is_stack = stack.index in loop.op.step.split_outputs(range(len(loop.outputs)))[1]
    return trim if is_stack and count is loop.outputs[-1] else None


def last_state_of_stopped_loop(result: Variable) -> Variable | None:
    """`states[-1]` of a loop with `until` is its final carry, which needs no room for n_steps rows."""
    node = result.owner
    if node is None or not isinstance(node.op, Slice) or node.op.pattern[:1] != ("index",):
        return None
    rows, index, *others = node.inputs
    if index.known != -1 or (trim := trim_of_stopped_loop(rows)) is None:
        return None
    stack = trim.inputs[0]
    loop = stack.owner
    assert loop is not None and isinstance(loop.op, Scan)
    if (carry := loop.op.step.carry_of(stack.index)) is None:
        return None
    return node.op(_last_row(loop.outputs[carry], loop.inputs[0]), index, *others)


def _last_row(final: Variable, n_steps: Variable) -> Variable:
    """A stack of just the final state. With no steps there is still no last row."""
    return BroadcastTo()(final, minimum(n_steps, 1), *lengths_of(final))


def without_unread_rows(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> list[Variable]:
    """The outputs, from loops that stack only what is read. The compiler does this for itself."""
    read = set(outputs)
    last_read: set[Variable] = set()
    given = {variable: variable for variable in inputs}
    for node in toposort(outputs, given):
        is_last = (
            isinstance(node.op, Slice) and node.op.pattern[:1] == ("index",) and node.inputs[1].known == -1
        )
        last_read.update(node.inputs[:is_last])
        read.update(node.inputs[is_last:])

    def visit(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        op = node.op
        if not isinstance(op, Scan):
            return reapply(node, inputs)
        step = op.step
        stacks = step.split_outputs(node.outputs)[1]
        finals = {v: step.carry_of(v.index) for v in stacks if not op.reverse and step.until is None}
        dropped = [v for v in stacks if v not in read and (v not in last_read or finals.get(v) is not None)]
        unread = set(dropped)
        kept = tuple(row for row, stack in zip(step.stacks, stacks, strict=True) if stack not in unread)
        results = list(reapply(node, inputs, op.with_step(replace(step, stacks=kept)) if dropped else op))
        with inheriting(node.origin):
            for stack in dropped:
                final = finals.get(stack)
                results.insert(stack.index, stack if final is None else _last_row(results[final], inputs[0]))
        return results

    return substitute(outputs, given, visit)


_LAST_STATE = Rewrite("last_state_of_stopped_loop", last_state_of_stopped_loop)


def _stops_early(outputs: Sequence[Variable]) -> bool:
    steps = [node.op.step for node in toposort(outputs) if isinstance(node.op, Scan)]
    return any(step.until is not None or _stops_early(step.outputs) for step in steps)


def _with_copies_merged(outputs: list[Variable]) -> list[Variable]:
    """`grad` and `function` each rewrite the forward graph, but what runs in Python must run only once."""
    in_python = [(node.op, node.origin) for node in toposort(outputs) if node.op.runs_python]
    if len(set(in_python)) == len(in_python):
        return outputs
    made: dict[Hashable, Sequence[Variable]] = {}

    def visit(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        operands = [
            (x.type, x.value.tobytes()) if isinstance(x, Constant) and not x.ndim else id(x) for x in inputs
        ]
        key = (node.op, node.origin, *operands)
        if key not in made:
            made[key] = reapply(node, inputs)
        return made[key]

    return substitute(outputs, {}, visit)


def stabilize(outputs: Sequence[Variable], observe: Observer | None = None) -> list[Variable]:
    """The outputs with unstable forms replaced, and with no stack of which only the last row is read."""
    stable = _with_copies_merged(stabilize_values(outputs, (), observe))
    return apply_rewrites(stable, [_LAST_STATE], (), observe) if _stops_early(stable) else stable
