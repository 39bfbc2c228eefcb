"""From the shared loop program to a GPU's: launches and library calls, under the host's loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from labgraph.compile.domains import (
    kept_axes,
    narrowed,
    partial_reduction,
    simplified_contract,
    simplified_map,
)
from labgraph.compile.lengths import (
    Length,
    atoms_of,
    blocks_of,
    ceiling,
    counters_in,
    maximum,
    minimum,
    quotient,
    substitute,
    upper_bound,
)
from labgraph.compile.program import (
    Buffer,
    Contract,
    If,
    Loop,
    Map,
    Split,
    Statement,
    Store,
    allocate,
    load,
    walk,
    work,
)
from labgraph.compile.values import estimate, new_counter
from labgraph.cuda.blas import as_gemm
from labgraph.cuda.launches import is_small, nodes_of, one_block, packed
from labgraph.cuda.layouts import is_product, reduced_axes
from labgraph.cuda.statements import (
    Parts,
    Repeat,
    assume_at_least,
    buffers_in,
    edited,
    elements,
    never_above,
)
from labgraph.cuda.teams import LARGEST_STEP, kernel_of
from labgraph.graph.postorder import postorder
from labgraph.graph.scalar import constant

# A call this many times larger than the one that chose a single block gets a build of its own.
GROWTH = 16
# A reduction to few outputs is cut into parts of about this many indices, each a block's.
PART_SIZE = 1 << 12
PART_DEPTH = 256
MOST_PARTS = 512
FEW_OUTPUTS = 1 << 12
FEW_SUMS_OF_PRODUCTS = 1 << 16
# The host waits for the device after about this many instructions, which is when an interrupt lands.
WORK_BETWEEN_WAITS = 1 << 42
STEPS_BETWEEN_FLAGS = 64


def schedule(body: Sequence[Statement]) -> list[Statement]:
    """`Batch`es, `Kernel`s and `Gemm`s, inside `Repeat`s and `If`s that the host unfolds."""
    body = _Scheduler().body(body)
    uses = Counter(buffer for buffers in _buffers_by_launch(body) for buffer in buffers)
    return _with_kernels(body, {buffer for buffer, count in uses.items() if count > 1})


def _buffers_by_launch(body: Sequence[Statement]) -> Iterator[Sequence[Buffer]]:
    for statement in body:
        if isinstance(statement, Loop | If):
            yield [view.buffer for view in statement.reads()]
            for inner in statement.bodies():
                yield from _buffers_by_launch(inner)
        else:
            yield list(buffers_in([statement]))


def _with_kernels(body: list[Statement], common: set[Buffer]) -> list[Statement]:
    for position, statement in enumerate(body):
        if isinstance(statement, Loop | If):
            for inner in statement.bodies():
                _with_kernels(inner, common)
        elif isinstance(statement, Split):
            body[position] = kernel_of(statement, common)
    return body


@dataclass(frozen=True)
class _Scheduler:
    """`stepping` is inside a loop of launches. `guarded` launches test a flag first, which cuBLAS cannot.

    Outside steps, what could be long in some call is treated as long. So one build suits every length
    of sequence, and the number of launches is the same for all.
    """

    stepping: bool = False
    guarded: bool = False

    def body(self, statements: Sequence[Statement]) -> list[Statement]:
        return packed(new for old in statements for new in self._statement(old))

    def _statement(self, statement: Statement) -> list[Statement]:
        if isinstance(statement, Contract):
            gemm = None if self.guarded else as_gemm(simplified_contract(statement), self.stepping)
            return [gemm] if gemm else self._statement(statement.as_map())
        if isinstance(statement, Map):
            return [new for piece in _pieces(statement) for new in self._map(piece)]
        if isinstance(statement, Split):
            body = _for_a_team(_with_whole_rows(statement))
            return [replace(statement, body=body, nodes=nodes_of([statement]))]
        if isinstance(statement, Loop):
            return self._loop(statement)
        assert isinstance(statement, If)
        if is_small(statement):
            return _for_a_team([statement])
        inner = replace(self, guarded=True)
        return [
            replace(statement, then=inner.body(statement.then), otherwise=inner.body(statement.otherwise))
        ]

    def _map(self, statement: Map) -> list[Statement]:
        """A long reduction to few outputs takes two launches: parts, and then their combination."""
        reduced = reduced_axes(statement)
        if not reduced or is_small(statement):
            return [statement]
        kept = [axis for axis in range(len(statement.domain)) if axis not in reduced]
        outputs, terms = elements(statement, kept), elements(statement, reduced)
        few, long = (
            (FEW_SUMS_OF_PRODUCTS, 4 * PART_DEPTH) if is_product(statement) else (FEW_OUTPUTS, PART_SIZE)
        )
        may_grow = not self.stepping and never_above(outputs, few) and not never_above(terms, long)
        if not may_grow and (estimate(outputs) > few or estimate(terms) <= long):
            return [statement]
        axis = max(reduced, key=lambda axis: estimate(statement.domain[axis]))
        length, counter = statement.domain[axis], new_counter()
        wanted = quotient(terms, max(PART_DEPTH, PART_SIZE // max(1, estimate(outputs))))
        parts = minimum(MOST_PARTS, maximum(1, minimum(upper_bound(length), wanted)))
        # The last parts may be empty, and then give the reduction's identity.
        _, start, extent = blocks_of(length, maximum(1, ceiling(upper_bound(length), parts)), counter)
        part, gathers = narrowed(statement, axis, start, maximum(0, extent)), list[Statement]()
        for position, store in enumerate(statement.stores):
            if store.reduced:
                own, gather = partial_reduction(
                    store, statement.domain, kept_axes(statement, store), parts, counter.length
                )
                part.stores[position] = part.stores[position]._replace(view=own, accumulate=False)
                gathers += _pieces(replace(gather, nodes=statement.nodes))
        return [Parts(counter, parts, [part], nodes=statement.nodes), *gathers]

    def _loop(self, loop: Loop) -> list[Statement]:
        inner = list(walk(loop.body))
        step = sum((work(statement) for statement in loop.body), start=1)
        widest = max(
            (elements(own) for own in inner if isinstance(own, Map | Contract)), key=estimate, default=0
        )
        start: list[Statement] = (
            [] if loop.until is None else [Map((), [Store(loop.until, constant(0, "bool"))])]
        )
        is_chunked = any(isinstance(own, Loop) and loop.counter in counters_in([own.count]) for own in inner)
        is_serial = not is_chunked and not any(isinstance(own, Split) for own in inner)
        if is_serial and estimate(step) <= LARGEST_STEP and assume_at_least(GROWTH * LARGEST_STEP, widest):
            return [*start, one_block(_for_a_team([loop]))]
        body, period = loop.body, maximum(1, quotient(WORK_BETWEEN_WAITS, maximum(1, step)))
        if loop.until is not None:
            # The host runs ahead, so the steps after the last one must find that they have nothing to do.
            stopped = allocate("bool", (), private=False)
            body = [Map((), [Store(stopped, load(loop.until))]), If(stopped, [], loop.body)]
        if loop.until is not None or self.guarded:
            period = minimum(period, STEPS_BETWEEN_FLAGS)
        body = replace(self, stepping=self.stepping or not is_chunked).body(body)
        period = 1 if is_chunked else period
        return [
            *start,
            Repeat(loop.counter, loop.count, body, loop.reverse, loop.until, period, nodes=loop.nodes),
        ]


def _with_whole_rows(split: Split) -> list[Statement]:
    """The body, knowing that a part which has at most one row has exactly one, unless the batch is empty."""

    def whole(length: Length) -> Length:
        atoms = postorder(atoms_of(length), lambda atom: [a for own in atom.arguments for a in atoms_of(own)])
        singles = [atom for atom in atoms if atom.kind == "extent" and atom.arguments[1] == 1]
        ones = {atom: 1 for atom in singles if assume_at_least(atom.arguments[2], 1)}
        return substitute(length, ones) if ones else length

    return edited(split.body, length=cache(whole))


def _for_a_team(body: Sequence[Statement]) -> list[Statement]:
    """Statements that one kernel runs."""
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Map | Contract):
            result += _pieces(statement.as_map() if isinstance(statement, Contract) else statement)
        elif isinstance(statement, If):
            result.append(
                replace(
                    statement, then=_for_a_team(statement.then), otherwise=_for_a_team(statement.otherwise)
                )
            )
        else:
            assert isinstance(statement, Loop)
            result.append(replace(statement, body=_for_a_team(statement.body)))
    return result


def _pieces(statement: Map) -> list[Map]:
    """A map for each set of reduced axes. Plain stores go with the last, as they may overwrite its input."""
    statement = simplified_map(statement)
    sets = list(dict.fromkeys(store.reduced for store in statement.stores if store.reduced))
    if len(sets) < 2:
        return [statement]
    return [
        simplified_map(
            replace(statement, stores=[s for s in statement.stores if (s.reduced or sets[-1]) == axes])
        )
        for axes in sets
    ]
