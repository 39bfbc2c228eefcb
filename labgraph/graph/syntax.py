"""The expression that made a node, in the syntax tree of its file or cell, and the names around it."""

from __future__ import annotations

import ast
import linecache
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType

from labgraph.graph.origin import Origin
from labgraph.graph.source import Frame, SavedCode, Source, frame_source, positions, span


class Module:
    """The syntax tree of one file or cell, indexed by position."""

    def __init__(self, text: str) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.by_end: dict[tuple[int | None, int | None], list[ast.expr | ast.AugAssign]] = {}
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            return
        for parent in ast.walk(tree):
            for child in ast.iter_child_nodes(parent):
                self.parents[child] = parent
                if isinstance(child, ast.expr | ast.AugAssign):
                    self.by_end.setdefault((child.end_lineno, child.end_col_offset), []).append(child)

    @cached_property
    def bindings(self) -> dict[str, dict[ast.AST, ast.expr | None]]:
        """For each name, the nodes that bind it, with the expression assigned where that is plain."""
        found: dict[str, dict[ast.AST, ast.expr | None]] = {}
        for node in self.parents:
            if isinstance(node, ast.arg):
                found.setdefault(node.arg, {})[node] = None
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                found.setdefault(node.id, {})[node] = self._value_for(node)
        return found

    def _value_for(self, target: ast.expr) -> ast.expr | None:
        parent = self.parents[target]
        if isinstance(parent, ast.Tuple):
            values = self._value_for(parent)
            paired = isinstance(values, ast.Tuple) and len(values.elts) == len(parent.elts)
            return (
                values.elts[parent.elts.index(target)] if paired and isinstance(values, ast.Tuple) else None
            )
        return parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None

    def scope(self, node: ast.AST | None) -> ast.AST | None:
        """The function around a node, or None at the top level."""
        while node is not None and not isinstance(
            node := self.parents.get(node), ast.FunctionDef | ast.Lambda
        ):
            pass
        return node

    def assigned(self, name: str, place: ast.AST) -> ast.expr | None:
        """The one expression that a name, as seen from that place, is ever assigned."""
        scope = self.scope(place)
        while True:
            values = [
                value for node, value in self.bindings.get(name, {}).items() if self.scope(node) is scope
            ]
            if values or scope is None:
                return values[0] if len(values) == 1 else None
            scope = self.scope(scope)


@dataclass(frozen=True)
class Syntax:
    """The expression that a frame was running, within its module."""

    node: ast.expr | ast.AugAssign
    module: Module
    source: Source

    def at(self, node: ast.expr | ast.AugAssign) -> Syntax:
        """Another expression of the same module."""
        position = (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)
        return Syntax(
            node, self.module, span(self.source.file, self.source.function, self.source.cell, position)
        )

    def definition(self) -> Syntax | None:
        """For a name that its scope binds only once, by a plain assignment, the assigned expression."""
        if not isinstance(self.node, ast.Name):
            return None
        value = self.module.assigned(self.node.id, self.node)
        return None if value is None else self.at(value)

    def name_for(self, earlier: Syntax) -> str | None:
        """A name that stands, at this expression, for the value of an earlier one."""
        names = [name for name, uses in earlier.module.bindings.items() if earlier.node in uses.values()]
        if earlier.module is not self.module:
            # The cells of a notebook share their top level.
            shared = (
                None not in (self.source.cell, earlier.source.cell) and earlier.source.function == "<module>"
            )
            return next((name for name in names if shared and name not in self.module.bindings), None)
        is_earlier = earlier.source.end_line < self.source.line
        return next(
            (n for n in names if is_earlier and self.module.assigned(n, self.node) is earlier.node), None
        )

    @property
    def callee(self) -> str | None:
        """The last name of the function that the expression calls, if it is a call."""
        return last_name(self.node.func) if isinstance(self.node, ast.Call) else None


def last_name(node: ast.AST) -> str | None:
    """`b` for both `b` and `a.b`."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else None


def syntax_of(origin: Origin) -> Syntax | None:
    """The syntax of the expression that made a node, if its source can be read."""
    return frame_syntax(origin.frames[0]) if origin.frames else None


def frame_syntax(frame: Frame) -> Syntax | None:
    """The expression that a recorded frame was running, if its source can be read."""
    code, offset = frame
    if isinstance(code, SavedCode):
        return None
    module = _module(code, code.co_filename)
    line, end_line, column, end_column = positions(code)[offset // 2]
    candidates = module.by_end.get((end_line, end_column), [])
    exact = [node for node in candidates if (node.lineno, node.col_offset) == (line, column)]
    # Python places a method call that spans lines at the method's name.
    methods = [node for node in candidates if isinstance(node, ast.Call) and node.func.end_lineno == line]
    found = exact or methods
    return Syntax(found[-1], module, frame_source(frame)) if found else None


@lru_cache(maxsize=256)
def _module(code: CodeType, file: str) -> Module:
    return _parse("".join(linecache.getlines(file)))


_parse = lru_cache(maxsize=64)(Module)
