"""Keeping what every step reads, weights above all, on chip for the whole loop.

A thread reads the same elements at each step. It copies them once: first into registers, then into a
column of shared memory that no other thread touches, which needs no barrier and has no bank conflicts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from labgraph.compile.lengths import counters_in
from labgraph.compile.program import Loop, Map, View
from labgraph.cuda.expressions import BYTES, IN_MEMORY
from labgraph.cuda.layouts import Layout, Walk, is_product
from labgraph.cuda.text import Indices, Text
from labgraph.graph.scalar import Scalar

# Of a thread's 255 registers. The rest compute the step, and a long step needs more of them.
WEIGHT_REGISTERS = 128
FEWER_WEIGHT_REGISTERS = 64
LONG_STEP = 24
# Biases and gains take one or two each, from an allowance of their own.
SMALL_REGISTERS = 16
SMALL_SLOTS = 2
EARLY_REGISTERS = 32
# The loops over a resident array unroll wholly.
MOST_SLOTS = 512


class Resident(NamedTuple):
    """A thread's first `in_registers` slots of a view, and the next `in_shared`. The rest stay in global."""

    view: View
    slots: int
    registers: str
    in_registers: int
    column: str
    in_shared: int

    def read(self, text: Text, slot: str, indices: Indices) -> str:
        """The element in a slot. The slot is a constant once the loops unroll, so no test remains."""
        *earlier, (_, last) = self.places(text, slot, indices)
        return "".join(f"{slot} < {end} ? {place} : " for end, place in earlier) + last

    def places(self, text: Text, slot: str, indices: Indices) -> list[tuple[int, str]]:
        """Each kind of memory in use: the slot at which it ends, and its element."""
        on_chip = self.in_registers + self.in_shared
        places = [(self.in_registers, f"{self.registers}[{slot}]")] * (self.in_registers > 0)
        if self.in_shared:
            places.append((on_chip, f"{self.column}[({slot} - {self.in_registers}) * {text.team}]"))
        return places + [(self.slots, text.read(self.view, indices))] * (on_chip < self.slots)


class Residence:
    """Hands out one kernel's spare registers, and its shared memory from `shared_bytes` up to `limit`."""

    def __init__(self, text: Text, statements: int, shared_bytes: int, limit: int) -> None:
        self.text, self.shared_bytes, self.limit = text, shared_bytes, limit
        self.registers = {
            "small": SMALL_REGISTERS,
            "early": EARLY_REGISTERS,
            "weights": WEIGHT_REGISTERS if statements <= LONG_STEP else FEWER_WEIGHT_REGISTERS,
        }
        self.lines: list[str] = []

    def loads(self, layout: Layout) -> list[Scalar]:
        """The loads of a map that nothing in the kernel can affect."""
        loads = [scalar for scalar in layout.statement.scalars() if scalar.primitive == "load"]
        return [load for load in loads if not load.operands and self.text.is_read_only(load.detail.buffer)]

    def admit(self, layout: Layout, loops: Sequence[Loop]) -> dict[Scalar, Resident]:
        """The loads of a map that stay on chip, given the kernel's loops around it."""
        slots, most = layout.slots, MOST_SLOTS if is_product(layout.statement) else SMALL_SLOTS
        # The compiler does this itself for a lone thread, which has no barrier to move a load across.
        if not loops or self.text.team == 1 or not slots or slots > most:
            return {}
        residents = {}
        for load in self.loads(layout):
            is_invariant = not any(_moves(load.detail, loop) for loop in loops)
            if is_invariant and (resident := self._place(load.detail, slots)):
                residents[load] = resident
                with self.text.diverted(self.lines):
                    _fill(self.text, layout, resident)
        return residents

    def _place(self, view: View, slots: int) -> Resident | None:
        text, kind = self.text, "small" if slots <= SMALL_SLOTS else "weights"
        size, type = max(4, BYTES[view.buffer.dtype]), IN_MEMORY[view.buffer.dtype]
        in_registers = min(slots, self.registers[kind] * 4 // size)
        in_shared = min(slots - in_registers, max(0, self.limit - self.shared_bytes) // (size * text.team))
        if 2 * (in_registers + in_shared) < slots:
            return None
        resident = Resident(view, slots, text.name("held"), in_registers, text.name("column"), in_shared)
        with text.diverted(self.lines):
            if in_registers:
                text.line(f"{type} {resident.registers}[{in_registers}];")
            if in_shared:
                start = f"({type}*)(shared_memory + {self.shared_bytes})"
                text.line(f"{type}* const {resident.column} = {start} + thread;")
        self.registers[kind] -= in_registers * size // 4
        self.shared_bytes += in_shared * size * text.team
        return resident


class Lookahead:
    """Reads each step's few elements of the sequences during the step before, which hides the wait."""

    def __init__(self, residence: Residence, layouts: Sequence[Layout], loop: Loop) -> None:
        self.text = text = residence.text
        self.residents: dict[Map, dict[Scalar, Resident]] = {}
        self._fetched: list[tuple[Layout, Resident, str]] = []
        for layout in layouts:
            slots = layout.slots
            if not slots or slots > SMALL_SLOTS:
                continue
            for load in residence.loads(layout):
                needed = 2 * slots * max(1, BYTES[load.dtype] // 4)
                if _moves(load.detail, loop) and needed <= residence.registers["early"]:
                    residence.registers["early"] -= needed
                    now = Resident(load.detail, slots, text.name("now"), slots, "", 0)
                    ahead = now._replace(registers=text.name("ahead"))
                    type = IN_MEMORY[load.dtype]
                    text.line(f"{type} {now.registers}[{slots}], {ahead.registers}[{slots}] = {{}};")
                    self.residents.setdefault(layout.statement, {})[load] = now
                    self._fetched.append((layout, ahead, now.registers))

    def fetch(self, condition: str, define_counter: Callable[[], None]) -> None:
        """Start the loads of a step, if there is such a step."""
        if self._fetched:
            with self.text.when(condition):
                define_counter()
                for layout, ahead, _ in self._fetched:
                    _fill(self.text, layout, ahead)

    def take(self) -> None:
        """Make what was fetched the present step's."""
        for _, ahead, now in self._fetched:
            for slot in range(ahead.slots):
                self.text.line(f"{now}[{slot}] = {ahead.registers}[{slot}];")


def _moves(view: View, loop: Loop) -> bool:
    return loop.counter in counters_in((view.offset, *view.strides))


def _fill(text: Text, layout: Layout, resident: Resident) -> None:
    walk = Walk(text, layout, unrolled=True)
    with text.block(), walk.rounds() as output, walk.turns(output) as indices:
        places = resident._replace(slots=0).places(text, walk.slot, indices)
        element = text.read(resident.view, indices)
        text.line(" else ".join(f"if ({walk.slot} < {end}) {place} = {element};" for end, place in places))
