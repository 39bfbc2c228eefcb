"""What a workload is: a model written once, its starting values, and its target."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Tensor: TypeAlias = Any
"""An array or a symbolic variable of whichever engine runs the model."""

Arrays: TypeAlias = dict[str, np.ndarray]


@dataclass
class Problem:
    """One workload at one size. `loss(ns, parameters, *data)` is written against a `Namespace`.

    `flops` counts only the products and convolutions that a step cannot avoid.
    """

    parameters: Arrays
    data: Arrays
    loss: Callable[..., Tensor]
    flops: int = 0
    dtype: str = "float32"
    trains: bool = True
    recurrent: bool = True

    def __post_init__(self) -> None:
        for arrays in (self.parameters, self.data):
            for name, value in arrays.items():
                array = np.asarray(value)
                arrays[name] = array.astype(self.dtype) if array.dtype.kind == "f" else array


@dataclass(frozen=True)
class Workload:
    """A problem at any size, with the speed-up over the fastest peer that it should reach on each device."""

    name: str
    group: str
    build: Callable[..., Problem]
    small: dict[str, int]
    targets: dict[str, float]

    @property
    def description(self) -> str:
        """The model in one line."""
        return (self.build.__doc__ or "").splitlines()[0].rstrip(".")

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes that can be changed, with their full values."""
        _, *parameters = inspect.signature(self.build).parameters.values()
        return {parameter.name: parameter.default for parameter in parameters}

    def problem(self, **sizes: int) -> Problem:
        """The same numbers in every process."""
        return self.build(np.random.default_rng(0), **sizes)


WORKLOADS: dict[str, Workload] = {}


def workload(
    group: str, small: dict[str, int], **targets: float
) -> Callable[[Callable[..., Problem]], Callable[..., Problem]]:
    """Register `build(rng, **sizes)` under its own name. Targets are given by device."""

    def register(build: Callable[..., Problem]) -> Callable[..., Problem]:
        WORKLOADS[build.__name__] = Workload(build.__name__, group, build, small, targets)
        return build

    return register


def weights(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """A matrix that keeps the scale of what it multiplies."""
    return rng.normal(scale=rows**-0.5, size=(rows, columns))


def product_flops(rows: int, inputs: int, outputs: int, gradients: int = 2) -> int:
    """The arithmetic of a product and of the gradients that it needs: 1 if an operand is data."""
    return 2 * rows * inputs * outputs * (1 + gradients)
