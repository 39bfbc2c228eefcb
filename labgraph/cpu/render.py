"""A scheduled program as one LLVM module, whose entry Python calls like a built-in function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from labgraph.compile.assumptions import THREADS
from labgraph.compile.lengths import Atom, Length, maximum, minimum, quotient
from labgraph.compile.memory import ALIGNMENT, assign_slots, lay_out
from labgraph.compile.plan import Table, split_by_counters
from labgraph.compile.program import Buffer, If, Loop, Program, Split, Statement, View, walk, work
from labgraph.compile.values import estimate
from labgraph.cpu import frame
from labgraph.cpu.kernels import Kernel
from labgraph.cpu.nests import Nest
from labgraph.cpu.partition import SMALLEST_PART, WORK_BETWEEN_POLLS
from labgraph.cpu.products import Blocks
from labgraph.cpu.registers import Registers
from labgraph.cpu.text import Function, Integer, Module
from labgraph.cpu.tiles import Strip, Tiles, emit_tiles
from labgraph.cpu.transposes import Transpose, emit_transpose
from labgraph.cpu.vectors import IN_MEMORY

# A call with less work than this many parts' neither wakes a thread nor gives up the GIL.
PARTS_THAT_REPAY_WAKING = 8
SHORT_KERNEL = 16384


class Renderer:
    """`layout` tells the runtime where the table holds the sizes that it needs."""

    def __init__(self, program: Program, table: Table, profile: bool) -> None:
        self.table, self.profile = table, profile
        self.module = Module()
        self.strips: dict[Strip, str] = {}
        self.timed: list[Statement] = []
        self.registers = Registers(program.body)
        self.offsets: dict[Buffer, int | tuple[int]] = {}
        shared, private = (self._lay_out(program, role) for role in ("scratch", "private"))
        total = sum((work(statement) for statement in program.body), start=0)
        splits = any(isinstance(statement, Split) for statement in walk(program.body))
        weight = quotient(total, PARTS_THAT_REPAY_WAKING * SMALLEST_PART)
        workers = minimum(THREADS.length, weight + 1) if splits else 1
        self.layout = frame.Layout(
            shared, private, table.position(workers), table.position(minimum(weight, 1))
        )
        self.poll = frame.define_poll(self.module)
        frame.define_entry(self.module, self.routine(program.body, (), None), self.layout, self.poll)

    def _lay_out(self, program: Program, role: str) -> int:
        """Give each buffer of a role its offset. Returns the position of their total in the table."""
        # The gap keeps arrays of equal, round sizes from competing for the same cache sets.
        offsets, total = lay_out(
            assign_slots(program, role, self.registers.cells), self.table, gap=3 * ALIGNMENT
        )
        self.offsets.update(offsets)
        return total

    def routine(self, body: Sequence[Statement], outer: Sequence[Atom], split: Split | None) -> str:
        """A function of (frame, outer counters, worker, part), which is what the pool runs."""
        routine = _Routine(self, outer, split)
        routine.body(body)
        routine.function.do("ret void")
        # LLVM's quick selector may widen a scalar float load past its buffer, so it gets integer code only.
        quick = not routine.has_inline_kernels and not _is_hot(body)
        return self.module.define(routine.function, "part" if split else "main", quick=quick)


def _is_hot(body: Sequence[Statement]) -> bool:
    """Whether a routine calls such short kernels in a loop that its own instructions count."""
    for statement in body:
        if isinstance(statement, Loop):
            kernels = sum(not inner.bodies() for inner in statement.body)
            each = estimate(sum(map(work, statement.body), start=0))
            if estimate(statement.count) > 4 and each < SHORT_KERNEL * kernels:
                return True
        if not isinstance(statement, Split) and any(_is_hot(inner) for inner in statement.bodies()):
            return True
    return False


class _Routine:
    """The main function, or that of a split's parts. It is the environment of inline kernels."""

    def __init__(self, renderer: Renderer, outer: Sequence[Atom], split: Split | None) -> None:
        self.renderer = renderer
        self.function = function = Function(renderer.module)
        self.frame, counters, self.worker, part = (
            function.parameter(type) for type in ("ptr", "ptr", "i64", "i64")
        )
        self.counters: dict[Atom, Integer] = {
            counter: function.fresh(f"load i64, ptr {function.offset(counters, 'i64', position)}")
            for position, counter in enumerate(outer)
        }
        self.cells: dict[Buffer, str] = {}
        self.has_inline_kernels = False
        self.table, self.arrays, self.arena = (
            frame.read(function, self.frame, f) for f in (frame.TABLE, frame.ARRAYS, frame.ARENA)
        )
        if split is not None:
            self.counters[split.counter] = part
            layout = renderer.layout
            own = function.multiply(self.worker, self._entry(layout.private))
            self.private = function.offset(self.arena, "i8", function.add(self._entry(layout.shared), own))
            function.leave_if(frame.is_aborted(function, self.frame))
            period = self.length(_period(split))
            with function.when(
                function.value(
                    f"icmp eq i64 {function.value(f'urem i64 {function.add(part, 1)}, {period}')}, 0"
                )
            ):
                self._poll()

    def _entry(self, position: int) -> str:
        return self.function.value(
            f"load i64, ptr {self.function.offset(self.table, 'i64', position)}, !invariant.load !0"
        )

    def length(self, length: Length) -> Integer:
        if isinstance(length, int):
            return length
        function = self.function
        total: Integer = 0
        for fixed, atoms in split_by_counters(length):
            term = fixed if isinstance(fixed, int) else self._entry(self.renderer.table.position(fixed))
            for atom in atoms:
                term = function.multiply(term, self._atom(atom))
            total = function.add(total, term)
        return total

    def _atom(self, atom: Atom) -> Integer:
        if atom.kind == "counter":
            return self.counters[atom]
        *_, first, second = arguments = [self.length(argument) for argument in atom.arguments]
        if atom.kind == "quotient":
            return self.function.value(f"udiv i64 {first}, {second}")
        if atom.kind == "extent":
            second = self.function.subtract(second, arguments[0])
        name = "llvm.smax.i64" if atom.kind == "max" else "llvm.smin.i64"
        return self.function.external("i64", name, ("i64", first), ("i64", second), pure=True)

    def pointer(self, view: View) -> str:
        function, buffer = self.function, view.buffer
        if buffer in self.renderer.registers.cells:
            if buffer not in self.cells:
                self.cells[buffer] = function.cell(f"[{buffer.size} x {IN_MEMORY[buffer.dtype]}]", 32)
            base = self.cells[buffer]
        elif buffer.role == "array":
            base = frame.array_data(function, self.arrays, buffer.position)
        else:
            offset = self.renderer.offsets[buffer]
            arena = self.private if buffer.role == "private" else self.arena
            base = function.offset(arena, "i8", offset if isinstance(offset, int) else self._entry(*offset))
        return function.offset(base, IN_MEMORY[buffer.dtype], self.length(view.offset))

    def status(self) -> str:
        return self.function.offset(self.frame, "i64", frame.FAILED)

    def body(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            # Reloading a length is cheaper than keeping it in a register across calls.
            self.function.available = {}
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Split):
                self._split(statement)
            elif isinstance(statement, If):
                condition = self._flag(statement.condition)
                for test, side in (
                    (condition, statement.then),
                    (self.function.value(f"xor i1 {condition}, true"), statement.otherwise),
                ):
                    with self.function.when(test):
                        self.body(side)
            else:
                with self._timing(statement):
                    self._leaf(statement)

    def _leaf(self, statement: Statement) -> None:
        if isinstance(statement, Tiles):
            emit_tiles(statement, self, self.renderer.strips)
            return
        if isinstance(statement, Transpose):
            emit_transpose(statement, self)
            return
        assert isinstance(statement, Nest)
        if statement in self.renderer.registers.inline:
            self.has_inline_kernels = True
            Kernel(statement, self, unrolled=True).emit()
            return
        callee = _Callee(self)
        Kernel(statement, callee).emit()
        callee.function.do("ret void")
        self.function.do(
            f"call void {self.renderer.module.define(callee.function, 'map')}({', '.join(callee.arguments)})"
        )

    @contextmanager
    def _timing(self, statement: Statement) -> Iterator[None]:
        if not self.renderer.profile:
            yield
            return
        start = frame.clock(self.function)
        yield
        with self.function.when(self.function.value(f"icmp eq i64 {self.worker}, 0")):
            frame.record_time(self.function, self.table, len(self.renderer.timed), start)
        self.renderer.timed.append(statement)

    def _flag(self, view: View) -> str:
        return self.function.value(
            f"icmp ne i8 {self.function.fresh(f'load i8, ptr {self.pointer(view)}')}, 0"
        )

    def _poll(self) -> None:
        self.function.leave_if(
            self.function.fresh(f"call i1 {self.renderer.poll}(ptr {self.frame}, i64 {self.worker})")
        )

    def _loop(self, loop: Loop) -> None:
        function, count = self.function, self.length(loop.count)
        amount = work(loop)
        polls = estimate(amount) > WORK_BETWEEN_POLLS or not (
            isinstance(amount, int) or isinstance(loop, Blocks)
        )
        period = self.length(_period(loop)) if polls else 0
        done = function.label()
        with function.loop(0, count, 1, [("i64", str(period))] * polls) as iteration:
            index = iteration.index
            self.counters[loop.counter] = (
                function.subtract(function.add(count, -1), index) if loop.reverse else index
            )
            self.body(loop.body)
            del self.counters[loop.counter]
            if loop.until is not None:
                function.leave_if(self._flag(loop.until), f"br label %{done}")
            if polls:
                left = function.fresh(f"add i64 {iteration.values[0]}, -1")
                with function.when(
                    function.value(f"icmp eq i64 {left}, 0"), [("i64", left)]
                ) as iteration.values:
                    self._poll()
                    iteration.values[0] = str(period)
        function.do(f"br label %{done}")
        function.begin(done)

    def _split(self, split: Split) -> None:
        function = self.function
        counters = function.cell(f"[{len(self.counters) + 1} x i64]")
        for position, value in enumerate(self.counters.values()):
            function.do(f"store i64 {value}, ptr {function.offset(counters, 'i64', position)}")
        routine = self.renderer.routine(split.body, list(self.counters), split)
        frame.run_parts(function, self.frame, routine, counters, self.length(split.count))
        function.leave_if(frame.is_aborted(function, self.frame))


def _period(statement: Loop | Split) -> Length:
    """How many iterations may pass between two checks for an interrupt."""
    each = sum((work(inner) for inner in statement.body), start=1)
    return maximum(1, quotient(WORK_BETWEEN_POLLS, maximum(1, each)))


class _Callee:
    """The environment of a kernel in a function of its own. Kernels that differ only in arguments are one."""

    def __init__(self, caller: _Routine) -> None:
        self.caller = caller
        self.function = Function(caller.renderer.module)
        self.arguments: dict[str, str] = {}

    def _pass(self, type: str, value: Integer) -> str:
        argument = f"{type} {value}"
        if argument not in self.arguments:
            self.arguments[argument] = self.function.parameter(type)
        return self.arguments[argument]

    def length(self, length: Length) -> Integer:
        return length if isinstance(length, int) else self._pass("i64", self.caller.length(length))

    def pointer(self, view: View) -> str:
        return self._pass("ptr", self.caller.pointer(view))

    def status(self) -> str:
        return self._pass("ptr", self.caller.status())
