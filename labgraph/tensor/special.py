"""Bessel and incomplete gamma functions. They run in SciPy, between two native regions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.elementwise import scipy
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import broadcast_operands
from labgraph.tensor.promotion import SingleResult, as_float, promote_to_float, typed
from labgraph.tensor.transcendental import exp, gammaln, xlogy


@dataclass(frozen=True)
class Special(SingleResult):
    """The function of that name in `scipy.special`, of a parameter and a point."""

    function: str
    library: ClassVar[bool] = True

    @property
    def label(self) -> str:
        return self.function

    def infer(self, *inputs: Variable) -> TensorType:
        return typed(broadcast_operands(self.function, inputs), *inputs)

    def perform(self, *values: Array) -> Array:
        return scipy(self.function)(*values)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        if position == 0:
            raise NotImplementedError(f"{self.function} has no derivative in its first argument")
        return g * _SLOPES[self.function](*node.inputs)


def _gamma_density(shape: Variable, x: Variable) -> Variable:
    return exp(xlogy(shape - 1, x) - x - gammaln(shape))


_SLOPES: dict[str, Callable[[Variable, Variable], Variable]] = {
    "jv": lambda order, x: (jv(order - 1, x) - jv(order + 1, x)) / 2,
    "iv": lambda order, x: (iv(order - 1, x) + iv(order + 1, x)) / 2,
    "gammainc": _gamma_density,
    "gammaincc": lambda shape, x: -_gamma_density(shape, x),
}


def jv(order: Value, x: Value) -> Variable:
    """The Bessel function of the first kind."""
    return Special("jv")(*promote_to_float(order, x))


def iv(order: Value, x: Value) -> Variable:
    """The modified Bessel function of the first kind."""
    return Special("iv")(*promote_to_float(order, x))


def j0(x: Value) -> Variable:
    """`jv(0, x)`."""
    return jv(0, x)


def j1(x: Value) -> Variable:
    """`jv(1, x)`."""
    return jv(1, x)


def i0(x: Value) -> Variable:
    """`iv(0, x)`."""
    return iv(0, x)


def i1(x: Value) -> Variable:
    """`iv(1, x)`."""
    return iv(1, x)


def gammainc(shape: Value, x: Value) -> Variable:
    """The regularised lower incomplete gamma function."""
    return Special("gammainc")(*promote_to_float(shape, x))


def gammaincc(shape: Value, x: Value) -> Variable:
    """The regularised upper incomplete gamma function."""
    return Special("gammaincc")(*promote_to_float(shape, x))


def chi2sf(x: Value, degrees: Value) -> Variable:
    """The probability that a chi-square variable exceeds `x`."""
    return gammaincc(as_float(degrees) / 2, as_float(x) / 2)
