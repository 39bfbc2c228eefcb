"""The loops of `fit`, `evaluate` and `predict`, and how their progress is shown."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.limits import check_memory, reserve
from labgraph.graph.types import Array
from labgraph.nn.callbacks import Callback
from labgraph.nn.data import Arrays, Stream
from labgraph.nn.history import Means
from labgraph.nn.objective import Objective
from labgraph.runtime import session
from labgraph.runtime.functions import Function
from labgraph.runtime.monitor import Monitor
from labgraph.runtime.monitor.progress import in_notebook, progress_bar

if TYPE_CHECKING:
    from labgraph.nn.model import Model

SECONDS_BETWEEN_TALLIES = 0.1
Progress = Callable[[int, Mapping[str, float]], None]


def run_epoch(
    objective: Objective, step: Function, batches: Iterable[Sequence[Any]], progress: Progress | None = None
) -> dict[str, float]:
    """Call a function on every batch, and give the means of its results."""
    means, skipped = Means(objective.names), step.skipped
    results, sizes = means.results, means.sizes

    def tally() -> dict[str, float]:
        # A batch that a guard dropped trained nothing, so its NaN is not the epoch's.
        done, values = len(results), means.values(finite_only=step.skipped > skipped)
        if progress:
            progress(done, values)
        return values

    due = perf_counter() + SECONDS_BETWEEN_TALLIES
    for arrays in batches:
        try:
            results.append(step(*arrays))
        except (GraphError, IndexError):
            objective.check_call(arrays)
            raise
        sizes.append(len(arrays[0]))
        if perf_counter() > due:
            tally()
            due = perf_counter() + SECONDS_BETWEEN_TALLIES
    return tally()


def evaluate(model: Model, data: Arrays | Stream) -> dict[str, float]:
    """The loss and the metrics in inference."""
    objective = model.objective(data.first)
    return run_epoch(objective, objective.test, data.batches(objective.inputs))


def joined(batches: Iterable[Sequence[Array]]) -> list[Array]:
    """Each result over all the batches."""
    results, total = [], 0
    for arrays in batches:
        size = sum([array.nbytes for array in arrays])
        reserve(size)
        results.append(arrays)
        total += size
    check_memory(total)
    return [np.concatenate(part) if part[0].ndim else np.stack(part) for part in zip(*results, strict=True)]


def train(
    model: Model,
    data: Arrays | Stream,
    validation: Arrays | Stream | None,
    epochs: int,
    shuffle: bool,
    callbacks: Sequence[Any],
    verbose: bool,
) -> None:
    """Add up to so many epochs to the model's history."""
    objective = model.objective(data.first)
    # A mistake in the data should not wait for its batch, nor for the end of an epoch.
    for part in filter(None, (data, validation)):
        model.objective(part.first).check_values(part.samples)
    hooks = [callback for callback in callbacks if isinstance(callback, Callback)]
    for hook in hooks:
        hook.begin(model)
    with _shown(verbose, data.steps and data.steps * epochs) as bar:
        progress = None if bar is None else _mover(bar)
        for _ in range(epochs):
            # The order follows from the seed and the epoch alone, so a saved model resumes exactly.
            shuffler = np.random.default_rng([model.shuffle_seed, len(model.epochs)]) if shuffle else None
            if bar is not None:
                bar.set_description_str(f"epoch {len(model.epochs) + 1}", refresh=False)
            measures = run_epoch(
                objective, objective.train, data.batches(objective.inputs, shuffler), progress
            )
            if not math.isfinite(measures["loss"]):
                _warn_of_loss(measures["loss"])
            if validation is not None:
                tested = {f"val_{name}": value for name, value in evaluate(model, validation).items()}
                measures |= tested
                for monitor in session.recording_monitors():
                    monitor.log(**tested)
            model.epochs.append(measures)
            if progress:
                progress(0, measures)
            verdicts = [callback(model, dict(measures)) for callback in callbacks]
            if any(isinstance(verdict, bool | np.bool_) and verdict for verdict in verdicts):
                break
    for hook in hooks:
        hook.end(model)


def _warn_of_loss(loss: float) -> None:
    warnings.warn(
        f"the loss is {loss}. The data may hold NaN, or a cross-entropy may lack its softmax or sigmoid: "
        'mode="NanGuardMode" shows where the value is born.',
        RuntimeWarning,
        stacklevel=5,
    )


@contextmanager
def _shown(verbose: bool, total: int | None) -> Iterator[Any]:
    """A monitor in a notebook and a bar elsewhere, unless a monitor is open already. Gives the bar."""
    cell = session.current_cell()
    with ExitStack() as stack:
        if not verbose or session.open_monitors() or (cell and not cell.wants_monitor):
            yield None
        elif in_notebook():
            stack.enter_context(Monitor())
            yield None
        else:
            yield stack.enter_context(progress_bar(" batches", total))


def _mover(bar: Any) -> Progress:
    shown: dict[str, float] = {}

    def move(batches: int, measures: Mapping[str, float]) -> None:
        shown.update(measures)
        bar.set_postfix_str(", ".join(f"{name}={value:.4g}" for name, value in shown.items()), refresh=False)
        bar.update(batches)

    return move
