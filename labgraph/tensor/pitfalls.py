"""The warning for `(n, 1)` with `(n,)`, which broadcasts to `(n, n)`: the classic wrong loss."""

from __future__ import annotations

from collections.abc import Callable
from itertools import permutations

from labgraph.graph.diagnostics import Diagnostic, Fix, notes_at
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.source import source_of
from labgraph.graph.types import StaticShape
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.shapes import DimShuffle


def column_meets_vector(node: Node, shape_of: Callable[[Variable], StaticShape]) -> list[Diagnostic]:
    """The warning for a node, if its operands have these shapes."""
    result = node.outputs[0]
    if result.type.ndim != 2 or not isinstance(node.op, Elementwise) or node.origin.phase != "forward":
        return []
    for column, vector in permutations(node.inputs, 2):
        n, *rest = shape_of(column) or (None,)
        if n is None or n < 2 or rest != [1] or shape_of(vector) != (n,) or _made_a_column(column):
            continue
        column, vector = _as_written(column, node), _as_written(vector, node)
        first, second = column.name or "the column", vector.name or "the vector"
        message = f"({n}, 1) meets ({n},), and broadcasts to ({n}, {n})"
        notes = notes_at(node.origin, f"{first} is ({n}, 1) and {second} is ({n},)")
        fix = Fix(f"give both one shape, with [:, 0] on {first} or [:, None] on {second}")
        source, path = source_of(node.origin), (column, result)
        return [Diagnostic("broadcast", "warning", message, source, None, [fix], notes, None, result, path)]
    return []


def _as_written(operand: Variable, user: Node) -> Variable:
    """An operand without the cast that promotion gave it."""
    node = operand.owner
    return node.inputs[0] if node and isinstance(node.op, Cast) and node.origin == user.origin else operand


def _made_a_column(column: Variable) -> bool:
    """Whether a new axis was asked for, as in `x[:, None] - y`, which means all pairs. keepdims does not."""
    while (node := column.owner) is not None:
        if isinstance(node.op, DimShuffle):
            source = node.inputs[0].owner
            kept = source is not None and source.origin == node.origin and source.inputs[0].ndim > 1
            return node.op.order[-1] == "x" and not kept
        arrays = [variable for variable in node.inputs if variable.ndim]
        if not isinstance(node.op, Elementwise | Cast) or len(arrays) != 1:
            return False
        column = arrays[0]
    return False
