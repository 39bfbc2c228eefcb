"""Each family of operations beside NumPy making a fresh array, small and large."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from benchmarks.jobs import Run
from benchmarks.tables import duration, table, times
from benchmarks.timing import median_time

SIZES = (10**3, 10**7)


def time_families(size: int, budget: float) -> dict[str, Any]:
    """Seconds for each family on both sides, or its error."""
    from benchmarks.families import FAMILIES, operands, same_result

    arrays = operands(size)
    figures: dict[str, Any] = {}
    for name, family in FAMILIES.items():
        try:
            ours, theirs = family.actions(arrays)
            result, seconds = ours(), median_time(ours, budget)  # before NumPy's threads start to spin
            if not same_result(family, result, theirs()):
                raise ValueError("the result is not NumPy's")
            figures[name] = {
                "labgraph": seconds,
                "numpy": median_time(theirs, budget),
                "target": family.target,
            }
        except Exception as error:  # one family's failure must not lose the figures of the rest
            figures[name] = {"error": f"{type(error).__name__}: {error}"}
    return figures


def measure(run: Run) -> dict[str, Any]:
    """The families at each size."""
    figures = {}
    for size in (10**3, 10**4) if run.small else SIZES:
        families = run.job(f"operations at {size:,}", time_families, size=size, budget=run.budget / 6)
        for name in [name for name, family in families.items() if "error" in family]:
            run.fail(f"{name} at {size:,}: {families.pop(name)['error']}")
        figures[f"{size:,}"] = families
    return figures


def tables(results: dict[str, Any]) -> Iterator[str]:
    """One row for each family. The target applies to the large size."""
    (small_size, small), (large_size, large) = results["operations"].items()

    def cells(row: dict[str, float] | None, judged: bool) -> list[str]:
        if row is None:
            return [""] * 3
        speed_up = times(row["numpy"] / row["labgraph"], at_least=row["target"] if judged else None)
        return [duration(row["labgraph"]), duration(row["numpy"]), speed_up]

    rows = [[name, *cells(small.get(name), False), *cells(large.get(name), True)] for name in small | large]
    header = [
        "",
        f"{small_size} elements",
        "NumPy",
        "Speed-up",
        f"{large_size} elements",
        "NumPy",
        "Speed-up",
    ]
    yield table("Operations (target at the large size: 0.8×, and 3× for the fused chain)", header, rows)
