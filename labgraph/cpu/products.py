"""Planning a product: which axis fills the lanes, what is packed, and the blocks that fit the caches."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import prod

from labgraph.compile.domains import over, reordered, simplified_contract
from labgraph.compile.lengths import (
    Length,
    Shape,
    blocks_of,
    ceiling,
    maximum,
    product,
    quotient,
    remainder,
    upper_bound,
)
from labgraph.compile.program import Contract, Loop, Map, Statement, Store, View, allocate, load
from labgraph.compile.values import new_counter
from labgraph.cpu.machine import Machine
from labgraph.cpu.nests import Estimate
from labgraph.cpu.tiles import Tiles, TileShape
from labgraph.cpu.vectors import BYTES

# A panel of this depth stays in the first cache, and a block of these rows in the second.
DEPTH_BLOCK = 256
LONGEST_UNBLOCKED_DEPTH = 384
ROW_BLOCK = 144
COLUMN_BLOCK = 1024
ROWS_THAT_REPAY_PACKING = 48
# Multiplications in flight that keep a core busy.
INDEPENDENT_SUMS = 8
TILE_START = 30
LONGEST_SHORT_DEPTH = 32


@dataclass(eq=False)
class Blocks(Loop):
    """A loop within one product. The split around a large product checks for interrupts on its behalf."""


@dataclass
class Product:
    """A contraction with a role for each axis. Both operands vary along the `outer` axes, or the right does.

    The right operand's stride on the column axis is from one panel to the next, once it `is_panelled`.
    """

    domain: Shape
    left: View
    right: View
    output: View
    outer: list[int]
    rows: list[int]
    column: int
    depth: list[int]
    shape: TileShape
    accumulate: Length
    is_panelled: bool = False

    @property
    def right_axes(self) -> list[int]:
        return [axis for axis in (*self.outer, self.column, *self.depth) if self.right.strides[axis] != 0]

    @property
    def output_axes(self) -> list[int]:
        return [*self.outer, *self.rows, self.column]

    def size(self, axes: Iterable[int]) -> Length:
        return product(self.domain[axis] for axis in axes)

    def narrowed(self, axis: int, start: Length, length: Length) -> Product:
        """A range of one axis. One of the columns starts at a whole panel."""
        right_start = quotient(start, self.shape.panel) if axis == self.column and self.is_panelled else start
        return replace(
            self,
            domain=(*self.domain[:axis], length, *self.domain[axis + 1 :]),
            left=self.left.moved(axis, start),
            right=self.right.moved(axis, right_start),
            output=self.output.moved(axis, start),
        )


def _with_stride(view: View, axis: int, stride: Length) -> View:
    return view._replace(strides=(*view.strides[:axis], stride, *view.strides[axis + 1 :]))


def orientations(contract: Contract, machine: Machine, estimate: Estimate) -> list[Product]:
    """A product for each axis that could fill the lanes. The domain gains a unit axis, for want of rows."""
    domain = (*contract.domain, 1)
    left, right, output = (
        v._replace(strides=(*v.strides, 0)) for v in (contract.left, contract.right, contract.output)
    )
    kept = [axis for axis in range(len(contract.domain)) if axis not in contract.reduced]
    lanes, vectors = machine.vector_bytes // BYTES[output.buffer.dtype], machine.registers // 8
    products = []
    for broadcast, loaded in ((left, right), (right, left)):
        rows = [axis for axis in kept if loaded.strides[axis] == 0] or [len(domain) - 1]
        rows.sort(key=lambda axis: min(estimate(domain[axis]), 16))
        depth = sorted(contract.reduced, key=lambda axis: min(estimate(domain[axis]), 8))
        for column in (axis for axis in kept if broadcast.strides[axis] == 0 and axis not in rows):
            height = estimate(domain[rows[-1]])
            # With few rows the tile is wider, so that there are still enough independent sums.
            tile = (1, 8) if height <= 1 else (3, 4) if height <= 3 else (6, vectors)
            if height >= 8 and isinstance(width := domain[column], int) and width <= lanes:
                tile = (8, vectors)
            shape = TileShape(*tile, lanes, lanes * vectors)
            outer = [axis for axis in kept if axis not in (*rows, column)]
            products.append(
                Product(
                    domain,
                    broadcast,
                    loaded,
                    output,
                    outer,
                    rows,
                    column,
                    depth,
                    shape,
                    int(contract.accumulate),
                )
            )
    return products


def cost(plan: Product, is_invariant: bool, estimate: Estimate) -> float:
    """Roughly the instructions that it takes, counting a cycle as three."""
    rows, columns, depth = (
        max(1, estimate(plan.size(axes))) for axes in (plan.rows[-1:], [plan.column], plan.depth)
    )
    vectors = -(-columns // plan.shape.lanes)
    sums = min(rows, plan.shape.height) * min(vectors, plan.shape.vectors)
    tiles = estimate(plan.size([*plan.outer, *plan.rows])) * vectors / sums
    total = tiles * (1.5 * depth * max(sums, INDEPENDENT_SUMS) + TILE_START + 2 * sums)
    if plan.right.strides[plan.column] != 1 and not is_invariant:
        total += _transposing(plan, plan.right_axes, estimate)
    if plan.output.strides[plan.column] != 1:
        total += 1.25 * _transposing(plan, plan.output_axes, estimate)
    return total


def _transposing(plan: Product, axes: list[int], estimate: Estimate) -> float:
    in_squares = sum(estimate(plan.domain[axis]) >= 2 * plan.shape.lanes for axis in axes) >= 2
    return (1.5 if in_squares else 3) * estimate(plan.size(axes)) + TILE_START


def wants_packing(plan: Product, is_invariant: bool, estimate: Estimate) -> bool:
    if plan.right.strides[plan.column] != 1:
        return True
    spread = abs(estimate(plan.right.strides[plan.depth[-1]])) > 2 * plan.shape.panel
    large = estimate(plan.size([plan.column, *plan.depth])) > 4096
    return spread and large and (is_invariant or estimate(plan.size(plan.rows)) >= ROWS_THAT_REPAY_PACKING)


def packed(plan: Product, private: bool) -> tuple[Product, list[Map]]:
    """The product on a copy of its right operand in panels, and the maps that make the copy."""
    panel, columns = plan.shape.panel, plan.domain[plan.column]
    axes = [axis for axis in plan.right_axes if plan.domain[axis] != 1 or axis == plan.column]
    axes = axes if plan.column in axes else [*axes, plan.column]
    position = axes.index(plan.column)
    lengths = [plan.domain[axis] for axis in axes]
    lengths[position] = ceiling(upper_bound(columns), panel)
    copy = allocate(plan.right.buffer.dtype, (*lengths, panel), private)
    source = plan.right.along([*axes, plan.column])
    source = _with_stride(source, position, source.strides[position] * panel)
    # The copy follows the source's memory, which is further from the core.
    order = [*range(len(axes) + 1)]
    if plan.right.strides[plan.column] == 1:
        order.insert(-1, order.pop(position))
    whole, maps = quotient(columns, panel), []
    for first, count, width in ((0, whole, panel), (whole, 1, remainder(columns, panel))):
        lengths[position] = count
        if 0 not in (count, width):
            store = Store(copy.moved(position, first), load(source.moved(position, first)))
            maps.append(reordered(Map((*lengths, width), [store]), order))
    strides = tuple(copy.strides[axes.index(axis)] if axis in axes else 0 for axis in range(len(plan.domain)))
    return replace(plan, right=copy._replace(strides=strides), is_panelled=True), maps


def with_left_gathered(plan: Product, estimate: Estimate) -> tuple[Map, Contract] | None:
    """A copy that makes one long sum of short ones, as over a part's rows at each step, and its product."""
    axes = [*plan.depth, *plan.rows]
    short = len(plan.depth) > 1 and estimate(plan.domain[plan.depth[-1]]) <= LONGEST_SHORT_DEPTH
    wide = estimate(plan.domain[plan.column]) >= 4 * plan.shape.panel
    if plan.outer or not (short and wide) or plan.left.strides[plan.rows[-1]] != 1:
        return None
    copy = allocate(plan.left.buffer.dtype, tuple(plan.domain[axis] for axis in axes), private=True)
    left = over(copy, axes, len(plan.domain))
    whole = Contract(plan.domain, left, plan.right, plan.output, tuple(plan.depth), plan.accumulate == 1)
    merged = simplified_contract(whole)
    if len(merged.reduced) > 1:
        return None
    return Map(tuple(plan.domain[axis] for axis in axes), [Store(copy, load(plan.left.along(axes)))]), merged


