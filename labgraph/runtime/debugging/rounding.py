"""Telling a wrong value from a rounded one.

No fixed tolerance suits a long sum, a cancellation and a chaotic recurrence alike. So the reference runs
again with a few units of random rounding in every operation, and its spread sets the tolerance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from labgraph.control.scan_op import Scan
from labgraph.graph.evaluate import Evaluator, evaluate, perform
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array
from labgraph.runtime.arrays import first_index
from labgraph.runtime.guards.dependence import gathers_terms, is_pointwise
from labgraph.runtime.guards.flow import SELECTIONS, moves

NOISE = 4  # units of rounding in each operation
ALWAYS_ALLOWED = 16  # units of rounding in a result
MARGIN = 6  # times the spread
SAMPLES = 10
EXACT = (*SELECTIONS, "negative", "absolute", "sign", "floor", "ceil", "rint", "trunc", "bitcast")


class Difference(NamedTuple):
    """The worst disagreement of two arrays, beyond rounding. `element` is None if their shapes differ."""

    expected: Array
    found: Array
    element: tuple[int, ...] | None
    how_many: int = 0
    allowed: float = 0.0


class Noisy:
    """Evaluates graphs with random rounding."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def perform(self, node: Node, arguments: Sequence[Array]) -> Sequence[Array]:
        """A node's results, each off by the rounding that some order of operations could give."""
        if isinstance(node.op, Scan):
            return self._scan(node.op, arguments)
        if moves(node) or node.op.label in EXACT or not any(v.type.is_float for v in node.outputs):
            return perform(node, arguments)
        if gathers_terms(node):
            sizes = perform(node, [np.asarray(np.abs(a)) if a.dtype.kind == "f" else a for a in arguments])
            return list(map(self._shaken, perform(node, arguments), sizes))
        if is_pointwise(node):
            return [self._shaken(result, result) for result in perform(node, arguments)]
        results = perform(node, [self._shaken(argument, argument) for argument in arguments])
        # A factorisation's error is relative to its whole result, and a softmax's to each element.
        whole = node.op.label not in ("softmax", "sort")
        return [
            self._shaken(r, np.abs(r) + _typical(r) if whole and r.dtype.kind == "f" else r) for r in results
        ]

    def _scan(self, op: Scan, arguments: Sequence[Array]) -> list[Array]:
        step = op.step
        evaluator = Evaluator(step.inputs, step.outputs)
        sizes: list[Array | float] = [0.0] * len(step.sums)

        def run_step(values: Sequence[Array], _: int) -> list[Array]:
            results = evaluator(values, self.perform)
            sizes[:] = [
                size + np.abs(term) for size, term in zip(sizes, step.split_outputs(results)[2], strict=True)
            ]
            return results

        carries, stacks, sums, count = step.split_outputs(op.run(arguments, run_step))
        growth = max(np.sqrt(int(arguments[0])) / 16, 1.0)
        return [
            *carries,
            *stacks,
            *(self._shaken(s, size * growth) for s, size in zip(sums, sizes, strict=True)),
            *count,
        ]

    def _shaken(self, value: Array, size: Array | float) -> Array:
        if value.dtype.kind != "f":
            return value
        limits = np.finfo(value.dtype)
        scale = np.abs(size) * (NOISE * limits.eps) + (value != 0) * limits.smallest_subnormal
        noise = scale * (self._random.random(value.shape, value.dtype) * 2 - 1)
        return np.asarray(np.where(np.isfinite(scale), value + noise, value), value.dtype)


def noisy_runs(outputs: Sequence[Variable], given: Mapping[Variable, Array]) -> Iterator[list[Array]]:
    """The outputs under several samples of rounding. A sample whose noise breaks a shape is left out."""
    for seed in range(SAMPLES):
        try:
            yield evaluate(outputs, given, Noisy(seed).perform)
        except (ValueError, IndexError, ArithmeticError):
            continue


def first_difference(
    expected: Sequence[Array], found: Sequence[Array], deviations: Callable[[], Iterator[Sequence[Array]]]
) -> tuple[int, Difference] | None:
    """The first pair that differs by more than rounding explains, with its position.

    `deviations` gives samples of how far rounding moves each array, and is drawn on only as far as needed.
    """
    spreads = [np.zeros(()) for _ in expected]
    samples = deviations()
    suspects = list(range(len(expected)))
    with np.errstate(all="ignore"):
        while True:
            judged = [
                (position, _compare(expected[position], found[position], spreads[position]))
                for position in suspects
            ]
            differences = [
                (position, difference) for position, difference in judged if difference is not None
            ]
            sample = next(samples, None) if differences and differences[0][1].element is not None else None
            if sample is None:
                return differences[0] if differences else None
            suspects = [position for position, _ in differences]
            for position in suspects:
                if sample[position].shape == expected[position].shape:
                    spreads[position] = np.maximum(spreads[position], sample[position])


def distance(first: Array, second: Array) -> Array:
    """How far apart the elements are: 0 for two NaN or equal infinities, and inf if only one is such."""
    if first.shape != second.shape:
        return np.zeros(())
    with np.errstate(all="ignore"):
        gap = np.abs(first.astype(np.float64) - second.astype(np.float64))
        same = (first == second) | ((first != first) & (second != second))
        floor = 0.0 if first.dtype.kind == "f" else 1.0  # large integers are equal as floats
        return np.where(same, 0.0, np.where(np.isnan(gap), np.inf, np.maximum(gap, floor)))


def _compare(expected: Array, found: Array, spread: Array) -> Difference | None:
    if expected.shape != found.shape or expected.dtype != found.dtype:
        return Difference(expected, found, None)
    gap = distance(expected, found)
    allowed = MARGIN * spread
    if expected.dtype.kind == "f":
        limits = np.finfo(expected.dtype)
        size = np.where(np.isfinite(expected), np.abs(expected), 0)
        allowed = allowed + MARGIN * _typical(spread) + ALWAYS_ALLOWED * limits.eps * size + limits.tiny
    wrong = gap > allowed
    if not wrong.any():
        return None
    index = first_index(np.where(wrong, gap, -1))
    return Difference(
        expected, found, index, int(wrong.sum()), float(np.broadcast_to(allowed, gap.shape)[index])
    )


def _typical(values: Array) -> float:
    finite = np.abs(values[np.isfinite(values)])
    return float(finite.mean(dtype=np.float64)) if finite.size else 0.0
