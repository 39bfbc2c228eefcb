"""The text of one kernel: its lines, and how it names lengths, memory and scalars."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from labgraph.compile.lengths import Atom, Length, Shape, product, upper_bound
from labgraph.compile.plan import Table, split_by_counters
from labgraph.compile.program import Buffer, Map, View
from labgraph.cuda.expressions import IN_MEMORY, IN_REGISTER, expression, literal
from labgraph.cuda.plan import ARENA, FAILED, FIRST_ARRAY
from labgraph.cuda.statements import assume_at_least
from labgraph.graph.scalar import Scalar

# The C expression of each axis's index.
Indices = dict[int, str]
LARGEST_NARROW_INDEX = 1 << 30


class Memory(NamedTuple):
    """A call's table of lengths, and each scratch buffer's offset: a constant or a position in the table."""

    table: Table
    offsets: Mapping[Buffer, int | tuple[int]]

    def length(self, length: Length, entry: Callable[[int], str], prefix: str = "") -> str:
        """An expression in C or in Python. `entry` names a position of the table."""
        if isinstance(length, int):
            return str(length) if length >= 0 else f"({length})"

        def atom_text(atom: Atom) -> str:
            arguments = ", ".join(self.length(argument, entry, prefix) for argument in atom.arguments)
            return atom.text if atom.kind == "counter" else f"{prefix}{atom.kind}({arguments})"

        terms = []
        for fixed, atoms in split_by_counters(length):
            factor = str(fixed) if isinstance(fixed, int) else entry(self.table.position(fixed))
            terms.append(" * ".join([factor] * (factor != "1" or not atoms) + [*map(atom_text, atoms)]))
        return terms[0] if len(terms) == 1 and " * " not in terms[0] else f"({' + '.join(terms)})"

    def base(self, buffer: Buffer, entry: Callable[[int], str]) -> str:
        """The address of a buffer in global memory, in C or in Python."""
        if buffer.role == "array":
            return f"pointers[{FIRST_ARRAY + buffer.position}]"
        offset = self.offsets[buffer]
        return f"pointers[{ARENA}] + {offset if isinstance(offset, int) else entry(*offset)}"


def index_type(size: Length) -> str:
    """The cheapest integer that can count up to a size."""
    return "int32" if assume_at_least(LARGEST_NARROW_INDEX, upper_bound(size)) else "int64"


class Text:
    """A kernel in the making, whose statements a `team` of threads runs together.

    While `spans_grid` is set, all blocks share the statement at hand. `private` gives the C
    declaration of each buffer that is on chip, and `written` the buffers that the kernel changes.
    """

    def __init__(
        self,
        memory: Memory,
        team: int,
        written: set[Buffer],
        private: Callable[[Buffer, str], str],
    ) -> None:
        self.memory, self.team, self.written, self.private = memory, team, written, private
        self.spans_grid = False
        self.thread = "thread" if team > 1 else "0"
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self._names: dict[Buffer, str] = {}
        self._numbers = count()
        self._depth = 1

    def line(self, text: str) -> None:
        """Add a line at the present depth."""
        self.lines.append("  " * self._depth + text)

    def name(self, stem: str) -> str:
        """A name that is not in use."""
        return f"{stem}{next(self._numbers)}"

    def define(self, type: str, stem: str, value: str) -> str:
        """A new constant."""
        name = self.name(stem)
        self.line(f"const {type} {name} = {value};")
        return name

    @contextmanager
    def block(self, header: str = "", unroll: int | bool = False) -> Iterator[None]:
        """Braces around the lines that follow. A loop unrolls wholly, or so many times."""
        if unroll:
            self.line("#pragma unroll" if unroll is True else f"#pragma unroll {unroll}")
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def when(self, *conditions: str | None) -> Iterator[None]:
        """Lines that run where all the conditions hold. None always does."""
        if given := [condition for condition in conditions if condition]:
            with self.block(f"if ({' && '.join(given)})"):
                yield
        else:
            yield

    @contextmanager
    def counting(self, stem: str, limit: int) -> Iterator[str]:
        """An unrolled loop up to a constant. Gives its index."""
        name = self.name(stem)
        with self.block(f"for (int32 {name} = 0; {name} < {limit}; ++{name})", unroll=True):
            yield name

    @contextmanager
    def diverted(self, lines: list[str]) -> Iterator[None]:
        """Lines go to another list, which belongs at the top of the kernel."""
        saved = self.lines, self._depth
        self.lines, self._depth = lines, 1
        yield
        self.lines, self._depth = saved

    def barrier(self) -> None:
        """Every thread of the team waits here, and then sees what the others wrote."""
        if self.team > 1:
            self.line("__syncwarp();" if self.team == 32 else "__syncthreads();")

    def _entry(self, position: int) -> str:
        name = f"n{position}"
        self.declarations.setdefault(name, f"const int64 {name} = __ldg(lengths + {position});")
        return name

    def length(self, length: Length) -> str:
        """A length in C."""
        return self.memory.length(length, self._entry, "length_")

    def indices(self, flat: str, domain: Shape, axes: Sequence[int]) -> Indices:
        """The index of each axis, from one that counts through them all with the last fastest."""
        indices: Indices = {}
        # Dividing unsigned 32-bit numbers takes a fraction of the instructions.
        type = index_type(product(domain[axis] for axis in axes))
        for axis in reversed(axes[1:]):
            length = f"u{type}({self.length(domain[axis])})"
            indices[axis] = self.define(type, "k", f"u{type}({flat}) % {length}")
            flat = self.define(type, "k", f"u{type}({flat}) / {length}")
        return indices | dict.fromkeys(axes[:1], flat)

    def position(self, offset: Length, strides: Shape, indices: Indices, wide: bool = True) -> str:
        """`offset + sum(index * stride)`, over the axes that have an index."""
        terms = [self.length(offset)] * (offset != 0)
        for axis, index in sorted(indices.items()):
            stride = strides[axis]
            if stride == 1 and not wide:
                terms.append(index)
            elif stride != 0:
                terms.append(
                    f"{index} * {f'{stride}LL' if wide and isinstance(stride, int) else self.length(stride)}"
                )
        return " + ".join(terms) or "0"

    def _pointer(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            name = self._names[buffer] = self.name("b")
            if buffer.role == "private":
                declaration = self.private(buffer, name)
            else:
                type = IN_MEMORY[buffer.dtype]
                declaration = f"{type}* const {name} = ({type}*)({self.memory.base(buffer, self._entry)});"
            self.declarations[name] = declaration
        return self._names[buffer]

    def element(self, view: View, indices: Indices, extra: str | None = None) -> str:
        """One element, to assign to."""
        position = self.position(view.offset, view.strides, indices, view.buffer.role != "private")
        return f"{self._pointer(view.buffer)}[{position}{f' + {extra}' if extra else ''}]"

    def is_read_only(self, buffer: Buffer) -> bool:
        """Whether the buffer is in global memory and stays as it is while the kernel runs."""
        return buffer.role != "private" and buffer not in self.written

    def read(self, view: View, indices: Indices, extra: str | None = None) -> str:
        """One element's value. A load that no store can affect is free to start early."""
        element = self.element(view, indices, extra)
        return f"__ldg(&{element})" if self.is_read_only(view.buffer) else element

    def scalars(self, statement: Map, indices: Indices, given: Mapping[Scalar, str]) -> dict[Scalar, str]:
        """Compute a map's body at one index, with `given` expressions in place of some loads."""
        names: dict[Scalar, str] = {}
        for scalar in statement.scalars():
            operands = [names[operand] for operand in scalar.operands]
            if scalar.primitive == "constant":
                names[scalar] = literal(scalar.detail, scalar.dtype)
                continue
            if scalar.primitive == "load":
                value = given.get(scalar) or self.read(scalar.detail, indices, *operands)
            elif scalar.primitive == "ramp":
                value = self.position(scalar.detail[0], scalar.detail[1], indices)
            elif scalar.primitive == "check":
                self.line(f"if (!{operands[1]}) atomicOr((int32*)pointers[{FAILED}], 1);")
                value = f"{operands[1]} ? {operands[0]} : 0"
            else:
                value = expression(scalar, operands)
            names[scalar] = self.define(IN_REGISTER[scalar.dtype], "v", value)
        return names
