"""A program as CUDA C and the plan that launches it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from labgraph.compile.lengths import Atom, Length
from labgraph.compile.memory import assign_slots, lay_out
from labgraph.compile.plan import Table
from labgraph.compile.program import If, Program, Statement, View
from labgraph.cuda.blas import Gemm
from labgraph.cuda.expressions import BYTES, PRELUDE
from labgraph.cuda.kernels import Guards, render_kernel
from labgraph.cuda.plan import Plan, Step
from labgraph.cuda.schedule import schedule
from labgraph.cuda.statements import Batch, Kernel, Repeat
from labgraph.cuda.text import Memory

_entry = "table[{}]".format

LONE_BLOCK_BYTES = 48 << 10


class Renderer:
    """Gives `source`, `plan`, and in `timed` the statement of each launch. Equal kernels are one."""

    def __init__(self, program: Program, table: Table, shared_limit: int) -> None:
        body = schedule(program.body)
        offsets, arena = lay_out(assign_slots(replace(program, body=body), "scratch"), table)
        self._memory, self._shared_limit = Memory(table, offsets), shared_limit
        self._kernels: dict[tuple[str, int, int], int] = {}
        self.timed: list[Statement] = []
        steps = self._steps(body, (), ())
        kernels = [(f"kernel{number}", *key[1:]) for key, number in self._kernels.items()]
        self.plan = Plan(kernels, steps, arena, len(self.timed))
        # A block that fills its multiprocessor's shared memory runs alone, and may take all the registers.
        bounds = [f"{threads}, 1" if shared > LONE_BLOCK_BYTES else threads for _, threads, shared in kernels]
        functions = [
            f'extern "C" __global__ void __launch_bounds__({bound}) {name}{text}\n'
            for (name, _, _), bound, (text, _, _) in zip(kernels, bounds, self._kernels, strict=True)
        ]
        self.source = "\n".join([PRELUDE, *functions])

    def _numbers(self, *lengths: Length) -> str:
        return "".join(f"{self._memory.length(length, _entry)}, " for length in lengths)

    def _address(self, view: View) -> str:
        offset = self._memory.length(view.offset * BYTES[view.buffer.dtype], _entry)
        return f"{self._memory.base(view.buffer, _entry)} + {offset}"

    def _steps(self, body: Sequence[Statement], counters: tuple[Atom, ...], guards: Guards) -> list[Step]:
        steps: list[Step] = []
        for statement in body:
            if isinstance(statement, If):
                for wanted, side in zip((True, False), statement.bodies(), strict=True):
                    steps += self._steps(side, counters, [*guards, (statement.condition, wanted)])
            elif isinstance(statement, Repeat):
                flags = [*guards, *((view, False) for view in statement.reads())]
                inner = self._steps(statement.body, (*counters, statement.counter), guards)
                numbers = self._numbers(statement.count, statement.period)
                addresses = [(self._address(view), wanted) for view, wanted in flags]
                steps.append(("repeat", statement.counter.text, numbers, statement.reverse, addresses, inner))
            else:
                steps.append(self._launch(statement, counters, guards))
                self.timed.append(statement)
        return steps

    def _launch(self, statement: Statement, counters: tuple[Atom, ...], guards: Guards) -> Step:
        if isinstance(statement, Gemm):
            a, b, c = statement.a, statement.b, statement.c
            numbers = self._numbers(*statement.sizes)
            numbers += "".join(
                f"{self._address(m.view)}, {self._numbers(m.leading, m.stride)}" for m in (a, b, c)
            )
            settings = c.view.buffer.dtype, a.transposed, b.transposed, statement.accumulate
            return "library", len(self.timed), settings, numbers
        assert isinstance(statement, Batch | Kernel)
        source = render_kernel(statement, self._memory, counters, guards, self._shared_limit)
        number = self._kernels.setdefault(
            (source.text, source.threads, source.shared_bytes), len(self._kernels)
        )
        return "launch", len(self.timed), number, self._numbers(source.blocks, *(c.length for c in counters))
