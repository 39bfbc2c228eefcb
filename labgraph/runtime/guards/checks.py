"""NanGuardMode's checks, as tallies of the graph. They may raise a false alarm, but never miss one.

The quick form holds a few values to a stricter threshold, and bounds the others by arithmetic. A function
for which that raises a false alarm changes to the exact form, which checks each value where it is not
discarded. Either way a replay has the last word.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from labgraph import tensor
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Node, Op, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.source import source_of, user_source_of
from labgraph.graph.traversal import leaves
from labgraph.runtime.guards.bounds import bound_of, constant_bound
from labgraph.runtime.guards.flow import NO_EXCUSE, Flow, moves
from labgraph.runtime.guards.masks import live_masks
from labgraph.runtime.guards.probes import Gates, Probe
from labgraph.runtime.guards.tallies import Tally, magnitude_bits, tally
from labgraph.runtime.modes import NanGuardMode
from labgraph.tensor.elementwise import Elementwise
from labgraph.tensor.gathering import Scatter
from labgraph.tensor.lengths import Length
from labgraph.tensor.shapes import SumToShape
from labgraph.tensor.slicing import SetSlice

SLACK = 64
ADDITIONS = (Scatter, SetSlice, SumToShape)


class Checked(NamedTuple):
    """The key of the largest magnitude among checked values: those of one line, if a monitor wants that."""

    line: str | None = None


def is_quick(mode: NanGuardMode, exact: bool) -> bool:
    """Whether bounds may stand in for checks, which needs every operand to be finite."""
    return not exact and mode.nan_is_error and mode.inf_is_error


def threshold(mode: NanGuardMode, exact: bool) -> float:
    """The largest reading that needs no replay."""
    if is_quick(mode, exact):
        return min(mode.limit, float(np.finfo(np.float32).max)) / SLACK
    return mode.limit


class Plan:
    """What the checks of a function's graph and of its steps have in common."""

    def __init__(self, outputs: Sequence[Variable], mode: NanGuardMode, exact: bool, by_line: bool) -> None:
        self.mode, self.exact, self.by_line = mode, exact, by_line
        self.quick = is_quick(mode, exact)
        self.threshold = threshold(mode, exact)
        self.flow = Flow(outputs, mode.limit)
        # A gradient's scans compute the forward step again, from the same origins.
        self.forward_bounds: dict[tuple[int, Op], float] = {}
        self._scans: set[tuple[int, ...]] = set()

    def repeats(self, scan: Node) -> bool:
        """Whether a scan runs backwards over forward steps, or forwards over the same inputs as another."""
        identity = (id(scan.origin), *map(id, scan.inputs))
        seen = identity in self._scans
        self._scans.add(identity)
        return seen or scan.origin.phase == "backward"

    def key(self, variable: Variable) -> Hashable:
        """The tally that a variable's check belongs to."""
        if not self.by_line:
            return Checked()
        source = user_source_of(variable.origin) or source_of(variable.origin)
        return Checked(f"{source}{', gradient' if variable.origin.phase == 'backward' else ''}")


