"""Moving slices and transposes from a result to its operands, so that the work on both sides fuses."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from math import inf, prod

from labgraph.compile import arithmetic, views
from labgraph.compile.affine import compose
from labgraph.compile.lengths import counters_in
from labgraph.compile.rebuild import replace
from labgraph.compile.target import Target
from labgraph.compile.values import Value, context, estimate, in_order


def push_views_into_loops(roots: Sequence[Value], target: Target) -> list[Value]:
    """Also computes an elementwise sequence a step at a time, in the one loop that reads it."""
    steps = {v.detail.counter: estimate(v.detail.steps) for v in in_order(roots) if v.kind == "loop"}
    return _push(roots, steps)


def push_views(roots: Sequence[Value], target: Target) -> list[Value]:
    """Computes an elementwise value only through its views, where those together read no more than it."""
    return _push(roots, {})


def _push(roots: Sequence[Value], steps: dict[object, int]) -> list[Value]:
    readers: dict[Value, dict[Value, None]] = {}
    pending: list[tuple[int, Value]] = []

    def read(value: Value) -> None:
        if value.base not in readers:
            heapq.heappush(pending, (-value.base.number, value.base))
        readers.setdefault(value.base, {})[value] = None

    def elements_read(view: Value) -> float:
        """Infinite for a reader that needs the value as it is."""
        axes = [axis for axis in range(view.rank) if views.varies(view, axis)]
        read, entered = views.keep_axes(view, axes), view.free - view.base.free
        if read is view.base or len(entered) > 1:
            return inf
        if entered and entered <= counters_in(read.shape) and view.base.free:
            return read.size  # One part's rows of a value in its own loop.
        return read.size * prod(steps.get(counter, inf) for counter in entered)

    for root in roots:
        read(root)
    replacements: dict[Value, Value] = {}
    while pending:
        # Later values first: by the time a value is reached, all its readers are known.
        _, value = heapq.heappop(pending)
        own = readers[value]
        if value.kind in ("map", "gather") and sum(map(elements_read, own)) <= value.size:
            context().node = value.node
            for view in own:
                replacements[view] = pushed = _through(view, value)
                for operand in pushed.base.arguments:
                    read(operand)
        else:
            for argument in value.arguments:
                read(argument)
    return replace(roots, replacements)


def _through(view: Value, value: Value) -> Value:
    def seen(operand: Value) -> Value:
        return views.view(operand, view.detail, view.shape)

    if value.kind == "map":
        return arithmetic.apply(value.detail, *map(seen, value.arguments), dtype=value.dtype)
    source, *indices = value.arguments
    addressing = value.detail._replace(where=compose(value.detail.where, view.detail, view.rank))
    return arithmetic.gather(source, [seen(index) for index in indices], addressing, view.shape)
