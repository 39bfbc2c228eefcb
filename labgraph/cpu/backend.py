"""The CPU as a device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import llvmlite

from labgraph.compile.plan import Table
from labgraph.compile.program import Program, work
from labgraph.compile.target import Target
from labgraph.cpu.executable import Executable
from labgraph.cpu.llvm import compile_module, compile_pieces
from labgraph.cpu.machine import Machine, host
from labgraph.cpu.partition import row_block
from labgraph.graph.settings import config

# The processors that `compile(arch=)` builds for, beside this machine's.
ARCHITECTURES = {
    "sse4": Machine("x86_64-unknown-linux-gnu", "x86-64-v2", "+sse4.2"),
    "avx2": Machine("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx,+avx2,+fma"),
    "avx512": Machine("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx,+avx2,+fma,+avx512f"),
    "neon": Machine("aarch64-unknown-linux-gnu", "generic", "+neon"),
}
# Characters of IR that are compiled together: enough to repay a thread, and few enough to abandon soon.
SMALLEST_PIECE, LARGEST_PIECE = 1 << 14, 1 << 18
# More would only wait for their turn to parse.
MOST_BUILD_THREADS = 6


class Code:
    """A program's LLVM IR."""

    def __init__(self, program: Program, table: Table, profile: bool, machine: Machine) -> None:
        # A call that the cache serves needs no renderer.
        from labgraph.cpu.render import Renderer
        from labgraph.cpu.schedule import Scheduler

        self._machine = machine
        total = program.assumptions.estimate(sum(map(work, program.body), start=0))
        renderer = Renderer(
            replace(program, body=Scheduler(machine, total).body(program.body)), table, profile
        )
        self._module, self.timed, self._layout = renderer.module, renderer.timed, renderer.layout

    @property
    def source(self) -> str:
        return str(self._module)

    def compile(self, arch: str | None = None) -> bytes:
        """An object file, for this machine or for one of ARCHITECTURES."""
        if arch is not None and arch not in ARCHITECTURES:
            raise ValueError(
                f"a CPU program compiles for {', '.join(ARCHITECTURES)}, not {arch!r}; "
                "for a GPU, lower it with device='cuda'"
            )
        return compile_module(self.source, self._machine if arch is None else ARCHITECTURES[arch])

    def launches(self, table: Sequence[int]) -> int:
        return 0

    def artifact(self) -> Any:
        threads = min(config.threads, MOST_BUILD_THREADS)
        size = min(LARGEST_PIECE, max(SMALLEST_PIECE, self._module.size // (2 * threads)))
        binaries = compile_pieces(self._module.pieces(size), self._machine, threads)
        return binaries, tuple(self._layout), len(self.timed)


class Backend:
    """Generates code for a processor, by default this machine's, and runs it."""

    target = Target(row_block, rows_first=True, chunk_size=1 << 16, longest_chunk=1024, narrow_size=8)

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or host()

    @property
    def identity(self) -> str:
        return f"{self.machine} llvmlite {llvmlite.__version__}"

    def render(self, program: Program, table: Table, profile: bool) -> Code:
        return Code(program, table, profile, self.machine)

    def load(self, artifact: Any) -> Executable:
        return Executable(*artifact)

    def upload(self, array: Any) -> Any:
        return array

    def to_host(self, array: Any) -> Any:
        return array
