"""How graphs pickle: nodes in topological order, so that depth is no limit, with sources resolved."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.origin import Origin
from labgraph.graph.source import SavedCode, frame_source
from labgraph.graph.traversal import toposort

# What a computed variable keeps when it is pickled only as part of another's graph.
_NODE_ATTRIBUTES = ("type", "declared_name", "known", "result_path")
_REBUILT_ATTRIBUTES = ("owner", "index", "origin", "serial", *_NODE_ATTRIBUTES)

Reference = Variable | tuple[Node, int]

# One object for each place in the source, which a pickle then holds only once.
_saved_code = lru_cache(maxsize=4096)(SavedCode)


def reduce_variable(variable: Variable) -> tuple[Any, ...]:
    """A computed variable follows all its nodes, so each node finds its inputs already pickled.

    What a user attached comes last, since it may lead back to the variable, through a model's functions.
    """
    attached = {key: value for key, value in vars(variable).items() if key not in _REBUILT_ATTRIBUTES}
    if variable.owner is not None:
        return _last_output, (toposort([variable]), variable.index), attached
    own = {key: value for key, value in vars(variable).items() if key in _REBUILT_ATTRIBUTES}
    # A loaded leaf is older than anything made since, and keeps its age among its fellows.
    own |= {"origin": _resolved(variable), "serial": variable.serial - (1 << 62) * (variable.serial > 0)}
    return _restore_leaf, (type(variable), own), attached


def reduce_node(node: Node) -> tuple[Any, ...]:
    """A node names its computed inputs by their nodes, which spares each from listing its own graph."""
    inputs = [v if v.owner is None else (v.owner, v.index) for v in node.inputs]
    outputs = [{key: getattr(output, key) for key in _NODE_ATTRIBUTES} for output in node.outputs]
    for output, state in zip(node.outputs, outputs, strict=True):
        if output.result_path:
            state["declared_name"] = output.name
        if type(output) is not Variable:
            state["__class__"] = type(output)
    tags = {output.index: output.tag for output in node.outputs if "tag" in vars(output) and vars(output.tag)}
    return _restore_node, (node.op, inputs, _resolved(node.outputs[0]), outputs), tags or None


def _resolved(variable: Variable) -> Origin:
    name = variable.name if variable.declared_name is None else None
    frames = tuple((_saved_code(frame_source(frame), name), 0) for frame in variable.origin.frames)
    return variable.origin._replace(frames=frames)


def _last_output(nodes: Sequence[Node], index: int) -> Variable:
    return nodes[-1].outputs[index]


def _restore_leaf(cls: type[Variable], attributes: dict[str, Any]) -> Variable:
    leaf = object.__new__(cls)
    vars(leaf).update(attributes)
    return leaf


def _restore_node(op: Op, inputs: Sequence[Reference], origin: Origin, outputs: list[dict[str, Any]]) -> Node:
    # Types are not inferred again: a leaf whose default update leads back here may have no value yet.
    node = Node.__new__(Node)
    node.op, node.origin = op, origin
    node.inputs = tuple(v if isinstance(v, Variable) else v[0].outputs[v[1]] for v in inputs)
    node.outputs = tuple(Variable(state["type"], None, node, index) for index, state in enumerate(outputs))
    for output, state in zip(node.outputs, outputs, strict=True):
        output.__class__ = state.pop("__class__", Variable)
        vars(output).update(state)
    return node
