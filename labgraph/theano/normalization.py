"""`theano.tensor.nnet.bn`: batch normalisation, with Theano's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import labgraph.tensor as T
from labgraph.autodiff import grad
from labgraph.graph.nodes import Variable
from labgraph.tensor import nnet
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.lengths import normalize_axes


def batch_normalization(
    inputs: Value, gamma: Value, beta: Value, mean: Value, std: Value, mode: str = "low_mem"
) -> Variable:
    """`(inputs - mean) * gamma / std + beta`."""
    return T.subtract(inputs, mean) * T.divide(gamma, std) + beta


def _aligned(x: Variable, axes: Any, parameters: Sequence[Value]) -> tuple[tuple[int, ...], list[Variable]]:
    """The axes that are normalised over, and the parameters with a length of 1 on each of them."""
    named = {"per-activation": (0,), "spatial": (0, *range(2, x.ndim))}
    if isinstance(axes, str) and axes not in named:
        raise ValueError(f"axes must be 'per-activation', 'spatial' or a tuple, not {axes!r}")
    chosen = tuple(sorted(normalize_axes(named[axes] if isinstance(axes, str) else tuple(axes), x)))
    variables = list(map(T.as_variable, parameters))
    for parameter in variables:
        if parameter.ndim not in (x.ndim, x.ndim - len(chosen)):
            raise ValueError(f"{describe(parameter)} does not fit {describe(x)} normalised over {chosen}")
    return chosen, [p if p.ndim == x.ndim else T.expand_dims(p, chosen) for p in variables]


def batch_normalization_train(
    inputs: Value,
    gamma: Value,
    beta: Value,
    axes: Any = "per-activation",
    epsilon: Value = 1e-4,
    running_average_factor: Value = 0.1,
    running_mean: Value = None,
    running_var: Value = None,
) -> tuple[Variable, ...]:
    """The normalised inputs, their mean and inverse deviation, and the next running mean and variance."""
    if (running_mean is None) != (running_var is None):
        raise ValueError("running_mean and running_var go together: pass both or neither")
    x, running = T.as_variable(inputs), [] if running_mean is None else [running_mean, running_var]
    chosen, (scale, shift, *running) = _aligned(x, axes, [gamma, beta, *running])
    mean, variance = x.mean(chosen, keepdims=True), x.var(chosen, keepdims=True)
    count, rate = T.size(x, chosen), running_average_factor
    unbiased = variance * (count / (count - 1))
    statistics = [mean, T.rsqrt(variance + epsilon)]
    statistics += [old * (1 - rate) + new * rate for old, new in zip(running, (mean, unbiased), strict=False)]
    # A program that holds the statistics constant must reach the very variables that normalise.
    result = (x - mean) * (scale * statistics[1]) + shift
    if T.ndim(gamma) != x.ndim:
        statistics = [T.squeeze(statistic, chosen) for statistic in statistics]
    return result, *statistics


def batch_normalization_grad(
    x: Variable,
    dy: Value,
    scale: Variable,
    x_mean: Value,
    x_invstd: Value,
    epsilon: Value = 1e-4,
    *,
    axes: Any,
) -> list[Variable]:
    """The gradients of the inputs, the scale and the shift. The statistics are computed again."""
    operands = [x.copy(), scale.copy(), T.zeros_like(scale)]
    normalised = batch_normalization_train(operands[0], operands[1], operands[2], axes, epsilon)[0]
    return list(grad(None, operands, known_grads={normalised: dy}))


def batch_normalization_test(
    inputs: Value,
    gamma: Value,
    beta: Value,
    mean: Value,
    var: Value,
    axes: Any = "per-activation",
    epsilon: Value = 1e-4,
) -> Variable:
    """The inputs normalised by a given mean and variance."""
    x = T.as_variable(inputs)
    mean, var, gamma, beta = _aligned(x, axes, [mean, var, gamma, beta])[1]
    return nnet.batch_norm(x, mean, var, gamma, beta, epsilon)


def train_with_axes(x: Value, scale: Value, bias: Value, *rest: Value, axes: Any) -> tuple[Variable, ...]:
    """`batch_normalization_train`, as its operation takes the arguments."""
    return batch_normalization_train(x, scale, bias, axes, *rest)


def test_with_axes(*operands: Value, axes: Any) -> Variable:
    """`batch_normalization_test`, as its operation takes the arguments."""
    x, scale, bias, mean, variance, *epsilon = operands
    return batch_normalization_test(x, scale, bias, mean, variance, axes, *epsilon)
