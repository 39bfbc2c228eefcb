"""What `model.fit` adds to the bare training step: shuffling, batching, the means and the progress bar."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.jobs import Run
from benchmarks.tables import duration, table, times
from benchmarks.timing import interleaved_medians

# The layers, the shapes of one sample and of its target, the batch size, and the batches in an epoch.
MODELS: dict[str, tuple[Any, tuple[int, ...], tuple[int, ...], int, int]] = {
    "LSTM(128), LSTM(1)": (
        lambda nn: [nn.LSTM(128, return_sequences=True), nn.LSTM(1, return_sequences=True)],
        *((128, 130), (128, 1), 32, 6),
    ),
    "GRU(32), Dense(1)": (lambda nn: [nn.GRU(32), nn.Dense(1)], (32, 4), (1,), 32, 100),
    "Dense 784-512-512-10": (
        lambda nn: [nn.Dense(512, "tanh"), nn.Dense(512, "tanh"), nn.Dense(10)],
        *((784,), (10,), 128, 30),
    ),
    "Dense 8-16-1": (lambda nn: [nn.Dense(16, "tanh"), nn.Dense(1)], (8,), (1,), 32, 2000),
}


def time_fit(name: str, budget: float, small: bool) -> dict[str, Any]:
    """Seconds per batch in `fit`, and in a loop over ready batches that only calls the same function."""
    from labgraph import nn

    layers, sample, target, batch_size, steps = MODELS[name]
    steps = 2 if small else steps
    generator = np.random.default_rng(0)
    x, y = (generator.random((steps * batch_size, *shape), "float32") for shape in (sample, target))
    batches = list(zip(np.split(x, steps), np.split(y, steps), strict=True))
    model = nn.Sequential(layers(nn), seed=0)
    model.fit(x, y, loss="mse", optimizer="rmsprop", batch_size=batch_size)
    step = model.objective(model.layout.batch(*batches[0])).train

    def bare() -> None:
        for batch in batches:
            step(*batch)

    figures = interleaved_medians(
        {"bare": bare, "fit": lambda: model.fit(x, y, batch_size=batch_size)}, budget
    )
    return {label: seconds / steps for label, seconds in figures.items()}


def measure(run: Run) -> dict[str, Any]:
    """The figures for models from large to tiny."""
    return {
        name: run.job(f"fit on {name}", time_fit, name=name, budget=3 * run.budget, small=run.small)
        for name in MODELS
    }


def tables(results: dict[str, Any]) -> Iterator[str]:
    """`fit` against the bare step."""
    rows = [
        [name, duration(row["bare"]), times(row["fit"] / row["bare"], at_most=1.1)]
        for name, row in results["fitting"].items()
        if row
    ]
    yield table("`model.fit`, with its limit", ["", "Bare step", "In `fit` (1.1×)"], rows)
