"""The launch plan: plain data that says what the host does in a call.

Every kernel takes a table of pointers, a table of lengths, and the counters of the host's loops around it.
A step is one of these tuples, whose texts are Python expressions in `pointers`, `table` and the counters:

    ("launch", timer, kernel, "blocks, *counters")
    ("library", timer, (dtype, transpose_a, transpose_b, accumulate), "the numbers of a driver's Product")
    ("repeat", counter, "count, period", reverse, [("address of a flag", its value to go on)], steps)
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from labgraph.compile.lengths import FUNCTIONS

# The table of pointers: the arena, the word that marks a failed check, and then the call's arrays.
ARENA, FAILED, FIRST_ARRAY = range(3)

Step = tuple[Any, ...]


class Plan(NamedTuple):
    """`kernels` holds each one's name, threads and shared bytes. The arena's size is `table[arena]`."""

    kernels: list[tuple[str, int, int]]
    steps: list[Step]
    arena: int
    timers: int


@lru_cache(maxsize=1 << 14)
def _compiled(text: str) -> CodeType:
    return compile(text, "<launch plan>", "eval")


class Scope:
    """The values that one call gives to the names in a plan. Its texts hold only numbers and those names."""

    def __init__(self, table: Sequence[int], pointers: Sequence[int] = ()) -> None:
        self._names: dict[str, Any] = {**FUNCTIONS, "table": table, "pointers": pointers}

    def value(self, text: str) -> Any:
        """What an expression of the plan is now."""
        return eval(_compiled(text), self._names)

    def iterations(self, counter: str, count: int, reverse: bool) -> Iterator[int]:
        """Give a counter each of its values. Yields how many came before."""
        for done in range(count):
            self._names[counter] = count - 1 - done if reverse else done
            yield done


def count_launches(steps: Sequence[Step], scope: Scope) -> int:
    """The kernel and library launches of a call in which no loop stops early."""
    total = 0
    for kind, *fields in steps:
        if kind != "repeat":
            total += 1
            continue
        counter, numbers, reverse, _, body = fields
        count = max(0, scope.value(numbers)[0])
        if any(step[0] == "repeat" for step in body):
            total += sum(count_launches(body, scope) for _ in scope.iterations(counter, count, reverse))
        else:
            total += count * len(body)
    return total
