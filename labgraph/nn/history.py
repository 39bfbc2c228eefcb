"""What training measured, by epoch."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# The words that mark a measure of which more is better, unless one of the others stands beside them.
RISING = frozenset(["accuracy", "acc", "auc", "dice", "f1", "iou", "precision", "r2", "recall", "reward"])
FALLING = frozenset(["loss", "error"])


class History(dict[str, list[float]]):
    """For "loss", each metric and their "val_" forms, the value of each epoch; NaN where there was none."""

    def __init__(self, epochs: Sequence[Mapping[str, float]] = ()) -> None:
        names = dict.fromkeys(name for epoch in epochs for name in epoch)
        super().__init__({name: [epoch.get(name, math.nan) for epoch in epochs] for name in names})

    def figure(self) -> Any:
        """A matplotlib figure of each measure, with its validation beside it."""
        from matplotlib.figure import Figure

        names = [name for name in self if name.removeprefix("val_") == name]
        figure = Figure(figsize=(4.4 * max(len(names), 1), 2.7), layout="constrained")
        for position, name in enumerate(names, 1):
            axes = figure.add_subplot(1, len(names), position, xlabel="epoch")
            for key, label in ((name, "training"), (f"val_{name}", "validation")):
                if key in self:
                    axes.plot(range(1, len(self[key]) + 1), self[key], ".-", label=label)
            axes.set_title(name, loc="left", parse_math=False)
            axes.legend(frameon=False)
        return figure


def sign_of(name: str, mode: str | None) -> int:
    """1 if less of a measure is better, and -1 if more is. By default, its name decides."""
    if mode not in ("min", "max", None):
        raise ValueError(f"mode must be 'min' or 'max', not {mode!r}")
    return -1 if mode == "max" or (mode is None and _rises(name)) else 1


def _rises(name: str) -> bool:
    words = re.findall(r"[a-z\d]+", name.lower())
    return FALLING.isdisjoint(words) and ("accuracy" in name or not RISING.isdisjoint(words))


class Means:
    """Running means of an objective's results over batches."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.results: list[Sequence[Any]] = []
        self.sizes: list[int] = []
        self._totals, self._counts = np.zeros(len(names)), np.zeros(len(names))

    def values(self, finite_only: bool = False) -> dict[str, float]:
        """The means so far. `finite_only` leaves out the new batches whose loss is not finite."""
        if self.results:
            width = len(self.names)
            columns = list(zip(*self.results, strict=True))
            values = np.array(columns[:width], float).T
            counts = np.array(columns[width] if len(columns) > width else [self.sizes] * width, float)
            counts = counts if len(columns) > width else counts.T
            kept = np.isfinite(values[:, :1]) | (not finite_only)
            with np.errstate(all="ignore"):
                self._totals += np.sum(values * counts, 0, where=kept & (counts > 0))
            self._counts += np.sum(counts, 0, where=kept)
            self.results.clear()
            self.sizes.clear()
        with np.errstate(all="ignore"):
            return dict(zip(self.names, (self._totals / self._counts).tolist(), strict=True))
