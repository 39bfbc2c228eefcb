"""Turning an origin into lines and columns of source text, only when one is shown."""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
import sysconfig
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labgraph.graph.nodes import Variable
    from labgraph.graph.origin import Origin

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


@dataclass(frozen=True)
class Source:
    """A span of source code. Lines count from 1 and columns from 0, in characters.

    `text` is the whole first line, `expression` the span itself, `function` the name of the
    function that holds it, and `cell` the number of its notebook cell, if it is in one.
    """

    file: str
    line: int
    text: str
    column: int
    end_line: int
    end_column: int
    expression: str = ""
    function: str = "<module>"
    cell: int | None = None

    @property
    def columns(self) -> tuple[int, int]:
        """Where the span starts and ends within `text`."""
        return self.column, self.end_column if self.end_line == self.line else len(self.text)

    @property
    def in_library(self) -> bool:
        """Whether this is installed code, which the user did not write and should not edit."""
        folders = self.file.split(os.sep)
        installed = "site-packages" in folders or "dist-packages" in folders
        return installed or self.file.startswith((_STANDARD_LIBRARY, "<frozen "))

    def __str__(self) -> str:
        place = os.path.basename(self.file) if self.cell is None else f"Cell [{self.cell}]"
        return f"{place}, line {self.line}"


@dataclass(frozen=True)
class SavedCode:
    """Stands for a code object in a pickled origin, with what was resolved from it."""

    source: Source
    name: str | None = None

    @property
    def co_filename(self) -> str:
        return self.source.file

    @property
    def co_name(self) -> str:
        return self.source.function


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
            node, self.module, _span(self.source.file, self.source.function, self.source.cell, position)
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


Position = tuple[int | None, int | None, int | None, int | None]
Frame = tuple["CodeType | SavedCode", int]


def last_name(node: ast.AST) -> str | None:
    """`b` for both `b` and `a.b`."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else None


def source_of(origin: Origin) -> Source | None:
    """The expression that made a node."""
    return frame_source(origin.frames[0]) if origin.frames else None


def syntax_of(origin: Origin) -> Syntax | None:
    """The syntax of the expression that made a node, if its source can be read."""
    return frame_syntax(origin.frames[0]) if origin.frames else None


def user_source_of(origin: Origin) -> Source | None:
    """The expression that made a node, or the nearest call that led to it, outside installed libraries."""
    return next((source for source in map(frame_source, origin.frames) if not source.in_library), None)


def name_of(variable: Variable) -> str | None:
    """The declared name of a variable, or else the Python name that its expression was assigned to."""
    return variable.name


def frame_source(frame: Frame) -> Source:
    """The span that a recorded frame was running."""
    code, offset = frame
    if isinstance(code, SavedCode):
        return code.source
    return _locate(code, code.co_filename, offset, cell_number(code.co_filename))


def frame_syntax(frame: Frame) -> Syntax | None:
    """The expression that a recorded frame was running, if its source can be read."""
    code, offset = frame
    if isinstance(code, SavedCode):
        return None
    module = _module(code, code.co_filename)
    line, end_line, column, end_column = _positions(code)[offset // 2]
    candidates = module.by_end.get((end_line, end_column), [])
    exact = [node for node in candidates if (node.lineno, node.col_offset) == (line, column)]
    # Python places a method call that spans lines at the method's name.
    methods = [node for node in candidates if isinstance(node, ast.Call) and node.func.end_lineno == line]
    found = exact or methods
    return Syntax(found[-1], module, frame_source(frame)) if found else None


def cell_number(file: str) -> int | None:
    """The number of the notebook cell that IPython compiled under this file name, if it did."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    label = shell and shell.compile.format_code_name(file)
    number = label and re.search(r"\d+", label[1])
    return int(number[0]) if number else None


# Equal code objects may come from different files, so the file is part of the key.
@lru_cache(maxsize=4096)
def _locate(code: CodeType, file: str, offset: int, cell: int | None) -> Source:
    line, end_line, column, end_column = _positions(code)[offset // 2]
    return _span(file, code.co_name, cell, (line or code.co_firstlineno, end_line, column, end_column))


@lru_cache(maxsize=256)
def _module(code: CodeType, file: str) -> Module:
    return _parse("".join(linecache.getlines(file)))


@lru_cache(maxsize=256)
def _positions(code: CodeType) -> list[Position]:
    return list(code.co_positions())


_parse = lru_cache(maxsize=64)(Module)


def _span(file: str, function: str, cell: int | None, position: Position) -> Source:
    line = position[0] or 1
    end_line = position[1] or line
    lines = [linecache.getline(file, number).rstrip("\r\n") for number in range(line, end_line + 1)]
    # Python counts columns in UTF-8 bytes.
    column = len(lines[0].encode()[: position[2] or 0].decode(errors="ignore"))
    end_column = len(lines[-1].encode()[: position[3]].decode(errors="ignore"))
    expression = "\n".join([*lines[:-1], lines[-1][:end_column]])[column:]
    return Source(file, line, lines[0], column, end_line, end_column, expression, function, cell)