class Blocking:
    """Makes the loops around a product's tiles. `schedule` turns each packing map into statements."""

    def __init__(self, estimate: Estimate, private: bool, schedule: Callable[[Map], list[Statement]]) -> None:
        self.estimate, self.private, self.schedule = estimate, private, schedule

    def statements(self, plan: Product) -> list[Statement]:
        for axis in plan.outer:
            if plan.domain[axis] != 1:
                return self._each_block(plan, axis, 1, self.statements)
        packs = not plan.is_panelled and wants_packing(plan, False, self.estimate)
        columns = upper_bound(plan.domain[plan.column])
        if (
            packs
            and (not isinstance(columns, int) or columns > COLUMN_BLOCK)
            and self.estimate(columns) > COLUMN_BLOCK
        ):
            return self._each_block(plan, plan.column, COLUMN_BLOCK, lambda part: self._by_depth(part, packs))
        return self._by_depth(plan, packs)

    def _each_block(
        self, plan: Product, axis: int, block: Length, body: Callable[[Product], list[Statement]]
    ) -> list[Statement]:
        counter = new_counter()
        count, start, extent = blocks_of(plan.domain[axis], block, counter)
        is_even = block == 1 or (isinstance(block, int) and count * block == plan.domain[axis])
        part = plan.narrowed(axis, start, block if is_even else extent)
        if axis in plan.depth and plan.accumulate != 1:
            part.accumulate = plan.accumulate + counter.length
        return [Blocks(counter, count, body(part))]

    def _by_depth(self, plan: Product, packs: bool) -> list[Statement]:
        depth = plan.size(plan.depth)
        # A sum of unknown length is blocked too, which also keeps it accurate.
        is_short = self.estimate(depth) <= LONGEST_UNBLOCKED_DEPTH and (
            isinstance(depth, int) or bool(depth.counters)
        )
        if is_short or (
            self.estimate(plan.size(plan.rows)) <= plan.shape.height
            and isinstance(depth, int)
            and depth <= 4096
        ):
            return self._by_rows(plan, packs)
        axis, *inner = (axis for axis in plan.depth if plan.domain[axis] != 1)
        if self.estimate(plan.size(inner)) > LONGEST_UNBLOCKED_DEPTH:
            blocks = self._each_block(plan, axis, 1, lambda part: self._by_depth(part, packs))
        else:
            length, block = (
                plan.domain[axis],
                maximum(1, quotient(DEPTH_BLOCK, maximum(1, upper_bound(plan.size(inner))))),
            )
            if isinstance(length, int) and isinstance(block, int):
                block = -(-length // max(1, round(length / block)))
            blocks = self._each_block(plan, axis, block, lambda part: self._by_rows(part, packs))
        return self._zeros_if_empty(plan, axis) + blocks

    def _zeros_if_empty(self, plan: Product, axis: int) -> list[Statement]:
        """With nothing to sum, no block runs, so a product of no depth writes the zeros."""
        if isinstance(plan.domain[axis], int) or plan.accumulate == 1:
            return []
        empty = plan.narrowed(axis, 0, 0)
        return [Blocks(new_counter(), maximum(0, 1 - plan.domain[axis]), [_tiles(empty)])]

    def _by_rows(self, plan: Product, packs: bool) -> list[Statement]:
        statements: list[Statement] = []
        if packs:
            plan, maps = packed(plan, self.private)
            statements = [statement for copy in maps for statement in self.schedule(copy)]
        axis, *inner = plan.rows
        if self.estimate(plan.size(plan.rows)) <= 2 * ROW_BLOCK:
            return [*statements, _tiles(plan)]
        block = max(1, ROW_BLOCK // prod(max(1, self.estimate(plan.domain[other])) for other in inner))
        return statements + self._each_block(plan, axis, block, lambda part: [_tiles(part)])


def _tiles(plan: Product) -> Tiles:
    depth = [axis for axis in plan.depth if plan.domain[axis] != 1] or plan.depth[:1]
    axes = [*plan.rows, plan.column, *depth]
    right = plan.right if plan.is_panelled else _with_stride(plan.right, plan.column, plan.shape.panel)
    left, right, output = (view.along(axes) for view in (plan.left, right, plan.output))
    return Tiles(
        tuple(plan.domain[axis] for axis in axes),
        left,
        right,
        output,
        len(depth),
        plan.accumulate,
        plan.shape,
    )
