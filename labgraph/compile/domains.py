"""Changing the domain of a statement: reordering, merging and narrowing its axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from labgraph.compile.affine import Affine, Index, along, selection
from labgraph.compile.arithmetic import identity_of
from labgraph.compile.lengths import Length, Shape, upper_bound
from labgraph.compile.program import Contract, Map, Store, View, allocate, load
from labgraph.graph.scalar import Scalar, constant


def viewed(view: View, index: Index, rank: int) -> View:
    """The view over another domain, which `index` maps into its own."""
    return View(view.buffer, *Affine(view.offset, view.strides).compose(index, rank))


def all_strides(statement: Map) -> list[Shape]:
    """The strides of each load, ramp and store."""
    leaves = [s.detail for s in statement.scalars() if s.primitive in ("load", "ramp")]
    return [leaf[-1] for leaf in leaves] + [store.view.strides for store in statement.stores]


def reindexed(statement: Map, index: Index, domain: Shape) -> Map:
    """The map over another domain, which `index` maps into its own."""
    rank, copies = len(domain), dict[Scalar | None, Scalar]()

    def moved(axes: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted({new for axis in axes for new in index[axis].axes}))

    for scalar in statement.scalars():
        detail = scalar.detail
        if scalar.primitive == "load":
            detail = viewed(detail, index, rank)
        elif scalar.primitive == "ramp":
            detail = Affine(*detail).compose(index, rank)
        copies[scalar] = Scalar(
            scalar.primitive, scalar.dtype, tuple([copies[o] for o in scalar.operands]), detail
        )
    stores = [
        store._replace(
            view=viewed(store.view, index, rank),
            value=copies[store.value],
            reduced=moved(store.reduced),
            extra=copies.get(store.extra),
        )
        for store in statement.stores
    ]
    return Map(domain, stores, moved(statement.ordered), nodes=statement.nodes)


def reordered(statement: Map, axes: Sequence[int]) -> Map:
    if list(axes) == list(range(len(statement.domain))):
        return statement
    return reindexed(
        statement, selection(len(statement.domain), axes), tuple(statement.domain[axis] for axis in axes)
    )


def narrowed(statement: Map, axis: int, start: Length, length: Length) -> Map:
    """The map over a range of one axis."""
    domain, rank = statement.domain, len(statement.domain)
    index = tuple(along(other, rank, start if other == axis else 0) for other in range(rank))
    return reindexed(statement, index, (*domain[:axis], length, *domain[axis + 1 :]))


def _merged_axes(
    domain: Shape, strides: Sequence[Shape], role: Callable[[int], object]
) -> tuple[Index, Shape]:
    """Drop the unit axes, and merge the neighbours of one role that every access runs through as one."""
    kept: list[int] = []
    lengths: list[Length] = []
    for axis, length in enumerate(domain):
        if length == 1:
            continue
        if (
            kept
            and role(kept[-1]) == role(axis)
            and all(own[kept[-1]] == own[axis] * length for own in strides)
        ):
            kept[-1], lengths[-1] = axis, lengths[-1] * length
        else:
            kept.append(axis)
            lengths.append(length)
    return selection(len(domain), kept), tuple(lengths)


def simplified_map(statement: Map) -> Map:
    """The same map over as few axes as possible."""

    def role(axis: int) -> object:
        return axis in statement.ordered, [axis in store.reduced for store in statement.stores]

    if not statement.domain:
        return statement
    index, domain = _merged_axes(statement.domain, all_strides(statement), role)
    return statement if len(domain) == len(statement.domain) else reindexed(statement, index, domain)


def simplified_contract(statement: Contract) -> Contract:
    """The same product over as few axes as possible, the summed ones last."""
    order = sorted(range(len(statement.domain)), key=lambda axis: axis in statement.reduced)
    operands = [view.along(order) for view in (statement.left, statement.right, statement.output)]
    index, domain = _merged_axes(
        tuple(statement.domain[axis] for axis in order),
        [view.strides for view in operands],
        lambda axis: order[axis] in statement.reduced,
    )
    left, right, output = (viewed(view, index, len(domain)) for view in operands)
    reduced = {
        new
        for axis, entry in zip(order, index, strict=True)
        if axis in statement.reduced
        for new in entry.axes
    }
    return replace(
        statement, domain=domain, left=left, right=right, output=output, reduced=tuple(sorted(reduced))
    )


def kept_axes(statement: Map, store: Store) -> list[int]:
    return [axis for axis in range(len(statement.domain)) if axis not in store.reduced]


def starting_fill(statement: Map, store: Store) -> Map:
    """The map that sets a reduction's elements to its identity, so that it can accumulate."""
    assert store.combine is not None
    kept, dtype = kept_axes(statement, store), store.value.dtype
    fill = Store(store.view.along(kept), constant(identity_of(store.combine, dtype), dtype))
    return Map(tuple(statement.domain[axis] for axis in kept), [fill], nodes=statement.nodes)


def over(view: View, axes: Sequence[int], rank: int) -> View:
    """A view over these axes, as one over a whole domain."""
    return view._replace(
        strides=tuple(view.strides[axes.index(axis)] if axis in axes else 0 for axis in range(rank))
    )


def partial_reduction(
    store: Store, domain: Shape, kept: Sequence[int], parts: Length, part: Length
) -> tuple[View, Map]:
    """Where one part puts its share of a reduction, and the map that combines the shares in order."""
    shape = (parts, *(domain[axis] for axis in kept))
    shares = allocate(store.view.buffer.dtype, tuple(map(upper_bound, shape)), private=False)
    own = over(shares.moved(0, part).along(range(1, len(shape))), kept, len(domain))
    result = over(store.view.along(kept), range(1, len(shape)), len(shape))
    return own, Map(shape, [Store(result, load(shares), store.combine, (0,), store.accumulate)])
