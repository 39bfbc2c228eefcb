"""What DebugMode raises."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from labgraph.graph.diagnostics import format_notes, notes_at
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.source import Source, source_of
from labgraph.graph.tracebacks import UserError
from labgraph.graph.types import format_shape
from labgraph.runtime.debugging.rounding import Difference
from labgraph.runtime.guards.report import at_steps

SHOWN_DEPTH = 3
SHOWN_WIDTH = 100
Steps = Sequence[tuple[str, int]]


class DebugModeError(UserError):
    """A result that differs from the reference. `expected` and `found` are the two arrays."""

    def __init__(
        self, headline: str, variable: Variable, difference: Difference, steps: Steps, graphs: list[str]
    ) -> None:
        blocks = [
            headline + at_steps(steps),
            format_notes(notes_at(variable.origin, "")),
            "\n".join(graphs),
            _values(difference),
        ]
        super().__init__("\n\n".join(block for block in blocks if block))
        self.source: Source | None = source_of(variable.origin)
        self.expected, self.found, self.index = difference.expected, difference.found, difference.element
        self.scan = steps[-1][0] if steps else None
        self.step = steps[-1][1] if steps else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self), *self.args), vars(self)


class BadOptimization(DebugModeError):
    """A rewrite, whose name is `rewrite`, changed a value."""

    __module__ = "labgraph"

    def __init__(
        self, rewrite: str, old: Variable, new: Variable | None, difference: Difference, steps: Steps
    ) -> None:
        graphs = [
            f"  Before: {formula(old)}",
            f"  After:  {'native code' if new is None else formula(new, True)}",
        ]
        super().__init__(f"rewrite '{rewrite}' changed a value", old, difference, steps, graphs)
        self.rewrite = rewrite


class BadKernel(DebugModeError):
    """The native code of an operation, whose label is `op`, disagrees with NumPy."""

    __module__ = "labgraph"

    def __init__(self, variable: Variable, difference: Difference, steps: Steps, device: str) -> None:
        self.op = variable.owner.op.label if variable.owner else "copy"
        headline = f"the {device} kernel for {self.op} disagrees with NumPy"
        super().__init__(headline, variable, difference, steps, [f"  Graph: {formula(variable)}"])


def formula(variable: Variable, may_be_named: bool = False) -> str:
    """The top of a variable's graph, on one line."""

    def text(v: Variable, depth: int) -> str:
        if isinstance(v, Constant) and v.known is not None:
            return f"{v.known:g}"
        # What a rewrite made has the origin, and so the name, of what it replaced.
        named = v.origin.frames != variable.origin.frames and (depth or may_be_named) and v.name
        if v.owner is None or named:
            return v.name or "input"
        if depth == SHOWN_DEPTH:
            return "..."
        return f"{v.owner.op.label}({', '.join(text(operand, depth + 1) for operand in v.owner.inputs[:4])})"

    return text(variable, 0)[:SHOWN_WIDTH]


def _values(difference: Difference) -> str:
    expected, found, index = difference[:3]
    if index is None:
        kinds = [f"{array.dtype} {format_shape(array.shape)}" for array in (expected, found)]
        return f"  It should be {kinds[0]}, but is {kinds[1]}."
    subject = f"Element {list(index)}" if index else "The value"
    return (
        f"  {subject} should be {expected[index]:.9g}, but is {found[index]:.9g}; rounding explains "
        f"{difference.allowed:.2g}.\n  {difference.how_many} of {expected.size} element(s) differ."
    )
