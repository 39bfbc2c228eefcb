"""Loops so small that they run in registers: their kernels are unrolled in line, on stack cells."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod

from labgraph.compile.program import Buffer, If, Loop, Split, Statement, walk
from labgraph.cpu.nests import Nest

LARGEST_CELL = 64
# In instructions, once unrolled.
LARGEST_INLINE_BODY = 2000


def _unrolled_size(statement: Statement) -> float:
    if not isinstance(statement, Nest):
        return inf
    lengths = [length if isinstance(length, int) else inf for length in statement.domain]
    if prod(lengths) > 2 * LARGEST_CELL:
        return inf
    return (
        prod(lengths[:-1])
        * -(-prod(lengths[-1:]) // statement.lanes)
        * (len(statement.scalars()) + len(statement.stores))
    )


class Registers:
    """The `inline` kernels of a program, and the buffers that are `cells` of their routine's stack."""

    def __init__(self, body: Sequence[Statement]) -> None:
        self.inline: set[Statement] = set()
        for loop in walk(body):
            if isinstance(loop, Loop):
                small = [statement for statement in _own(loop.body) if _unrolled_size(statement) < inf]
                fits = sum(map(_unrolled_size, small)) <= LARGEST_INLINE_BODY
                # Beside a large kernel, only scalars are worth a copy of their code.
                is_tiny = fits and 2 * len(small) > len(_own(loop.body))
                self.inline.update(s for s in small if is_tiny or (isinstance(s, Nest) and not s.domain))
        written = {view.buffer for statement in self.inline for view in statement.writes()}
        routines: dict[Buffer, set[Split | None]] = {}
        self._note_routines(body, None, routines)
        self.cells = {buffer for buffer in written if _fits_a_cell(buffer) and len(routines[buffer]) == 1}
        # A cell whose address is passed to a function stays in memory.
        for statement in walk(body):
            views = (*statement.reads(), *statement.writes())
            if (
                any(view.buffer in self.cells for view in views)
                and _unrolled_size(statement) <= LARGEST_INLINE_BODY / 8
            ):
                self.inline.add(statement)

    def _note_routines(
        self, body: Sequence[Statement], split: Split | None, routines: dict[Buffer, set[Split | None]]
    ) -> None:
        for statement in body:
            for view in (*statement.reads(), *statement.writes()):
                routines.setdefault(view.buffer, set()).add(split)
            for inner in statement.bodies():
                self._note_routines(inner, statement if isinstance(statement, Split) else split, routines)


def _own(body: Sequence[Statement]) -> list[Statement]:
    """A loop's kernels, with those in its branches but not those in inner loops."""
    inner = [
        own
        for statement in body
        if isinstance(statement, If)
        for side in statement.bodies()
        for own in _own(side)
    ]
    return inner + [statement for statement in body if not statement.bodies()]


def _fits_a_cell(buffer: Buffer) -> bool:
    return buffer.role != "array" and isinstance(buffer.size, int) and buffer.size <= LARGEST_CELL
