"""What one body of the program computes: its units of work, and what each of them reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from labgraph.compile import loops
from labgraph.compile.values import EMISSIONS, VIRTUAL, Value
from labgraph.graph.postorder import postorder

Side = tuple[Value, int]
UNITS = ("loop", "branch")


def stored(values: Iterable[Value]) -> list[Value]:
    """The values whose memory these read."""
    return [value.base for value in values if value.base.kind not in VIRTUAL]


class Scope:
    """The values that the roots need and that are not `known` from outer bodies, in order.

    A loop stands for all its results, which it lists in `results`, and so does a branch. What only one
    side of a branch needs is left to that side's own scope.
    """

    def __init__(self, roots: Sequence[Value], known: Collection[Value]) -> None:
        self.known = known
        self._reads: dict[Value, list[Value]] = {}
        self.results: dict[Value, list[Value]] = {}
        needed = stored(roots)
        self.members = self._ordered(needed)
        if any(value.kind in EMISSIONS or value.kind == "choice" for value in self.members):
            self._group(needed)
            self.members = self._ordered(needed)
        self.uses = Counter([*needed, *(source for value in self.members for source in self.reads(value))])

    def reads(self, value: Value) -> list[Value]:
        """The stored values that computing this one reads, once for each use."""
        if value not in self._reads:
            if value.kind == "loop":
                inner = [*loops.nexts_of(value), *loops.until_of(value)]
                self._reads[value] = stored(loops.initials_of(value)) + self._captured(value, inner)
            elif value.kind in EMISSIONS:
                loop = value.arguments[0]
                self._reads[value] = [loop, *self._captured(loop, value.arguments[1:])]
            else:
                self._reads[value] = stored(value.arguments)
        return self._reads[value]

    def _ordered(self, needed: Sequence[Value]) -> list[Value]:
        order = postorder(needed, lambda value: () if value in self.known else self.reads(value))
        return [value for value in order if value not in self.known]

    def _captured(self, loop: Value, inner: Iterable[Value]) -> list[Value]:
        counter = loop.detail.counter

        def is_inside(value: Value) -> bool:
            return counter in value.free or value.kind in UNITS

        reached = postorder(stored(inner), lambda value: self.reads(value) if is_inside(value) else ())
        return [value for value in reached if not is_inside(value)]

    def _group(self, needed: Sequence[Value]) -> None:
        """Make each loop and branch read all that its results read, and each result read it alone."""
        sides = self._sides(needed)
        lazy_reads: dict[Value, list[Value]] = {}
        for value in self.members:
            if (side := sides[value]) is not None:
                # Two sides may each run their own copy of one loop, whose operands are then made out here.
                for source in self.reads(value):
                    lazy_reads.setdefault(side[0], []).extend(
                        self.reads(source) if source.kind in UNITS else [source]
                    )
            elif value.kind in EMISSIONS or value.kind == "choice":
                self.results.setdefault(value.arguments[0], []).append(value)
        for unit, results in self.results.items():
            inner = [source for result in results for source in self.reads(result)[1:]]
            outer = [source for source in inner + lazy_reads.get(unit, []) if sides.get(source) is None]
            self._reads[unit] = self.reads(unit) + outer
        for unit, results in self.results.items():
            self._reads.update({result: [unit] for result in results})

    def _sides(self, needed: Sequence[Value]) -> dict[Value, Side | None]:
        """For each value, the one side of a branch that needs it, or None if it is always computed."""
        sides: dict[Value, Side | None] = dict.fromkeys(needed)

        def note(source: Value, side: Side | None) -> None:
            sides[source] = side if source not in self.known and sides.get(source, side) == side else None

        for value in reversed(self.members):
            if value.kind == "choice" and sides[value] is None:
                branch = value.arguments[0]
                note(branch, None)
                for position in (1, 2):
                    for source in stored([value.arguments[position]]):
                        note(source, (branch, position))
            else:
                for source in self.reads(value):
                    note(source, sides[value])
        return sides
