"""Moving work out of a loop's steps, to be done for a chunk of many steps at once."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.compile import arithmetic, loops, views
from labgraph.compile.affine import Affine, Index, along
from labgraph.compile.lengths import (
    Atom,
    Length,
    blocks_of,
    maximum,
    minimum,
    product,
    quotient,
    substitute,
    upper_bound,
)
from labgraph.compile.rebuild import Retimer, remake, replace
from labgraph.compile.target import Target
from labgraph.compile.values import VIRTUAL, Header, Value, context, estimate, new_counter
from labgraph.graph.postorder import postorder

BATCHABLE = frozenset({*VIRTUAL, "reshape", "map", "reduce", "contract", "concatenate", "gather"})
# A product of fewer multiplications is not worth a pass of its own.
SMALLEST_PRODUCT = 64


def hoist_from_steps(roots: Sequence[Value], target: Target) -> list[Value]:
    """Before the steps goes work on sequences alone; after them, work that no later step needs.

    Products move, since they become larger ones, and so does work that is too narrow to fill a vector.
    """
    done: set[Atom] = set()
    while True:
        # An outer loop's copy takes its inner loops along, so those wait for the next round.
        ready = {
            loop: emissions
            for loop, emissions in loops.emissions_by_loop(roots).items()
            if loop.detail.counter not in done and not loop.detail.parallel
        }
        counters = {loop.detail.counter for loop in ready}
        outermost = [loop for loop, emissions in ready.items() if not loops.around(emissions) & counters]
        if not outermost:
            return list(roots)
        replacements: dict[Value, Value] = {}
        for loop in outermost:
            done.add(loop.detail.counter)
            if not loops.until_of(loop) and estimate(loop.detail.steps) >= target.fewest_steps:
                hoisting = _Hoisting(loop, ready[loop], target)
                if hoisting.before or hoisting.after or _has_long_sum(loop, ready[loop], target):
                    replacements |= hoisting.chunked()
                    done |= {hoisting.chunk_counter, hoisting.step_counter}
        roots = replace(roots, replacements)


def _has_long_sum(loop: Value, emissions: Sequence[Value], target: Target) -> bool:
    """Whether a float32 total needs chunks to stay accurate."""
    is_short = isinstance(loop.detail.steps, int) and loop.detail.steps <= target.longest_chunk
    return not is_short and any(e.detail == "sum" and e.dtype == "float32" for e in emissions)


class _Hoisting:
    """One loop, cut into chunks: the work `before` the steps, the steps, and the work `after` them."""

    def __init__(self, loop: Value, emissions: Sequence[Value], target: Target) -> None:
        self.loop, self.emissions, self.target = loop, emissions, target
        self.counter: Atom = loop.detail.counter
        self.scope = loops.around(emissions) | {self.counter}
        self.chunk_counter, self.step_counter = new_counter(), new_counter()
        self.body = loops.inside(self.counter, loops.step_results(loop, emissions))
        last = [e.arguments[1] for e in emissions if e.detail == "last"]
        self.recurrent = set(loops.inside(self.counter, [*loops.nexts_of(loop), *last]))
        self.before = self._work_before()
        self.after = self._work_after()
        self.batched: dict[Value, Value] = {}

    def _varying(self, value: Value) -> list[Value]:
        return [argument for argument in value.arguments if self.counter in argument.free]

    def _is_batchable(self, value: Value) -> bool:
        if value.kind not in BATCHABLE or not value.free <= self.scope:
            return False
        index = value.detail if value.kind == "view" else value.detail.where if value.kind == "gather" else ()
        offsets = [entry.offset for entry in ((value.detail,) if value.kind == "ramp" else index)]
        return all(self._slope(offset) is not None for offset in offsets)

    def _slope(self, offset: Length) -> Length | None:
        """How much an offset grows with each step, if that is the same for all of them."""
        slope = substitute(offset, {self.counter: self.counter.length + 1}) - offset
        return slope if isinstance(slope, int) or self.counter not in slope.counters else None

    def _is_narrow(self, value: Value) -> bool:
        return estimate(product(value.domain)) < self.target.narrow_size

    def _work_before(self) -> set[Value]:
        possible: set[Value] = set()
        wanted: dict[Value, None] = {}
        emitted = {emission.arguments[1] for emission in self.emissions if emission.kind == "stack"}
        for value in self.body:
            varying = self._varying(value)
            if not (self._is_batchable(value) and all(argument in possible for argument in varying)):
                continue
            possible.add(value)
            if value.kind == "contract":
                worth = len(varying) == 1 and estimate(product(value.domain)) >= SMALLEST_PRODUCT
            else:
                ready = all(a.base in wanted or not self._varying(a) for a in varying if a.kind in VIRTUAL)
                ready = ready and all(a in wanted for a in varying if a.kind not in VIRTUAL)
                worth = ready and value.kind not in VIRTUAL and self._is_narrow(value)
            # With no state, the steps are only a batch.
            if worth or (value in emitted and not self.loop.detail.carries):
                wanted[value] = None
        self.sequential = possible
        return {value for value in loops.inside(self.counter, wanted) if value.kind not in VIRTUAL}

    def _work_after(self) -> set[Value]:
        summed = {e.arguments[1] for e in self.emissions if e.kind == "total" and e.detail == "sum"}
        staying = set(self.recurrent)
        for value in reversed(self.body):
            movable = self._is_batchable(value) or (value in summed and _adds_to_zeros(value))
            if value in staying or not movable:
                staying.add(value)
                staying.update(self._varying(value))
        after: set[Value] = set()
        for value in self.body:
            if value in staying or value in self.before:
                continue
            shared = value.kind == "contract" and (value in summed or len(self._varying(value)) == 1)
            shared = shared or (value in summed and arithmetic.is_outer_product(value))
            follows = any(argument in after for argument in value.arguments)
            if follows or shared or (value.kind not in VIRTUAL and self._is_narrow(value)):
                after.add(value)
        return after

    def _steps_in_a_chunk(self) -> Length:
        moved = [v for v in self.body if v.kind not in VIRTUAL and (v in self.before or v in self.after)]
        if not moved:
            return self.target.longest_chunk
        sizes = [
            max([value, *(argument.base for argument in self._varying(value))], key=self._step_size)
            for value in moved
        ]
        widest = max(sizes, key=self._step_size)
        # A chunk as large as the weights repays reading them once more.
        weights = [
            a.base.size
            for v in moved
            if v.kind == "contract"
            for a in v.arguments
            if self.counter not in a.free
        ]
        weights += [e.size for e in self.emissions if e.kind == "total"]
        budget = max([self.target.chunk_size, *weights])
        step_size = maximum(1, upper_bound(product(widest.shape))) if self._step_size(widest) else 1
        return maximum(1, minimum(self.target.longest_chunk, quotient(budget, step_size)))

    def _step_size(self, value: Value) -> int:
        is_summed = any(e.kind == "total" and e.arguments[1] is value for e in self.emissions)
        return 0 if self.counter not in value.free or (is_summed and value in self.after) else value.size

    def chunked(self) -> dict[Value, Value]:
        """The replacement of each of the loop's results."""
        header: Header = self.loop.detail
        count, self.start, self.extent = blocks_of(header.steps, self._steps_in_a_chunk(), self.chunk_counter)
        carries = loops.carries_of(self.loop)
        outer, inner = (
            [loops.carry(counter, position, c.shape, c.dtype) for position, c in enumerate(carries)]
            for counter in (self.chunk_counter, self.step_counter)
        )
        given = dict(zip(carries, inner, strict=True))
        for value in self.body:
            if value in self.before:
                given[value] = views.element(self._batch(value), self.step_counter.length)
        self.in_step = Retimer(self.counter, self.start + self.step_counter.length, given)
        nexts = [self.in_step(value) for value in loops.nexts_of(self.loop)]
        context().node = self.loop.node
        self.steps = loops.loop(Header(self.step_counter, self.extent, reverse=header.reverse), outer, nexts)
        finals = [loops.final(self.steps, position) for position in range(len(carries))]
        chunk_header = Header(self.chunk_counter, count, reverse=header.reverse, chunked=True)
        chunks = loops.loop(chunk_header, loops.initials_of(self.loop), finals)
        return {emission: self._emit(emission, chunks) for emission in self.emissions}

    def _emit(self, emission: Value, chunks: Value) -> Value:
        if emission.kind == "final":
            return loops.final(chunks, emission.detail)
        term = emission.arguments[1]
        if emission.kind == "stack":
            return loops.blocks(chunks, self._batch(term), 0, self.start, emission.shape[0])
        combine = emission.detail
        if combine == "last" or not (term in self.after or term in self.before):
            return loops.total(chunks, loops.total(self.steps, self.in_step(term), combine), combine)
        if term.kind == "scatter":
            base, *operands = term.arguments
            addressing = term.detail._replace(where=self._with_time(term.detail.where))
            value, *indices = map(self._batch, operands)
            return loops.total(chunks, arithmetic.scatter(base, value, indices, addressing), combine)
        operands, axes = [term], [0]
        if term.kind in ("contract", "reduce") and term.detail.combine == combine:
            operands, axes = list(term.arguments), [0, *(axis + 1 for axis in term.detail.axes)]
        elif combine == "sum" and arithmetic.is_outer_product(term):
            operands = list(term.arguments)
        batched = [self._batch(operand) for operand in operands]
        context().node = term.node
        return loops.total(chunks, arithmetic.reduce(combine, batched, axes), combine)

    def _is_recomputed(self, value: Value) -> bool:
        """Whether the value's chunk is computed from its arguments' chunks, and not stacked by the steps."""
        if value in self.before or value in self.after:
            return True
        if value.kind in VIRTUAL:
            return self._is_batchable(value) and (value in self.sequential or value.size >= value.base.size)
        return value in self.sequential and value not in self.recurrent

    def _batch(self, root: Value) -> Value:
        """The value at every step of the chunk, along a new first axis."""

        def pending(value: Value) -> list[Value]:
            return (
                [a for a in self._varying(value) if a not in self.batched]
                if self._is_recomputed(value)
                else []
            )

        if self.counter not in root.free:
            return views.spread(root, range(1, root.rank + 1), (self.extent, *root.shape))
        for value in postorder([] if root in self.batched else [root], pending):
            if self._is_recomputed(value):
                self.batched[value] = self._batch_one(value)
            else:
                self.batched[value] = loops.stack(self.steps, self.in_step(value))
        return self.batched[root]

    def _batch_one(self, value: Value) -> Value:
        context().node = value.node
        shape, detail = (self.extent, *value.shape), value.detail
        if value.kind == "ramp":
            return views.ramp(self._with_time((detail,))[0], shape)
        if value.kind in ("view", "gather"):
            source, *indices = value.arguments
            where = self._with_time(detail if value.kind == "view" else detail.where)
            varying = self.counter in source.free
            if varying:
                source, where = self.batched[source], (along(0, len(shape)), *where)
            if value.kind == "view":
                return views.view(source, where, shape)
            addressing = detail._replace(
                where=where, indirect=tuple(axis + varying for axis in detail.indirect)
            )
            return arithmetic.gather(source, [self._batch(index) for index in indices], addressing, shape)
        arguments = [self._batch(argument) for argument in value.arguments]
        if value.kind == "reshape":
            return views.merge_axes(arguments[0], (1, *detail))
        if value.kind == "concatenate":
            return views.concatenate(arguments, detail + 1)
        if value.kind == "map":
            return remake(value, arguments)
        return arithmetic.reduce(detail.combine, arguments, [axis + 1 for axis in detail.axes])

    def _with_time(self, index: Index) -> Index:
        """An index over a new first axis, which counts the steps of the chunk."""
        entries = []
        for entry in index:
            slope = self._slope(entry.offset)
            assert slope is not None
            entries.append(
                Affine(substitute(entry.offset, {self.counter: self.start}), (slope, *entry.steps))
            )
        return tuple(entries)


def _adds_to_zeros(value: Value) -> bool:
    return value.kind == "scatter" and value.detail.accumulate and views.is_literal(value.arguments[0], 0)
