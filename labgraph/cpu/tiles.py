"""The innermost work of a product: a block of sums that stays in registers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from labgraph.compile.lengths import Length, remainder
from labgraph.compile.program import Statement, View
from labgraph.cpu.kernels import Environment
from labgraph.cpu.text import Function, Integer, Module
from labgraph.cpu.vectors import IN_MEMORY, Lanes


class TileShape(NamedTuple):
    """`height` rows by `vectors` vectors of `lanes`. The right operand lies in panels of `panel` columns."""

    height: int
    vectors: int
    lanes: int
    panel: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


@dataclass(eq=False)
class Tiles(Statement):
    """A product over a domain of row axes, one column axis, and `depth` summed axes.

    Columns are consecutive in the output, and within a panel of the right operand, whose stride on the
    column axis is that from panel to panel. It adds to the output where `accumulate` is not zero.
    """

    domain: tuple[Length, ...]
    left: View
    right: View
    output: View
    depth: int
    accumulate: Length
    shape: TileShape

    @property
    def label(self) -> str:
        return "contract"

    def reads(self) -> Iterable[View]:
        return (self.left, self.right)

    def writes(self) -> Iterable[View]:
        return (self.output,)


class Strip(NamedTuple):
    """What a function for some columns of all rows is specialised on.

    `columns` is None where their number, at most a panel, is only known at run time.
    """

    dtype: str
    heights: tuple[int, ...]
    columns: int | None
    lanes: int
    panel: int
    depth: int


def emit_tiles(tiles: Tiles, environment: Environment, strips: dict[Strip, str]) -> None:
    """Loops over the columns and the outer rows, around calls of strips."""
    function, length, shape = environment.function, environment.length, tiles.shape
    column_axis = len(tiles.domain) - tiles.depth - 1
    row_axis, element = column_axis - 1, IN_MEMORY[tiles.output.buffer.dtype]
    columns, heights = length(tiles.domain[column_axis]), _heights(tiles.domain[row_axis], shape.height)
    left, right, output = tiles.left, tiles.right, tiles.output
    fixed = [
        tiles.domain[row_axis],
        left.strides[row_axis],
        output.strides[row_axis],
        right.strides[column_axis],
    ]
    fixed.append(tiles.accumulate)
    for axis in range(column_axis + 1, len(tiles.domain)):
        fixed += [tiles.domain[axis], left.strides[axis], right.strides[axis]]
    numbers = [length(number) for number in fixed]
    bases = [environment.pointer(view) for view in (left, right, output)]

    def rows(axis: int, pointers: Sequence[str], strip: Strip, remaining: Integer) -> None:
        if axis == row_axis:
            if strip not in strips:
                strips[strip] = _define_strip(function.module, strip)
            arguments = [
                *(f"ptr {pointer}" for pointer in pointers),
                *(f"i64 {n}" for n in (remaining, *numbers)),
            ]
            function.do(f"call void {strips[strip]}({', '.join(arguments)})")
            return
        with function.loop(0, length(tiles.domain[axis])) as iteration:
            moved = [
                function.offset(
                    pointer, element, function.multiply(iteration.index, length(view.strides[axis]))
                )
                for pointer, view in zip(pointers, (left, right, output), strict=True)
            ]
            rows(axis + 1, moved, strip, remaining)

    def run(start: Integer, stop: Integer, width: int | None) -> None:
        with function.loop(start, stop, width or shape.panel) as iteration:
            index = iteration.index
            panel = (
                index // shape.panel
                if isinstance(index, int)
                else function.value(f"udiv i64 {index}, {shape.panel}")
            )
            shifts = (0, function.multiply(panel, length(right.strides[column_axis])), index)
            pointers = [
                function.offset(base, element, shift) for base, shift in zip(bases, shifts, strict=True)
            ]
            strip = Strip(output.buffer.dtype, heights, width, shape.lanes, shape.panel, tiles.depth)
            rows(0, pointers, strip, function.subtract(stop, index))

    is_even = remainder(tiles.domain[column_axis], shape.width) == 0
    full = columns if is_even else function.round_down(columns, shape.width)
    if full != 0:
        run(0, full, shape.width)
    if full != columns:
        rest = function.subtract(columns, full)
        run(full, columns, rest if isinstance(rest, int) else None)


def _heights(rows: Length, tallest: int) -> tuple[int, ...]:
    """The heights of the tiles that cover this many rows: the tallest, and one for what is left over."""
    if isinstance(rows, int) and (rows <= tallest or rows % tallest == 0):
        return (min(rows, tallest),)
    return (tallest, 4) if tallest == 6 else (tallest,)


def _define_strip(module: Module, strip: Strip) -> str:
    function = Function(module)
    left, right, output = (function.parameter("ptr") for _ in range(3))
    columns, rows, left_stride, output_stride, panel_stride, accumulate = (
        function.parameter("i64") for _ in range(6)
    )
    depth = [[function.parameter("i64") for _ in range(3)] for _ in range(strip.depth)]
    element, starts = IN_MEMORY[strip.dtype], range(0, strip.columns or strip.panel, strip.lanes)
    if strip.columns is None:
        remaining = function.external("i64", "llvm.smin.i64", ("i64", columns), ("i64", strip.panel))
        vectors = [
            Lanes(function, strip.lanes).first(function.subtract(remaining, start)) for start in starts
        ]
    else:
        vectors = [Lanes(function, min(strip.lanes, strip.columns - start)) for start in starts]
    shifts = [
        function.add(function.multiply(start // strip.panel, panel_stride), start % strip.panel)
        for start in starts
    ]
    adds = function.value(f"icmp ne i64 {accumulate}, 0")
    bounds: list[Integer] = [0, rows]
    if len(strip.heights) == 2:
        # Five rows left over take a tall tile. One or two take four more with them, into two short tiles.
        spare = function.value(f"urem i64 {function.add(rows, 1)}, 6")
        borrows = function.value(f"icmp ult i64 {function.add(spare, -2)}, 2")
        tall = function.subtract(function.add(rows, 1), spare)
        tall = function.value(f"select i1 {borrows}, i64 {function.add(tall, -6)}, i64 {tall}")
        bounds.insert(1, function.external("i64", "llvm.smax.i64", ("i64", tall), ("i64", 0)))
    for height, start, stop in zip(strip.heights, bounds, bounds[1:], strict=False):
        with function.loop(start, stop, height) as iteration:
            # A tile that passes the last row computes that row again, and stores the same sums twice.
            last = function.subtract(function.add(rows, -1), iteration.index)
            own = [
                function.external("i64", "llvm.smin.i64", ("i64", last), ("i64", n)) if n else 0
                for n in range(height)
            ]
            first = function.offset(left, element, function.multiply(iteration.index, left_stride))
            corner = function.offset(output, element, function.multiply(iteration.index, output_stride))
            outputs = [function.offset(corner, element, function.multiply(row, output_stride)) for row in own]
            row_shifts = [function.multiply(row, left_stride) for row in own]
            tile = _Tile(
                function, strip.dtype, vectors, shifts, row_shifts, function.multiply(height, left_stride)
            )
            tile.emit(first, right, outputs, depth, adds)
    function.do("ret void")
    return module.define(function, "strip")


@dataclass
class _Tile:
    function: Function
    dtype: str
    vectors: Sequence[Lanes]
    column_shifts: Sequence[Integer]
    row_shifts: Sequence[Integer]
    next_tile: Integer

    def emit(
        self, left: str, right: str, outputs: Sequence[str], depth: Sequence[Sequence[str]], adds: str
    ) -> None:
        function, element = self.function, IN_MEMORY[self.dtype]
        for output in outputs:
            function.prefetch(output)
        zeros = ["zeroinitializer"] * (len(outputs) * len(self.vectors))
        sums = self._sum([left, right, function.offset(left, element, self.next_tile)], depth, zeros)
        cells = [
            (lanes, function.offset(output, element, position * self.vectors[0].count))
            for output in outputs
            for position, lanes in enumerate(self.vectors)
        ]
        with function.when(adds, self._typed(sums)) as sums:
            sums[:] = [
                lanes.binary("add", self.dtype, lanes.load(pointer, self.dtype), value)
                for (lanes, pointer), value in zip(cells, sums, strict=True)
            ]
        for (lanes, pointer), value in zip(cells, sums, strict=True):
            lanes.store(pointer, self.dtype, value)

    def _typed(self, sums: Sequence[str]) -> list[tuple[str, str]]:
        return [
            (self.vectors[position % len(self.vectors)].type(self.dtype), value)
            for position, value in enumerate(sums)
        ]

    def _sum(self, pointers: Sequence[str], depth: Sequence[Sequence[str]], sums: list[str]) -> list[str]:
        """The pointers are to the left operand, to the right one, and into the next tile's rows."""
        function, element = self.function, IN_MEMORY[self.dtype]
        left, right, upcoming = pointers
        if not depth:
            function.prefetch(upcoming)
            columns = [
                lanes.load(function.offset(right, element, shift), self.dtype)
                for lanes, shift in zip(self.vectors, self.column_shifts, strict=True)
            ]
            terms: list[str] = []
            for shift in self.row_shifts:
                factor = Lanes(function, 1).load(function.offset(left, element, shift), self.dtype)
                for lanes, column in zip(self.vectors, columns, strict=True):
                    terms.append(
                        lanes.intrinsic(
                            "fmuladd", self.dtype, lanes.splat(factor, element), column, sums[len(terms)]
                        )
                    )
            return terms
        count, left_step, right_step = depth[0]
        # Consecutive rows are fetched as one stretch, since a step along them rarely enters a new line.
        along_rows = function.value(f"icmp eq i64 {left_step}, 1")
        fetch_step = function.value(f"select i1 {along_rows}, i64 {len(self.row_shifts)}, i64 {left_step}")
        with function.loop(0, count, 1, [*(("ptr", p) for p in pointers), *self._typed(sums)]) as iteration:
            pointers, sums = iteration.values[:3], iteration.values[3:]
            sums = self._sum(pointers, depth[1:], sums)
            steps = zip(pointers, (left_step, right_step, fetch_step), strict=True)
            iteration.values = [*(function.offset(pointer, element, step) for pointer, step in steps), *sums]
        return iteration.values[3:]
