"""The Python names of variables, read from the statements that made them."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from itertools import pairwise

from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.origin import Origin
from labgraph.graph.source import SavedCode
from labgraph.graph.syntax import Syntax, frame_syntax, last_name
from labgraph.graph.traversal import leaves, toposort

_RETURNED = "<returned>"
_CONSTANT_MAKERS = ("constant", "as_variable", "as_tensor", "as_tensor_variable", "asarray")


def python_name(variable: Variable) -> str | None:
    """The name that the expression which made a variable was assigned to."""
    origin = variable.origin
    if origin.phase == "backward" or not origin.frames:
        return None
    if isinstance(variable, Constant):
        # The 2 in `y = x * 2` has the same origin as y.
        syntax = frame_syntax(origin.frames[0])
        if syntax is None or syntax.callee not in _CONSTANT_MAKERS:
            return None
    return assigned_name(origin, variable.result_path, variable.owner is None)


def assigned_name(origin: Origin, path: tuple[int, ...] = (), is_leaf: bool = False) -> str | None:
    """The name given to the element at `path` of an expression's value, following it through returns."""
    name = None
    for frame, caller in pairwise((*origin.frames, None)):
        assert frame is not None
        if isinstance(frame[0], SavedCode):
            return frame[0].name
        if (syntax := frame_syntax(frame)) is None:
            break
        target, path = _target(syntax, path)
        if target != _RETURNED:
            name = target or name
            # A helper that makes weights names them all alike, so its caller's name is the better one.
            if not (is_leaf and target and _returns(syntax, target)):
                break
            path = ()
        call = caller and frame_syntax(caller)
        if not call or not (is_leaf or call.callee == frame[0].co_name):
            break
    return name


def names_in(outputs: Sequence[Variable]) -> dict[Variable, str]:
    """The names of a graph's variables. Of the nodes that one expression made, only its result is named."""
    nodes = toposort(outputs)
    results = dict.fromkeys([*leaves(outputs), *outputs])
    for node in nodes:
        results.update(
            (v, None) for v in node.inputs if v.origin.frames != node.origin.frames or _is_named(v)
        )
    return {variable: name for variable in results if (name := variable.name) is not None}


def _is_named(variable: Variable) -> bool:
    return variable.declared_name is not None or bool(variable.result_path)


def _target(syntax: Syntax, path: tuple[int, ...]) -> tuple[str | None, tuple[int, ...]]:
    node: ast.AST = syntax.node
    if isinstance(node, ast.AugAssign):
        return _unpack(node.target, path), path
    while True:
        parent = syntax.module.parents.get(node)
        match parent:
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                if any(isinstance(element, ast.Starred) for element in elements):
                    return None, path
                path = (next(i for i, element in enumerate(elements) if element is node), *path)
            case ast.Subscript(slice=ast.Constant(value=int(index))) if path[:1] == (index,):
                path = path[1:]
            case ast.IfExp(test=test) if test is not node:
                pass
            case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.NamedExpr(target):
                return _unpack(target, path), path
            case ast.Return() | ast.Lambda():
                return _RETURNED, path
            case ast.Dict(keys=keys, values=values) if node in values:
                return _text(keys[values.index(node)]), path
            case ast.keyword(arg=keyword):
                call = syntax.module.parents[parent]
                is_dict = isinstance(call, ast.Call) and last_name(call.func) == "dict"
                return keyword if is_dict and keyword not in ("input", "initial") else None, path
            case _:
                return None, path
        node = parent


def _unpack(target: ast.expr, path: tuple[int, ...]) -> str | None:
    while isinstance(target, ast.Tuple | ast.List):
        starred = any(isinstance(element, ast.Starred) for element in target.elts)
        if not path or starred or path[0] >= len(target.elts):
            return None
        target, path = target.elts[path[0]], path[1:]
    name = _text(target.slice) if isinstance(target, ast.Subscript) else last_name(target)
    return None if name in (None, "_") else f"{name}{''.join(f'[{index}]' for index in path)}"


def _text(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _returns(syntax: Syntax, name: str) -> bool:
    node: ast.AST | None = syntax.node
    while node is not None and not isinstance(node, ast.FunctionDef):
        node = syntax.module.parents.get(node)
    last = node and node.body[-1]
    return isinstance(last, ast.Return) and isinstance(last.value, ast.Name) and last.value.id == name
