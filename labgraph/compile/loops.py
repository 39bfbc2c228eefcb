"""Constructors of loops and branches, and the ways to look inside them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from labgraph.compile.lengths import NO_COUNTERS, Atom, Length, Shape
from labgraph.compile.values import EMISSIONS, Header, Value, in_order, make
from labgraph.compile.views import real_axes, replaced, spread, squeeze, unsqueeze
from labgraph.graph.postorder import postorder


def carry(counter: Atom, position: int, shape: Shape, dtype: str) -> Value:
    return make("carry", (), (counter, position), shape, dtype)


def loop(
    header: Header, initials: Sequence[Value] = (), nexts: Sequence[Value] = (), until: Sequence[Value] = ()
) -> Value:
    return make("loop", (*initials, *nexts, *until), header._replace(carries=len(initials)), (), "bool")


def initials_of(loop: Value) -> tuple[Value, ...]:
    return loop.arguments[: loop.detail.carries]


def nexts_of(loop: Value) -> tuple[Value, ...]:
    return loop.arguments[loop.detail.carries : 2 * loop.detail.carries]


def until_of(loop: Value) -> tuple[Value, ...]:
    """The stop condition, if there is one."""
    return loop.arguments[2 * loop.detail.carries :]


def carries_of(loop: Value) -> list[Value]:
    counter = loop.detail.counter
    return [carry(counter, position, v.shape, v.dtype) for position, v in enumerate(initials_of(loop))]


def final(loop: Value, position: int) -> Value:
    initial = loop.arguments[position]
    return make("final", (loop,), position, initial.shape, initial.dtype)


def stack(loop: Value, value: Value) -> Value:
    shape = (loop.detail.steps, *value.shape)
    axes = [axis + 1 for axis in real_axes(value.shape)]
    value = squeeze(value)
    if loop.detail.counter not in value.free:
        return spread(value, axes, shape)
    return spread(
        make("stack", (loop, value), None, (shape[0], *value.shape), value.dtype), [0, *axes], shape
    )


def total(loop: Value, value: Value, combine: str) -> Value:
    inner = squeeze(value)
    return unsqueeze(make("total", (loop, inner), combine, inner.shape, inner.dtype), value.shape)


def blocks(loop: Value, value: Value, axis: int, start: Length, length: Length) -> Value:
    """The result of `length` along an axis, of which each iteration gives the block at `start`."""
    return make("blocks", (loop, value), (axis, start), replaced(value.shape, axis, length), value.dtype)


def choice(branch: Value, then: Value, otherwise: Value) -> Value:
    return (
        then if then is otherwise else make("choice", (branch, then, otherwise), None, then.shape, then.dtype)
    )


def emissions_by_loop(roots: Iterable[Value]) -> dict[Value, list[Value]]:
    """Each loop that the roots need, inner and earlier ones first, with the results that they need of it."""
    found: dict[Value, list[Value]] = {}
    for value in in_order(roots):
        if value.kind in EMISSIONS:
            found.setdefault(value.arguments[0], []).append(value)
    return found


def around(emissions: Iterable[Value]) -> frozenset[Atom]:
    """The counters of the loops that a loop with these results lives in."""
    return NO_COUNTERS.union(*(emission.free for emission in emissions))


def inside(counter: Atom, roots: Iterable[Value]) -> list[Value]:
    """The values under the roots that depend on the counter, arguments first."""
    return postorder(
        (root for root in roots if counter in root.free),
        lambda value: [argument for argument in value.arguments if counter in argument.free],
    )


def step_results(loop: Value, emissions: Iterable[Value]) -> list[Value]:
    """What one iteration must compute."""
    emitted = [argument for emission in emissions for argument in emission.arguments[1:]]
    return [*nexts_of(loop), *until_of(loop), *emitted]
