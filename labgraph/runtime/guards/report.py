"""What a guard tells the user."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from labgraph.graph.diagnostics import Note, format_notes
from labgraph.graph.errors import GraphWarning
from labgraph.graph.nodes import Variable
from labgraph.graph.source import Source
from labgraph.graph.tracebacks import UserError
from labgraph.graph.types import Array
from labgraph.runtime.modes import Action

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function

Kind = Literal["nan", "inf", "big"]
Phase = Literal["input", "forward", "backward", "update"]
SHOWN_OPERANDS = 6
NOUNS = {"nan": "NaN", "inf": "inf", "big": "a big value"}


def at_steps(path: Sequence[tuple[str, int]]) -> str:
    """The words for a step of each of some nested scans, which are given outermost first."""
    return "".join(f", at step {step} of scan '{name}'" for name, step in reversed(path))


@dataclass(eq=False, repr=False)
class Report:
    """Where a bad value was born: the earliest one that the offending value depends on.

    In the backward phase, `op` and `source` are those of the expression being differentiated, and
    `operands` those of `inner_op`, the operation of its derivative. `path` holds the name and step of each
    enclosing scan, outermost first. `states` gives the largest magnitude of each state after each step.
    `traced` is False if no replay found the birth, so that the report has only the update.
    """

    kind: Kind
    op: str
    source: Source | None
    phase: Phase
    index: tuple[int, ...]
    value: float
    operands: tuple[Any, ...] = ()
    inner_op: str = ""
    path: tuple[tuple[str, int], ...] = ()
    states: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, Array] = field(default_factory=dict)
    hint: str = ""
    spoiled: tuple[str, ...] = ()
    action: Action = "raise"
    in_a_row: int = 0
    traced: bool = True
    call: int | None = None
    variable: Variable | None = None
    function: Function | None = None
    notes: tuple[Note, ...] = ()

    @property
    def scan(self) -> str | None:
        """The name of the innermost scan around the operation."""
        return self.path[-1][0] if self.path else None

    @property
    def step(self) -> int | None:
        """That scan's step, from 0, in forward order."""
        return self.path[-1][1] if self.path else None

    @property
    def summary(self) -> str:
        """The first line of the report."""
        what = f"{NOUNS['big']}, {self.value:.3g}," if self.kind == "big" else NOUNS[self.kind]
        what = f"-{what}" if self.kind == "inf" and self.value < 0 else what
        if self.phase == "input":
            return f"{what} came in with {self.op}"
        if not self.traced:
            return f"{what} reached an update through {self.op}"
        where = {
            "forward": self.op,
            "backward": f"the gradient of {self.op}",
            "update": f"{self.op}, in an update",
        }
        return f"{what} was born in {where[self.phase]}{at_steps(self.path)}"

    def __str__(self) -> str:
        lines = [self.summary, "", *([format_notes(self.notes), ""] if self.notes else [])]
        element = f"Element {list(self.index)}" if self.index else "The value"
        if self.operands:
            operands = ", ".join(f"{float(operand):.6g}" for operand in self.operands[:SHOWN_OPERANDS])
            lines.append(f"  {element} is {self.inner_op}({operands}) = {self.value:.6g}")
        else:
            lines.append(f"  {element} is {self.value:.6g}")
        if self.spoiled:
            more = f" and {len(self.spoiled) - 4} more" if len(self.spoiled) > 4 else ""
            lines.append(f"  It would have spoiled {', '.join(self.spoiled[:4])}{more}.")
        call = "This call" if self.call is None else f"Call {self.call}"
        if self.in_a_row:
            lines.append(f"  {call} is the {self.in_a_row}th in a row whose updates were refused.")
        elif self.action != "warn":
            lines.append(f"  {call} changed no weights. Its arguments are in lg.last_report.inputs.")
        return "\n".join([*lines, "", f"  Hint: {self.hint}"])

    __repr__ = __str__

    def __getstate__(self) -> dict[str, Any]:
        """A report crosses to another process without its graph."""
        return vars(replace(self, variable=None, function=None))


class NanGuardError(UserError, FloatingPointError, AssertionError):
    """A guard refused a call. `report` says where the bad value was born. Theano's was an AssertionError."""

    __module__ = "labgraph"

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class NanGuardWarning(GraphWarning, RuntimeWarning):
    """A bad value under `NanGuardMode(action="warn")`."""
