"""What a sweep gives back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from typing import Any

from labgraph.nn.choices import unique
from labgraph.nn.history import sign_of
from labgraph.nn.sweeps.relay import Mirror
from labgraph.runtime.guards.report import NanGuardError


class WorkerDied(RuntimeError):
    """The process in which a run was training ended. The run is not tried again."""


@dataclass(eq=False)
class Run:
    """One call of the swept function: its settings, its curves, and its result or its error."""

    name: str
    settings: dict[str, Any]
    monitor: Mirror
    result: Any = None
    error: BaseException | None = None

    @property
    def status(self) -> str:
        """One of "running", "finished", "diverged", "died", "stopped" and "failed"."""
        if self.error is None:
            return "finished" if self.monitor.state == "closed" else "running"
        kinds = {NanGuardError: "diverged", WorkerDied: "died", KeyboardInterrupt: "stopped"}
        return next((status for kind, status in kinds.items() if isinstance(self.error, kind)), "failed")

    def end(self, result: Any, error: BaseException | None) -> None:
        """Note the outcome, and close the monitor."""
        self.result, self.error = result, error
        self.monitor.close()

    def last(self, name: str) -> float:
        """The latest value of a curve, or NaN if the run has no such curve."""
        known = any(series.name == name for series in self.monitor.series())
        return float(self.monitor.curve(name)[1][-1]) if known else math.nan

    def __repr__(self) -> str:
        if self.error is not None:
            detail = f"{type(self.error).__name__}: {self.error}".splitlines()[0]
        else:
            # An output's last value is that of one batch, so it is shown only if nothing was logged.
            series = self.monitor.series()
            shown = "logged" if any(each.group == "logged" for each in series) else "output"
            names = [each.name for each in series if each.group == shown]
            detail = ", ".join(f"{name}={self.last(name):.4g}" for name in names)
        return f"{self.name}  {self.status}  {detail}".rstrip()


class Sweep(list[Run]):
    """The runs of a sweep, in the order of their settings."""

    def best(self, name: str = "val_loss", mode: str | None = None) -> Run:
        """The finished run whose curve of that name ends lowest, or for a score or "max", highest."""
        scores = {run: run.last(name) for run in self if run.status == "finished"}
        scored = [run for run, score in scores.items() if not math.isnan(score)]
        if not scored:
            raise ValueError(f"no finished run has a curve '{name}':\n{self!r}")
        return min(scored, key=lambda run: sign_of(name, mode) * scores[run])

    def figure(self) -> Any:
        """Every run's curves, as a matplotlib figure."""
        return import_module("labgraph.widgets").monitor_figure({run.name: run.monitor for run in self})

    def __repr__(self) -> str:
        width = max((len(run.name) for run in self), default=0)
        return "\n".join(run.name.ljust(width) + repr(run).removeprefix(run.name) for run in self)


def planned(settings: Any) -> Sweep:
    """A run for each dict in a list, or for each combination of the lists in a dict."""
    if isinstance(settings, Mapping):
        for name, values in settings.items():
            if isinstance(values, str) or not hasattr(values, "__iter__"):
                raise TypeError(f"'{name}' needs a list of values to try, not {values!r}")
        settings = [dict(zip(settings, values, strict=True)) for values in product(*settings.values())]
    settings = list(settings)
    if not settings or not all(isinstance(each, Mapping) for each in settings):
        raise ValueError("settings must be a dict of lists, or a list of dicts, that makes at least one run")
    runs: dict[str, Run] = {}
    for each in settings:
        name = unique(", ".join(f"{key}={_short(value)}" for key, value in each.items()) or "run", runs)
        runs[name] = Run(name, dict(each), Mirror(name))
    return Sweep(runs.values())


def _short(value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", None) or str(value)
    return " ".join(text.split())[:40]
