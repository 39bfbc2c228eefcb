"""Turning what is accumulated or picked from a loop into running totals, and dropping dead carries."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.compile import arithmetic, loops, views
from labgraph.compile.lengths import counters_in
from labgraph.compile.rebuild import Retimer, remake, replace, rewrite
from labgraph.compile.target import Target
from labgraph.compile.values import Value
from labgraph.graph.postorder import postorder


def form_totals(roots: Sequence[Value], target: Target) -> list[Value]:
    """Needs no stack for `states[-1]` or `losses.sum()`, and gives each term of a sum a total of its own."""
    return rewrite(roots, _rule)


def _rule(value: Value) -> Value:
    if value.kind == "view" and value.base.kind == "stack":
        return _last_step(value)
    if value.kind == "reduce" and value.arguments[0].kind == "stack" and 0 in value.detail.axes:
        loop, term = value.arguments[0].arguments
        if not loops.until_of(loop):
            combine, axes = value.detail
            return _total(loop, arithmetic.reduce(combine, [term], [axis - 1 for axis in axes[1:]]), combine)
    if value.kind == "total" and value.detail != "last":
        return _total(value.arguments[0], value.arguments[1], value.detail)
    if value.kind == "final":
        return _accumulator(value)
    return value


def _last_step(value: Value) -> Value:
    loop, term = value.base.arguments
    header, time = loop.detail, value.detail[0]
    if time.axes or time.offset != (0 if header.reverse else header.steps - 1) or loops.until_of(loop):
        return value
    nexts = loops.nexts_of(loop)
    last = (
        _accumulator(loops.final(loop, nexts.index(term)))
        if term in nexts
        else loops.total(loop, term, "last")
    )
    return views.view(last, value.detail[1:], value.shape)


def _accumulator(final: Value) -> Value:
    """A carry that only adds up the steps is a total, which neither orders them nor couples batch rows."""
    loop = final.arguments[0]
    carry, following = loops.carries_of(loop)[final.detail], loops.nexts_of(loop)[final.detail]
    terms = arithmetic.summands(following)
    if carry not in terms or loops.until_of(loop):
        return final
    term = terms[terms[0] is carry]
    others = [value for position, value in enumerate(loops.nexts_of(loop)) if position != final.detail]
    # Only a summary of larger states that starts at zero is reordered, as any reduction may be.
    is_summary = views.is_literal(loop.arguments[final.detail], 0) and any(
        v.rank > carry.rank for v in others
    )
    if not is_summary or carry in loops.inside(loop.detail.counter, [term, *others]):
        return final
    return _total(loop, term, "sum")


def _total(loop: Value, term: Value, combine: str) -> Value:
    """The total of a term, with all that commutes with it moved out of the loop."""
    counter = loop.detail.counter

    def parts(value: Value) -> Sequence[Value]:
        if counter not in value.free:
            return ()
        if value.kind == "view":
            fixed = counter not in counters_in(entry.offset for entry in value.detail)
            return value.arguments if fixed and value.size >= value.base.size else ()
        if value.kind in ("reshape", "concatenate"):
            return value.arguments
        terms = arithmetic.summands(value) if combine == "sum" else ()
        return terms if any(map(_accumulates_in_place, terms)) else ()

    totals: dict[Value, Value] = {}
    for value in postorder([term], parts):
        if not (own := [totals[part] for part in parts(value)]):
            totals[value] = _plain_total(loop, value, combine)
        else:
            totals[value] = arithmetic.apply("add", *own) if value.kind == "map" else remake(value, own)
    return totals[term]


def _accumulates_in_place(value: Value) -> bool:
    value = value.base
    while terms := arithmetic.summands(value):
        value = terms[0].base
    kinds = ("contract", "reduce", "scatter", "concatenate")
    return value.kind in kinds or arithmetic.is_outer_product(value)


def _plain_total(loop: Value, term: Value, combine: str) -> Value:
    if combine == "sum" and views.is_literal(term, 0):
        return term
    if combine == "sum" and term.kind == "scatter" and term.detail.accumulate:
        base = term.arguments[0]
        if not views.is_literal(base, 0):
            alone = remake(term, [views.literal(0, base.dtype, base.shape), *term.arguments[1:]])
            return arithmetic.apply("add", _total(loop, base, combine), loops.total(loop, alone, combine))
    if term.kind == "reduce" and term.detail.combine == combine:
        operand, axes = term.arguments[0], term.detail.axes
        if axes[-1] == operand.rank - 1:
            # Adding across a vector is slow, so it is done once, after the loop.
            running = loops.total(loop, arithmetic.reduce(combine, [operand], axes[:-1]), combine)
            return arithmetic.reduce(combine, [running], [running.rank - 1])
    return loops.total(loop, term, combine)


def share_state_stacks(roots: Sequence[Value], target: Target) -> list[Value]:
    """The states before each step are the initial one and those after each step, if these are kept anyway."""
    replacements: dict[Value, Value] = {}
    for loop, emissions in loops.emissions_by_loop(roots).items():
        stacks = {e.arguments[1]: e for e in emissions if e.kind == "stack" and not loops.until_of(loop)}
        for carry, initial, following in zip(
            loops.carries_of(loop), loops.initials_of(loop), loops.nexts_of(loop), strict=True
        ):
            if carry in stacks and following in stacks and following.kind != "carry":
                pieces = [
                    views.spread(initial, range(1, initial.rank + 1), (1, *initial.shape)),
                    stacks[following],
                ]
                reverse, steps = loop.detail.reverse, loop.detail.steps
                joined = views.concatenate(pieces[::-1] if reverse else pieces, 0)
                replacements[stacks[carry]] = views.narrow(joined, 0, int(reverse), steps)
    return replace(roots, replacements)


def drop_dead_carries(roots: Sequence[Value], target: Target) -> list[Value]:
    """Removes the carries that no result needs."""
    while replacements := _without_dead_carries(roots):
        roots = replace(roots, replacements)
    return list(roots)


def _live_positions(loop: Value, emissions: Sequence[Value]) -> list[int]:
    carries = loops.carries_of(loop)
    following = dict(zip(carries, loops.nexts_of(loop), strict=True))

    def sources(value: Value) -> Sequence[Value]:
        if value in following:
            return (following[value],)
        return value.arguments if loop.detail.counter in value.free else ()

    needed = [carries[e.detail] if e.kind == "final" else e.arguments[1] for e in emissions]
    reached = set(postorder([*loops.until_of(loop), *needed], sources))
    return [position for position, carry in enumerate(carries) if carry in reached]


def _without_dead_carries(roots: Sequence[Value]) -> dict[Value, Value]:
    replacements: dict[Value, Value] = {}
    for loop, emissions in reversed(loops.emissions_by_loop(roots).items()):
        counter, carries, nexts = loop.detail.counter, loops.carries_of(loop), loops.nexts_of(loop)
        live = _live_positions(loop, emissions)
        if len(live) == len(carries):
            continue
        renumbered = {
            carries[old]: loops.carry(counter, new, carries[old].shape, carries[old].dtype)
            for new, old in enumerate(live)
        }
        copy = Retimer(counter, counter.length, renumbered)
        initials, until = [loop.arguments[position] for position in live], [*map(copy, loops.until_of(loop))]
        slim = loops.loop(loop.detail, initials, [copy(nexts[position]) for position in live], until)
        for emission in emissions:
            if emission.kind == "final":
                replacements[emission] = loops.final(slim, live.index(emission.detail))
            else:
                replacements[emission] = remake(emission, [slim, copy(emission.arguments[1])])
    return replacements
