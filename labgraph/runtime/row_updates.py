"""Finding the updates that change only some rows of a large table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from labgraph import control
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import substitute
from labgraph.runtime.definition import Definition
from labgraph.runtime.guards.flow import function_of
from labgraph.tensor.gathering import Gather, Scatter
from labgraph.tensor.lengths import Length
from labgraph.tensor.shapes import BroadcastTo
from labgraph.tensor.shared import Shared
from labgraph.tensor.slicing import SetSlice, Slice

LARGE_TABLE = 1 << 16  # elements; a smaller table is copied sooner than Python can avoid it
# NumPy writes an element in about the time in which native code rewrites so many.
NATIVE_ADVANTAGE = 16


class RowUpdate(NamedTuple):
    """The `writes` of an update, whose operands are the rows and their positions.

    With `elsewhere`, they are the terms of a gradient, which are summed before they meet the table. That
    scalar is what the other rows gain: zero, unless the learning rate is NaN or inf.
    """

    writes: list[tuple[Scatter | SetSlice, Sequence[Variable]]]
    elsewhere: Variable | None = None

    @property
    def operands(self) -> list[Variable]:
        """What a call must compute in place of the whole new value."""
        listed = [operand for _, operands in self.writes for operand in operands]
        return listed if self.elsewhere is None else [*listed, self.elsewhere]


def row_update(target: Shared, new_value: Variable) -> RowUpdate | None:
    """The update as writes of rows, if it is a subtensor's, or a plain gradient step on an embedding."""
    node = new_value.owner
    if node is None or target.value.size < LARGE_TABLE:
        return None
    if isinstance(node.op, Scatter | SetSlice):
        is_own = node.inputs[0] is target and _picks_rows(node.op)
        return RowUpdate([(node.op, node.inputs[1:])]) if is_own else None
    if function_of(node) not in ("add", "subtract") or node.inputs[0] is not target:
        return None
    step = gradient = node.inputs[1]
    while (scaled := _scaled(gradient)) is not None:
        gradient = scaled
    parts = postorder([gradient], _summands)
    terms = [part.owner for part in parts if not _summands(part)]
    # A sum of distinct terms has one addition fewer than it has terms.
    if len(parts) != 2 * len(terms) - 1 or not all(term and _is_sparse(term, target) for term in terms):
        return None

    def change(value: Variable) -> Variable:
        with inheriting(new_value.origin):
            (result,) = substitute([step], {gradient: value})
            return result if function_of(node) == "add" else -result

    writes: list[Any] = [(n.op, [change(n.inputs[1]), *n.inputs[2:]]) for n in terms if n]
    return RowUpdate(writes, change(Constant(np.zeros((), gradient.type.dtype))))


def worth_writing_by_rows(definition: Definition, arguments: Sequence[Any]) -> tuple[int, ...]:
    """The positions of the targets of which these arguments change only a small part."""
    updates = map(row_update, definition.targets, definition.stable[len(definition.outputs) :])
    parts = {
        position: [_written(definition.targets[position], *write) for write in update.writes]
        for position, update in enumerate(updates)
        if update
    }
    if not parts:
        return ()
    shapes = {v: argument.shape for v, argument in zip(definition.inputs, arguments, strict=True)}
    types = control.infer_shapes([part for own in parts.values() for part in own], shapes)

    def size(part: Variable) -> int:
        return math.prod(length or 1 for length in types.get(part, part.type).shape)

    return tuple(
        position
        for position, own in parts.items()
        if NATIVE_ADVANTAGE * sum(map(size, own)) <= definition.targets[position].value.size
    )


def _written(target: Shared, op: Scatter | SetSlice, operands: Sequence[Variable]) -> Variable:
    return (Gather() if isinstance(op, Scatter) else Slice(op.pattern))(target, *operands[1:])


def _picks_rows(op: Scatter | SetSlice) -> bool:
    return isinstance(op, Scatter) or op.pattern[0] == "index" or bool(op.pattern[0][0] and op.pattern[0][1])


def _scaled(variable: Variable) -> Variable | None:
    """The array of which a variable is a multiple."""
    node = variable.owner
    if node is None or function_of(node) not in ("multiply", "divide", "negative"):
        return None
    arrays = [operand for operand in node.inputs if operand.type.ndim]
    is_linear = len(arrays) == 1 and (function_of(node) != "divide" or arrays[0] is node.inputs[0])
    return arrays[0] if is_linear else None


def _summands(variable: Variable) -> Sequence[Variable]:
    return variable.owner.inputs if variable.owner and function_of(variable.owner) == "add" else ()


def _is_sparse(node: Node, target: Shared) -> bool:
    """Whether the node adds whole rows to zeros of the target's shape."""
    zeros = node.inputs[0].owner if node.op == Scatter(True) and len(node.inputs) == 3 else None
    if zeros is None or not isinstance(zeros.op, BroadcastTo) or zeros.inputs[0].known != 0:
        return False
    lengths = [length.owner for length in zeros.inputs[1:]]
    return len(lengths) == target.type.ndim and all(
        length and length.op == Length(axis) and length.inputs[0] is target
        for axis, length in enumerate(lengths)
    )
