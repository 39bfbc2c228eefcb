"""Fourier transforms of real values, which run as library calls. A last axis of 2 holds complex numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.lengths import as_length, known_shape, length_of, lengths_of, product
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.promotion import SingleResult, as_float, typed
from labgraph.tensor.shapes import positions, specify_shape


@dataclass(frozen=True)
class RealFourier(SingleResult):
    """The transform over the last `rank` axes."""

    rank: int

    label = "rfft"
    library: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> TensorType:
        *leading, last = inputs[0].type.shape
        return typed([*leading, last and last // 2 + 1, 2], *inputs)

    def perform(self, *values: Array) -> Array:
        spectrum = np.fft.rfftn(values[0], axes=range(-self.rank, 0))
        return np.stack([spectrum.real, spectrum.imag], -1)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        length = length_of(node.inputs[0], -1)
        return InverseRealFourier(self.rank)(g / _multiplicity(g, length), length)


@dataclass(frozen=True)
class InverseRealFourier(SingleResult):
    """The inverse, not yet divided by its number of elements. The second input is its last length."""

    rank: int

    label = "irfft"
    library: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> TensorType:
        return typed(inputs[0].type.shape[:-2] + known_shape(inputs[1:]), inputs[0])

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs[1:]

    def perform(self, *values: Array) -> Array:
        spectrum = values[0][..., 0] + 1j * values[0][..., 1]
        shape = (*spectrum.shape[-self.rank : -1], int(values[1]))
        return np.fft.irfftn(spectrum, shape, range(-self.rank, 0), "forward")

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return RealFourier(self.rank)(g) * _multiplicity(*node.inputs)


def _multiplicity(spectrum: Variable, length: Variable) -> Variable:
    """How many terms of the full spectrum each stands for: itself and its conjugate, unless they are one."""
    return switch(equal(2 * positions(spectrum, -2) % length, 0), 1, 2)


def rfft(x: Value, rank: int = 1) -> Variable:
    """NumPy's `rfftn` over the last `rank` axes, with the real and the imaginary part on a new last axis."""
    if not 0 < rank <= (x := as_float(x)).ndim:
        raise GraphError(f"cannot transform {describe(x)} over {rank} axes")
    return RealFourier(rank)(x)


def irfft(spectrum: Value, rank: int = 1, odd: bool = False) -> Variable:
    """The inverse of `rfft`. A spectrum does not tell whether the last length was `odd`."""
    if not 0 < rank < (spectrum := as_float(spectrum)).ndim:
        raise GraphError(f"{describe(spectrum)} is no spectrum over {rank} axes")
    spectrum = specify_shape(spectrum, [*[None] * (spectrum.ndim - 1), 2])
    result = InverseRealFourier(rank)(spectrum, as_length(2 * length_of(spectrum, -2) - 2 + int(odd)))
    return result / product(lengths_of(result, range(-rank, 0)))
