"""What is wrong with a graph, as data and as text."""

from __future__ import annotations

import io
import tokenize
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from labgraph.graph.origin import Origin
from labgraph.graph.source import Source, source_of, user_source_of

if TYPE_CHECKING:
    from labgraph.graph.nodes import Variable

Kind = Literal["dtype", "broadcast", "shape"]
Severity = Literal["error", "warning"]

# A report and the few lines of traceback above it fit in 25 lines.
MAXIMUM_LINES = 21
MAXIMUM_WIDTH = 100
MAXIMUM_FIXES = 4


@dataclass(frozen=True)
class TextEdit:
    """Replace the text of a span."""

    source: Source
    text: str

    def apply(self, code: str) -> str:
        """The text of the span's file or cell, with the edit made."""
        lines, span = code.split("\n"), self.source
        edited = lines[span.line - 1][: span.column] + self.text + lines[span.end_line - 1][span.end_column :]
        return "\n".join([*lines[: span.line - 1], edited, *lines[span.end_line :]])


@dataclass(frozen=True)
class Fix:
    """A remedy, with an exact edit where one is certain."""

    description: str
    edit: TextEdit | None = None


class Note(NamedTuple):
    """A source line in a report. One with a label has carets under its span."""

    source: Source
    label: str | None = None


@dataclass(frozen=True, eq=False)
class Diagnostic:
    """One mistake, or one thing that is probably a mistake.

    `variable` is the result of the guilty expression, at `source`. `path` leads from the cause to the
    state, through the inner variables of scans. `outputs` are those of a graph that holds them all,
    even if `scan` raised. `follows` names the state whose conflict is the only reason for this one.
    """

    kind: Kind
    severity: Severity
    message: str
    source: Source | None = None
    state: str | None = None
    fixes: list[Fix] = field(default_factory=list)
    notes: Sequence[Note] = ()
    follows: str | None = None
    variable: Variable | None = field(default=None, repr=False)
    path: Sequence[Variable] = field(default=(), repr=False)
    outputs: Sequence[Variable] = field(default=(), repr=False)

    def __str__(self) -> str:
        fixes = [f"  Fix: {fix.description}" for fix in self.fixes[:MAXIMUM_FIXES]]
        if len(self.fixes) > MAXIMUM_FIXES:
            fixes.append(f"  And {len(self.fixes) - MAXIMUM_FIXES} more, in the diagnostic's fixes.")
        blocks = [self.message, format_notes(self.notes), "\n".join(fixes)]
        return "\n\n".join(block for block in blocks if block)

    def brief(self) -> str:
        """The message and its place, in one line."""
        return self.message if self.source is None else f"{self.message} ({self.source})"


def notes_at(origin: Origin, label: str | None = None) -> list[Note]:
    """The line of an origin and, if that is in an installed library, the user's own calling line."""
    source = source_of(origin)
    if source is None:
        return []
    caller = user_source_of(origin) if source.in_library else None
    return [Note(source, label), *([Note(caller, "called from here")] if caller else [])]


def format_notes(notes: Sequence[Note]) -> str:
    """Source lines under one margin, each shown once for all the labels in a row that point into it."""
    margin = max((len(str(note.source)) for note in notes), default=0) + 4
    lines: list[str] = []
    shown: list[str] = []
    for source, label in notes:
        text, start, end = _excerpt(source)
        line = f"  {source!s:{margin}}{text}".rstrip()
        if line not in (shown if label is None else shown[-1:]):
            lines.append(line)
            shown.append(line)
        if label is not None and (text or label):
            carets = "^" * max(end - start, 1) + " " if text else ""
            lines.append(f"  {'':{margin + start}}{carets}{label}".rstrip())
    return "\n".join(lines)


def format_report(diagnostics: Sequence[Diagnostic]) -> str:
    """As many diagnostics in full as fit on a screen and say something new, and the others a line each."""
    lines = str(diagnostics[0]).split("\n")
    explained = [diagnostics[0].notes]
    rest: list[Diagnostic] = []
    for position, diagnostic in enumerate(diagnostics[1:], 2):
        block = ["", *str(diagnostic).split("\n")]
        briefs = len(rest) + len(diagnostics) - position
        fits = len(lines) + len(block) + briefs + bool(briefs) <= MAXIMUM_LINES
        if fits and diagnostic.follows is None and diagnostic.notes not in explained:
            lines += block
            explained.append(diagnostic.notes)
        else:
            rest.append(diagnostic)
    if rest:
        room = max(MAXIMUM_LINES - len(lines) - 1, 1)
        listed = rest if len(rest) <= room else rest[: room - 1]
        lines += ["", *(f"Also: {diagnostic.brief()}" for diagnostic in listed)]
        if len(listed) < len(rest):
            lines.append(f"And {len(rest) - len(listed)} more, in the error's diagnostics.")
    return "\n".join(lines)


def _excerpt(source: Source) -> tuple[str, int, int]:
    """A line without its indentation, its comment or its far ends, and the span's columns within that."""
    start, end = source.columns
    text = _without_comment(source.text).replace("\t", " ").rstrip()
    skipped = len(text) - len(text.lstrip())
    prefix = ""
    if len(text) - skipped > MAXIMUM_WIDTH and start - skipped > MAXIMUM_WIDTH // 2:
        skipped, prefix = start - MAXIMUM_WIDTH // 4, "..."
    text = prefix + text[skipped:]
    if len(text) > MAXIMUM_WIDTH:
        text = text[:MAXIMUM_WIDTH] + "..."
    shift = skipped - len(prefix)
    return text, max(start - shift, 0), min(end - shift, len(text))


def _without_comment(line: str) -> str:
    # A line by itself may be no whole statement, which the tokenizer says only after any comment.
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(line).readline):
            if token.type == tokenize.COMMENT:
                return line[: token.start[1]]
    return line
