"""Walking and rebuilding graphs. Nothing here recurses, so depth is no limit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.postorder import postorder
from labgraph.graph.types import Array, TensorType

# Makes a node anew, from the copies of its inputs.
Visit = Callable[[Node, Sequence[Variable]], Sequence[Variable]]


def toposort(outputs: Iterable[Variable], stop: Collection[Variable] = frozenset()) -> list[Node]:
    """The nodes that the outputs need, producers first. `stop`, a set or dict, is treated as leaves."""

    def owners(variables: Iterable[Variable]) -> list[Node]:
        return [v.owner for v in variables if v.owner is not None and v not in stop]

    return postorder(owners(outputs), lambda node: owners(node.inputs))


def leaves(outputs: Sequence[Variable], stop: Collection[Variable] = frozenset()) -> list[Variable]:
    """The ownerless (or stopped) variables that the outputs need, in order of first use."""
    used = [variable for node in toposort(outputs, stop) for variable in node.inputs]
    return list(dict.fromkeys(v for v in (*used, *outputs) if v.owner is None or v in stop))


def reapply(node: Node, inputs: Sequence[Variable], op: Op | None = None) -> Sequence[Variable]:
    """The node's outputs for other inputs, or another operation, with its origin and names."""
    op = node.op if op is None else op
    if op is node.op and all(new is old for new, old in zip(inputs, node.inputs, strict=True)):
        return node.outputs
    with inheriting(node.origin):
        outputs = Node(op, inputs).outputs
    for new, old in zip(outputs, node.outputs, strict=False):
        new.declared_name, new.result_path = old.declared_name, old.result_path
        if "tag" in vars(old):
            new.tag = old.tag.inherited()
    return outputs


def placeholder(like: Variable, type: TensorType | None = None, known: float | None = None) -> Variable:
    """A new leaf with the name and origin of a variable, and by default its type."""
    with inheriting(like.origin):
        leaf = Variable(like.type if type is None else type, like.declared_name)
    leaf.result_path = like.result_path
    leaf.known = known
    return leaf


def placeholder_for_value(like: Variable, value: Array) -> Variable:
    """A placeholder with the shape of a value and, for an integer or boolean scalar, the value itself."""
    known = None
    if not value.shape and not like.type.is_float:
        known = (value.get() if hasattr(value, "get") else value).item()
    return placeholder(like, like.type._replace(shape=tuple(value.shape)), known)


def rebuild(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable], visit: Visit = reapply
) -> dict[Variable, Variable]:
    """Map each computed variable to its copy under the replacements; `visit` makes each node anew."""
    copies = dict(replacements)
    for node in toposort(outputs, replacements):
        results = visit(node, [copies.get(variable, variable) for variable in node.inputs])
        for old, new in zip(node.outputs, results, strict=True):
            copies.setdefault(old, new)
    return copies


def substitute(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable], visit: Visit = reapply
) -> list[Variable]:
    """The outputs, computed from the replacements."""
    copies = rebuild(outputs, replacements, visit)
    return [copies.get(output, output) for output in outputs]


def close(
    outputs: Sequence[Variable], is_outer: Callable[[Variable], bool]
) -> tuple[list[Variable], dict[Variable, Variable]]:
    """Cut a graph off from the outer variables that it reads. Gives new outputs, and a leaf for each."""

    def inputs(variable: Variable) -> Sequence[Variable]:
        return () if variable.owner is None or is_outer(variable) else variable.owner.inputs

    outer = [v for v in postorder(outputs, inputs) if is_outer(v)]
    captured = {variable: placeholder(variable, known=variable.known) for variable in outer}
    return substitute(outputs, captured), captured
