"""The workloads on labgraph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

import labgraph as lg
import labgraph.tensor as T
from benchmarks.engines.symbolic import SymbolicNamespace
from benchmarks.models import WORKLOADS
from benchmarks.namespace import History
from benchmarks.workload import Problem, Tensor

VERSION = lg.__version__
VARIANTS: dict[str, list[dict[str, Any]]] = {"cpu": [{}], "cuda": [{}]}


class Labgraph(SymbolicNamespace):
    """Builds a labgraph graph."""

    package = lg
    libraries = (T,)

    def scan(
        self,
        step: Callable[..., Sequence[Tensor]],
        sequences: Sequence[Tensor],
        initial: Sequence[Tensor | None],
        reverse: bool = False,
        n_steps: Tensor = None,
    ) -> list[History]:
        stacks, _ = lg.scan(
            step, sequences=list(sequences), outputs_info=list(initial), n_steps=n_steps, reverse=reverse
        )
        return self.histories(stacks, reverse)

    def conv2d(self, images: Tensor, kernels: Tensor) -> Tensor:
        return T.conv2d(images, kernels, padding="same")

    def max_pool(self, images: Tensor) -> Tensor:
        return T.max_pool2d(images, 2)


def training_step(name: str, small: bool = False, **options: Any) -> tuple[Any, list[np.ndarray]]:
    """A workload's function and its arguments. Options are the workload's sizes, or go to `lg.function`."""
    workload = WORKLOADS[name]
    sizes = {size: options.pop(size) for size in workload.sizes if size in options}
    problem = workload.problem(**(workload.small if small else {}) | sizes)
    return Labgraph(problem.dtype).function(problem, **options), list(problem.data.values())


def upload(array: np.ndarray, device: str) -> Tensor:
    """The array where the device reads it."""
    return array if device == "cpu" else import_module("cupy").asarray(array)


def prepare(problem: Problem, arguments: list[Tensor], device: str, **options: Any) -> Callable[[], float]:
    """One step. The options go to `lg.function`."""
    function = Labgraph(problem.dtype).function(problem, device=device, **options)
    return lambda: float(function(*arguments))


elementwise_call = Labgraph("float32").elementwise_call
