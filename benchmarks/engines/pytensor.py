"""The workloads on PyTensor, with its default back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.engines.symbolic import SymbolicNamespace
from benchmarks.namespace import History
from benchmarks.workload import Problem, Tensor

VERSION = pytensor.__version__
VARIANTS: dict[str, list[dict[str, Any]]] = {"cpu": [{}], "cuda": []}


class PyTensor(SymbolicNamespace):
    """Builds a PyTensor graph."""

    package = pytensor
    libraries = (pt, pt.special)

    def scan(
        self,
        step: Callable[..., Sequence[Tensor]],
        sequences: Sequence[Tensor],
        initial: Sequence[Tensor | None],
        reverse: bool = False,
        n_steps: Tensor = None,
    ) -> list[History]:
        # PyTensor's states must keep their static shape, which the step may know more or less of.
        def unshaped(*values: Tensor) -> list[Tensor]:
            states = iter(values[len(sequences) :])
            pairs = zip(step(*values), initial, strict=True)
            return [new if start is None else next(states).type.filter_variable(new) for new, start in pairs]

        stacks = pytensor.scan(
            unshaped,
            list(sequences),
            list(initial),
            n_steps=n_steps,
            go_backwards=reverse,
            return_updates=False,
        )
        stacks = stacks if isinstance(stacks, list) else [stacks]
        return self.histories([stack[::-1] for stack in stacks] if reverse else stacks, reverse)

    def conv2d(self, images: Tensor, kernels: Tensor) -> Tensor:
        raise NotImplementedError("PyTensor has no convolution layer")

    def max_pool(self, images: Tensor) -> Tensor:
        raise NotImplementedError("PyTensor has no pooling layer")


def upload(array: np.ndarray, device: str) -> Tensor:
    """PyTensor reads NumPy arrays."""
    return array


def prepare(problem: Problem, arguments: list[Tensor], device: str) -> Callable[[], float]:
    """One step."""
    pytensor.config.floatX = problem.dtype
    function = PyTensor(problem.dtype).function(problem)
    return lambda: float(function(*arguments))


elementwise_call = PyTensor("float32").elementwise_call
