"""One launch as a CUDA C function, with the barriers that its statements need."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from labgraph.compile.lengths import Atom, Length, ceiling, maximum, minimum
from labgraph.compile.program import Buffer, If, Loop, Map, Statement, View, walk
from labgraph.cuda.expressions import IN_MEMORY
from labgraph.cuda.layouts import layout_of
from labgraph.cuda.maps import EXCHANGE_BYTES, emit_map, emit_scatter, exchanges
from labgraph.cuda.residence import Lookahead, Residence, Resident
from labgraph.cuda.statements import (
    BLOCK,
    WARP,
    Batch,
    Kernel,
    Once,
    Parts,
    Window,
    constant_bound,
    written_in,
)
from labgraph.cuda.text import Memory, Text
from labgraph.cuda.tiles import emit_tiles, tiling_of
from labgraph.graph.scalar import Scalar

# A launch does nothing unless each of its flags has the value beside it.
Guards = Sequence[tuple[View, bool]]
# Beyond this many blocks, each takes several shares of a map.
MOST_BLOCKS = 1 << 12
# Unrolling a thread's steps lets the loads of later ones start early.
UNROLLED_STEPS = 8
LARGEST_UNROLLED_STEP = 160


class Source(NamedTuple):
    """A function's parameters and body, and what its launch needs."""

    text: str
    blocks: Length
    threads: int
    shared_bytes: int


def render_kernel(
    statement: Batch | Kernel, memory: Memory, counters: Sequence[Atom], guards: Guards, shared_limit: int
) -> Source:
    """The kernel of one statement, inside the host's loops over these counters."""
    writer = _Writer(statement, memory, shared_limit)
    text, opening = writer.text, list[str]()
    with text.diverted(opening):
        for flag, wanted in guards:
            text.line(f"if ({'!' * wanted}{text.read(flag, {})}) return;")
        blocks = writer.open(statement) if isinstance(statement, Kernel) else 0
    if isinstance(statement, Kernel):
        writer.body(statement.body)
    else:
        blocks = minimum(MOST_BLOCKS, reduce(maximum, map(writer.spread, statement.members)))
    parameters = ["uint8* const* __restrict__ pointers", "const int64* __restrict__ lengths"]
    parameters += [f"const int64 {counter.text}" for counter in counters]
    lines = [f"({', '.join(parameters)}) {{", "  const int32 thread = threadIdx.x;"]
    lines += [f"  {declaration}" for declaration in text.declarations.values()]
    lines += [*opening, *writer.residence.lines, *text.lines, "}"]
    return Source("\n".join(lines), blocks, max(text.team, WARP), writer.residence.shared_bytes)


