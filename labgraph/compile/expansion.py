"""Bringing a graph down to the operations that the compiler translates."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import labgraph.tensor as T
from labgraph.compile.lengths import Atom, Length, atoms_of
from labgraph.compile.regions import data_in, is_length_arithmetic
from labgraph.compile.shaping import LENGTH_FUNCTIONS
from labgraph.compile.translation import RULES
from labgraph.compile.windowed import Windowed, key_of
from labgraph.control.scan_op import Scan, Step
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import reapply, rebuild, substitute
from labgraph.tensor import lengths
from labgraph.tensor.slicing import SetSlice, Slice

LINEAR_FUNCTIONS = ("add", "subtract", "multiply", "negative")


def expand(outputs: Sequence[Variable], step: Step | None = None) -> list[Variable]:
    """The graph with each operation replaced by its expansion, or by a form that keeps a loop native."""

    def visit(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        op = node.op
        if isinstance(op, Scan):
            inner = expand(op.step.outputs, op.step)
            if any(new is not old for new, old in zip(inner, op.step.outputs, strict=True)):
                with inheriting(node.origin):
                    return Node(op.with_step(op.step.with_outputs(inner)), inputs).outputs
        elif type(op) not in RULES:
            with inheriting(node.origin):
                expansion = op.expand(*inputs)
            if expansion is not None:
                parts = [expansion] if isinstance(expansion, Variable) else expansion
                copies = rebuild(parts, {variable: variable for variable in inputs}, visit)
                return [copies.get(part, part) for part in parts]
        elif isinstance(op, Slice | SetSlice | lengths.Length):
            with inheriting(node.origin):
                better = _without_stack(op, inputs)
                if better is None and step is not None and not isinstance(op, lengths.Length):
                    better = _windowed(op, inputs, set(step.constants))
            if better is not None:
                return [better]
        return reapply(node, inputs)

    copies = rebuild(outputs, {}, visit)
    return [copies.get(output, output) for output in outputs]


def _without_stack(op: Slice | SetSlice | lengths.Length, inputs: Sequence[Variable]) -> Variable | None:
    """The number of steps of a loop with `until`, or its last state, which need none of its rows."""
    trim = inputs[0].owner
    if trim is None or not isinstance(trim.op, Slice) or len(trim.inputs) != 2:
        return None
    (stack, count), scan = trim.inputs, trim.inputs[0].owner
    if scan is None or not isinstance(scan.op, Scan) or scan.op.step.until is None:
        return None
    step = scan.op.step
    position = stack.index - len(step.carries)
    if (
        count is not scan.outputs[-1]
        or trim.op.pattern[0] != (False, True, 1)
        or not 0 <= position < len(step.stacks)
    ):
        return None
    if isinstance(op, lengths.Length):
        return count if op.axis == 0 else op(stack)
    states = [
        final
        for final, state in zip(scan.outputs, step.next_carries, strict=False)
        if state is step.stacks[position]
    ]
    if isinstance(op, Slice) and op.pattern[0] == "index" and inputs[1].known == -1 and states:
        # With no steps there is no row, and so still an IndexError.
        return op(states[0][None][: T.minimum(scan.inputs[0], 1)], *inputs[1:])
    return None


def _windowed(
    op: Slice | SetSlice, inputs: Sequence[Variable], invariants: Collection[Variable]
) -> Variable | None:
    widths = {}
    for axis, part in enumerate(key_of(op, inputs)):
        if isinstance(part, slice) and part.step == 1 and part.start is not None and part.stop is not None:
            moving = [variable for variable in data_in([part.start, part.stop]) if variable not in invariants]
            if moving and _cancel(part.start, part.stop, set(moving)):
                zeros = {variable: T.constant(0, dtype=variable.type.dtype) for variable in moving}
                (widths[axis],) = substitute([part.stop - part.start], zeros)
    return Windowed(op, tuple(widths))(*inputs, *widths.values()) if widths else None


def _cancel(start: Variable, stop: Variable, moving: set[Variable]) -> bool:
    """Whether the difference of two bounds is free of the moving scalars."""

    def operands(variable: Variable) -> Sequence[Variable]:
        node = variable.owner
        linear = node is not None and getattr(node.op, "function", "add") in LINEAR_FUNCTIONS
        return (
            node.inputs
            if node and linear and variable.known is None and is_length_arithmetic(variable)
            else ()
        )

    forms: dict[Variable, Length] = {}
    unknowns: dict[Atom, Variable] = {}
    for variable in postorder([start, stop], operands):
        terms = [forms[operand] for operand in operands(variable)]
        if variable.known is not None:
            forms[variable] = int(variable.known)
        elif terms and variable.owner:
            forms[variable] = LENGTH_FUNCTIONS[getattr(variable.owner.op, "function", "positive")](*terms)
        else:
            atom = Atom("integer", f"unknown{len(unknowns)}")
            unknowns[atom], forms[variable] = variable, atom.length
    return moving.isdisjoint(data_in(unknowns[atom] for atom in atoms_of(forms[stop] - forms[start])))
