"""Writing LLVM IR as text, which is many times faster than building it from objects."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, count, groupby
from typing import TypeAlias

# A register's name, or a constant.
Integer: TypeAlias = str | int

# A large frame touches each of its pages, so that it cannot step over the stack's guard page.
STACK_PROBE = '"probe-stack"="inline-asm"'
_EVERY_FUNCTION = f'nounwind "min-legal-vector-width"="512" {STACK_PROBE}'
# A direct call reaches only 2 GiB, and another piece may be loaded anywhere. So declared functions are
# `nonlazybind`, which calls them through a table, and the flag does the same for the calls that LLVM adds.
_FOOTER = f"""
attributes #0 = {{ {_EVERY_FUNCTION} }}
attributes #1 = {{ {_EVERY_FUNCTION} noinline optnone }}
!llvm.module.flags = !{{!1}}
!0 = !{{}}
!1 = !{{i32 7, !"RtLibUseGOT", i32 1}}
"""


class Module:
    """Functions and declarations. Functions with equal text are emitted once."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._declarations: dict[str, str] = {}
        self._definitions: dict[str, str] = {}

    def declare(self, result: str, name: str, parameters: Sequence[str]) -> None:
        text = f"declare {result} @{name}({', '.join(parameters)}) nonlazybind"
        self._declarations.setdefault(f"@{name}", text)

    def define(
        self, function: Function, stem: str, result: str = "void", exported: bool = False, quick: bool = False
    ) -> str:
        """Its name, which is the stem if `exported`. A `quick` one is compiled fast, not to run fast."""
        key = (", ".join(function.parameters), "\n".join(["start:", *function.cells, *function.lines]))
        if key not in self._names:
            name = self._names[key] = f"@{stem}" if exported else f"@{stem}.{len(self._names)}"
            self.declare(result, name[1:], function.parameters)
            self._definitions[name] = f"define {result} {name}({key[0]}) #{int(quick)} {{\n{key[1]}\n}}\n"
        return self._names[key]

    @property
    def size(self) -> int:
        """In characters."""
        return sum(map(len, self._definitions.values()))

    def pieces(self, size: int) -> list[str]:
        """Modules of about this size, which together define every function."""
        starts = accumulate(map(len, self._definitions.values()), initial=0)
        groups = groupby(self._definitions, lambda _: next(starts) // size)
        return [self._text(list(names)) for _, names in groups]

    def _text(self, names: Sequence[str]) -> str:
        definitions = "\n".join(self._definitions[name] for name in names)
        outside = sorted(set(re.findall(r"@[\w.]+", definitions)).difference(names))
        return "\n".join([definitions, *(self._declarations[name] for name in outside), _FOOTER])

    def __str__(self) -> str:
        return self._text(list(self._definitions))


@dataclass
class Iteration:
    """A loop's `index` and carried `values`. The body replaces the values; after it, they are the results."""

    index: Integer
    values: list[str]


class Function:
    """A function being written. An expression that is already available is not emitted again."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.parameters: list[str] = []
        self.cells: list[str] = []
        self.lines: list[str] = []
        self.block = "start"
        self.available: dict[str, str] = {}
        self._numbers = count()

    def name(self) -> str:
        return f"%v{next(self._numbers)}"

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def parameter(self, type: str) -> str:
        name = f"%p{len(self.parameters)}"
        self.parameters.append(f"{type} {name}")
        return name

    def cell(self, type: str, alignment: int = 8) -> str:
        name = self.name()
        self.cells.append(f"  {name} = alloca {type}, align {alignment}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def fresh(self, expression: str) -> str:
        """The result of an instruction that reads memory or has an effect."""
        name = self.name()
        self.lines.append(f"  {name} = {expression}")
        return name

    def value(self, expression: str) -> str:
        if expression not in self.available:
            self.available[expression] = self.fresh(expression)
        return self.available[expression]

    def external(self, result: str, name: str, *arguments: tuple[str, Integer], pure: bool = False) -> str:
        """Call an intrinsic or a function from outside the module, on (type, value) pairs."""
        self.module.declare(result, name, [type for type, _ in arguments])
        call = f"call {result} @{name}({', '.join(f'{type} {value}' for type, value in arguments)})"
        if result == "void":
            self.do(call)
            return ""
        return self.value(call) if pure else self.fresh(call)

    def add(self, first: Integer, second: Integer) -> Integer:
        if isinstance(first, int) and isinstance(second, int):
            return first + second
        return first if second == 0 else second if first == 0 else self.value(f"add i64 {first}, {second}")

    def subtract(self, first: Integer, second: Integer) -> Integer:
        return (
            self.add(first, -second) if isinstance(second, int) else self.value(f"sub i64 {first}, {second}")
        )

    def multiply(self, first: Integer, second: Integer) -> Integer:
        if isinstance(first, int) and isinstance(second, int):
            return first * second
        if 0 in (first, second):
            return 0
        return first if second == 1 else second if first == 1 else self.value(f"mul i64 {first}, {second}")

    def round_down(self, value: Integer, multiple: int) -> Integer:
        if isinstance(value, int):
            return value - value % multiple
        return self.subtract(value, self.value(f"urem i64 {value}, {multiple}"))

    def offset(self, pointer: str, type: str, elements: Integer) -> str:
        return (
            pointer if elements == 0 else self.value(f"getelementptr {type}, ptr {pointer}, i64 {elements}")
        )

    def prefetch(self, pointer: str, level: int = 1) -> None:
        """Start fetching a line into a cache. Any address is harmless."""
        self.external(
            "void", "llvm.prefetch.p0", ("ptr", pointer), ("i32", 0), ("i32", 4 - level), ("i32", 1)
        )

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    @contextmanager
    def region(self) -> Iterator[None]:
        """Code that does not always run, so its expressions are not available after it."""
        outer = self.available
        self.available = dict(outer)
        yield
        self.available = outer

    @contextmanager
    def when(self, condition: str, carried: Sequence[tuple[str, str]] = ()) -> Iterator[list[str]]:
        """Run the block if the condition holds. The list holds the carried (type, value) pairs' values."""
        before, taken, after = self.block, self.label(), self.label()
        self.do(f"br i1 {condition}, label %{taken}, label %{after}")
        self.begin(taken)
        values = [value for _, value in carried]
        with self.region():
            yield values
        last = self.block
        self.do(f"br label %{after}")
        self.begin(after)
        values[:] = [
            self.fresh(f"phi {type} [{old}, %{before}], [{new}, %{last}]")
            for (type, old), new in zip(carried, values, strict=True)
        ]

    @contextmanager
    def loop(
        self, start: Integer, stop: Integer, step: int = 1, carried: Sequence[tuple[str, str]] = ()
    ) -> Iterator[Iteration]:
        """Run the block for each index of a range. A constant range must not be empty."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop:
            if stop - start <= step:
                yield Iteration(start, [value for _, value in carried])
            else:
                with self._repeat(start, stop, step, carried) as iteration:
                    yield iteration
            return
        with self.when(self.value(f"icmp slt i64 {start}, {stop}"), carried) as values:
            with self._repeat(start, stop, step, carried) as iteration:
                yield iteration
            values[:] = iteration.values
        iteration.values = values

    @contextmanager
    def _repeat(
        self, start: Integer, stop: Integer, step: int, carried: Sequence[tuple[str, str]]
    ) -> Iterator[Iteration]:
        before, head, after = self.block, self.label(), self.label()
        self.do(f"br label %{head}")
        self.begin(head)
        position, index, names = len(self.lines), self.name(), [self.name() for _ in carried]
        iteration = Iteration(index, list(names))
        with self.region():
            yield iteration
        following = self.fresh(f"add nsw i64 {index}, {step}")
        self.do(f"br i1 {self.fresh(f'icmp slt i64 {following}, {stop}')}, label %{head}, label %{after}")
        incoming = zip(
            [("i64", start), *carried], [index, *names], [following, *iteration.values], strict=True
        )
        self.lines[position:position] = [
            f"  {name} = phi {type} [{first}, %{before}], [{later}, %{self.block}]"
            for (type, first), name, later in incoming
        ]
        self.begin(after)

    def leave_if(self, condition: str, instruction: str = "ret void") -> None:
        leave, stay = self.label(), self.label()
        self.do(f"br i1 {condition}, label %{leave}, label %{stay}")
        self.begin(leave)
        self.do(instruction)
        self.begin(stay)
