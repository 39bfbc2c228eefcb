"""Turning an origin into lines and columns of source text, only when one is shown."""

from __future__ import annotations

import linecache
import os
import re
import sys
import sysconfig
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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


Position = tuple[int | None, int | None, int | None, int | None]
Frame = tuple["CodeType | SavedCode", int]


def source_of(origin: Origin) -> Source | None:
    """The expression that made a node."""
    return frame_source(origin.frames[0]) if origin.frames else None


def user_source_of(origin: Origin) -> Source | None:
    """The expression that made a node, or the nearest call that led to it, outside installed libraries."""
    return next((source for source in map(frame_source, origin.frames) if not source.in_library), None)


def frame_source(frame: Frame) -> Source:
    """The span that a recorded frame was running."""
    code, offset = frame
    if isinstance(code, SavedCode):
        return code.source
    return _locate(code, code.co_filename, offset, cell_number(code.co_filename))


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
    line, end_line, column, end_column = positions(code)[offset // 2]
    return span(file, code.co_name, cell, (line or code.co_firstlineno, end_line, column, end_column))


@lru_cache(maxsize=256)
def positions(code: CodeType) -> list[Position]:
    """The lines and columns of each instruction."""
    return list(code.co_positions())


def span(file: str, function: str, cell: int | None, position: Position) -> Source:
    """The source at a position that Python gave."""
    line = position[0] or 1
    end_line = position[1] or line
    lines = [linecache.getline(file, number).rstrip("\r\n") for number in range(line, end_line + 1)]
    # Python counts columns in UTF-8 bytes.
    column = len(lines[0].encode()[: position[2] or 0].decode(errors="ignore"))
    end_column = len(lines[-1].encode()[: position[3]].decode(errors="ignore"))
    expression = "\n".join([*lines[:-1], lines[-1][:end_column]])[column:]
    return Source(file, line, lines[0], column, end_line, end_column, expression, function, cell)
