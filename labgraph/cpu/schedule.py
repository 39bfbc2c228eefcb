"""From the shared loop program to the CPU's: nests and tiles, shared between threads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from labgraph.compile.assumptions import THREADS
from labgraph.compile.domains import (
    kept_axes,
    narrowed,
    over,
    partial_reduction,
    simplified_contract,
    simplified_map,
)
from labgraph.compile.lengths import (
    Length,
    blocks_of,
    ceiling,
    counters_in,
    maximum,
    product,
    substitute,
    upper_bound,
)
from labgraph.compile.program import (
    Buffer,
    Contract,
    If,
    Loop,
    Map,
    Split,
    Statement,
    Store,
    View,
    allocate,
    load,
    walk,
    work,
)
from labgraph.compile.values import estimate, new_counter
from labgraph.cpu import products
from labgraph.cpu.machine import Machine
from labgraph.cpu.nests import Nest, best_axis, make_nest
from labgraph.cpu.partition import SMALL_WEIGHT, SMALLEST_PART, block_size, part_count
from labgraph.cpu.products import Product
from labgraph.cpu.transposes import as_transpose

# No more rows than this are added into one float before they meet the other parts' totals.
ROWS_IN_A_SUM = 1024
# Work this many times smaller than the program's stays so when the lengths grow.
NEGLIGIBLE = 64
LARGEST_CACHED_SEQUENCE = 1 << 17
# A right operand of at most so many elements is packed whole, once for all the products that read it.
LARGEST_SHARED_PACKING = 1 << 17
CACHE_LINE_ELEMENTS = 32
# What fetching a weight costs, in multiplications. With few rows, that is most of a product's time.
WEIGHT_READ = 4


@dataclass
class Surrounding:
    """A loop or split around the statement at hand. Packing that it does not affect goes `before` it."""

    statement: Loop | Split
    written: set[Buffer]
    before: list[Statement] = field(default_factory=list)
    packed: dict[tuple[object, ...], View] = field(default_factory=dict)


class Scheduler:
    """Rewrites one body. Work may leave the loops `around` it. `total` is the program's typical work."""

    def __init__(
        self, machine: Machine, total: int, around: Sequence[Surrounding] = (), private: bool = False
    ) -> None:
        self.machine, self.total, self.around, self.private = machine, total, around, private
        self._packed: dict[tuple[object, ...], View] = {}

    def _inner(self, around: Sequence[Surrounding], private: bool) -> Scheduler:
        return Scheduler(self.machine, self.total, around, private)

    def body(self, statements: Sequence[Statement]) -> list[Statement]:
        result: list[Statement] = []
        for statement in statements:
            if self._packed:
                stale = {view.buffer for inner in walk([statement]) for view in inner.writes()}
                self._packed = {key: view for key, view in self._packed.items() if key[0] not in stale}
            if isinstance(statement, Map):
                result += map(self._fetching_ahead, self.map(statement))
            elif isinstance(statement, Contract):
                made = self._contract(simplified_contract(statement))
                for part in walk(made):
                    part.nodes = statement.nodes
                result += made
            elif isinstance(statement, If):
                inner = self._inner((), self.private)
                result.append(
                    replace(
                        statement, then=inner.body(statement.then), otherwise=inner.body(statement.otherwise)
                    )
                )
            elif isinstance(statement, Loop | Split):
                written = {view.buffer for inner in walk(statement.body) for view in inner.writes()}
                own = Surrounding(statement, written)
                body = self._inner([*self.around, own], self.private or isinstance(statement, Split)).body(
                    statement.body
                )
                result += [*own.before, replace(statement, body=body)]
        return result

    def _fetching_ahead(self, statement: Statement) -> Statement:
        """A step's kernel fetches the next step's part of each sequence that the caches cannot hold."""
        loop = self.around[-1].statement if self.around else None
        if isinstance(statement, Nest) and statement.lanes > 1 and isinstance(loop, Loop):
            following = {loop.counter: loop.counter.length + (-1 if loop.reverse else 1)}
            for view in (*statement.reads(), *statement.writes()):
                distance = substitute(view.offset, following) - view.offset
                is_far = distance != 0 and estimate(view.buffer.size) > LARGEST_CACHED_SEQUENCE
                if is_far and view.strides[-1] == 1 and loop.counter not in counters_in([distance]):
                    statement.ahead[view] = distance
        return statement

    def _shares(self, amount: Length, in_a_step: int) -> bool:
        """Whether work is large enough to share out, or outside loops could turn out to be.

        In a step it must be so many parts' worth, since its operands then move between the cores' caches.
        """
        if self.private or self.around:
            return not self.private and estimate(amount) >= in_a_step * SMALLEST_PART
        unknown = not isinstance(amount, int) and estimate(amount) >= self.total / NEGLIGIBLE
        return unknown or estimate(amount) >= 2 * SMALLEST_PART

    def _nest(self, statement: Map) -> list[Statement]:
        statement = simplified_map(statement)
        if (found := as_transpose(statement, self.machine, estimate)) is None:
            return make_nest(statement, self.machine, estimate)
        squares, edges = found
        return [
            squares,
            *(nest for edge in edges for nest in make_nest(simplified_map(edge), self.machine, estimate)),
        ]

    def map(self, statement: Map) -> list[Statement]:
        statement = simplified_map(statement)
        free = [axis for axis in range(len(statement.domain)) if axis not in statement.ordered]
        amount = work(statement)
        if not free or not self._shares(amount, in_a_step=8):
            return self._nest(statement)
        axis = max(free, key=lambda axis: min(estimate(statement.domain[axis]), 4 * estimate(THREADS.length)))
        length, parts = statement.domain[axis], part_count(amount)
        is_last = axis == len(statement.domain) - 1
        if not is_last and any(axis in store.reduced for store in statement.stores):
            parts = maximum(parts, ceiling(upper_bound(length), ROWS_IN_A_SUM))
        counter = new_counter()
        count, start, extent = blocks_of(
            length, block_size(upper_bound(length), parts, CACHE_LINE_ELEMENTS if is_last else 1), counter
        )
        part, gathering = narrowed(statement, axis, start, extent), []
        for position, store in enumerate(statement.stores):
            if axis in store.reduced:
                kept = kept_axes(statement, store)
                own, gather = partial_reduction(store, statement.domain, kept, count, counter.length)
                part.stores[position] = part.stores[position]._replace(view=own, accumulate=False)
                gathering += self._nest(replace(gather, nodes=statement.nodes))
        return [
            Split(counter, count, self._nest(part), nodes=statement.nodes),
            *gathering,
        ]

    def _home_of_packing(self, plan: Product) -> int | None:
        """How far out the right operand stays the same, if that is outside a loop."""
        lengths = [plan.right.offset, *plan.right.strides, *(plan.domain[axis] for axis in plan.right_axes)]
        counters, depth = counters_in(lengths), len(self.around)
        while depth and not (
            self.around[depth - 1].statement.counter in counters
            or plan.right.buffer in self.around[depth - 1].written
        ):
            depth -= 1
        return depth if any(isinstance(own.statement, Loop) for own in self.around[depth:]) else None

    def _contract(self, contract: Contract) -> list[Statement]:
        def price(plan: Product) -> float:
            return products.cost(plan, self._home_of_packing(plan) is not None, estimate)

        as_map = simplified_map(contract.as_map())
        plan = min(
            products.orientations(contract, self.machine, estimate) if contract.reduced else (),
            key=price,
            default=None,
        )
        if plan is None or best_axis(as_map, self.machine, estimate)[0] < price(plan):
            return self.map(as_map)
        if self.private and (gathered := products.with_left_gathered(plan, estimate)) is not None:
            copy, merged = gathered
            return self._nest(copy) + self._contract(merged)
        depth, before = self._home_of_packing(plan), list[Statement]()
        if depth is not None and products.wants_packing(plan, True, estimate):
            home = self.around[depth]
            private = any(isinstance(own.statement, Split) for own in self.around[:depth])
            plan = self._inner(self.around[:depth], private)._pack(plan, home.packed, home.before)
        elif self.private and products.wants_packing(plan, False, estimate) and self._fits_whole(plan):
            plan = self._pack(plan, self._packed, before)
        return before + self._shared_out(plan)

    def _fits_whole(self, plan: Product) -> bool:
        return not plan.outer and estimate(plan.size(plan.right_axes)) <= LARGEST_SHARED_PACKING

    def _pack(
        self, plan: Product, done: dict[tuple[object, ...], View], statements: list[Statement]
    ) -> Product:
        """The product on a packed operand. The packing joins the statements, unless it is `done`."""
        result, maps = products.packed(plan, self.private)
        key = (plan.right.buffer, *((copy.domain, *copy.reads()) for copy in maps))
        if key not in done:
            done[key] = result.right
            statements += [statement for copy in maps for statement in self.map(copy)]
        return replace(result, right=result.right._replace(buffer=done[key].buffer))

    def _shared_out(self, plan: Product) -> list[Statement]:
        amount = upper_bound(product(plan.domain) + WEIGHT_READ * plan.size(plan.right_axes))
        if not self._shares(amount, in_a_step=3):
            return self._serial(plan, self.private)
        axis, counter = _axis_to_share(plan), new_counter()
        length = plan.domain[axis]
        multiple = plan.shape.width if axis == plan.column else 2 if axis == plan.rows[-1] else 1
        count, start, extent = blocks_of(
            length, block_size(upper_bound(length), part_count(amount), multiple), counter
        )
        part, gathering = plan.narrowed(axis, start, extent), []
        if axis in plan.depth:
            store = Store(plan.output, load(plan.output), "sum", (), plan.accumulate == 1)
            part.output, gather = partial_reduction(
                store, plan.domain, plan.output_axes, count, counter.length
            )
            part.accumulate, gathering = 0, self._nest(gather)
        return [Split(counter, count, self._serial(part, True)), *gathering]

    def _serial(self, plan: Product, private: bool) -> list[Statement]:
        blocking = products.Blocking(estimate, private, self._nest)
        if plan.output.strides[plan.column] == 1:
            return blocking.statements(plan)
        axes = plan.output_axes
        sums = allocate(plan.output.buffer.dtype, tuple(plan.domain[axis] for axis in axes), private)
        accumulate = plan.accumulate == 1
        store = Store(plan.output.along(axes), load(sums), "sum" if accumulate else None, (), accumulate)
        statements = blocking.statements(
            replace(plan, output=over(sums, axes, len(plan.domain)), accumulate=0)
        )
        return statements + self._nest(Map(tuple(plan.domain[axis] for axis in axes), [store]))


def _axis_to_share(plan: Product) -> int:
    """The axis whose parts have the least in common."""
    enough = 2 * estimate(THREADS.length)

    def first_long(axes: Sequence[int]) -> int:
        return max(axes, key=lambda axis: min(estimate(plan.domain[axis]), enough))

    if plan.outer and estimate(plan.domain[first_long(plan.outer)]) >= enough:
        return first_long(plan.outer)
    rows, columns, depth = (estimate(plan.size(axes)) for axes in (plan.rows, [plan.column], plan.depth))
    if depth > 4 * max(rows, columns):
        return first_long(plan.depth)
    if rows >= 24 and estimate(plan.size(plan.right_axes)) <= SMALL_WEIGHT:
        return first_long(plan.rows)
    return plan.column if columns >= rows and columns > plan.shape.width else first_long(plan.rows)
