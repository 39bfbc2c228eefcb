"""Transposing copies, a square of vectors at a time, which is several times faster than lane by lane."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from labgraph.compile.domains import narrowed, reordered
from labgraph.compile.lengths import Shape, quotient, remainder
from labgraph.compile.program import Map, Statement, View
from labgraph.cpu.kernels import Environment
from labgraph.cpu.machine import Machine
from labgraph.cpu.nests import Estimate
from labgraph.cpu.text import Function, Module
from labgraph.cpu.vectors import BYTES, IN_MEMORY, Lanes


@dataclass(eq=False)
class Transpose(Statement):
    """Copies squares of `side`. The last two axes count squares, along the source's rows and the target's."""

    domain: Shape
    source: View
    target: View
    side: int

    def reads(self) -> Iterable[View]:
        return (self.source,)

    def writes(self) -> Iterable[View]:
        return (self.target,)


def as_transpose(statement: Map, machine: Machine, estimate: Estimate) -> tuple[Transpose, list[Map]] | None:
    """If the map only transposes: its whole squares, and the maps for the edges that are left."""
    store = statement.stores[0]
    if (
        len(statement.stores) > 1
        or len(statement.scalars()) > 1
        or store.value.primitive != "load"
        or store.combine
    ):
        return None
    source, size = store.value.detail, BYTES[store.value.dtype]
    if 1 not in source.strides or 1 not in store.view.strides or size < 4 or statement.ordered:
        return None
    side = min(machine.vector_bytes // size, 8)
    axes = [source.strides.index(1), store.view.strides.index(1)]
    if axes[0] == axes[1] or min(estimate(statement.domain[axis]) for axis in axes) < 2 * side:
        return None
    statement = reordered(
        statement, [*(axis for axis in range(len(statement.domain)) if axis not in axes), *axes]
    )
    *outer, first, second = statement.domain
    counts = (quotient(first, side), quotient(second, side))
    rank, (store,) = len(statement.domain), statement.stores
    edges = [
        narrowed(statement, rank - 2, counts[0] * side, remainder(first, side)),
        narrowed(
            narrowed(statement, rank - 2, 0, counts[0] * side),
            rank - 1,
            counts[1] * side,
            remainder(second, side),
        ),
    ]
    squares = Transpose((*outer, *counts), store.value.detail, store.view, side, nodes=statement.nodes)
    return squares, [edge for edge in edges if 0 not in edge.domain]


def emit_transpose(statement: Transpose, environment: Environment) -> None:
    function, length, side = environment.function, environment.length, statement.side
    views, rank = (statement.source, statement.target), len(statement.domain)
    element = IN_MEMORY[statement.source.buffer.dtype]
    square = _define_square(function.module, statement.source.buffer.dtype, side)
    strides = [[length(stride) for stride in view.strides] for view in views]

    def loops(axis: int, pointers: list[str]) -> None:
        if axis == rank:
            row_strides = f"i64 {strides[0][-1]}, i64 {strides[1][-2]}"
            function.do(f"call void {square}(ptr {pointers[0]}, ptr {pointers[1]}, {row_strides})")
            return
        with function.loop(0, length(statement.domain[axis])) as iteration:
            index = function.multiply(iteration.index, side if axis >= rank - 2 else 1)
            moved = zip(pointers, strides, strict=True)
            loops(
                axis + 1,
                [function.offset(p, element, function.multiply(index, own[axis])) for p, own in moved],
            )

    loops(0, [environment.pointer(view) for view in views])


def _define_square(module: Module, dtype: str, side: int) -> str:
    function = Function(module)
    source, target, source_stride, target_stride = (
        function.parameter(type) for type in ("ptr", "ptr", "i64", "i64")
    )
    lanes, element = Lanes(function, side), IN_MEMORY[dtype]
    rows = [
        lanes.load(function.offset(source, element, function.multiply(row, source_stride)), dtype)
        for row in range(side)
    ]
    # Each round swaps one bit of the row number with the same bit of the lane number.
    for bit in (1 << power for power in range(side.bit_length() - 1)):
        picks = [[(lane & ~bit | own) + side * bool(lane & bit) for lane in range(side)] for own in (0, bit)]
        rows = [
            lanes.shuffle(dtype, rows[row & ~bit], rows[row | bit], picks[bool(row & bit)])
            for row in range(side)
        ]
    for row, vector in enumerate(rows):
        lanes.store(function.offset(target, element, function.multiply(row, target_stride)), dtype, vector)
    function.do("ret void")
    return module.define(function, "square")
