"""Places in the user's code, in the terms of a notebook's editor."""

from __future__ import annotations

from typing import Any, NamedTuple

from labgraph.graph.diagnostics import Diagnostic, Fix, Note
from labgraph.graph.source import Source

Json = dict[str, Any]


class NotebookCell(NamedTuple):
    """A cell as it was typed when it ran, and the id that its front end gave it."""

    id: str
    text: str

    @property
    def skipped_lines(self) -> int:
        """IPython drops a cell's leading blank lines before it numbers the rest."""
        return self.text[: len(self.text) - len(self.text.lstrip())].count("\n")


# By the file name under which IPython compiled them. The magic fills this in.
notebook_cells: dict[str, NotebookCell] = {}


def location(source: Source) -> Json:
    """The span's first line. Editors count columns in UTF-16 units."""
    cell = notebook_cells.get(source.file)
    start, end = (len(source.text[:column].encode("utf-16-le", "replace")) // 2 for column in source.columns)
    line = source.line + (cell.skipped_lines if cell else 0)
    return {
        "label": str(source),
        "cell": cell and cell.id,
        "line": line,
        "text": source.text,
        "from": start,
        "to": end,
    }


def conflict(diagnostic: Diagnostic) -> Json:
    """A diagnostic's message, places and fixes."""
    return {
        "kind": diagnostic.kind,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "places": [
            {"location": location(source), "note": label or ""} for source, label in _notes(diagnostic)
        ],
        "fixes": [{"description": fix.description, "edit": _edit(fix)} for fix in diagnostic.fixes],
    }


def marks(diagnostics: list[Diagnostic]) -> Json:
    """What the JupyterLab extension needs to underline the diagnostics, and to tell when they are stale."""
    files = {note.source.file for diagnostic in diagnostics for note in _notes(diagnostic)}
    cells = dict(notebook_cells[file] for file in files if file in notebook_cells)
    return {"conflicts": list(map(conflict, diagnostics)), "cells": cells} if cells else {}


def _notes(diagnostic: Diagnostic) -> list[Note]:
    return list(diagnostic.notes) or ([Note(diagnostic.source)] if diagnostic.source else [])


def _edit(fix: Fix) -> Json | None:
    if fix.edit is None:
        return None
    span = fix.edit.source
    return {"location": location(span), "original": span.expression, "replacement": fix.edit.text}
