"""Row ownership: proving that a loop treats its batch rows independently, and sharing the rows out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from labgraph.compile import arithmetic, loops, views
from labgraph.compile.affine import Index, whole_axis
from labgraph.compile.lengths import Atom, Length, blocks_of, counters_in, maximum, product, upper_bound
from labgraph.compile.rebuild import remake, replace
from labgraph.compile.target import RowLoop, Target
from labgraph.compile.values import EMISSIONS, VIRTUAL, Header, Value, context, estimate, new_counter
from labgraph.graph.postorder import postorder

# Instructions for one element of a map, against one multiplication of a product.
MAP_WEIGHT = 4
WALKED_ROW_SIZE = 256


class Coupled(Exception):
    """A step mixes its rows."""


class Share(NamedTuple):
    """What one part computes of a value: its rows along `axis`, its term of a reduction, or all of it."""

    value: Value
    axis: int | None = None
    combine: str | None = None


def own_rows(roots: Sequence[Value], target: Target) -> list[Value]:
    """Puts each outermost loop inside a parallel one over blocks of rows, which never synchronise."""
    emissions = loops.emissions_by_loop(roots)
    chunk_counters = {
        loop.detail.counter
        for loop, own in emissions.items()
        if loop.detail.chunked and not loops.around(own)
    }
    replacements: dict[Value, Value] = {}
    for loop, own in emissions.items():
        if loops.around(own) <= chunk_counters and not (loop.detail.parallel or loop.detail.chunked):
            replacements |= _split(loop, own, target)
    return replace(roots, replacements)


def _split(loop: Value, emissions: Sequence[Value], target: Target) -> dict[Value, Value]:
    around = loops.around(emissions)
    body = postorder(
        emissions, lambda value: [a for a in value.arguments if a.kind == "loop" or a.free - around]
    )
    shaped = loops.initials_of(loop) or [e.arguments[1] for e in emissions if e.kind == "stack"]
    lengths = dict.fromkeys(length for value in shaped for length in value.shape)
    for rows in sorted(lengths, key=lambda length: isinstance(length, int))[:2]:
        block = target.row_block(_describe(loop, emissions, body, rows))
        if block is None:
            return {}
        try:
            return _Ownership(loop, rows, block).results(body, emissions)
        except Coupled:
            continue
    return {}


def _describe(loop: Value, emissions: Sequence[Value], body: Sequence[Value], rows: Length) -> RowLoop:
    steps = {value.detail.counter: value.detail.steps for value in body if value.kind == "loop"}
    around = loops.around(emissions)
    work: Length = 0
    computed = [value for value in body if value.kind not in VIRTUAL | EMISSIONS]
    for value in computed:
        repeats = product(steps[counter] for counter in value.free - around if counter != loop.detail.counter)
        work = work + upper_bound(product(value.domain) * repeats) * (
            1 if value.kind == "contract" else MAP_WEIGHT
        )
    sizes = [value.size // max(estimate(rows), 1) for value in computed if rows in value.shape]
    # A step that walks along the last axis of an array takes a cache line, and a page, for each row.
    walks = any(v.kind == "view" and v.base.rank > 1 and counters_in([v.detail[-1].offset]) for v in body)
    weights = [a.base for v in body if v.kind == "contract" for a in v.arguments if a.free <= around]
    return RowLoop(
        rows,
        upper_bound(loop.detail.steps),
        work,
        max([*sizes, WALKED_ROW_SIZE if walks else 1]),
        max([weight.size for weight in weights], default=0),
        sum(e.size for e in emissions if e.kind == "total" and rows not in e.shape),
        any(value.shape[-1:] == (rows,) for value in loops.initials_of(loop)),
    )


def _elements(values: Iterable[Value]) -> int:
    return sum(estimate(product(value.domain)) for value in values if value.kind not in VIRTUAL | EMISSIONS)


class _Ownership:
    """Rewrites a loop's values as those of one part, or raises `Coupled`."""

    def __init__(self, loop: Value, rows: Length, block: Length) -> None:
        self.loop, self.rows = loop, rows
        self.counter: Atom = new_counter()
        parts, self.start, self.extent = blocks_of(rows, block, self.counter)
        # An empty batch still has a part, so that its mean is NaN.
        self.parts = maximum(parts, 1)
        self.shares: dict[Value, Share] = {}

    def results(self, body: Sequence[Value], emissions: Sequence[Value]) -> dict[Value, Value]:
        for value in body:
            context().node = value.node
            self.shares[value] = self._share(value)
        repeated = {value for value in body if self.shares[value][1:] == (None, None)}
        # Each part repeats the work that no row affects, so that must be the lesser share.
        if repeated.issuperset(emissions) or 2 * _elements(repeated) > _elements(body):
            raise Coupled
        context().node = self.loop.node
        parallel = loops.loop(Header(self.counter, self.parts, parallel=True))
        results = {}
        for emission in emissions:
            value, axis, combine = self.shares[emission]
            if axis is not None:
                results[emission] = loops.blocks(parallel, value, axis, self.start, self.rows)
            elif combine is not None:
                results[emission] = arithmetic.reduce(combine, [loops.stack(parallel, value)], [0])
        # A result that no row affects stays with the original loop, which then loses its other carries.
        return results

    def _of(self, value: Value) -> Share:
        return self.shares.get(value) or Share(value)

    def _rows_of(self, value: Value, axis: int) -> Value:
        share = self._of(value)
        if share.axis == axis:
            return share.value
        if share.axis is not None or share.combine or value.shape[axis] != self.rows:
            raise Coupled
        return views.narrow(share.value, axis, self.start, self.extent)

    def _whole(self, value: Value) -> Value:
        share = self._of(value)
        if share.axis is not None or share.combine:
            raise Coupled
        return share.value

    def _first_row_axis(self, value: Value) -> int | None:
        return value.shape.index(self.rows) if self.rows in value.shape else None

    def _share(self, value: Value) -> Share:
        kind, shares = value.kind, [self._of(argument) for argument in value.arguments]
        if kind == "carry":
            axis = self._first_row_axis(value)
            shape = value.shape if axis is None else views.replaced(value.shape, axis, self.extent)
            return Share(loops.carry(value.detail[0], value.detail[1], shape, value.dtype), axis)
        if kind == "loop":
            return self._loop(value)
        if kind in EMISSIONS:
            return self._emission(value, shares)
        if any(share.combine for share in shares):
            return self._linear(value, shares)
        if all(share.axis is None for share in shares):
            whole = remake(value, [share.value for share in shares])
            # A sequence's rows are taken as it is read, so that no part does the others' work.
            is_read = kind == "ramp" or (kind == "view" and value.base not in self.shares)
            axis = self._first_row_axis(value) if is_read else None
            return (
                Share(whole)
                if axis is None
                else Share(views.narrow(whole, axis, self.start, self.extent), axis)
            )
        if kind in ("view", "gather", "scatter"):
            return self._addressed(value)
        axis = next(share.axis for share in shares if share.axis is not None)
        if kind == "reshape":
            starts = [span.start for span in views.spans_of(value.detail)]
            if axis not in starts or value.detail[starts.index(axis)] != 1:
                raise Coupled
            return Share(remake(value, [shares[0].value]), starts.index(axis))
        if kind == "branch" or (kind == "concatenate" and axis == value.detail):
            raise Coupled
        arguments = [
            self._whole(a) if a.kind == "branch" else self._rows_of(a, axis) for a in value.arguments
        ]
        result = remake(value, arguments)
        if kind not in ("reduce", "contract"):
            return Share(result, axis)
        if axis in value.detail.axes:
            return Share(result, combine=value.detail.combine)
        return Share(result, axis - sum(other < axis for other in value.detail.axes))

    def _loop(self, loop: Value) -> Share:
        def fitted(value: Value) -> Value:
            axis = self._first_row_axis(value)
            return self._whole(value) if axis is None else self._rows_of(value, axis)

        return Share(remake(loop, [fitted(argument) for argument in loop.arguments]))

    def _emission(self, value: Value, shares: Sequence[Share]) -> Share:
        result = remake(value, [share.value for share in shares])
        if value.kind == "final":
            return Share(result, self._first_row_axis(value))
        _, axis, combine = shares[1]
        if value.kind == "total" and combine and value.detail not in (combine, "last"):
            raise Coupled
        if value.kind == "blocks" and axis == value.detail[0]:
            raise Coupled
        return Share(result, None if axis is None else axis + (value.kind == "stack"), combine)

    def _linear(self, value: Value, shares: Sequence[Share]) -> Share:
        """An operation on terms of a reduction, which must commute with combining them."""
        terms = [share.combine for share in shares]
        combine = next(filter(None, terms))
        if value.kind in ("view", "reshape", "reduce"):
            commutes = value.kind != "reduce" or value.detail.combine == combine
        elif value.kind == "concatenate":
            nothing = arithmetic.identity_of(combine, value.dtype)
            commutes = all(
                share.combine == combine or views.is_literal(share.value, nothing) for share in shares
            )
        elif value.kind == "map" and value.detail in ("multiply", "divide"):
            commutes = terms == ["sum", None] or (value.detail == "multiply" and terms == [None, "sum"])
        else:
            joins = {"sum": ("add", "subtract", "negative"), "max": ("maximum",), "min": ("minimum",)}
            commutes = value.kind == "map" and value.detail in joins.get(combine, ())
            # A maximum is not changed by a value that every part repeats.
            commutes = commutes and all(term == combine or (not term and combine != "sum") for term in terms)
        if not commutes or any(share.axis is not None for share in shares):
            raise Coupled
        return Share(remake(value, [share.value for share in shares]), combine=combine)

    def _addressed(self, value: Value) -> Share:
        """A view, gather or scatter: the rows of its source must be one axis of its domain."""
        source, *operands = value.arguments
        where: Index = value.detail if value.kind == "view" else value.detail.where
        indirect = () if value.kind == "view" else value.detail.indirect
        own, source_axis = self._of(source).value, self._of(source).axis
        followed = [whole_axis(entry, n, value.domain) for entry, n in zip(where, source.shape, strict=True)]
        if source_axis is not None:
            axis = followed[source_axis]
        else:
            axis = next(self._of(operand).axis for operand in operands if self._of(operand).axis is not None)
            if axis in followed:
                source_axis = followed.index(axis)
                own = self._rows_of(source, source_axis)
        readers = [position for position, entry in enumerate(where) if axis in entry.axes]
        if (
            axis is None
            or source_axis in indirect
            or readers != ([] if source_axis is None else [source_axis])
        ):
            raise Coupled
        shape = views.replaced(value.domain, axis, self.extent)
        parts = [self._rows_of(operand, axis) for operand in operands]
        if value.kind == "view":
            return Share(views.view(own, where, shape), axis)
        if value.kind == "gather":
            return Share(arithmetic.gather(own, parts, value.detail, shape), axis)
        result = arithmetic.scatter(own, parts[0], parts[1:], value.detail)
        if source_axis is None and not (value.detail.accumulate and views.is_literal(source, 0)):
            raise Coupled
        return Share(result, source_axis, "sum" if source_axis is None else None)
