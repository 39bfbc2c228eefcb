"""The errors and warnings that graphs raise."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from labgraph.graph.diagnostics import Diagnostic, Fix, Kind, format_report, notes_at
from labgraph.graph.origin import current_origin
from labgraph.graph.source import source_of, user_source_of
from labgraph.graph.tracebacks import UserError

if TYPE_CHECKING:
    from labgraph.graph.nodes import Variable


class GraphError(UserError, ValueError):
    """A mistake in a graph. `diagnostics` holds everything that was found.

    One raised with only a message points at the user's line that was running, and, if it came from
    an operation's type rule, at the lines that made the operands.
    """

    __module__ = "labgraph"

    def __init__(
        self,
        message: str = "",
        diagnostics: Sequence[Diagnostic] = (),
        *,
        kind: Kind = "shape",
        fix: str | None = None,
    ) -> None:
        super().__init__(message or (diagnostics[0].message if diagnostics else ""))
        self.origin = current_origin()
        self.operands: Sequence[Variable] = ()
        self.kind = kind
        self.fix = fix
        self._diagnostics = list(diagnostics)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Every diagnostic, causes before their consequences."""
        if not self._diagnostics:
            self._diagnostics = [self._describe()]
        return self._diagnostics

    @property
    def outputs(self) -> Sequence[Variable]:
        """The outputs of a graph that shows the mistake."""
        return self.diagnostics[0].outputs

    def _describe(self) -> Diagnostic:
        arrays = [operand for operand in dict.fromkeys(self.operands) if operand.type.ndim][:3]
        named = [operand for operand in arrays if operand.origin != self.origin and operand.name]
        label = ", ".join(f"{v.name} is {v.type}" for v in named if f"{v.name} (" not in self.args[0])
        notes = notes_at(self.origin, label)
        notes += [note for operand in named for note in notes_at(operand.origin)[-1:]]
        fixes = [Fix(self.fix)] if self.fix else []
        source, operands = source_of(self.origin), tuple(self.operands)
        return Diagnostic(self.kind, "error", self.args[0], source, None, fixes, notes, outputs=operands)

    def __str__(self) -> str:
        return format_report(self.diagnostics)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.diagnostics)


class ScanConflictError(GraphError):
    """The step of a scan changes the dtype or the shape of a state."""

    __module__ = "labgraph"


class MissingInputError(GraphError):
    """A graph needs a variable that its function, or its strict scan, was not given."""


class GraphWarning(UserWarning):
    """Something legal in a graph that is probably a mistake. `diagnostics` has the details."""

    __module__ = "labgraph"

    def __init__(self, message: str = "", diagnostic: Diagnostic | None = None) -> None:
        super().__init__(message)
        self.diagnostics = [] if diagnostic is None else [diagnostic]


def announce(diagnostics: Sequence[Diagnostic]) -> None:
    """Raise the errors as one or, if there are none, issue the warnings."""
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
    if errors:
        kind = ScanConflictError if any(error.state is not None for error in errors) else GraphError
        raise kind(diagnostics=errors) from None
    for diagnostic in diagnostics:
        assert diagnostic.variable is not None
        source = user_source_of(diagnostic.variable.origin) or diagnostic.source
        file, line = (source.file, source.line) if source else ("<unknown>", 0)
        warning = GraphWarning(str(diagnostic), diagnostic)
        warnings.warn_explicit(warning, GraphWarning, file, line, registry=_shown)


# What the warning filters have let through already.
_shown: dict[Any, Any] = {}
