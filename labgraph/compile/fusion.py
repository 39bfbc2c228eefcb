"""Ordering a scope's units of work, and fusing the elementwise ones into kernels."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.compile.placement import Placement
from labgraph.compile.values import EMISSIONS, Value

# Code generation slows down faster than a kernel grows.
LARGEST_KERNEL = 384

ELEMENTWISE = frozenset({"map", "gather"})
FUSABLE = frozenset({*ELEMENTWISE, "reduce"})
# These are complete once others have run, and make no statement.
PASSIVE = frozenset({*EMISSIONS, "choice", "concatenate", "reshape"})


def direct_operands(unit: Value) -> Sequence[Value]:
    """The operands that a unit reads at its own index, and that can therefore stay in registers."""
    if unit.kind not in FUSABLE:
        return ()
    if unit.kind == "gather":
        return [index for index in unit.arguments[1:] if index is not unit.arguments[0].base]
    return [a for a in unit.arguments if not any(o.kind == "view" and o.base is a for o in unit.arguments)]


def fuse(placement: Placement, in_loop: bool) -> list[list[Value]]:
    """The statements to make, in order: the members of a kernel, or one unit of another kind."""
    stages = _Stages(placement)
    groups: dict[tuple[int, object], list[Value]] = {}
    for unit in stages.units:
        if unit.kind not in PASSIVE:
            groups.setdefault((stages.of[unit], unit.domain if unit.kind in FUSABLE else unit), []).append(
                unit
            )
    statements = []
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        # In a step, each kernel costs a call. Outside, unrelated arrays only compete for the cache.
        for kernel in [group] if in_loop or not group[0].domain else _connected(group):
            statements += [
                kernel[start : start + LARGEST_KERNEL] for start in range(0, len(kernel), LARGEST_KERNEL)
            ]
    return statements


class _Stages:
    """Numbers the units so that each follows what it reads. Those of one number and domain can fuse."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        writes = set(placement.carry_writes.values())
        self.units = sorted(placement.units, key=writes.__contains__)
        self.of: dict[Value, int] = {}
        self.readers: dict[Value, list[tuple[Value, int]]] = {}
        for unit in self.units:
            self._place_early(unit)
        for unit in reversed(self.units):
            if unit.kind in ELEMENTWISE:
                self._delay(unit)
        for carry, write in placement.carry_writes.items():
            self._guard_carry(carry, write)
            # A carry is stacked in the kernel that replaces it, which saves a kernel.
            for reader, gap in self.readers.get(carry, ()):
                if (
                    reader.detail == "copy"
                    and gap == 0
                    and reader not in self.readers
                    and write in self.units
                ):
                    self.of[reader] = self.of[write]

    def _place_early(self, unit: Value) -> None:
        stage = 0
        for source in (*self.placement.reads(unit), *self.placement.writers.get(unit, ())):
            fused = source.kind in (*ELEMENTWISE, "carry") and source in direct_operands(unit)
            gap = 0 if fused or unit.kind in PASSIVE else 1
            self.readers.setdefault(source, []).append((unit, gap))
            if source in self.of:
                stage = max(stage, self.of[source] + gap)
        self.of[unit] = stage

    def _delay(self, unit: Value) -> None:
        """Move elementwise work to the first kernel that reads it, so that it need not be stored."""
        limits = [
            (self.of[reader] - gap, gap, reader.kind in PASSIVE) for reader, gap in self.readers.get(unit, ())
        ]
        if limits and not any(passive for _, _, passive in limits):
            latest, gap, _ = min(limits)
            if gap == 0:
                self.of[unit] = latest

    def _guard_carry(self, carry: Value, write: Value) -> None:
        """A carry is overwritten only after its last use, or in the kernel that reads it in place."""
        if not self._update_in_place(carry, write):
            for reader, gap in self.readers.get(carry, ()):
                self.of[write] = max(self.of[write], self.of[reader] + gap)

    def _update_in_place(self, carry: Value, write: Value) -> bool:
        """A step that changes a few elements of a large carry costs those elements."""
        placement, (update,) = self.placement, write.arguments
        if update.kind != "scatter" or update.arguments[0] is not carry or placement.scope.uses[update] != 1:
            return False
        (copy,) = placement.writers[update]
        operands = [operand.base for operand in update.arguments[1:]]
        others = [reader for reader, _ in self.readers[carry] if reader not in (copy, update)]
        if carry in operands or any(self.of[reader] >= self.of[update] for reader in others):
            return False
        placement.homes[update] = placement.homes[carry]
        self.units = [unit for unit in self.units if unit not in (copy, write)]
        return True


def _connected(group: Sequence[Value]) -> list[list[Value]]:
    """The members, split into the sets that pass values or read the same array."""
    leader: dict[Value, Value] = {}

    def find(value: Value) -> Value:
        while leader.setdefault(value, value) is not value:
            leader[value] = leader[leader[value]]
            value = leader[value]
        return value

    for unit in group:
        for operand in direct_operands(unit):
            if operand.kind not in ("literal", "ramp") and operand.base.size >= operand.size:
                leader[find(operand)] = find(unit)
    kernels: dict[Value, list[Value]] = {}
    for unit in group:
        kernels.setdefault(find(unit), []).append(unit)
    return list(kernels.values())
