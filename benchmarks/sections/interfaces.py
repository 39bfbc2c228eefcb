"""The cost of each interface that users call, and how it grows with the job."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import engines
from benchmarks.jobs import Run
from benchmarks.models import WORKLOADS
from benchmarks.sections.models import time_workload
from benchmarks.tables import duration, megabytes, ratio, table, times
from benchmarks.timing import median_time, peak_memory, timed

SHAPES = 200
# "About ten times": a job ten times the size also leaves the cache.
GROWTH_LIMIT = 13


def time_import() -> dict[str, Any]:
    """Importing the package and its operations, NumPy included, in a new interpreter."""
    code = (
        "import time; start = time.perf_counter(); import labgraph.tensor; print(time.perf_counter() - start)"
    )
    return {"seconds": min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))}


def time_call(engine: str, budget: float) -> dict[str, Any]:
    """A function that does next to nothing."""
    call = engines.load(engine).elementwise_call(lambda x: x * 2 + 1, np.arange(8, dtype="float32"))
    call()
    return {"seconds": median_time(call, budget)}


def time_cell(budget: float) -> dict[str, Any]:
    """What the magic adds to a cell that builds a small graph."""
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell("%load_ext labgraph\nimport labgraph.tensor as T").raise_error()
    body = "x = T.matrix()\ny = T.tanh(x @ x.T).sum()"

    def cell(text: str) -> float:
        return median_time(lambda: shell.run_cell(text, store_history=True).raise_error(), budget)

    with capture_output():
        return {"seconds": cell(f"%%labgraph\n{body}") - cell(body)}


def time_values(budget: float) -> dict[str, Any]:
    """`eval` and `get_value`, small and large."""
    import labgraph as lg
    import labgraph.tensor as T

    def at(size: int) -> dict[str, float]:
        x, array = T.fvector(), np.ones(size, "float32")
        variable = lg.shared(array)
        return {
            "`eval` of a new expression": median_time(lambda: (T.tanh(x) * 2).sum().eval({x: array}), budget),
            "`get_value`": median_time(variable.get_value, budget),
            "`set_value`": median_time(lambda: variable.set_value(array), budget),
        }

    return {f"{label}, {size:,} numbers": time for size in (10, 10**7) for label, time in at(size).items()}


def time_stages(layers: int, budget: float) -> dict[str, Any]:
    """Each stage from a graph of many residual layers to its gradients' values."""
    import labgraph as lg
    import labgraph.tensor as T

    rng = np.random.default_rng(0)
    x, data = T.fmatrix(), rng.normal(size=(8, 16)).astype("float32")
    weights = [lg.shared(rng.normal(scale=0.01, size=(16, 16)), dtype="float32") for _ in range(layers)]

    def build() -> Any:
        hidden = x
        for matrix in weights:
            hidden = hidden + T.tanh(hidden @ matrix)
        return (hidden**2).mean()

    lg.function([x], lg.grad(T.tanh(x).sum(), x))(data)  # loads the compiler
    cost = build()
    gradients = lg.grad(cost, weights)
    making, function = timed(lambda: lg.function([x], gradients))
    return {
        "Building the graph": median_time(build, budget / 3),
        "`grad`": median_time(lambda: lg.grad(cost, weights), budget / 3),
        "`function` and its first call": making + timed(lambda: function(data))[0],
        "A call": median_time(lambda: function(data), budget / 3),
    }


def count_builds() -> dict[str, Any]:
    """Native builds of one recurrent training step over many lengths and batch sizes."""
    function, arguments = engines.load("labgraph").training_step("lngru", steps=50, batch=40)
    for index in np.random.default_rng(0).choice(50 * 40, SHAPES, replace=False):
        steps, batch = divmod(index, 40)
        function(*(array[: steps + 1, : batch + 1] for array in arguments))
    return {"builds": function.compilations}


def measure_last_state() -> dict[str, Any]:
    """The growth of peak memory from 1,000 steps to 1,000,000, when only the last state is read."""
    import labgraph as lg
    import labgraph.tensor as T

    start, steps = T.fvector(), T.lscalar()
    states, _ = lg.scan(lambda state: T.tanh(state) + 0.5, outputs_info=start, n_steps=steps)
    function = lg.function([start, steps], states[-1])
    peaks = []
    for count in (10**3, 10**6):
        function(np.zeros(256, "float32"), count)
        peaks.append(peak_memory())
    return {"bytes": peaks[1] - peaks[0]}


def measure(run: Run) -> dict[str, Any]:
    """Each figure from a process of its own."""
    budget = run.budget / 2

    def lngru(size: str, value: int) -> dict[str, Any]:
        sizes = (WORKLOADS["lngru"].small if run.small else {}) | {size: value}
        arguments = {"name": "lngru", "engine": "labgraph", "device": run.device, "budget": budget}
        result = run.job(f"lngru at {size}={value}", time_workload, {}, sizes=sizes, **arguments)
        return {"First result": result.get("first"), "A step": result.get("step")}

    return {
        "import": run.job("import", time_import),
        "calls": {
            name: run.job(f"a call on {name}", time_call, engine=name, budget=budget) for name in run.engines
        },
        "cell": run.job("the magic", time_cell, budget=budget),
        "values": run.job("eval and get_value", time_values, budget=budget / 3),
        "builds": run.job("builds over many shapes", count_builds),
        "last_state": run.job("memory of a last state", measure_last_state),
        "growth": {
            "20 layers": [run.job(f"{n} layers", time_stages, layers=n, budget=budget) for n in (20, 200)],
            "`lngru`, 256 steps": [lngru("steps", steps) for steps in (256, 2560)],
            "`lngru`, batch 16": [lngru("batch", batch) for batch in (16, 160)],
        },
    }


def tables(results: dict[str, Any]) -> Iterator[str]:
    """The single figures, then the growth."""
    figures = results["interfaces"]
    rows = [["`import labgraph.tensor`", duration(figures["import"].get("seconds")), "300 ms"]]
    for engine, call in figures["calls"].items():
        label = f"`x * 2 + 1` on 8 numbers, {engines.TITLES[engine]}"
        rows.append([label, duration(call.get("seconds")), "5 µs" if engine == "labgraph" else ""])
    rows += [[label, duration(seconds), ""] for label, seconds in figures["values"].items()]
    rows += [
        ["`%%labgraph` on a small cell, inspector included", duration(figures["cell"].get("seconds")), ""],
        [f"Builds over {SHAPES} shapes", str(figures["builds"].get("builds", "")), "3"],
        [
            "Memory added by 1,000 times the steps, last state only",
            megabytes(figures["last_state"].get("bytes")),
            "0 MB",
        ],
    ]
    yield table("Interfaces", ["", "Measured", "Limit"], rows)

    rows = [
        [
            f"{stage}: {job}",
            duration(small[stage]),
            duration(large.get(stage)),
            times(ratio(large.get(stage), small[stage]), at_most=GROWTH_LIMIT),
        ]
        for job, (small, large) in figures["growth"].items()
        for stage in small
    ]
    yield table("Ten times the job", ["", "As given", "Ten times that", "Growth"], rows)