class Checks(Probe):
    """The probe that checks one graph."""

    def __init__(self, plan: Plan, scan: Node | None = None, given: Sequence[float] = ()) -> None:
        self.plan, self.scan = plan, scan
        self.step = scan.op.step if scan is not None and isinstance(scan.op, Scan) else None
        self.bounds = dict(zip(self.step.inputs, given, strict=True)) if self.step else {}
        self.repeated = dict(plan.forward_bounds) if scan and plan.repeats(scan) else {}
        self.checked: dict[Variable, None] = {}
        self.inner: Checks | None = None

    def enter(self, node: Node) -> Checks:
        assert isinstance(node.op, Scan)
        constants, carries, sequences = node.op.step.split_inputs(node.inputs[1:])
        given = [*map(self._bound, constants), *map(self._tightened, carries), *map(self._bound, sequences)]
        self.inner = Checks(self.plan, node, given)
        return self.inner

    def visit(self, node: Node) -> None:
        floats = [output for output in node.outputs if output.type.is_float]
        if isinstance(node.op, Scan):
            assert self.inner is not None
            step = node.op.step
            carries, stacks, sums, _ = step.split_outputs(node.outputs)
            for output, result in zip(carries + stacks, step.carries + step.stacks, strict=True):
                self.bounds[output] = self.inner._bound(result)
            for output in sums:
                self._check(output)
        elif floats:
            self._visit_operation(node, floats)

    def _visit_operation(self, node: Node, floats: list[Variable]) -> None:
        identity = id(node.origin), node.op
        if node.origin.phase == "forward" and identity in self.repeated:
            self.bounds.update(dict.fromkeys(floats, self.repeated[identity]))
            return
        bound = bound_of(node, self._bound) if self.plan.quick else math.inf
        is_copy = (moves(node) or node.op.lazy) and not self.plan.exact
        for output in floats:
            if bound < self.plan.threshold * SLACK / 2 or is_copy:
                self.bounds[output] = bound
            else:
                self._check(output)
        if self.step is not None and node.origin.phase == "forward":
            known = self.plan.forward_bounds
            known[identity] = max(known.get(identity, 0.0), *map(self._bound, floats))

    def finish(
        self, nodes: list[Node], outputs: Sequence[Variable], gates: Gates
    ) -> list[tuple[Tally, Node | None]]:
        if self.step is None:
            for leaf in leaves(outputs):
                self._check(leaf)
        else:
            for result in self.step.next_carries:
                if not self.repeated or result.origin.phase == "backward":
                    self._tightened(result)
            for leaf in self.step.inputs if self.plan.exact else ():
                self._check(leaf)
        if self.plan.by_line:
            self._check_each_line(nodes, outputs)
        for term in self._gradient_terms(nodes):
            self.checked.pop(term, None)
        if self.plan.exact:
            return self._masked_tallies(nodes, outputs, gates)
        return self._folded_tallies(nodes, gates)

    def _bound(self, variable: Variable) -> float:
        """A leaf of the function has no entry, and is checked."""
        if isinstance(variable, Constant):
            return constant_bound(variable)
        if variable in self.plan.flow.excuses:
            return math.inf
        return self.bounds.get(variable, self.plan.threshold)

    def _check(self, variable: Variable) -> None:
        if variable.type.is_float and not isinstance(variable, Constant):
            self.checked[variable] = None
            self.bounds[variable] = min(self.bounds.get(variable, math.inf), self.plan.threshold)

    def _tightened(self, state: Variable) -> float:
        """Hold a state to the threshold, so that one bound serves for every step."""
        bound = self._bound(state)
        if self.plan.quick and bound > self.plan.threshold:
            self._check(state)
        return max(bound, self.plan.threshold) if isinstance(state, Constant) else self.plan.threshold

    def _gradient_terms(self, nodes: list[Node]) -> list[Variable]:
        """What a step only adds to a parameter's gradient. The total is checked in their place."""
        if self.step is None:
            return []
        step = self.step
        read = {*step.next_carries, *step.stacks}
        terms: list[Variable] = []
        for node in reversed(nodes):
            is_term = node.origin.phase == "backward" and read.isdisjoint(node.outputs)
            terms += node.outputs if is_term else ()
            adds = moves(node) or isinstance(node.op, ADDITIONS) or node.op.label in ("add", "sum")
            if not (is_term and adds) and not isinstance(node.op, Length):
                read.update(node.inputs)
        return terms

    def _check_each_line(self, nodes: list[Node], outputs: Sequence[Variable]) -> None:
        key = self.plan.key
        results = [v for node in nodes for v in node.inputs if key(v) != key(node.outputs[0])]
        for variable in (*results, *outputs):
            node = variable.owner
            if node and not isinstance(node.op, Scan) and (id(node.origin), node.op) not in self.repeated:
                self._check(variable)

    def _folded_tallies(self, nodes: list[Node], gates: Gates) -> list[tuple[Tally, Node | None]]:
        """Magnitudes travel down each elementwise chain as one running maximum, reduced at its end."""
        running = {v: {self._group(v): self._bits(v)} for v in self.checked}
        for node in nodes:
            if isinstance(node.op, Elementwise) and (result := node.outputs[0]).type.is_float:
                for operand in node.inputs:
                    same_gate = (gates.get(operand.owner) if operand.owner else None) is gates.get(node)
                    if operand.type.ndim == result.type.ndim and same_gate:
                        _fold(running.get(operand, {}), running.setdefault(result, {}), self._group(result))
        tallies = []
        for variable, groups in running.items():
            with inheriting(variable.origin):
                tallies += [(tally(key, "max", bits), variable.owner) for (key, _), bits in groups.items()]
        return tallies

    def _masked_tallies(
        self, nodes: list[Node], outputs: Sequence[Variable], gates: Gates
    ) -> list[tuple[Tally, Node | None]]:
        masks = live_masks(nodes, outputs, gates, self.plan.flow.shielded, is_quick(self.plan.mode, False))
        tallies = []
        for variable in self.checked:
            for mask in masks(variable):
                bits = self._bits(variable, mask)
                with inheriting(variable.origin):
                    tallies.append((tally(self.plan.key(variable), "max", bits), variable.owner))
        return tallies

    def _group(self, variable: Variable) -> tuple[Hashable, str]:
        return self.plan.key(variable), variable.type.dtype

    def _bits(self, x: Variable, live: Variable | None = None) -> Variable:
        mode, excuses = self.plan.mode, self.plan.flow.excuses.get(x, NO_EXCUSE)
        with inheriting(x.origin):
            ignored = [] if live is None else [~live]
            if "nan" in excuses or not mode.nan_is_error:
                ignored.append(tensor.isnan(x))
            if not mode.inf_is_error:
                ignored.append(tensor.isinf(x))
            limit = min(mode.limit, float(np.finfo(x.type.dtype).max))
            ignored += [x > limit] if "+" in excuses else []
            ignored += [x < -limit] if "-" in excuses else []
            if ignored:
                x = Elementwise("switch")(
                    reduce(tensor.logical_or, ignored), Constant(np.zeros((), x.type.dtype)), x
                )
            return magnitude_bits(x)


def _fold(
    source: dict[tuple[Hashable, str], Variable],
    target: dict[tuple[Hashable, str], Variable],
    group: tuple[Hashable, str],
) -> None:
    if group in source:
        bits = source.pop(group)
        with inheriting(bits.origin):
            target[group] = Elementwise("maximum")(target[group], bits) if group in target else bits
