"""A step on one thread, on all of them, and on all of them beside a busy process."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.jobs import TIME_LIMIT, Run
from benchmarks.models import WORKLOADS
from benchmarks.sections.models import time_workload
from benchmarks.tables import duration, ratio, table, times

NAMES = ("lstm", "lngru", "draw", "ode", "wide", "mlp")


@contextmanager
def busy_process() -> Iterator[None]:
    """One process that spins, and that ends by itself if this one is killed."""
    code = f"import time\nwhile time.process_time() < {TIME_LIMIT}: sum(range(10**6))"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            yield
        finally:
            process.kill()


def measure(run: Run) -> dict[str, Any]:
    """Seconds per step in each of the three settings."""

    def step(name: str, **settings: str) -> float | None:
        sizes = WORKLOADS[name].small if run.small else {}
        arguments = {
            "name": name,
            "engine": "labgraph",
            "device": "cpu",
            "budget": run.budget,
            "sizes": sizes,
        }
        return run.job(f"threads on {name}", time_workload, settings, **arguments).get("step")

    figures = {}
    for name in NAMES:
        figures[name] = {"one": step(name, threads="1"), "all": step(name)}
        with busy_process():
            figures[name]["busy"] = step(name)
    return figures


def tables(results: dict[str, Any]) -> Iterator[str]:
    """The gain from threads, and the loss to a neighbour."""
    rows = [
        [
            f"`{name}`",
            duration(row["one"]),
            duration(row["all"]),
            times(ratio(row["one"], row["all"]), at_least=None if name == "mlp" else 1.7),
            duration(row["busy"]),
            times(ratio(row["busy"], row["all"]), at_most=3),
        ]
        for name, row in results["threads"].items()
    ]
    header = ["", "One thread", "All threads", "Gain (1.7×)", "Beside a busy process", "Slower by (3×)"]
    yield table("Threads, with their targets", header, rows)
