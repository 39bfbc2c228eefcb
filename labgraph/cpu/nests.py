"""Choosing how a map runs: which axis fills the lanes, and how many lanes there are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

from labgraph.compile.domains import all_strides, reordered, starting_fill
from labgraph.compile.lengths import Length
from labgraph.compile.program import Map, Statement, View
from labgraph.cpu.machine import Machine
from labgraph.cpu.vectors import BYTES
from labgraph.graph.scalar import Scalar

Estimate = Callable[[Length], int]

# Rough costs, in instructions.
STRIDED_LANE = 1.5
CACHE_MISS_LANE = 6
ROW_START = 4
HORIZONTAL_REDUCTION = 12
CACHED_ELEMENTS = 1 << 13
STREAMED_ELEMENTS = 1 << 20
STREAM_AHEAD = 2048
# A chain of dependent instructions this long needs a second vector beside it to keep the core busy.
LONG_BODY = 24
LARGEST_DOUBLED_BODY = 260


@dataclass(eq=False)
class Nest(Map):
    """A map whose last axis runs in vectors of `lanes`. A reduction across an outer axis accumulates."""

    lanes: int = 1
    long_rows: bool = False
    # For a view of a long sequence: how far on the next step's elements lie, to fetch them early.
    ahead: dict[View, Length] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return "map"


def varying(statement: Map, axis: int) -> set[Scalar]:
    """The scalars that differ along an axis."""
    found: set[Scalar] = set()
    for scalar in statement.scalars():
        is_leaf = scalar.primitive in ("load", "ramp")
        if (is_leaf and scalar.detail[-1][axis] != 0) or not found.isdisjoint(scalar.operands):
            found.add(scalar)
    return found


def natural_lanes(statement: Map, machine: Machine) -> int:
    """As many lanes as fill a register with the narrowest float, or with 32 bits."""
    scalars = statement.scalars()
    sizes = {BYTES[s.dtype] for s in scalars if s.is_float} or {
        BYTES[s.dtype] for s in scalars if s.dtype != "bool"
    }
    return machine.vector_bytes // max(4, min(sizes, default=4))


def best_axis(statement: Map, machine: Machine, estimate: Estimate) -> tuple[float, int | None]:
    """The map's cost in instructions, and the axis to run in vectors, or None for scalars."""
    lengths = [max(1, estimate(length)) for length in statement.domain]
    scalars, strides, size = statement.scalars(), all_strides(statement), prod(lengths)
    instructions = sum(scalar.primitive != "constant" for scalar in scalars) + len(statement.stores)
    lanes = natural_lanes(statement, machine)
    options: list[tuple[float, int | None]] = []
    for axis in reversed(range(len(lengths))):
        moving = varying(statement, axis)
        if axis in statement.ordered or any(store.extra in moving for store in statement.stores):
            continue
        used = min(lanes, lengths[axis])
        cost = float(len(moving) + len(statement.stores))
        cost += (
            used
            * STRIDED_LANE
            * sum(s.primitive == "load" and not moving.isdisjoint(s.operands) for s in scalars)
        )
        for own in strides:
            if own[axis] not in (0, 1, -1):
                far = abs(estimate(own[axis])) >= 16 and size > CACHED_ELEMENTS
                cost += 3 if own[axis] == 2 else used * (CACHE_MISS_LANE if far else STRIDED_LANE)
        row = cost * -(-lengths[axis] // lanes) + ROW_START + instructions - len(moving)
        row += HORIZONTAL_REDUCTION * sum(axis in store.reduced for store in statement.stores)
        options.append((row * size / lengths[axis], axis))
    options.append((float(instructions + ROW_START) * size, None))
    return min(options, key=lambda option: option[0])


def make_nest(statement: Map, machine: Machine, estimate: Estimate) -> list[Statement]:
    """A simplified map as a nest, after the fills that its reductions need."""
    if not statement.domain:
        return [Nest((), statement.stores, nodes=statement.nodes)]
    _, axis = best_axis(statement, machine, estimate)
    lanes, rank = 1, len(statement.domain)
    if axis is not None:
        statement = reordered(statement, [*(other for other in range(rank) if other != axis), axis])
        lanes = natural_lanes(statement, machine)
    length = statement.domain[-1]
    if isinstance(length, int):
        lanes = min(lanes, 1 << (length - 1).bit_length())
    body = sum(scalar.primitive != "constant" for scalar in statement.scalars())
    sums_long_rows = estimate(length) > 1024 and any(rank - 1 in store.reduced for store in statement.stores)
    if (
        lanes > 1
        and (sums_long_rows or body >= LONG_BODY)
        and body <= LARGEST_DOUBLED_BODY
        and _doubles(length, lanes, estimate)
    ):
        lanes *= 2
    fills, stores = [], []
    for store in statement.stores:
        if not store.accumulate and any(axis < rank - 1 for axis in store.reduced):
            fills += make_nest(starting_fill(statement, store), machine, estimate)
            store = store._replace(accumulate=True)
        stores.append(store)
    long_rows = not isinstance(length, int) or length > 1024
    nest = Nest(statement.domain, stores, statement.ordered, lanes, long_rows, nodes=statement.nodes)
    if sums_long_rows and lanes > 1:
        # A sum only reads, and is held up by memory unless many lines are on their way.
        streams = [
            v for v in nest.reads() if v.strides[-1] == 1 and estimate(v.buffer.size) > STREAMED_ELEMENTS
        ]
        nest.ahead = dict.fromkeys(streams, STREAM_AHEAD)
    return [*fills, nest]


def _doubles(length: Length, lanes: int, estimate: Estimate) -> bool:
    return length >= 2 * lanes if isinstance(length, int) else estimate(length) >= 4 * lanes
