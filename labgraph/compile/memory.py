"""The arena: scratch buffers that are never live together share a slot of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from labgraph.compile.lengths import Length, ceiling, maximum, never_negative
from labgraph.compile.plan import Table
from labgraph.compile.program import Buffer, Loop, Program, Split, Statement

ALIGNMENT = 64


def size_in_bytes(buffer: Buffer) -> Length:
    return buffer.size * np.dtype(buffer.dtype).itemsize


@dataclass
class Slot:
    """A stretch of an arena, as large as the largest of its `sizes`, in bytes."""

    typical: int
    free_after: int
    sizes: list[Length] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)

    @property
    def size(self) -> Length:
        largest = self.sizes[0]
        for size in self.sizes[1:]:
            largest = maximum(largest, size)
        return ceiling(largest, ALIGNMENT) * ALIGNMENT

    def add(self, buffer: Buffer) -> None:
        size = size_in_bytes(buffer)
        self.buffers.append(buffer)
        if not any(never_negative(other - size) for other in self.sizes):
            self.sizes = [other for other in self.sizes if not never_negative(size - other)] + [size]


def lifetimes(body: Sequence[Statement]) -> dict[Buffer, tuple[int, int]]:
    """The first and last moment of each buffer. One that enters or leaves a loop is live all through it."""
    spans: dict[Buffer, tuple[int, int]] = {}
    loops_at: dict[Buffer, list[tuple[Statement, ...]]] = {}
    extents: dict[Statement, tuple[int, int]] = {}
    now = 0

    def visit(statements: Sequence[Statement], around: tuple[Statement, ...]) -> None:
        nonlocal now
        for statement in statements:
            start = now = now + 1
            inner = (*around, statement) if isinstance(statement, Loop | Split) else around
            for inner_body in statement.bodies():
                visit(inner_body, inner)
            extents[statement] = (start, now)
            for view in (*statement.reads(), *statement.writes()):
                first, last = spans.get(view.buffer, (start, now))
                spans[view.buffer] = (min(first, start), max(last, now))
                loops_at.setdefault(view.buffer, []).append(around)

    visit(body, ())
    for buffer, nests in loops_at.items():
        for loop in {loop for nest in nests for loop in nest}:
            shared_by_parts = isinstance(loop, Split) and buffer.role != "private"
            if shared_by_parts or not all(loop in nest for nest in nests):
                spans[buffer] = (
                    min(spans[buffer][0], extents[loop][0]),
                    max(spans[buffer][1], extents[loop][1]),
                )
    return spans


def assign_slots(program: Program, role: str, skip: Collection[Buffer] = ()) -> list[Slot]:
    """The slots of the buffers with this role, those of constant size first."""
    slots: list[Slot] = []
    spans = {b: span for b, span in lifetimes(program.body).items() if b.role == role and b not in skip}
    busy: list[Slot] = []
    free: list[Slot] = []
    moment = -1
    for buffer, (first, last) in sorted(spans.items(), key=lambda item: item[1]):
        if first > moment:
            moment = first
            free += [slot for slot in busy if slot.free_after < first]
            busy = [slot for slot in busy if slot.free_after >= first]
        typical = max(1, program.assumptions.estimate(size_in_bytes(buffer)))
        # Only the slots freed last are tried: they are still in the cache, and the search stays short.
        recent = range(len(free) - 1, max(-1, len(free) - 33), -1)
        fitting = [
            position
            for position in recent
            if 4 * free[position].typical >= typical >= free[position].typical / 8
        ]
        if fitting:
            slot = free.pop(min(fitting, key=lambda position: abs(free[position].typical - typical)))
        else:
            slot = Slot(typical, last)
            slots.append(slot)
        slot.typical, slot.free_after = max(slot.typical, typical), last
        slot.add(buffer)
        busy.append(slot)
    return sorted(slots, key=lambda slot: not isinstance(slot.size, int))


def lay_out(slots: Sequence[Slot], table: Table, gap: int = 0) -> tuple[dict[Buffer, int | tuple[int]], int]:
    """Each buffer's offset, a constant or a position in the table, and the position of the total.

    `gap` bytes follow each slot that is not small.
    """
    offsets: dict[Buffer, int | tuple[int]] = {}
    fixed, position = 0, None
    for slot in slots:
        offsets.update(dict.fromkeys(slot.buffers, fixed if position is None else (position,)))
        size = slot.size + gap * (slot.typical >= 2048)
        if position is None and isinstance(size, int):
            fixed += size
        else:
            position = table.running_sum(table.position(fixed) if position is None else position, size)
    return offsets, table.position(fixed) if position is None else position
