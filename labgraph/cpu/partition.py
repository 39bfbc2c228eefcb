"""How work is shared between threads. Lengths and `config.threads` alone decide, so results repeat."""

from __future__ import annotations

from labgraph.compile.assumptions import THREADS, TINY_LENGTH
from labgraph.compile.lengths import Length, ceiling, maximum, minimum, quotient
from labgraph.compile.target import RowLoop
from labgraph.compile.values import estimate

# Scalar instructions that repay handing a part to a thread that is awake.
SMALLEST_PART = 1 << 17
# A call checks for an interrupt about this often, in scalar instructions.
WORK_BETWEEN_POLLS = 1 << 27
# Weights of more elements than this outgrow a core's cache, and are better split by columns.
LARGEST_REPLICATED_WEIGHT = 1 << 19
SMALL_WEIGHT = 1 << 15
# Elements of a step's widest value that one part should hold, so that the step stays in the cache.
STEP_ELEMENTS = 1 << 14


def part_count(work: Length) -> Length:
    return maximum(
        minimum(THREADS.length, maximum(1, quotient(work, SMALLEST_PART))),
        quotient(work, 8 * WORK_BETWEEN_POLLS),
    )


def block_size(length: Length, parts: Length, multiple: int = 1) -> Length:
    """The size of the blocks, a multiple of this, that cut a length into at most so many parts."""
    return maximum(1, ceiling(ceiling(length, parts), multiple)) * multiple


def row_block(loop: RowLoop) -> Length | None:
    rows = estimate(loop.rows)
    few_rows = rows < TINY_LENGTH * min(estimate(THREADS.length), 2)
    if (
        rows < 2
        or loop.weight_size > LARGEST_REPLICATED_WEIGHT
        or (few_rows and loop.weight_size > SMALL_WEIGHT)
    ):
        return None
    multiple = 16 if loop.rows_are_innermost else 2 if loop.weight_size > SMALL_WEIGHT else 1
    if isinstance(loop.rows, int) and (loop.rows <= multiple or estimate(loop.step_work) < 256):
        return None
    parts = minimum(THREADS.length, maximum(1, quotient(loop.step_work * loop.steps, 8 * SMALLEST_PART)))
    cached = max(64, (STEP_ELEMENTS + loop.total_size) // max(1, loop.row_size))
    # A whole number of parts for each thread, so that none waits for another's last one.
    rounds = maximum(1, ceiling(loop.rows, parts * cached))
    return block_size(loop.rows, parts * rounds, multiple)
