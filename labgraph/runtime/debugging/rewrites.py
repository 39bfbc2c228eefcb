"""Checking each graph rewrite: what it replaced against what it put there."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labgraph import control
from labgraph.autodiff.derivatives import rewritten_costs
from labgraph.control.scan_op import Scan
from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.rewriting import Rewrite, apply_rewrites
from labgraph.graph.traversal import leaves, toposort
from labgraph.graph.types import Array
from labgraph.runtime.debugging.errors import BadOptimization, Steps
from labgraph.runtime.debugging.rounding import Difference, distance, first_difference, noisy_runs
from labgraph.runtime.definition import Definition
from labgraph.runtime.guards.probes import lazy_gates
from labgraph.runtime.replay import Recording, scan_name


class _Replacement(NamedTuple):
    rule: Rewrite
    old: Variable
    new: Variable
    leaves: set[Variable]
    stabilizes: bool


class Audit:
    """The replacements that the extra and the stabilising rewrites make in a function."""

    def __init__(self, written: Definition, extra_rewrites: Sequence[Rewrite]) -> None:
        self.written = written
        self._replacements: list[_Replacement] = []
        self._stabilizing = False
        results = apply_rewrites(written.results, extra_rewrites, observe=self._observe)
        count = len(written.outputs)
        self.rewritten = replace(written, outputs=results[:count], new_values=results[count:])
        self._stabilizing = True
        self._costs = _differentiated(written)
        control.stabilize([*results, *self._costs], observe=self._observe)

    def check(self, values: Sequence[Array]) -> None:
        """Raise `BadOptimization` for the first rewrite that changes a value, given the leaves' values."""
        if not self._replacements:
            return
        given = dict(zip(self.written.leaves, values, strict=True))
        failures = list(self._failures(Recording.of([*self.written.results, *self._costs], given), given, ()))
        if failures:
            raise min(failures, key=lambda failure: failure[0])[1]

    def _observe(self, rule: Rewrite, old: Variable, new: Variable) -> None:
        needed = {leaf for leaf in leaves([old, new]) if not isinstance(leaf, Constant)}
        self._replacements.append(_Replacement(rule, old, new, needed, self._stabilizing))

    def _failures(
        self, recording: Recording, given: Mapping[Variable, Array], steps: Steps
    ) -> Iterator[tuple[int, BadOptimization]]:
        """The first failure in this graph and in each of its scans, with its place among the rewrites."""
        ran = {id(node.origin) for node in recording.nodes}
        for order, item in enumerate(self._replacements):
            is_here = id(item.old.origin) in ran and item.leaves <= given.keys()
            if is_here and (difference := _difference(item, recording, given)) is not None:
                yield order, BadOptimization(item.rule.name, item.old, item.new, difference, steps)
                break
        if all(item.leaves <= given.keys() for item in self._replacements):
            return
        for node, tape in recording.tapes.items():
            assert isinstance(node.op, Scan)
            for index, values in tape.items():
                inner = dict(zip(node.op.step.inputs, values, strict=True))
                found = list(
                    self._failures(recording.step(node, index), inner, (*steps, (scan_name(node), index)))
                )
                yield from found
                if found:
                    break


def _differentiated(definition: Definition) -> list[Variable]:
    """The costs that `grad` rewrote on its way to these results, where a call can compute them."""
    nodes = toposort(definition.results)
    gates, given = lazy_gates(nodes, definition.results), set(definition.leaves)
    costs = dict.fromkeys(
        cost for node in nodes if node not in gates for cost in rewritten_costs.get(node, ())
    )
    return [cost for cost in costs if all(v in given or isinstance(v, Constant) for v in leaves([cost]))]


def _difference(
    item: _Replacement, recording: Recording, given: Mapping[Variable, Array]
) -> Difference | None:
    (old,) = evaluate([item.old], recording.values)
    try:
        (new,) = evaluate([item.new], recording.values)
    except (ValueError, IndexError):
        return Difference(old, np.empty(0, object), None)
    if old.dtype.kind == "f" and old.shape == new.shape:
        # A rewrite may avoid an overflow. Only a stabilising one may also avoid the NaN that follows it.
        mended = ~np.isfinite(old) if item.stabilizes else np.isinf(old) & np.isfinite(new)
        new = np.where(mended, old, new)

    def deviations() -> Iterator[list[Array]]:
        """Rounding upstream moves both alike, so what counts is how far it moves their difference."""
        for noisy_old, noisy_new in noisy_runs([item.old, item.new], given):
            if noisy_old.shape == noisy_new.shape == old.shape:
                gaps = (np.subtract(a, b, dtype=np.float64) for a, b in ((noisy_new, noisy_old), (new, old)))
                yield [distance(*map(np.asarray, gaps))]

    found = first_difference([old], [new], deviations)
    return found and found[1]
