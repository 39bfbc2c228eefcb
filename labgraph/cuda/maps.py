"""A map as CUDA C: elementwise stores, reductions in a fixed order, and scatters with one owner each."""

from __future__ import annotations

from collections.abc import Mapping

from labgraph.compile.arithmetic import identity_of
from labgraph.compile.lengths import Length, ceiling, product
from labgraph.compile.program import Map, Store
from labgraph.compile.values import estimate
from labgraph.cuda.expressions import BYTES, IN_MEMORY, IN_REGISTER, call, combine, literal
from labgraph.cuda.layouts import BUSY_THREADS, Layout, Walk, by_closeness, is_product, power_of_two
from labgraph.cuda.residence import Resident
from labgraph.cuda.statements import BLOCK, WARP, elements, never_above
from labgraph.cuda.text import Indices, Text
from labgraph.graph.scalar import Scalar

# A thread that may add more float32 terms than this adds them in float64.
LONGEST_SHORT_SUM = 256
# The start of shared memory, where the warps of a block exchange their totals.
EXCHANGE_BYTES = 8 * BLOCK
TERMS_OF_AN_OWNER = 8
FIBONACCI_HASH = 2654435761


def write(text: Text, store: Store, indices: Indices, value: str, extra: str | None = None) -> None:
    """Store a value, combined with what is there if the store accumulates."""
    element, dtype = text.element(store.view, indices, extra), store.value.dtype
    if store.accumulate:
        value = combine(store.combine, dtype, text.define(IN_REGISTER[dtype], "old", element), value)
    text.line(f"{element} = {value};")


def _extra(store: Store, names: Mapping[Scalar, str]) -> str | None:
    return None if store.extra is None else names[store.extra]


def exchanges(layout: Layout) -> bool:
    """Whether the lanes of an output meet in shared memory."""
    return layout.lanes > WARP or (layout.lanes > 1 and not layout.adjacent)


def emit_map(text: Text, layout: Layout, residents: Mapping[Scalar, Resident]) -> Length:
    """Write a map whose stores never meet except in reductions. Returns the blocks that it could use."""
    statement = layout.statement
    walk = Walk(text, layout, unrolled=bool(residents))
    reductions = [store for store in statement.stores if store.reduced]
    dtypes = [_total_dtype(layout, store) for store in reductions]
    with text.block(), walk.rounds() as output:
        totals = [text.name("total") for _ in reductions]
        for store, dtype, total in zip(reductions, dtypes, totals, strict=True):
            identity = literal(identity_of(str(store.combine), dtype), dtype)
            text.line(f"{IN_REGISTER[dtype]} {total} = {identity};")
        with walk.turns(output) as indices:
            given = {load: resident.read(text, walk.slot, indices) for load, resident in residents.items()}
            names = text.scalars(statement, indices, given)
            for store in statement.stores:
                if not store.reduced:
                    write(text, store, indices, names[store.value], _extra(store, names))
            for store, dtype, total in zip(reductions, dtypes, totals, strict=True):
                if is_product(statement):
                    step = call("fma", dtype, [*(names[factor] for factor in store.value.operands), total])
                else:
                    step = combine(store.combine, dtype, total, names[store.value])
                text.line(f"{total} = {step};")
        for store, dtype, total in zip(reductions, dtypes, totals, strict=True):
            _gather_lanes(walk, store, dtype, total)
        if reductions:
            with text.when(walk.active, f"{walk.lane} == 0" if layout.lanes > 1 else None):
                indices = text.indices(output, statement.domain, layout.kept)
                for store, total in zip(reductions, totals, strict=True):
                    write(text, store, indices, total)
    return ceiling(layout.outputs, layout.groups)


def _total_dtype(layout: Layout, store: Store) -> str:
    if store.combine != "sum" or store.value.dtype != "float32":
        return store.value.dtype
    longest = LONGEST_SHORT_SUM * layout.lanes
    is_short = (
        estimate(layout.terms) <= 4 * longest
        if is_product(layout.statement)
        else never_above(layout.terms, longest)
    )
    return "float32" if is_short else "float64"


def _gather_lanes(walk: Walk, store: Store, dtype: str, total: str) -> None:
    """Leave the combination of an output's lanes in the total of the first."""
    text, layout, type = walk.text, walk.layout, IN_REGISTER[dtype]

    def add(term: str) -> None:
        text.line(f"{total} = {combine(store.combine, dtype, total, text.define(type, 'other', term))};")

    shuffled = min(layout.lanes, WARP) if layout.adjacent else 1
    for power in range(shuffled.bit_length() - 1):
        add(
            f"__shfl_xor_sync(0xffffffffu, {total if BYTES[dtype] >= 4 else f'int32({total})'}, {1 << power})"
        )
    if not exchanges(layout):
        return
    exchange = f"(({IN_MEMORY[dtype]}*)shared_memory)"
    text.line(f"{exchange}[thread] = {total};")
    text.barrier()
    with text.when(f"{walk.lane} == 0"), text.counting("peer", layout.lanes // shuffled - 1) as peer:
        add(f"{exchange}[thread + ({peer} + 1) * {WARP if layout.adjacent else layout.groups}]")
    text.barrier()


def emit_scatter(text: Text, statement: Map) -> Length:
    """Write a map whose stores may meet. Returns the blocks that it could use.

    Several threads read through the same indices, and each makes only the stores whose address hashes
    to it. So an element has one writer, who goes in order, and no atomic addition makes results vary.
    """
    (store,) = statement.stores
    domain, ordered = statement.domain, list(statement.ordered)
    free = [axis for axis in by_closeness(range(len(domain)), [store.view]) if axis not in ordered]
    width, terms = (max(1, estimate(elements(statement, axes))) for axes in (free, ordered))
    threads = BUSY_THREADS if text.spans_grid else text.team
    owners = power_of_two(min(threads // width, terms // TERMS_OF_AN_OWNER))
    owned = Map((*domain, owners), statement.stores)
    layout = Layout(owned, text.team, [len(domain), *free], ordered, 1, True)
    walk = Walk(text, layout)
    with text.block(), walk.rounds() as output, walk.turns(output) as indices:
        owner = indices.pop(len(domain))
        names = text.scalars(statement, indices, {})
        extra = _extra(store, names)
        moving = text.position(0, store.view.strides, {axis: indices[axis] for axis in ordered})
        hashed = f"uint32({moving} + {extra or 0}) * {FIBONACCI_HASH}u >> {33 - owners.bit_length()}"
        with text.when(f"({hashed}) == {owner}" if owners > 1 else None):
            write(text, store, indices, names[store.value], extra)
    return ceiling(product(domain[axis] for axis in free) * owners, text.team)
