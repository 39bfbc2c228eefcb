"""Running a scan so that any one of its steps can be replayed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from labgraph import tensor
from labgraph.control.scan_op import Scan, Step, split
from labgraph.graph.evaluate import perform
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import placeholder, placeholder_for_value, toposort
from labgraph.graph.types import Array
from labgraph.runtime.device import CPU
from labgraph.runtime.engines import compiled
from labgraph.runtime.guards.probes import Gates, Probe, probed
from labgraph.runtime.guards.tallies import Tally, tally

# A guard replays and searches every step of a scan up to this long. A longer one is worth native code.
SHORT_SCAN = 200
# What an inner scan counts for, if its length depends on data.
USUAL_LENGTH = 16

Engine = Callable[[Sequence[Array]], Sequence[Array]]
_engines: weakref.WeakKeyDictionary[Node, dict[float | None, Engine]] = weakref.WeakKeyDictionary()


class Tape(Mapping[int, Sequence[Array]]):
    """The inputs of each step of a scan, by the step's index, in the order in which they ran.

    `results` are the scan's own, and `states` has each carry before each step. With a `limit`, a long scan
    runs as native code and has `patterns`: a number for each step, which tells its elements beyond the limit.
    """

    def __init__(self, node: Node, arguments: Sequence[Array], limit: float | None) -> None:
        assert isinstance(node.op, Scan)
        step = node.op.step
        is_long = limit is not None and int(arguments[0]) * _cost_of_step(step, arguments[1:]) > SHORT_SCAN
        engine = _engine(node, limit if is_long else None)
        results = engine([np.require(argument, requirements=("C", "A")) for argument in arguments])
        own, self.states, patterns, rest = split(
            results, step.carries + step.stacks, step.carries, range(is_long)
        )
        self.results = [*own, *rest]
        steps = range(int(arguments[0] if step.until is None else rest[-1]))
        self.indices = steps[::-1] if node.op.reverse else steps
        self.patterns = patterns[0] if patterns else None
        self._constants, _, self._sequences = step.split_inputs(arguments[1:])

    def __getitem__(self, index: int) -> list[Array]:
        return [*self._constants, *(rows[index, ...] for rows in (*self.states, *self._sequences))]

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices)

    def __len__(self) -> int:
        return len(self.indices)


def _cost_of_step(step: Step, values: Sequence[Array]) -> int:
    """How many steps one step stands for, with those of the scans in it."""
    if not _inner_scans(step):
        return 1
    return _steps_within(step.specialized(list(map(placeholder_for_value, step.inputs, values))))


def _steps_within(step: Step) -> int:
    return 1 + sum(int(length or USUAL_LENGTH) * _steps_within(inner) for length, inner in _inner_scans(step))


def _inner_scans(step: Step) -> list[tuple[float | None, Step]]:
    return [(n.inputs[0].known, n.op.step) for n in toposort(step.outputs) if isinstance(n.op, Scan)]


def _engine(node: Node, limit: float | None) -> Engine:
    """Runs the scan with further stacks: its carries and, for a limit, its patterns."""
    assert isinstance(node.op, Scan)
    engines, step = _engines.setdefault(node, {}), node.op.step
    if limit not in engines:
        inputs, stacks = list(map(placeholder, node.inputs)), [*step.carries]
        with inheriting(node.origin):
            if limit is not None:
                outputs, tallies = probed(step.outputs, _Patterns(limit, step))
                step = step.with_outputs(outputs)
                stacks.append(sum((item.value for item in tallies), tensor.constant(np.zeros(()))))
            taping = Node(node.op.with_step(replace(step, stacks=(*step.stacks, *stacks))), inputs)
        engines[limit] = partial(perform, taping) if limit is None else compiled(inputs, taping.outputs, CPU)
    return engines[limit]


class _Patterns(Probe):
    """The probe that sums a weight for each element that is NaN, infinite or beyond a limit."""

    def __init__(self, limit: float, step: Step) -> None:
        self.limit, self.step = limit, step

    def enter(self, node: Node) -> _Patterns:
        assert isinstance(node.op, Scan)
        return _Patterns(self.limit, node.op.step)

    def finish(
        self, nodes: list[Node], outputs: Sequence[Variable], gates: Gates
    ) -> list[tuple[Tally, Node | None]]:
        # What the branches of a conditional compute is gathered apart, under any one of their nodes.
        groups: dict[Variable | None, tuple[Node | None, list[Variable]]]
        groups = {None: (None, [*self.step.carries, *self.step.sequences])}
        for node in nodes:
            if not node.op.views and not isinstance(node.op, Scan):
                groups.setdefault(gates.get(node), (node, []))[1].extend(node.outputs)
        floats = [(maker, [v for v in values if v.type.is_float]) for maker, values in groups.values()]
        return [(self._tally(values), maker) for maker, values in floats if values]

    def _tally(self, variables: Sequence[Variable]) -> Tally:
        x = tensor.concatenate([variable.flatten() for variable in variables]).astype("float64")
        kind = 1.0 + tensor.isnan(x) + 2.0 * tensor.isinf(x) + 4.0 * (x > 0)
        # No two sets of places have the same sum of sines.
        weights = tensor.sin(tensor.arange(1, x.shape[0] + 1).astype("float64"))
        return tally("pattern", "sum", tensor.switch(abs(x) <= np.float64(self.limit), 0, kind * weights))
