"""Working on the pieces of a concatenation instead of joining them: stencils, and states that are stacked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from labgraph.compile import arithmetic, loops, views
from labgraph.compile.rebuild import Retimer, remake, replace
from labgraph.compile.target import Target
from labgraph.compile.values import Value, context, in_order

# Each piece has its own copy of the code that works on it.
MOST_PIECES = 9
LONGEST_SPLIT_STATE = 6
COMBINING_FUNCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def work_on_pieces(roots: Sequence[Value], target: Target) -> list[Value]:
    """Inside loops, applies elementwise work to each piece, with a carry for each column of a state."""
    roots = _distribute(roots)
    while replacements := _split_carries(roots):
        roots = _distribute(replace(roots, replacements))
    return list(roots)


def _distribute(roots: Sequence[Value]) -> list[Value]:
    order = in_order(roots)
    # A concatenation that a product or a view reads is joined anyway.
    joined = {a for v in order if v.kind not in ("map", "reduce", "loop", "stack") for a in v.arguments}
    copies: dict[Value, Value] = {}
    for value in order:
        copy = remake(value, [copies[argument] for argument in value.arguments])
        context().node = value.node
        free = [copies[a] for a in value.arguments if a not in joined or _is_columns(copies[a])]
        pieced = {argument for argument in free if argument.kind == "concatenate" and argument.free}
        if copy.kind == "map" and not pieced.isdisjoint(copy.arguments):
            copy = _map_pieces(copy, pieced) or copy
        elif copy.kind == "reduce" and copy.arguments[0] in pieced:
            copy = _reduce_pieces(copy)
        copies[value] = copy
    return [copies[root] for root in roots]


def _is_columns(value: Value) -> bool:
    """Whether the value is a few pieces stacked along an axis."""
    if value.kind != "concatenate":
        return False
    length = value.shape[value.detail]
    return isinstance(length, int) and length <= LONGEST_SPLIT_STATE


def _cuts(value: Value, axis: int) -> list[object]:
    """Where the pieces of a value, and of its pieces, meet along an axis."""
    if value.kind != "concatenate":
        return []
    if value.detail == axis:
        return [*views.boundaries(value.arguments, axis)]
    return [cut for piece in value.arguments for cut in _cuts(piece, axis)]


def _block(value: Value, ranges: dict[int, tuple[int, int]]) -> Value:
    if value.kind == "concatenate" and value.detail in ranges:
        start, end = ranges[value.detail]
        rest = {axis: own for axis, own in ranges.items() if axis != value.detail}
        return _block(views.narrow(value, value.detail, start, end - start), rest)
    for axis, (start, end) in ranges.items():
        value = views.narrow(value, axis, start, end - start)
    return value


def _map_pieces(value: Value, operands: set[Value]) -> Value | None:
    grid: dict[int, list[int]] = {}
    count = 1
    for axis in range(value.rank):
        found = {cut for operand in operands for cut in _cuts(operand, axis)}
        cuts = sorted(cut for cut in found if isinstance(cut, int))
        if len(cuts) < len(found):
            return None
        if cuts:
            grid[axis] = [*range(cuts[-1] + 1)] if cuts[-1] <= LONGEST_SPLIT_STATE else cuts
            count *= len(grid[axis]) - 1

    def build(axes: Sequence[int], ranges: dict[int, tuple[int, int]]) -> Value:
        if axes:
            return views.concatenate(
                [build(axes[1:], ranges | {axes[0]: own}) for own in pairwise(grid[axes[0]])], axes[0]
            )
        blocks = [_block(argument, ranges) for argument in value.arguments]
        if (
            value.detail == "add"
            and arithmetic.is_gradient()
            and any(views.is_literal(block, 0) for block in blocks)
        ):
            return blocks[views.is_literal(blocks[0], 0)]
        return arithmetic.apply(value.detail, *blocks, dtype=value.dtype)

    return build(list(grid), {}) if grid and count <= MOST_PIECES else None


def _reduce_pieces(value: Value) -> Value:
    (joined,), (combine, axes) = value.arguments, value.detail
    if len(joined.arguments) > MOST_PIECES:
        return value
    parts = [arithmetic.reduce(combine, [piece], axes) for piece in joined.arguments]
    if joined.detail not in axes:
        return views.concatenate(parts, joined.detail - sum(axis < joined.detail for axis in axes))
    if value.dtype == "bool":
        return value
    return reduce(lambda first, second: arithmetic.apply(COMBINING_FUNCTIONS[combine], first, second), parts)


def _split_carries(roots: Sequence[Value]) -> dict[Value, Value]:
    """The results of the first loop with a stacked state, from a loop with a carry for each column."""
    for loop, emissions in loops.emissions_by_loop(roots).items():
        axes = [following.detail if _is_columns(following) else None for following in loops.nexts_of(loop)]
        if any(axis is not None for axis in axes):
            return _split(loop, emissions, axes)
    return {}


def _split(loop: Value, emissions: Sequence[Value], axes: Sequence[int | None]) -> dict[Value, Value]:
    def columns(value: Value, axis: int | None) -> list[Value]:
        if axis is None:
            return [value]
        return [
            views.element(value, index, axis)
            for index in range(context().assumptions.value(value.shape[axis]))
        ]

    def joined(parts: Sequence[Value], old: Value, axis: int | None) -> Value:
        if axis is None:
            return parts[0]
        return views.concatenate(
            [views.unsqueeze(part, views.replaced(old.shape, axis, 1)) for part in parts], axis
        )

    counter, olds = loop.detail.counter, loops.carries_of(loop)
    initials: list[Value] = []
    positions: list[range] = []
    for initial, axis in zip(loops.initials_of(loop), axes, strict=True):
        own = columns(initial, axis)
        positions.append(range(len(initials), len(initials) + len(own)))
        initials += own
    carries = [loops.carry(counter, position, v.shape, v.dtype) for position, v in enumerate(initials)]
    given = {
        old: joined([carries[p] for p in own], old, axis)
        for old, own, axis in zip(olds, positions, axes, strict=True)
    }
    copy = Retimer(counter, counter.length, given)
    nexts = [
        part for v, axis in zip(loops.nexts_of(loop), axes, strict=True) for part in columns(copy(v), axis)
    ]
    wider = loops.loop(loop.detail, initials, nexts, [copy(value) for value in loops.until_of(loop)])
    return {
        emission: joined(
            [loops.final(wider, p) for p in positions[emission.detail]], emission, axes[emission.detail]
        )
        if emission.kind == "final"
        else remake(emission, [wider, copy(emission.arguments[1])])
        for emission in emissions
    }
