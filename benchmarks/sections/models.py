"""A training step of each workload on each engine: its time, its first result and its memory."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import engines
from benchmarks.jobs import Run
from benchmarks.models import WORKLOADS
from benchmarks.tables import duration, geometric_mean, megabytes, ratio, table, times
from benchmarks.timing import median_time, peak_memory, timed

# Early RMSprop steps are nearly the gradient's sign, which magnifies rounding.
TOLERANCE = {"float32": 1e-3, "float64": 1e-8}
TITLES = {
    "headline": "A training step",
    "further": "Further recurrent models",
    "gpu": "A large recurrent model",
}
FURTHER_MEAN_TARGET = 2.5


def time_workload(
    name: str, engine: str, device: str, budget: float, sizes: dict[str, int]
) -> dict[str, Any]:
    """Runs in the engine's process. The step time is the best variant's; the rest is the first variant's."""
    driver, problem = engines.load(engine), WORKLOADS[name].problem(**sizes)
    arguments = [driver.upload(array, device) for array in problem.data.values()]
    variants = []
    for options in driver.VARIANTS[device]:
        if options.get("unroll", 1) > 1 and not problem.recurrent:
            continue
        try:
            preparing, step = timed(lambda: driver.prepare(problem, arguments, device, **options))  # noqa: B023
        except NotImplementedError:
            if engine == "labgraph":
                raise
            continue
        calling, loss = timed(step)
        variant = {"options": options, "first": preparing + calling, "losses": [loss, step(), step()]}
        variants.append(variant | {"step": median_time(step, budget), "memory": peak_memory()})
    if not variants:
        return {}
    best = min(variant["step"] for variant in variants)
    return variants[0] | {"step": best, "variants": variants, "version": driver.VERSION}


def measure(run: Run) -> dict[str, Any]:
    """For each workload, each engine's figures."""
    return {name: _measure_workload(run, name) for name in run.workloads}


def _measure_workload(run: Run, name: str) -> dict[str, Any]:
    workload = WORKLOADS[name]
    sizes = workload.small if run.small else {}
    problem, figures = workload.problem(**sizes), {}
    for engine in run.engines:
        label, arguments = f"{name} on {engine}", {"name": name, "engine": engine, "device": run.device}
        with tempfile.TemporaryDirectory() as cache:
            settings = {"cache_dir": cache}
            result = run.job(label, time_workload, settings, budget=run.budget, sizes=sizes, **arguments)
            if result and engine == "labgraph":
                again = run.job(label, time_workload, settings, budget=0, sizes=sizes, **arguments)
                result |= {"warm": again.get("first"), "warm_memory": again.get("memory")}
        if result:
            figures[engine] = result
            print(f"{label}: {duration(result['step'])}, first {duration(result['first'])}", file=sys.stderr)
    agree = losses_agree(figures, problem.dtype)
    if not agree:
        losses = {engine: result["losses"] for engine, result in figures.items()}
        run.fail(f"{name}: the losses differ or are not finite: {losses}")
    facts = {"group": workload.group, "target": workload.targets.get(run.device), "dtype": problem.dtype}
    return facts | {"flops": problem.flops, "agree": agree, "engines": figures}


def losses_agree(figures: dict[str, Any], dtype: str) -> bool:
    """Whether every variant of every engine gave the same finite losses, changing alike."""
    losses = np.array([variant["losses"] for result in figures.values() for variant in result["variants"]])
    if not losses.size or not np.isfinite(losses).all():
        return not losses.size
    # A step may change the loss by less than the tolerance, which would let a wrong gradient pass.
    changes, noise = np.diff(losses), 30 * np.finfo(dtype).eps * abs(losses).max()
    return bool(
        np.allclose(losses, losses[0], rtol=TOLERANCE[dtype], atol=0)
        and np.allclose(changes, changes[0], rtol=0.05, atol=noise)
    )


def figure(row: dict[str, Any], engine: str, key: str) -> float | None:
    """One engine's figure for a workload, if it was measured."""
    value: float | None = row["engines"].get(engine, {}).get(key)
    return value


def speed_up(row: dict[str, Any]) -> float | None:
    """How many times faster labgraph's step is than the fastest peer's, if their losses agree."""
    peers = [result["step"] for engine, result in row["engines"].items() if engine != "labgraph"]
    return ratio(min(peers, default=None), figure(row, "labgraph", "step")) if row["agree"] else None


def tables(results: dict[str, Any]) -> Iterator[str]:
    """The steps by group, then the first results and the memory."""
    rows = results["models"]
    versions = {name: result["version"] for row in rows.values() for name, result in row["engines"].items()}
    yield "Engines: " + ", ".join(f"{engines.TITLES[name]} {text}" for name, text in versions.items()) + "."
    for group, title in TITLES.items():
        members = {name: row for name, row in rows.items() if row["group"] == group}
        if members:
            yield _steps(title, members, list(versions), results["machine"].get("peak", {}))
        if members and group == "further":
            mean = times(geometric_mean(map(speed_up, members.values())), at_least=FURTHER_MEAN_TARGET)
            if mean:
                yield f"Geometric mean: **{mean}**, against a target of {FURTHER_MEAN_TARGET}×."
    yield _first_results(rows)
    if results["device"] == "cpu":
        yield _memory(rows, list(versions))


def _steps(title: str, rows: dict[str, Any], names: list[str], peaks: dict[str, float]) -> str:
    def cells(name: str, row: dict[str, Any]) -> list[str]:
        share = ratio(ratio(row["flops"], figure(row, "labgraph", "step")), peaks.get(row["dtype"]))
        return [
            f"`{name}`",
            *(duration(figure(row, engine, "step")) for engine in names),
            times(speed_up(row), at_least=row["target"]) if row["agree"] else "losses differ",
            f"{row['target']}×" if row["target"] else "",
            f"{share:.0%}" if share else "",
        ]

    header = ["", *(engines.TITLES[name] for name in names), "Speed-up", "Target", "Share of peak"]
    return table(title, header, [cells(name, row) for name, row in rows.items()])


def _first_results(rows: dict[str, Any]) -> str:
    lines, colds, warms = [], [], []
    for name, row in rows.items():
        cold, warm = figure(row, "labgraph", "first"), figure(row, "labgraph", "warm")
        jax = figure(row, "jax", "first")
        colds.append(ratio(jax, cold))
        warms.append(ratio(jax, warm))
        lines.append(
            [f"`{name}`", *map(duration, (cold, warm, jax)), times(colds[-1], 1), times(warms[-1], 5)]
        )
    lines.append(
        ["Geometric mean", "", "", "", times(geometric_mean(colds), 2), times(geometric_mean(warms), 5)]
    )
    header = ["", "Empty cache", "Warm cache", "JAX", "Sooner, empty", "Sooner, warm"]
    return table("From graph to first result", header, lines)


def _memory(rows: dict[str, Any], names: list[str]) -> str:
    lines = [
        [
            f"`{name}`",
            *(megabytes(figure(row, engine, "memory")) for engine in names),
            times(ratio(figure(row, "labgraph", "memory"), figure(row, "jax", "memory")), at_most=1),
        ]
        for name, row in rows.items()
    ]
    header = ["", *(engines.TITLES[name] for name in names), "Against JAX"]
    return table("Peak memory of the process, compiler included", header, lines)
