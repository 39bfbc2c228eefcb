"""The plan of a build: the conditions under which it serves a call, and the numbers it then needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from labgraph.compile.assumptions import Assumptions
from labgraph.compile.lengths import FUNCTIONS, Atom, Length, Shape, terms_of

# (threads, signature) -> (the table of lengths, the outputs' shapes), or None if the build does not apply.
Planner = Callable[[int, Sequence[Any]], tuple[list[int], list[tuple[int, ...]]] | None]


def shape_text(position: int, axis: int) -> str:
    """How a plan reads a length from a call's signature: its inputs' shapes, and then its integers."""
    return f"call[{position}][{axis}]"


def integer_text(position: int) -> str:
    return f"call[{position}]"


class Table:
    """The int64 values that Python computes once for each signature, and that generated code reads."""

    def __init__(self) -> None:
        self.entries: list[str] = []
        self._positions: dict[str, int] = {}

    def position(self, length: Length) -> int:
        """Where generated code finds a length that depends on no counter."""
        return self._add(str(length))

    def running_sum(self, previous: int, length: Length) -> int:
        """The position of an earlier entry plus a length, so that n offsets cost n additions."""
        return self._add(f"table[{previous}] + {length}")

    def _add(self, text: str) -> int:
        if text not in self._positions:
            self._positions[text] = len(self.entries)
            self.entries.append(text)
        return self._positions[text]

    def source(self, assumptions: Assumptions, shapes: Sequence[Shape]) -> str:
        """Python source for the planner. It holds only numbers and names of our own."""
        lines = ["def plan(threads, call):"]
        lines += [f"    if not {condition}: return None" for condition in assumptions.conditions]
        lines += ["    table = []", *(f"    table.append({entry})" for entry in self.entries)]
        return "\n".join([*lines, f"    return table, {list(shapes)}"])


def load_planner(source: str) -> Planner:
    namespace: dict[str, Any] = dict(FUNCTIONS)
    exec(source, namespace)
    planner: Planner = namespace["plan"]
    return planner


def split_by_counters(length: Length) -> list[tuple[Length, tuple[Atom, ...]]]:
    """The length as a sum of terms: a factor that the table can hold, times atoms that need counters."""
    terms: dict[tuple[Atom, ...], Length] = {}
    for monomial, factor in terms_of(length).items():
        fixed: Length = factor
        for atom in monomial:
            fixed = fixed if atom.counters else fixed * atom.length
        moving = tuple(atom for atom in monomial if atom.counters)
        terms[moving] = terms.get(moving, 0) + fixed
    return [(fixed, moving) for moving, fixed in terms.items()]
