"""Finding where a bad value was born, by walking a replay backwards, element by element."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labgraph.control.scan_op import Scan
from labgraph.graph.limits import reserve
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import Array
from labgraph.runtime.arrays import first_index
from labgraph.runtime.guards.dependence import Dependence, Mask
from labgraph.runtime.guards.flow import NO_EXCUSE, Flow
from labgraph.runtime.guards.report import Phase
from labgraph.runtime.guards.steps import Level, written_levels
from labgraph.runtime.modes import NanGuardMode
from labgraph.runtime.replay import Recording
from labgraph.runtime.tapes import Tape

PHASES = ("input", "forward", "backward", "update")
Masks = dict[Variable, Array]
REMEMBERED_STEPS = 1000
BYTES_FOR_EACH_STEP = 48


@dataclass
class Birth:
    """A bad element, and where it lies. Of two births, that with the smaller `order` is the earlier."""

    order: tuple[Any, ...]
    variable: Variable
    phase: Phase
    index: tuple[int, ...]
    recording: Recording
    levels: tuple[Level, ...]


class Search:
    """The earliest bad value that some elements depend on.

    With `everywhere`, any bad value counts, even if nothing depends on it, unless something discards it.
    """

    def __init__(
        self, flow: Flow, output_count: int, mode: NanGuardMode, everywhere: bool, excusing: bool = True
    ) -> None:
        self.flow, self.mode, self.everywhere = flow, mode, everywhere
        self.excuses = flow.excuses if excusing else {}
        self.dependence = Dependence()
        self.earliest: Birth | None = None
        # What is neither shown, nor differentiated, nor fed to a loop serves only the updates.
        nodes = toposort(flow.outputs)
        used = [n.outputs[0] for n in nodes if n.origin.phase == "backward" or isinstance(n.op, Scan)]
        self.update_nodes = set(nodes) - set(toposort([*flow.outputs[:output_count], *used]))

    def run(self, recording: Recording, leaves: Sequence[Variable], seeds: Masks) -> Birth | None:
        """Search from these elements of the recorded graph's results."""
        masks = self._walk(recording, dict(seeds), (), ())
        for position, leaf in enumerate(leaves):
            if (bad := self._guilty(leaf, recording, masks)) is not None:
                self._propose(Birth((False, 0, position), leaf, "input", first_index(bad), recording, ()))
        return self.earliest

    def bad(self, variable: Variable, value: Array) -> Mask:
        """The elements that the mode forbids and the user's constants do not explain."""
        limit = np.float64(self.mode.limit)
        if value.dtype.kind != "f" or (np.abs(value) <= limit).all():
            return None
        excuses = self.excuses.get(variable, NO_EXCUSE)
        bad = np.where(np.isinf(value), self.mode.inf_is_error, np.abs(value) > limit)
        bad &= np.where(value > 0, "+" not in excuses, "-" not in excuses)
        bad |= np.isnan(value) & (self.mode.nan_is_error and "nan" not in excuses)
        return bad if bad.any() else None

    def _guilty(self, variable: Variable, recording: Recording, masks: Masks) -> Mask:
        """The bad elements that count. Those that count by themselves join the variable's mask."""
        exposed = (
            self.everywhere and variable not in self.flow.shielded and variable.origin.phase == "forward"
        )
        if not exposed and variable not in masks:
            return None
        bad = self.bad(variable, recording[variable])
        if bad is not None and exposed:
            _merge(masks, variable, bad)
        return bad & masks[variable] if bad is not None and (bad & masks[variable]).any() else None

    def _walk(
        self, recording: Recording, masks: Masks, order: tuple[int, ...], levels: tuple[Level, ...]
    ) -> Masks:
        for position, node in reversed(list(enumerate(recording.nodes))):
            guilty = [(output, self._guilty(output, recording, masks)) for output in node.outputs]
            own = [masks.pop(output, None) for output in node.outputs]
            live = [mask for mask in own if mask is not None]
            passed: Sequence[Mask] = ()
            operands = node.inputs
            if isinstance(node.op, Scan) and (live or self.everywhere):
                operands, passed = node.inputs[1:], self._walk_scan(recording, node, own, order, levels)
            elif node.op.lazy and live:
                operands, passed = (node.inputs[0], *recording.chosen(node)), [np.array(True), *own]
            elif live:
                arguments, results = ([recording[v] for v in side] for side in (node.inputs, node.outputs))
                passed = self.dependence.operands(node, arguments, results, own)
            for operand, operand_mask in zip(operands, passed, strict=False):
                _merge(masks, operand, operand_mask)
            for output, bad in guilty:
                if bad is not None and not node.op.lazy:
                    inherited = isinstance(node.op, Scan) or self._any_bad(operands, passed, recording)
                    phase: Phase = "update" if node in self.update_nodes else node.origin.phase
                    rank = (inherited, PHASES.index(phase), *order, position)
                    self._propose(Birth(rank, output, phase, first_index(bad), recording, levels))
        return masks

    def _walk_scan(
        self,
        recording: Recording,
        node: Node,
        own: list[Mask],
        order: tuple[int, ...],
        levels: tuple[Level, ...],
    ) -> list[Mask]:
        """The masks of the scan's operands, from its steps, last to first."""
        assert isinstance(node.op, Scan)
        step, tape = node.op.step, recording.tapes[node]
        carries, stacks, sums, count = step.split_outputs(own)
        whole = step.split_inputs(node.inputs[1:])[2]
        sequences = [np.zeros(recording[sequence].shape, bool) for sequence in whole]
        constants: Masks = {}
        place, repeats = recording.nodes.index(node), _repeats(tape, stacks)
        # Steps with the same masks and the same bad elements are alike, so only the two ends are walked.
        walked: dict[Hashable, Masks] = {}
        earliest: dict[Hashable, tuple[Masks, int]] = {}

        def walk(masks: Masks, time: int) -> Masks:
            level = Level(recording, node, tape.indices[time])
            inner = recording.step(node, level.step)
            return self._walk(inner, dict(masks), (*order, place, time), (*levels, level))

        time, last_key = len(tape) - 1, None
        while time >= 0:
            index, first = tape.indices[time], time
            masks: Masks = {}
            rows = [None if stack is None else stack[index, ...] for stack in stacks]
            for result, mask in zip(step.outputs, [*carries, *rows, *sums, *count], strict=True):
                _merge(masks, result, mask)
            if tape.patterns is not None:
                key = hash((tape.patterns[index].item(), *((id(v), m.tobytes()) for v, m in masks.items())))
                if key in walked:
                    # Once the masks have settled, they stay so for as long as the steps repeat.
                    first -= int(repeats[time]) if key == last_key else 0
                    earliest[key] = masks, first
                elif len(walked) < REMEMBERED_STEPS:
                    walked[key] = walk(masks, time)
                masks, last_key = walked[key] if key in walked else walk(masks, time), key
            elif masks or self.everywhere:
                masks = walk(masks, time)
            carries = [masks.get(leaf) for leaf in step.carries]
            for leaf in step.constants:
                _merge(constants, leaf, masks.get(leaf))
            low, high = sorted((index, tape.indices[first]))
            for leaf, sequence in zip(step.sequences, sequences, strict=True):
                sequence[low : high + 1] = masks.get(leaf, False)
            time = first - 1
        for repeated in earliest.values():
            walk(*repeated)
        return [*map(constants.get, step.constants), *carries, *sequences]

    def _any_bad(self, operands: Sequence[Variable], masks: Sequence[Mask], recording: Recording) -> bool:
        for operand, mask in zip(operands, masks, strict=True):
            bad = None if mask is None else self.bad(operand, recording[operand])
            if bad is not None and (bad & mask).any() and not isinstance(operand, Constant):
                return True
        return False

    def _propose(self, birth: Birth) -> None:
        if self.earliest is not None and birth.order[:2] > self.earliest.order[:2]:
            return
        if birth.phase == "forward" and birth.levels and not birth.order[0]:
            birth.order = (*birth.order[:2], *_forward_order(birth.levels), birth.order[-1])
        if self.earliest is None or birth.order < self.earliest.order:
            self.earliest = birth


def _repeats(tape: Tape, stacks: Sequence[Mask]) -> Array:
    """For each time, how many steps just before it have the same pattern and the same rows of the masks."""
    reserve(BYTES_FOR_EACH_STEP * len(tape))
    differs = np.zeros(len(tape), bool)
    for rows in (rows for rows in (tape.patterns, *stacks) if rows is not None):
        in_turn = rows[: len(tape)][:: tape.indices.step]
        differs[1:] |= (in_turn[1:] != in_turn[:-1]).any(tuple(range(1, rows.ndim)))
    times = np.arange(len(tape))
    return times - np.maximum.accumulate(times * differs)


def _forward_order(levels: Sequence[Level]) -> list[int]:
    """A gradient computes forward values again, in another order: rank them as the forward pass made them."""
    order = []
    for recording, node, step in written_levels(levels):
        assert isinstance(node.op, Scan)
        order += [recording.nodes.index(node), -step if node.op.reverse else step]
    return order


def _merge(masks: Masks, variable: Variable, mask: Mask) -> None:
    if mask is not None and mask.any():
        masks[variable] = np.asarray(masks[variable] | mask) if variable in masks else mask
