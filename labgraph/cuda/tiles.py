"""Products in tiles of shared memory, for any strides: convolutions, and whatever cuBLAS cannot take."""

from __future__ import annotations

from typing import NamedTuple

from labgraph.compile.lengths import Length, ceiling, product
from labgraph.compile.program import Map, View
from labgraph.compile.values import estimate
from labgraph.cuda.expressions import BYTES, IN_REGISTER, call
from labgraph.cuda.layouts import by_closeness, is_product
from labgraph.cuda.maps import write
from labgraph.cuda.statements import BLOCK, elements
from labgraph.cuda.text import Indices, Text

# Each thread keeps a square of this side in registers.
SIDE = 4
SHAPES = ((64, 64), (32, 128), (128, 32), (16, 256), (256, 16))
DEPTH_BYTES = 64
NARROWEST = 8
SMALLEST = 1 << 14


class Tiling(NamedTuple):
    """A product's axes by role, each group with its fastest last, and the rows and columns of a tile."""

    statement: Map
    batch: list[int]
    rows: list[int]
    columns: list[int]
    depth: list[int]
    left: View
    right: View
    height: int
    width: int

    def size(self, axes: list[int]) -> Length:
        """The number of indices along some axes."""
        return product(self.statement.domain[axis] for axis in axes)

    @property
    def tiles(self) -> Length:
        down, across = (
            ceiling(self.size(self.rows), self.height),
            ceiling(self.size(self.columns), self.width),
        )
        return self.size(self.batch) * down * across

    @property
    def shared_bytes(self) -> int:
        """Each line of a panel has one spare element, which spreads a column over the banks."""
        return (self.height + self.width + 2) * DEPTH_BYTES


def tiling_of(statement: Map) -> Tiling | None:
    """The tiling of a product that is wide enough in each direction to repay one."""
    if not is_product(statement):
        return None
    (store,) = statement.stores
    left, right = (operand.detail for operand in store.value.operands)
    kept = by_closeness((a for a in range(len(statement.domain)) if a not in store.reduced), [store.view])
    if kept and right.strides[kept[-1]] == 0:
        left, right = right, left  # Neighbouring threads then store neighbouring elements.
    rows = [axis for axis in kept if right.strides[axis] == 0]
    columns = [axis for axis in kept if left.strides[axis] == 0 and axis not in rows]
    batch = [axis for axis in kept if axis not in (*rows, *columns)]
    depth = by_closeness(store.reduced, [left, right])
    down, across, deep = (estimate(elements(statement, axes)) for axes in (rows, columns, depth))
    if min(down, across, deep) < NARROWEST or down * across * deep < SMALLEST:
        return None
    height, width = min(SHAPES, key=lambda shape: -(-down // shape[0]) * -(-across // shape[1]))
    return Tiling(statement, batch, rows, columns, depth, left, right, height, width)


def emit_tiles(text: Text, tiling: Tiling) -> Length:
    """Write the product for a team of BLOCK threads. Returns the blocks that it could use."""
    statement, height, width = tiling.statement, tiling.height, tiling.width
    dtype = tiling.left.buffer.dtype
    type, depth = IN_REGISTER[dtype], DEPTH_BYTES // BYTES[dtype]
    rows, columns = (text.length(tiling.size(axes)) for axes in (tiling.rows, tiling.columns))
    tile, sums, done = text.name("tile"), text.name("sums"), text.name("done")
    first, step = ("blockIdx.x", "gridDim.x") if text.spans_grid else (0, 1)
    with text.block(f"for (int64 {tile} = {first}; {tile} < {text.length(tiling.tiles)}; {tile} += {step})"):
        grid = (ceiling(tiling.size(tiling.rows), height), ceiling(tiling.size(tiling.columns), width))
        rank = len(statement.domain)
        batch = text.indices(tile, (*statement.domain, *grid), [*tiling.batch, rank, rank + 1])
        top = text.define("int64", "top", f"int64({batch.pop(rank)}) * {height}")
        start = text.define("int64", "start", f"int64({batch.pop(rank + 1)}) * {width}")
        left = text.define(f"{type}*", "left", f"({type}*)shared_memory")
        right = text.define(f"{type}*", "right", f"{left} + {depth * (height + 1)}")

        def row_of(index: str) -> str:
            return f"thread / {width // SIDE} + {index} * {height // SIDE}"

        def column_of(index: str) -> str:
            return f"thread % {width // SIDE} + {index} * {width // SIDE}"

        text.line(f"{type} {sums}[{SIDE}][{SIDE}] = {{}};")
        limit = text.length(tiling.size(tiling.depth))
        with text.block(f"for (int64 {done} = 0; {done} < {limit}; {done} += {depth})"):
            _load_panel(text, tiling, tiling.left, tiling.rows, (left, top, height), batch, done)
            _load_panel(text, tiling, tiling.right, tiling.columns, (right, start, width), batch, done)
            text.barrier()
            with text.counting("d", depth) as d, text.counting("r", SIDE) as r, text.counting("c", SIDE) as c:
                factors = (
                    f"{left}[{d} * {height + 1} + {row_of(r)}]",
                    f"{right}[{d} * {width + 1} + {column_of(c)}]",
                )
                text.line(f"{sums}[{r}][{c}] = {call('fma', dtype, [*factors, f'{sums}[{r}][{c}]'])};")
            text.barrier()
        with text.counting("r", SIDE) as r, text.counting("c", SIDE) as c:
            row = text.define("int64", "row", f"{top} + {row_of(r)}")
            column = text.define("int64", "column", f"{start} + {column_of(c)}")
            with text.when(f"{row} < {rows}", f"{column} < {columns}"):
                indices = text.indices(row, statement.domain, tiling.rows)
                indices |= text.indices(column, statement.domain, tiling.columns)
                write(text, statement.stores[0], batch | indices, f"{sums}[{r}][{c}]")
    return tiling.tiles


def _load_panel(
    text: Text,
    tiling: Tiling,
    view: View,
    axes: list[int],
    panel: tuple[str, str, int],
    batch: Indices,
    done: str,
) -> None:
    """Copy one step of depth of an operand into a panel: its name, its first index and its length."""
    name, first, length = panel
    domain, dtype = tiling.statement.domain, view.buffer.dtype
    depth, type = DEPTH_BYTES // BYTES[dtype], IN_REGISTER[dtype]
    along_depth = view.strides[tiling.depth[-1]] == 1 and view.strides[axes[-1]] != 1
    with text.counting("pass", -(-length * depth // BLOCK)) as number:
        flat = text.define("int32", "flat", f"{number} * {BLOCK} + thread")
        own, deep = (
            (f"{flat} / {depth}", f"{flat} % {depth}")
            if along_depth
            else (f"{flat} % {length}", f"{flat} / {length}")
        )
        with text.when(f"{flat} < {length * depth}" if length * depth % BLOCK else None):
            outer = text.define("int64", "outer", f"{first} + {own}")
            inner = text.define("int64", "inner", f"{done} + {deep}")
            value = text.name("value")
            text.line(f"{type} {value} = 0;")
            sizes = (text.length(tiling.size(group)) for group in (axes, tiling.depth))
            with text.when(*(f"{index} < {size}" for index, size in zip((outer, inner), sizes, strict=True))):
                indices = (
                    batch | text.indices(outer, domain, axes) | text.indices(inner, domain, tiling.depth)
                )
                text.line(f"{value} = {text.read(view, indices)};")
            text.line(f"(({type}*){name})[{deep} * {length + 1} + {own}] = {value};")
