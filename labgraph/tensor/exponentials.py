"""Softmax and its logarithms, in forms that cannot overflow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor import reductions
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import Axes, normalize_axes
from labgraph.tensor.logic import isfinite, switch
from labgraph.tensor.promotion import SingleResult, as_float
from labgraph.tensor.reductions import Reduce, restore_axes
from labgraph.tensor.transcendental import exp, log, nonzero_or_one


@dataclass(frozen=True)
class _OverAxes(SingleResult):
    axes: tuple[int, ...]

    exact_cotangents = True

    def infer(self, *inputs: Variable) -> TensorType:
        return inputs[0].type

    def total(self, x: Variable) -> Variable:
        return reductions.sum(x, self.axes, keepdims=True)

    def shift(self, x: Variable) -> Variable:
        """What to subtract so that no exponential overflows: the largest element, if that is finite."""
        largest = Reduce("max", self.axes, may_be_empty=True)(x) if self.axes else x
        return switch(isfinite(largest), largest, 0)

    def shifted(self, x: Variable) -> Variable:
        return x - restore_axes(self.shift(x), self.axes)

    def shifted_values(self, x: Array) -> tuple[Array, Array, Array]:
        """The shift, the shifted values, and the sum of their exponentials."""
        largest = x.max(self.axes, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(largest), largest, 0)
        return shift, x - shift, np.exp(x - shift).sum(self.axes, keepdims=True)


@dataclass(frozen=True)
class Softmax(_OverAxes):
    """`exp(x)` over its sum. A line of nothing but -inf gives NaN or, with `or_zero`, zeros."""

    or_zero: bool = False

    def perform(self, *values: Array) -> Array:
        _, shifted, total = self.shifted_values(values[0])
        return np.exp(shifted) / (np.where(total == 0, 1, total) if self.or_zero else total)

    def expand(self, *inputs: Variable) -> Variable:
        weights = exp(self.shifted(inputs[0]))
        total = self.total(weights)
        return weights / (nonzero_or_one(total) if self.or_zero else total)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        (y,) = node.outputs
        return y * (g - self.total(g * y))


@dataclass(frozen=True)
class LogSoftmax(_OverAxes):
    """The logarithm of `Softmax`."""

    label = "log_softmax"

    def perform(self, *values: Array) -> Array:
        _, shifted, total = self.shifted_values(values[0])
        return shifted - np.log(total)

    def expand(self, *inputs: Variable) -> Variable:
        shifted = self.shifted(inputs[0])
        return shifted - log(self.total(exp(shifted)))

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return g - exp(node.outputs[0]) * self.total(g)


@dataclass(frozen=True)
class LogSumExp(_OverAxes):
    """`log(sum(exp(x)))`. A line of nothing but -inf gives -inf, and has a zero gradient."""

    def infer(self, *inputs: Variable) -> TensorType:
        return Reduce("sum", self.axes).infer(*inputs)

    def perform(self, *values: Array) -> Array:
        shift, _, total = self.shifted_values(values[0])
        return (np.log(total) + shift).squeeze(self.axes)

    def expand(self, *inputs: Variable) -> Variable:
        (x,) = inputs
        return log(reductions.sum(exp(self.shifted(x)), self.axes)) + self.shift(x)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return restore_axes(g, self.axes) * Softmax(self.axes, or_zero=True)(*node.inputs)


def _operand(x: Value, axis: Axes) -> tuple[Variable, tuple[int, ...]]:
    x = as_float(x)
    return x, tuple(sorted(normalize_axes(axis, x)))


def softmax(x: Value, axis: Axes = -1) -> Variable:
    """`exp(x)` divided by its sum along an axis, by default the last."""
    x, axes = _operand(x, axis)
    return Softmax(axes)(x)


def log_softmax(x: Value, axis: Axes = -1) -> Variable:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    x, axes = _operand(x, axis)
    return LogSoftmax(axes)(x)


def logsumexp(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """`log(sum(exp(x)))` over some axes, or all, without overflow."""
    x, axes = _operand(x, axis)
    result = LogSumExp(axes)(x)
    return restore_axes(result, axes) if keepdims else result
