"""What the shared passes need to know about a device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from labgraph.compile.lengths import Length


class RowLoop(NamedTuple):
    """A loop whose batch rows are independent, as a device sees it when it shares the rows out.

    Sizes count elements: the widest value of one row, the largest matrix that each step reads whole,
    and the sums of which each part keeps its own copy.
    """

    rows: Length
    steps: Length
    step_work: Length
    row_size: int
    weight_size: int
    total_size: int
    rows_are_innermost: bool


@dataclass(frozen=True)
class Target:
    """`row_block` gives the rows of one part, or None to leave the loop whole.

    With `rows_first`, each part does its own hoisted work. Otherwise that work stays whole, for a library.
    Work is hoisted over as many steps as fill `chunk_size` elements, and at most `longest_chunk`.
    Elementwise work is hoisted only where a step has fewer than `narrow_size` elements of it.
    Nothing is hoisted from a loop of less than `fewest_steps`.
    """

    row_block: Callable[[RowLoop], Length | None]
    rows_first: bool
    chunk_size: int
    longest_chunk: int
    narrow_size: int
    fewest_steps: int = 8
