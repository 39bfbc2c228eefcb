"""Sending a function to a worker with its source text, so that errors and reports show the user's lines."""

from __future__ import annotations

import dataclasses
import io
import linecache
import marshal
import pickle
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle

from labgraph.graph.source import Source, cell_number
from labgraph.runtime.guards.report import Report


class _Packer(cloudpickle.Pickler):
    """cloudpickle alone would drop the name of the file that holds each function."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.lines: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, CodeType):
            return super().reducer_override(value)
        self.lines[value.co_filename] = linecache.getlines(value.co_filename)
        return marshal.loads, (marshal.dumps(value),)


class Parcel(NamedTuple):
    """A pickled function, and the lines of each file or cell whose code travels in it."""

    function: bytes
    lines: dict[str, list[str]]

    @staticmethod
    def of(function: Callable[..., Any]) -> Parcel:
        """Pack a function."""
        packer = _Packer(file := io.BytesIO())
        packer.dump(function)
        return Parcel(file.getvalue(), packer.lines)

    def open(self) -> Callable[..., Any]:
        """The function, once this process knows its source."""
        for name, lines in self.lines.items():
            linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
        return pickle.loads(self.function)


def at_home(report: Report) -> Report:
    """A worker's report with the numbers of the notebook's cells, which only the notebook knows."""

    def numbered(source: Source) -> Source:
        return dataclasses.replace(source, cell=cell_number(source.file))

    notes = tuple(note._replace(source=numbered(note.source)) for note in report.notes)
    return dataclasses.replace(report, source=report.source and numbered(report.source), notes=notes)
