"""Keeping what every step reads, weights above all, on chip for the whole loop.

A thread reads the same elements at each step. It copies them once: first into registers, then into a
column of shared memory that no other thread touches, which needs no barrier and has no bank conflicts.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from labgraph.compile.lengths import Atom, counters_in
from labgraph.compile.program import View
from labgraph.cuda.expressions import BYTES, IN_MEMORY
from labgraph.cuda.layouts import Layout, Walk, is_product
from labgraph.cuda.text import Indices, Text
from labgraph.graph.scalar import Scalar

# Of a thread's 255 registers. The rest compute the step, and a long step needs more of them.
WEIGHT_REGISTERS = 160
FEWER_WEIGHT_REGISTERS = 64
LONG_STEP = 24
# Biases and gains take one or two each, from an allowance of their own.
SMALL_REGISTERS = 16
SMALL_SLOTS = 2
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
            "weights": WEIGHT_REGISTERS if statements <= LONG_STEP else FEWER_WEIGHT_REGISTERS,
        }
        self.lines: list[str] = []

    def admit(self, layout: Layout, loops: Collection[Atom]) -> dict[Scalar, Resident]:
        """The loads of a map that stay on chip, given the counters of the kernel's loops around it."""
        slots, statement = layout.slots, layout.statement
        if not loops or not slots or slots > (MOST_SLOTS if is_product(statement) else SMALL_SLOTS):
            return {}
        residents = {}
        for scalar in statement.scalars():
            if (
                scalar.primitive != "load"
                or scalar.operands
                or not self.text.is_read_only(scalar.detail.buffer)
            ):
                continue
            view: View = scalar.detail
            is_invariant = counters_in((view.offset, *view.strides)).isdisjoint(loops)
            if is_invariant and (resident := self._place(view, slots)):
                residents[scalar] = resident
                self._fill(layout, resident)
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
                text.line(
                    f"{type}* const {resident.column} = ({type}*)(shared_memory + {self.shared_bytes}) + thread;"
                )
        self.registers[kind] -= in_registers * size // 4
        self.shared_bytes += in_shared * size * text.team
        return resident

    def _fill(self, layout: Layout, resident: Resident) -> None:
        text = self.text
        walk = Walk(text, layout, unrolled=True)
        with text.diverted(self.lines), text.block(), walk.rounds() as output, walk.turns(output) as indices:
            places = resident._replace(slots=0).places(text, walk.slot, indices)
            element = text.read(resident.view, indices)
            text.line(
                " else ".join(f"if ({walk.slot} < {end}) {place} = {element};" for end, place in places)
            )