class _Writer:
    """Shared memory holds, in order: what one statement exchanges, private buffers, resident weights."""

    def __init__(self, statement: Batch | Kernel, memory: Memory, shared_limit: int) -> None:
        kernel = statement if isinstance(statement, Kernel) else None
        team, self.offsets = (kernel.team, kernel.offsets) if kernel else (BLOCK, {})
        self.text = Text(memory, team, written_in([statement]), self._declare)
        members = statement.members if isinstance(statement, Batch) else [statement]
        maps = [inner for inner in walk(members) if isinstance(inner, Map)]
        self.tilings = {inner: tiling for inner in maps if team == BLOCK and (tiling := tiling_of(inner))}
        self.layouts = {own: layout_of(own, team, own in members) for own in maps if own not in self.tilings}
        needs = [tiling.shared_bytes for tiling in self.tilings.values()]
        needs += [EXCHANGE_BYTES for layout in self.layouts.values() if exchanges(layout)]
        self.workspace = max(needs, default=0)
        used = self.workspace + (kernel.shared_bytes if kernel else 0)
        self.residence = Residence(self.text, len(maps), used, shared_limit)
        self.loops: list[Loop] = []
        self.early: dict[Map, dict[Scalar, Resident]] = {}
        # The memory that has been read and written since the last barrier.
        self.read: set[object] = set()
        self.written: set[object] = set()

    def _declare(self, buffer: Buffer, name: str) -> str:
        type = IN_MEMORY[buffer.dtype]
        if self.text.team == 1:
            return f"{type} {name}[{constant_bound(buffer.size) or 1}];"
        return f"{type}* const {name} = ({type}*)(shared_memory + {self.workspace + self.offsets[buffer]});"

    def open(self, kernel: Kernel) -> Length:
        """Find this team's part. Returns the number of blocks."""
        text, part = self.text, kernel.counter.text
        text.line(
            f"const int64 {part} = {f'blockIdx.x * {WARP}LL + thread' if text.team == 1 else 'blockIdx.x'};"
        )
        text.line(f"if ({part} >= {text.length(kernel.count)}) return;")
        return ceiling(kernel.count, WARP) if text.team == 1 else kernel.count

    def spread(self, member: Statement) -> Length:
        """One member of a batch. Returns the blocks that it could use."""
        text = self.text
        text.spans_grid = isinstance(member, Map)
        if isinstance(member, Map):
            return self._leaf(member)
        assert isinstance(member, Parts)
        with text.when(f"blockIdx.x < {text.length(member.count)}"):
            text.line(f"const int64 {member.counter.text} = blockIdx.x;")
            self.body(member.body)
        return member.count

    def _leaf(self, statement: Map) -> Length:
        if statement.ordered:
            return emit_scatter(self.text, statement)
        if statement in self.tilings:
            return emit_tiles(self.text, self.tilings[statement])
        layout = self.layouts[statement]
        return emit_map(
            self.text, layout, self.early.pop(statement, {}) | self.residence.admit(layout, self.loops)
        )

    def body(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Map):
                self._order(statement)
                self._leaf(statement)
            elif isinstance(statement, If):
                self._branch(statement)
            elif isinstance(statement, Once):
                self._wait()
                self._enclosed(f"if ({self.text.length(statement.count)})", statement.body)
            else:
                assert isinstance(statement, Loop)
                self._loop(statement)

    def _order(self, statement: Statement) -> None:
        """A barrier, if the statement meets memory that another thread may still be using."""
        # Buffers that share a slot are the same memory.
        reads, writes = (
            {self.offsets.get(view.buffer, view.buffer) for view in views}
            for views in (statement.reads(), statement.writes())
        )
        if (reads | writes) & self.written or writes & self.read:
            self._wait()
        self.read |= reads
        self.written |= writes

    def _wait(self) -> None:
        if self.read or self.written:
            self.text.barrier()
        self.read, self.written = set(), set()

    def _enclosed(self, header: str, statements: Sequence[Statement]) -> None:
        with self.text.block(header):
            self.body(statements)
            self._wait()

    def _flag(self, view: View) -> str:
        """Read a flag that every thread sees alike, and that any may then overwrite."""
        self._wait()
        flag = self.text.define("bool", "flag", self.text.read(view, {}))
        self.text.barrier()
        return flag

    def _branch(self, branch: If) -> None:
        self._enclosed(f"if ({self._flag(branch.condition)})", branch.then)
        self._enclosed("else", branch.otherwise)

    def _loop(self, loop: Loop) -> None:
        text, step = self.text, self.text.name("step")
        start, stop = (loop.start, loop.stop) if isinstance(loop, Window) else (0, loop.count)
        sizes = [
            len(inner.scalars()) if isinstance(inner, Map) else LARGEST_UNROLLED_STEP for inner in loop.body
        ]
        unrolls = text.team == 1 and loop.until is None and sum(sizes) < LARGEST_UNROLLED_STEP
        first, last = text.length(start), text.length(stop)

        def count(step: str) -> None:
            index = f"{text.length(loop.count - 1)} - ({step})" if loop.reverse else step
            text.line(f"const int64 {loop.counter.text} = {index};")

        self._wait()
        maps = [inner for inner in loop.body if isinstance(inner, Map) and not inner.ordered]
        ahead = Lookahead(self.residence, [self.layouts[own] for own in maps if own in self.layouts], loop)
        self.early |= ahead.residents
        ahead.fetch(f"{first} < {last}", lambda: count(first))
        with text.block(
            f"for (int64 {step} = {first}; {step} < {last}; ++{step})", UNROLLED_STEPS if unrolls else 1
        ):
            count(step)
            ahead.take()
            ahead.fetch(f"{step} + 1 < {last}", lambda: count(f"{step} + 1"))
            if loop.until is not None and isinstance(loop, Window):
                text.line(f"if ({self._flag(loop.until)}) break;")
            self.loops.append(loop)
            self.body(loop.body)
            self.loops.pop()
            self._wait()
            if loop.until is not None and not isinstance(loop, Window):
                text.line(f"if ({self._flag(loop.until)}) break;")
