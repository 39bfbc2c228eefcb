"""What `fit` does between epochs: stopping early, and saving."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from labgraph.nn.choices import bounded, count
from labgraph.nn.history import sign_of
from labgraph.nn.tensor_files import FilePath, destination
from labgraph.tensor import commit

if TYPE_CHECKING:
    from labgraph.nn.model import Model


class Callback:
    """Called with the model and the epoch's measures after each epoch. Returning True ends the training.

    A plain function will do where `begin` and `end` are not needed.
    """

    def begin(self, model: Model) -> None:
        """Called before the first epoch."""

    def __call__(self, model: Model, measures: Mapping[str, float]) -> bool | None:
        """Called after each epoch."""
        return None

    def end(self, model: Model) -> None:
        """Called after the last epoch, unless an error or an interrupt ended the training."""


class _KeepsBest(Callback):
    def __init__(self, monitor: str | None, mode: str | None, min_delta: float = 0.0) -> None:
        self.monitor, self.min_delta = monitor, bounded(min_delta, "min_delta")
        self._sign, self._best = sign_of(monitor or "loss", mode), math.inf

    def begin(self, model: Model) -> None:
        self._best = math.inf

    def _name(self, measures: Mapping[str, float]) -> str:
        name = self.monitor or ("val_loss" if "val_loss" in measures else "loss")
        if name not in measures:
            raise ValueError(
                f"{type(self).__name__} watches '{name}', but there is only {', '.join(measures)}"
            )
        return name

    def _improved(self, value: float) -> bool:
        improved = self._sign * value < self._best - self.min_delta
        self._best = self._sign * value if improved else self._best
        return improved


class EarlyStopping(_KeepsBest):
    """Ends the training after `patience` epochs in a row that beat no earlier one by more than `min_delta`.

    `monitor` defaults to "val_loss", or without validation to "loss". The best epoch's weights come back.
    """

    def __init__(
        self,
        patience: int = 3,
        monitor: str | None = None,
        *,
        min_delta: float = 0.0,
        mode: str | None = None,
        restore_best_weights: bool = True,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience, self.restore_best_weights = count(patience, "patience", 0), restore_best_weights
        self._waited = 0
        self._weights: list[Any] = []

    def begin(self, model: Model) -> None:
        super().begin(model)
        self._waited, self._weights = 0, []

    def __call__(self, model: Model, measures: Mapping[str, float]) -> bool:
        if self._improved(measures[self._name(measures)]):
            # Committed arrays never change, so none is copied.
            self._waited, self._weights = 0, commit.read(model.weights if self.restore_best_weights else ())
            return False
        self._waited += 1
        return self._waited >= self.patience

    def end(self, model: Model) -> None:
        if self._weights:
            commit.assign(model.weights, self._weights)
        self._weights = []


class Checkpoint(_KeepsBest):
    """Saves the model after each epoch or, with `best_only`, after each that is its best so far."""

    def __init__(
        self, path: FilePath, best_only: bool = False, monitor: str | None = None, *, mode: str | None = None
    ) -> None:
        super().__init__(monitor, mode)
        self.path, self.best_only = path, best_only
        self._resumes = False

    def begin(self, model: Model) -> None:
        super().begin(model)
        self._resumes = destination(self.path).exists()

    def __call__(self, model: Model, measures: Mapping[str, float]) -> None:
        name = self._name(measures)
        if self._resumes:  # A later fit must not replace the file with a worse epoch.
            self._resumes = False
            for earlier in model.history[name][:-1]:
                self._improved(earlier)
        if self._improved(measures[name]) or not self.best_only:
            model.save(self.path)
