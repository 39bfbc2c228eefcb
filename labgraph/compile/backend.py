"""What a device provides to the compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from labgraph.compile.plan import Table
from labgraph.compile.program import Program, Statement
from labgraph.compile.target import Target

# Each input's shape, then the value of each integer that decides a shape, then the number of threads.
Signature = tuple[Any, ...]
# Runs a planned call on its inputs and constant tables. Gives the outputs, or None if a check failed.
Runner = Callable[[Sequence[Any]], list[Any] | None]
# A statement's seconds and runs so far.
Timing = tuple[float, int]


class Code(Protocol):
    """A program as a device's source text. `timed` lists the statements that a profile reports on."""

    timed: Sequence[Statement]

    @property
    def source(self) -> str:
        """The generated text."""

    def compile(self, arch: str | None = None) -> bytes:
        """The binary, for this machine unless `arch` names another."""

    def launches(self, table: Sequence[int]) -> int:
        """The kernel and library launches of a call with this table of lengths."""

    def artifact(self) -> Any:
        """Plain, picklable data from which `Backend.load` makes an executable, in any process."""


class Executable(Protocol):
    """Loaded code."""

    def prepare(
        self, table: Sequence[int], shapes: Sequence[tuple[int, ...]], dtypes: Sequence[str]
    ) -> Runner:
        """The runner for one table of lengths and these outputs."""

    def peak_bytes(self, table: Sequence[int]) -> int:
        """The scratch memory of such a call."""

    def timings(self) -> Sequence[Timing]:
        """For code rendered with `profile`, an entry for each timed statement."""


class Backend(Protocol):
    """A device. `identity` holds all that its code depends on, beside labgraph's own source."""

    target: Target

    @property
    def identity(self) -> str: ...

    def render(self, program: Program, table: Table, profile: bool) -> Code:
        """Generate code, which reads its lengths from the table."""

    def load(self, artifact: Any) -> Executable: ...

    def upload(self, array: Any) -> Any:
        """An array where the device reads it. One that is already there passes through."""

    def to_host(self, array: Any) -> Any:
        """One of the device's arrays as NumPy's. NumPy's own pass through."""


@dataclass(frozen=True)
class Options:
    """How to build. `disabled` names the passes to leave out."""

    backend: Backend
    disabled: frozenset[str] = frozenset()
    profile: bool = False
