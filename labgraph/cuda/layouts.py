"""How the indices of a map are shared among the threads of a team."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from labgraph.compile.lengths import Length, ceiling, product
from labgraph.compile.program import Map, View
from labgraph.compile.values import estimate
from labgraph.cuda.statements import WARP, constant_bound, elements
from labgraph.cuda.text import Indices, Text, index_type

# About as many threads as keep a large card busy.
BUSY_THREADS = 1 << 15
# Adjacent lanes that read a whole 32-byte sector of floats.
SECTOR = 8
# A thread's loops unroll, so that its arrays can be registers, while they hold this many instructions.
LARGEST_UNROLLED = 2048


def power_of_two(number: int) -> int:
    """The largest that is not above the number, and at least 1."""
    return 1 << max(0, number.bit_length() - 1)


def reduced_axes(statement: Map) -> tuple[int, ...]:
    """The axes of a scheduled map's reductions, which all have the same."""
    return max(store.reduced for store in statement.stores)


def is_product(statement: Map) -> bool:
    """Whether the map only sums the products of two arrays of floats."""
    store, *others = statement.stores
    value = store.value
    multiplies = value.primitive == "multiply" and value.is_float and store.combine == "sum"
    loads = all(operand.primitive == "load" and not operand.operands for operand in value.operands)
    return multiplies and loads and bool(store.reduced) and not others


def by_closeness(axes: Iterable[int], views: Iterable[View]) -> list[int]:
    """The axes, ending with the one along which most of the views have neighbouring elements."""
    listed = list(views)
    return sorted(axes, key=lambda axis: _closeness(axis, listed))


def _closeness(axis: int, views: list[View]) -> float:
    # The views that vary along more axes are the larger ones.
    return sum(4 ** -view.strides.count(0) for view in views if view.strides[axis] in (1, -1))


@dataclass
class Layout:
    """`lanes` threads share the `reduced` axes at each index of the `kept` ones. The last axis is fastest.

    The lanes of one output are neighbouring threads if `adjacent`; otherwise those of one term are.
    """

    statement: Map
    team: int
    kept: list[int]
    reduced: list[int]
    lanes: int
    adjacent: bool

    @property
    def groups(self) -> int:
        """How many outputs the team works on at once."""
        return self.team // self.lanes

    @property
    def outputs(self) -> Length:
        return product(self.statement.domain[axis] for axis in self.kept)

    @property
    def terms(self) -> Length:
        return product(self.statement.domain[axis] for axis in self.reduced)

    @property
    def slots(self) -> int | None:
        """How many indices a thread visits, if that is a constant."""
        slots = ceiling(self.outputs, self.groups) * ceiling(self.terms, self.lanes)
        return slots if isinstance(slots, int) else None


def layout_of(statement: Map, team: int, spans_grid: bool) -> Layout:
    """The layout that keeps the threads busy and their accesses to memory side by side."""
    views = [*statement.reads(), *statement.writes()]
    axes = by_closeness(range(len(statement.domain)), views)
    reduced = [axis for axis in axes if axis in reduced_axes(statement)]
    kept = [axis for axis in axes if axis not in reduced]
    outputs, terms = (max(1, estimate(elements(statement, own))) for own in (kept, reduced))
    if not reduced or team == 1:
        return Layout(statement, team, kept, reduced, 1, True)
    lanes = power_of_two((BUSY_THREADS if spans_grid else team) // outputs)
    adjacent = axes[-1] in reduced or outputs < SECTOR
    if adjacent:
        lanes = max(lanes, WARP if spans_grid else SECTOR)
    most = team if adjacent else team // min(WARP, power_of_two(outputs))
    if not spans_grid and terms <= SECTOR * WARP:
        most = min(most, WARP)  # More would cost two barriers.
    if constant_bound(elements(statement, reduced)) is not None or kept:
        most = min(most, power_of_two(terms // 4))
    return Layout(statement, team, kept, reduced, min(lanes, most), adjacent)


class Walk:
    """Writes the loops in which each thread visits its indices. Every thread takes every round."""

    def __init__(self, text: Text, layout: Layout, unrolled: bool = False) -> None:
        self.text, self.layout = text, layout
        bound = constant_bound(elements(layout.statement))
        is_short = bound is not None and bound * len(layout.statement.scalars()) <= LARGEST_UNROLLED
        self.unrolled = unrolled or (text.team == 1 and is_short)
        lanes, groups, thread = layout.lanes, layout.groups, text.thread
        self.lane = (
            "0" if lanes == 1 else f"{thread} % {lanes}" if layout.adjacent else f"{thread} / {groups}"
        )
        self.group = (
            thread if lanes == 1 else f"{thread} / {lanes}" if layout.adjacent else f"{thread} % {groups}"
        )
        self.round = self.turn = "0"
        # Whether this thread has an output in this round, unless it always has.
        self.active: str | None = None

    @property
    def slot(self) -> str:
        """Numbers the indices that a thread visits."""
        return f"{self.round} * {ceiling(self.layout.terms, self.layout.lanes)} + {self.turn}"

    @contextmanager
    def _steps(self, stem: str, size: Length, width: int, across_blocks: bool, unroll: int) -> Iterator[str]:
        text, bound = self.text, constant_bound(size)
        if bound is not None and 0 < bound <= width and not across_blocks:
            yield "0"
        elif bound is not None and self.unrolled:
            with text.counting(stem, -(-bound // width)) as name:
                yield name
        else:
            name = text.name(stem)
            first, step = ("blockIdx.x", "gridDim.x") if across_blocks else (0, 1)
            limit = f"{name} * {width} < {text.length(size)}"
            with text.block(f"for ({index_type(size)} {name} = {first}; {limit}; {name} += {step})", unroll):
                yield name

    def _within(self, flat: str, size: Length, width: int) -> str | None:
        return None if isinstance(size, int) and size % width == 0 else f"{flat} < {self.text.length(size)}"

    @contextmanager
    def rounds(self) -> Iterator[str]:
        """The loop over outputs. Gives this thread's, which is in range where `active` holds."""
        text, size, width = self.text, self.layout.outputs, self.layout.groups
        with self._steps("round", size, width, text.spans_grid, 0) as self.round:
            flat = text.define(index_type(size), "output", f"{self.round} * {width} + {self.group}")
            self.active = self._within(flat, size, width)
            yield flat

    @contextmanager
    def turns(self, output: str) -> Iterator[Indices]:
        """The loop over this thread's terms of an output."""
        text, layout = self.text, self.layout
        domain, size, width = layout.statement.domain, layout.terms, layout.lanes
        with text.when(self.active):
            indices = text.indices(output, domain, layout.kept)
            if not layout.reduced:
                yield indices
                return
            with self._steps("turn", size, width, False, 8 * is_product(layout.statement)) as self.turn:
                flat = text.define(index_type(size), "term", f"{self.turn} * {width} + {self.lane}")
                with text.when(self._within(flat, size, width)):
                    yield indices | text.indices(flat, domain, layout.reduced)
