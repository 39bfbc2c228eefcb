"""Keras 2.3.1 on the Theano layer against `labgraph.nn`, and the cost of `import theano`."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.jobs import Run
from benchmarks.tables import duration, ratio, table, times
from benchmarks.timing import interleaved_medians, timed

# The units of each layer, and the shape of a batch.
MODELS = {
    "LSTM(128), LSTM(1) on 32×128×130": ((128, 1), (32, 128, 130)),
    "LSTM(64) on 64×50×16": ((64,), (64, 50, 16)),
}
IMPORT = """
import time
start = time.perf_counter()
import labgraph.theano
labgraph.theano.install()
import theano, theano.tensor as T
theano.function, theano.scan, T.grad, T.matrix
print(time.perf_counter() - start)
"""


def time_import() -> dict[str, Any]:
    """Importing the layer and its main functions, NumPy included, in a new interpreter."""
    return {"seconds": min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(3))}


def time_keras(name: str, budget: float, small: bool) -> dict[str, Any]:
    """Seconds per RMSprop step, and for Keras to give its first result."""
    import labgraph.theano
    from labgraph import nn

    labgraph.theano.install()
    import keras

    units, shape = MODELS[name]
    shape = (2, 3, shape[2]) if small else shape
    generator = np.random.default_rng(0)
    x, y = generator.random(shape, "float32"), generator.random((*shape[:2], units[-1]), "float32")
    theirs = keras.Sequential([keras.layers.LSTM(count, return_sequences=True) for count in units])
    theirs.compile("rmsprop", "mse")
    first, _ = timed(lambda: theirs.train_on_batch(x, y))
    ours = nn.Sequential([nn.LSTM(count, return_sequences=True) for count in units], seed=0)
    ours.fit(x, y, loss="mse", optimizer="rmsprop", batch_size=len(x))
    step = ours.objective(ours.layout.batch(x, y)).train
    steps = {"nn": lambda: step(x, y), "keras": lambda: theirs.train_on_batch(x, y)}
    return interleaved_medians(steps, budget) | {"first": first}


def measure(run: Run) -> dict[str, Any]:
    """Each figure from a process of its own."""
    options = {"budget": 3 * run.budget, "small": run.small}
    return {
        "import": run.job("import theano", time_import),
        "keras": {name: run.job(f"Keras on {name}", time_keras, name=name, **options) for name in MODELS},
    }


def tables(results: dict[str, Any]) -> Iterator[str]:
    """Keras against `labgraph.nn`, then the import."""
    figures = results["theano"]
    rows = [
        [
            name,
            duration(row["nn"]),
            duration(row["keras"]),
            times(ratio(row["keras"], row["nn"]), at_most=1.2),
            duration(row["first"]),
        ]
        for name, row in figures["keras"].items()
        if row
    ]
    header = ["", "`nn`, bare step", "`train_on_batch`", "Ratio (1.2×)", "Keras's first step"]
    yield table("Keras 2.3.1 on the Theano layer", header, rows)
    rows = [
        ["`install()`, `import theano` and its main functions", duration(figures["import"].get("seconds"))]
    ]
    yield table("Importing the Theano layer", ["", "Measured"], rows)
