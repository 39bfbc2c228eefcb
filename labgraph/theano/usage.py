"""The check for inputs that a function does not use."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from labgraph.graph.errors import GraphError, GraphWarning, MissingInputError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import leaves, toposort
from labgraph.tensor.lengths import is_shape_vector
from labgraph.tensor.shapes import BroadcastTo

_MARK = "theano_would_read"


class UnusedInputError(GraphError):
    """A function takes an input that none of its outputs or updates needs."""


class MisplacedInputError(MissingInputError, UnusedInputError):
    """A function lacks an input that it needs, and takes one that it does not."""


def count_as_used(values: Iterable[Any]) -> None:
    """Note the variables under a cost, or under the arguments of a loop.

    Theano's gradients keep the whole cost, and its loops their unused arguments. So an input that looks
    unused in such a graph was no error there, and must be none here.
    """

    def unmarked_operands(x: Variable) -> Sequence[Variable]:
        return x.owner.inputs if x.owner and _MARK not in vars(x) else ()

    for variable in postorder((value for value in values if isinstance(value, Variable)), unmarked_operands):
        vars(variable)[_MARK] = True


def unused_among(inputs: Sequence[Variable], results: Sequence[Variable]) -> list[Variable]:
    """The inputs that Theano's graph for these results would not read either."""
    used, nodes = set(leaves(results)), toposort(results)
    # Theano read a shape from its tensor. Here a declared length, or the lack of any axis, is a constant.
    if any(y.known is not None or is_shape_vector(y) for y in results):
        return []
    has_scalar_shape = any(map(_is_from_scalar_shape, nodes))
    unused = [x for x in inputs if x not in used and not (any(x.type.shape) if x.ndim else has_scalar_shape)]
    phases = {y.origin.phase for y in results} | {node.origin.phase for node in nodes}
    if "backward" not in phases and not any(node.op.inner_outputs for node in nodes):
        return unused
    # With no mark at all, the gradient or the loop was made in labgraph's own spelling.
    is_marked = any(_MARK in vars(x) for x in (*inputs, *used))
    return [x for x in unused if is_marked and _MARK not in vars(x)]


def _is_from_scalar_shape(node: Node) -> bool:
    return not node.inputs or (isinstance(node.op, BroadcastTo) and len(node.inputs) == 1)


def report_unused(names: Sequence[str], policy: str) -> None:
    """Raise, warn or do nothing, as `on_unused_input` says."""
    if policy not in ("raise", "warn", "ignore"):
        raise ValueError(f"on_unused_input is 'raise', 'warn' or 'ignore', not {policy!r}")
    if names and policy != "ignore":
        listed, fix = ", ".join(map(repr, names)), "leave it out, or pass on_unused_input='ignore'"
        error = UnusedInputError(f"no output or update needs the input {listed}", fix=fix)
        if policy == "raise":
            raise error
        warnings.warn(GraphWarning(str(error)), stacklevel=4)
