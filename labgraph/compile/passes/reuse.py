"""Choosing what a backward loop reads from the forward one, instead of computing it again."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from labgraph.compile import arithmetic, loops, views
from labgraph.compile.lengths import Length, counters_in
from labgraph.compile.passes.minimum_cut import minimum_cut
from labgraph.compile.rebuild import Retimer, replace
from labgraph.compile.target import Target
from labgraph.compile.values import VIRTUAL, Value
from labgraph.graph.postorder import postorder
from labgraph.graph.scalar import Scalar, in_order

# A formula with more instructions than this costs more than a round trip through memory.
DEAREST_TO_RECOMPUTE = 80


def reuse_forward_values(roots: Sequence[Value], target: Target) -> list[Value]:
    """Stores the fewest elements from which the rest of the forward step follows by cheap work."""
    emissions = loops.emissions_by_loop(roots)
    replacements: dict[Value, Value] = {}
    for loop, own in emissions.items():
        results = loops.step_results(loop, own)
        if (link := _forward_loop(loop, loops.inside(loop.detail.counter, results))) is not None:
            forward, shift = link
            replacements |= _reuse(own, loop, forward, emissions[forward], shift)
    return replace(roots, replacements)


def _read_at(value: Value, loop: Value) -> Length | None:
    """If the value is part of one row of another loop's stack: how far that row is from the counter."""
    counter = loop.detail.counter
    if value.kind != "view" or value.base.kind != "stack" or counter in value.base.free:
        return None
    shift = value.detail[0].offset - counter.length
    others = [entry.offset for entry in value.detail[1:]]
    return None if value.detail[0].axes or counters_in([shift, *others]) else shift


def _forward_loop(loop: Value, body: Sequence[Value]) -> tuple[Value, Length] | None:
    for value in body:
        if (shift := _read_at(value, loop)) is not None and value.base.arguments[1].kind == "carry":
            return value.base.arguments[0], shift
    return None


def _reuse(
    own: Sequence[Value], loop: Value, forward: Value, emissions: Sequence[Value], shift: Length
) -> dict[Value, Value]:
    counter, forward_counter = loop.detail.counter, forward.detail.counter
    results, scope = loops.step_results(loop, own), loops.around(own) | {counter}
    computed = set(loops.inside(forward_counter, loops.step_results(forward, emissions)))
    translate = Retimer(counter, forward_counter.length - shift, {})
    twins: dict[Value, Value] = {}
    for value in loops.inside(counter, results):
        if _read_at(value, loop) == shift and value.base.arguments[0] is forward:
            twins[value] = views.view(value.base.arguments[1], value.detail[1:], value.shape)
        elif value.kind != "carry" and all(a in twins or counter not in a.free for a in value.arguments):
            twin = translate.copy(value, [twins.get(a, a) for a in value.arguments])
            if twin in computed or twin.kind in VIRTUAL:
                twins[value] = twin
    # The parts of an inner loop exist only while it runs.
    whole = {v for v in twins if v.free <= scope and v.kind not in ("loop", "branch")}
    reached = postorder(results, lambda v: v.arguments if counter in v.free and v not in whole else ())
    frontier = [value for value in reached if value in whole]

    def sources(value: Value) -> list[Value]:
        return [a for a in value.arguments if forward_counter in a.free] if _is_cheap(value) else []

    def cost(value: Value) -> int | None:
        return None if value.kind in VIRTUAL else value.size

    needed = [twins[value] for value in frontier]
    graph = {value: sources(value) for value in postorder(needed, sources)}
    stored = minimum_cut(graph, [value for value in graph if not _is_cheap(value)], needed, cost)
    position = counter.length + shift
    back = Retimer(
        forward_counter, position, {v: views.element(loops.stack(forward, v), position) for v in stored}
    )
    copies = {value: back(twins[value]) for value in frontier}
    return {old: new for old, new in copies.items() if new is not old}


def _is_cheap(value: Value) -> bool:
    if value.kind == "map":
        dtypes = tuple(argument.dtype for argument in value.arguments)
        return _instructions(value.detail, value.dtype, dtypes) <= DEAREST_TO_RECOMPUTE
    return value.kind in (*VIRTUAL, "reshape", "concatenate", "gather")


@cache
def _instructions(function: str, dtype: str, operands: tuple[str, ...]) -> int:
    result = arithmetic.formula(function, dtype, [Scalar("load", operand) for operand in operands])
    return sum(
        DEAREST_TO_RECOMPUTE if s.primitive == "call" else bool(s.operands) for s in in_order([result])
    )
