"""A GPU as a device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from labgraph.compile.plan import Table
from labgraph.compile.program import Program, Statement
from labgraph.compile.target import Target
from labgraph.cuda import arrays, nvrtc
from labgraph.cuda.cards import CupyDriver, to_cupy
from labgraph.cuda.driver import Card, Driver
from labgraph.cuda.errors import CudaError
from labgraph.cuda.executable import Executable
from labgraph.cuda.plan import Plan, Scope, count_launches
from labgraph.cuda.render import Renderer
from labgraph.cuda.selftest import self_test
from labgraph.cuda.teams import LONGEST_WINDOW, row_block

# What code is made for when there is no card to ask. Every card since sm_80 has this much shared memory.
ANY_CARD = Card("a card of sm_80 or later", "sm_80", 0, 99 << 10)


class Code:
    """A program's CUDA C, and the `plan` that launches it."""

    def __init__(self, program: Program, table: Table, profile: bool, backend: Backend) -> None:
        renderer = Renderer(program, table, backend.card.shared_bytes)
        self.source, self.plan = renderer.source, renderer.plan
        self.timed: Sequence[Statement] = renderer.timed
        self._profile, self._backend = profile, backend

    def compile(self, arch: str | None = None) -> bytes:
        """A cubin, for the back end's card or for an architecture such as "sm_90"."""
        return nvrtc.build(self.source, arch or self._backend.card.arch).cubin

    def launches(self, table: Sequence[int]) -> int:
        return count_launches(self.plan.steps, Scope(table))

    def artifact(self) -> Any:
        return self._backend.binary(self), tuple(self.plan), self._profile


class Backend:
    """Generates code for card `index`, and runs it there. Raises `CudaError` if the card is not usable.

    An `offline` one touches no card and only generates code.
    """

    # Hoisted work stays whole, for cuBLAS, and covers so many steps that launches hardly grow with length.
    target = Target(
        row_block,
        rows_first=False,
        chunk_size=1 << 26,
        longest_chunk=LONGEST_WINDOW,
        narrow_size=32,
        fewest_steps=2,
    )

    def __init__(self, index: int = 0, offline: bool = False) -> None:
        self.name = f"cuda:{index}" if index else "cuda"
        self._driver: Driver | None = None
        if not offline:
            self._driver = CupyDriver(index)
            self_test(self)

    @property
    def driver(self) -> Driver:
        if self._driver is None:
            raise CudaError("this back end only generates code")
        return self._driver

    @property
    def card(self) -> Card:
        return ANY_CARD if self._driver is None else self._driver.card

    @property
    def identity(self) -> str:
        return f"{self.card.arch} with {self.card.shared_bytes} bytes, NVRTC {nvrtc.version()}"

    def render(self, program: Program, table: Table, profile: bool) -> Code:
        return Code(program, table, profile, self)

    def binary(self, code: Code) -> bytes:
        """What the driver loads."""
        return code.compile()

    def load(self, artifact: Any) -> Executable:
        binary, plan, profile = artifact
        return Executable(self.driver, binary, Plan(*plan), profile)

    def upload(self, array: Any) -> Any:
        return arrays.resident(self.driver, array)

    def to_host(self, array: Any) -> Any:
        return arrays.to_host(array)

    def export(self, array: Any) -> Any:
        """A result as a CuPy array that the caller may write to."""
        return to_cupy(array, self.driver.index)
