"""What the default guard, the monitor and NanGuardMode add to a training step."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks import engines
from benchmarks.jobs import Run
from benchmarks.tables import duration, table, times
from benchmarks.timing import interleaved_medians, median_time

NAMES = ("lstm", "lngru", "draw", "ode")


def time_guards(name: str, budget: float, small: bool) -> dict[str, Any]:
    """Seconds per step under each guard."""
    import labgraph as lg

    settings = {"none": {"guard": False}, "default": {}, "every": {"mode": lg.NanGuardMode()}}
    steps = {}
    for label, options in settings.items():
        function, arguments = engines.load("labgraph").training_step(name, small, **options)
        steps[label] = partial(function, *arguments)
        steps[label]()
    figures = interleaved_medians(dict(steps), budget)

    def mean_step() -> float:
        # The monitor does some of its work on few calls, which a median of single calls would miss.
        return median_time(lambda: [steps["default"]() for _ in range(10)], budget / 2) / 10

    before = mean_step()
    with lg.Monitor():
        monitored = mean_step()
    return figures | {"monitored": monitored, "unmonitored": (before + mean_step()) / 2}


def measure(run: Run) -> dict[str, Any]:
    """The figures for some recurrent workloads."""
    return {
        name: run.job(f"guards on {name}", time_guards, name=name, budget=run.budget, small=run.small)
        for name in NAMES
    }


def tables(results: dict[str, Any]) -> Iterator[str]:
    """Each guard against the step without it."""
    rows = [
        [
            f"`{name}`",
            duration(row["none"]),
            times(row["default"] / row["none"], at_most=1.03),
            times(row["monitored"] / row["unmonitored"], at_most=1.1 if row["none"] >= 3e-3 else None),
            times(row["every"] / row["none"], at_most=1.25),
        ]
        for name, row in results["guards"].items()
        if row
    ]
    header = ["", "No guard", "Default guard (1.03×)", "Monitor (1.1× from 3 ms)", "NanGuardMode (1.25×)"]
    yield table("Guards, with their limits", header, rows)
