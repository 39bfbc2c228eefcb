"""Bringing a graph down to the operations that the compiler translates."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import labgraph.tensor as T
from labgraph.compile.lengths import Atom, Length, atoms_of
from labgraph.compile.merging import merge_repeated_loops
from labgraph.compile.regions import data_in, is_length_arithmetic
from labgraph.compile.shaping import LENGTH_FUNCTIONS
from labgraph.compile.translation import RULES
from labgraph.compile.windowed import Windowed, key_of
from labgraph.control.rewrites import trim_of_stopped_loop
from labgraph.control.scan_op import Scan, Step
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import reapply, substitute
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
                return substitute(parts, {variable: variable for variable in inputs}, visit)
        elif isinstance(op, lengths.Length) and (trim := trim_of_stopped_loop(inputs[0])) is not None:
            # The shape of a stopped loop's rows needs none of them.
            stack, steps_run = trim.inputs
            with inheriting(node.origin):
                return [steps_run if op.axis == 0 else op(stack)]
        elif isinstance(op, Slice | SetSlice) and step is not None:
            with inheriting(node.origin):
                if (window := _windowed(op, inputs, set(step.constants))) is not None:
                    return [window]
        return reapply(node, inputs)

    return substitute(merge_repeated_loops(outputs), {}, visit)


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
