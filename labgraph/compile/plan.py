"""The plan of a build: the conditions under which it serves a call, and the numbers it then needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from labgraph.compile.assumptions import Assumptions
from labgraph.compile.lengths import FUNCTIONS, Atom, Length, Shape, atoms_of, remembered, terms_of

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
        self._positions: dict[tuple[int | None, Length], int] = {}

    def position(self, length: Length) -> int:
        """Where generated code finds a length that depends on no counter."""
        return self._positions.setdefault((None, length), len(self._positions))

    def running_sum(self, previous: int, length: Length) -> int:
        """The position of an earlier entry plus a length, so that n offsets cost n additions."""
        return self._positions.setdefault((previous, length), len(self._positions))

    def source(self, assumptions: Assumptions, shapes: Sequence[Shape]) -> str:
        """Python source for the planner. It holds only numbers and names of our own."""
        lines: list[str] = []
        defined: set[Atom] = set()

        def spelled(length: Length) -> Length:
            """Defines the functions in a length just before their first use, after the conditions on them."""
            for atom in atoms_of(length):
                if atom.arguments and atom not in defined:
                    defined.add(atom)
                    for argument in atom.arguments:
                        spelled(argument)
                    lines.append(f"{atom.text} = {atom.definition}")
            return length

        for length, comparison in assumptions.conditions:
            lines.append(f"if not {spelled(length)} {comparison} 0: return None")
        lines.append("table = []")
        for previous, length in self._positions:
            lines.append(
                f"table.append({'' if previous is None else f'table[{previous}] + '}{spelled(length)})"
            )
        lines.append(f"return table, {[tuple(map(spelled, shape)) for shape in shapes]}")
        return "\n    ".join(["def plan(threads, call):", *lines])


def load_planner(source: str) -> Planner:
    namespace: dict[str, Any] = dict(FUNCTIONS)
    exec(source, namespace)
    planner: Planner = namespace["plan"]
    return planner


@remembered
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
