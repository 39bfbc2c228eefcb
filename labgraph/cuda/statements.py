"""The statements that a GPU's schedule adds to the loop program, and ways to measure and edit any."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from labgraph.compile.lengths import Atom, Length, product, upper_bound
from labgraph.compile.program import Buffer, Contract, If, Loop, Map, Split, Statement, View, walk
from labgraph.compile.values import context
from labgraph.graph.scalar import Scalar

WARP = 32
# A block of this many threads may use all 255 registers of each.
BLOCK = 256


@dataclass(eq=False)
class Kernel(Split):
    """One launch, in which a `team` of threads owns each part: one thread, a warp or a block.

    A team's private buffers are in `shared_bytes` of shared memory, at `offsets`. A thread's are registers.
    """

    team: int = BLOCK
    offsets: dict[Buffer, int] = field(default_factory=dict)
    shared_bytes: int = 0

    @property
    def label(self) -> str:
        return "whole loop" if any(isinstance(inner, Loop) for inner in walk(self.body)) else "map"


@dataclass(eq=False)
class Parts(Split):
    """One map, cut into parts that each take a block."""


@dataclass(eq=False)
class Batch(Statement):
    """One launch for maps and `Parts` that do not depend on each other. Each spreads over the blocks."""

    members: list[Statement]

    @property
    def label(self) -> str:
        return "map"

    def reads(self) -> Iterable[View]:
        return [view for statement in walk(self.members) for view in statement.reads()]

    def writes(self) -> Iterable[View]:
        return [view for statement in walk(self.members) for view in statement.writes()]


@dataclass(eq=False)
class Window(Loop):
    """Iterations `start` to `stop` of a loop. Its `until` must be false before the first window."""

    start: Length = 0
    stop: Length = 0


@dataclass(eq=False)
class Once(Loop):
    """A body that runs if `count` is 1, and not if it is 0."""


@dataclass(eq=False)
class Repeat(Loop):
    """A loop of launches. The host waits for the device only once in `period` iterations."""

    period: Length = 1


def views_in(body: Iterable[Statement]) -> Iterator[View]:
    """All that the statements and their bodies read and write."""
    for statement in walk(body):
        yield from statement.reads()
        yield from statement.writes()


def buffers_in(body: Iterable[Statement]) -> dict[Buffer, None]:
    """The buffers that the statements touch, in order of first use."""
    return dict.fromkeys(view.buffer for view in views_in(body))


def written_in(body: Iterable[Statement]) -> set[Buffer]:
    """The buffers that the statements write."""
    return {view.buffer for statement in walk(body) for view in statement.writes()}


def constant_bound(length: Length) -> int | None:
    """A number that a size never exceeds in any call, if its form gives one."""
    if isinstance(length, int):
        return length
    total = 0
    for monomial, factor in length.terms.items():
        for atom in monomial:
            bound = _atom_bound(atom)
            if bound is None or factor < 0:
                return None
            factor *= bound
        total += factor
    return total


def _atom_bound(atom: Atom) -> int | None:
    bounds = [constant_bound(argument) for argument in atom.arguments[atom.kind == "extent" :]]
    known = [bound for bound in bounds if bound is not None]
    if atom.kind in ("min", "extent"):
        return min(known, default=None)
    if atom.kind == "quotient" and bounds[0] is not None:
        return bounds[0] // (atom.arguments[1] if isinstance(atom.arguments[1], int) else 1)
    return max(known) if atom.kind == "max" and len(known) == 2 else None


def never_above(size: Length, limit: int) -> bool:
    """Whether a size is within the limit in every call."""
    bound = constant_bound(size)
    return bound is not None and bound <= limit


def assume_at_least(first: Length, second: Length) -> bool:
    """Whether `first >= second` in this call. The build then serves only calls that agree."""
    difference = first - second
    if not isinstance(difference, int) and difference.counters:
        return False
    return context().assumptions.at_least(first, second)


def elements(statement: Map | Contract, axes: Iterable[int] | None = None) -> Length:
    """The most indices that these axes of the domain hold, by default all of them."""
    domain = statement.domain
    return upper_bound(product(domain if axes is None else (domain[axis] for axis in axes)))


def edited(
    body: Sequence[Statement],
    view: Callable[[View], View] = lambda view: view,
    length: Callable[[Length], Length] = lambda length: length,
) -> list[Statement]:
    """A copy of the statements, with each view and each length replaced."""

    def moved(old: View) -> View:
        return view(View(old.buffer, length(old.offset), tuple(map(length, old.strides))))

    def edit_map(old: Map) -> Map:
        copies: dict[Scalar | None, Scalar] = {}
        for scalar in old.scalars():
            detail = scalar.detail
            if scalar.primitive == "load":
                detail = moved(detail)
            elif scalar.primitive == "ramp":
                detail = length(detail[0]), tuple(map(length, detail[1]))
            operands = tuple([copies[operand] for operand in scalar.operands])
            copies[scalar] = Scalar(scalar.primitive, scalar.dtype, operands, detail)
        stores = [
            store._replace(view=moved(store.view), value=copies[store.value], extra=copies.get(store.extra))
            for store in old.stores
        ]
        return replace(old, domain=tuple(map(length, old.domain)), stores=stores)

    def edit(old: Statement) -> Statement:
        if isinstance(old, Map | Contract):
            return edit_map(old.as_map() if isinstance(old, Contract) else old)
        if isinstance(old, If):
            then, otherwise = ([*map(edit, side)] for side in old.bodies())
            return replace(old, condition=moved(old.condition), then=then, otherwise=otherwise)
        assert isinstance(old, Loop | Split)
        new = replace(old, count=length(old.count), body=[*map(edit, old.body)])
        if isinstance(new, Loop) and new.until is not None:
            new.until = moved(new.until)
        return new

    return [*map(edit, body)]
