"""Medians within a time budget, and the memory of this process."""

from __future__ import annotations

import resource
import statistics
import sys
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

Result = TypeVar("Result")

LEAST_SAMPLES = 3
SHORTEST_SAMPLE = 2e-3


def timed(action: Callable[[], Result]) -> tuple[float, Result]:
    """The seconds that one call takes, and its result."""
    start = perf_counter()
    result = action()
    return perf_counter() - start, result


def interleaved_medians(actions: dict[str, Callable[[], object]], budget: float) -> dict[str, float]:
    """Median seconds per call. The actions take turns, so that a drift of the machine favours none.

    `budget` is for each action. A first call, which is not counted, tells how many calls make a sample.
    """
    repeats = {name: int(SHORTEST_SAMPLE / timed(action)[0]) + 1 for name, action in actions.items()}
    samples: dict[str, list[float]] = {name: [] for name in actions}
    deadline, rounds = perf_counter() + budget * len(actions), 0
    while rounds < LEAST_SAMPLES or perf_counter() < deadline:
        rounds += 1
        for name, action in actions.items():
            start = perf_counter()
            for _ in range(repeats[name]):
                action()
            samples[name].append((perf_counter() - start) / repeats[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def median_time(action: Callable[[], object], budget: float) -> float:
    """Median seconds per call."""
    return interleaved_medians({"": action}, budget)[""]


def peak_memory() -> int:
    """The most bytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
