"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from labgraph.compile.passes.hoist import hoist_from_steps
from labgraph.compile.passes.pieces import work_on_pieces
from labgraph.compile.passes.pushdown import push_views, push_views_into_loops
from labgraph.compile.passes.reuse import reuse_forward_values
from labgraph.compile.passes.rows import own_rows
from labgraph.compile.passes.totals import drop_dead_carries, form_totals, share_state_stacks
from labgraph.compile.target import Target
from labgraph.compile.values import Value, in_order

Pass = Callable[[Sequence[Value], Target], list[Value]]


def own_rows_first(roots: Sequence[Value], target: Target) -> list[Value]:
    """Row ownership ahead of hoisting, on a device whose parts do their own hoisted work."""
    return drop_dead_carries(own_rows(roots, target), target) if target.rows_first else list(roots)


PASSES: dict[str, Pass] = {
    function.__name__: function
    for function in (
        reuse_forward_values,
        form_totals,
        drop_dead_carries,
        share_state_stacks,
        work_on_pieces,
        push_views_into_loops,
        own_rows_first,
        hoist_from_steps,
        own_rows,
        push_views,
    )
}


def optimize(roots: Sequence[Value], target: Target, disabled: Collection[str]) -> list[Value]:
    """The roots after every pass that is not disabled."""
    has_loops = any(value.kind == "loop" for value in in_order(roots))
    for name, function in PASSES.items():
        if name not in disabled and (has_loops or function is push_views):
            roots = function(roots, target)
    return list(roots)
