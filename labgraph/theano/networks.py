"""`theano.tensor.nnet`: the losses and batch normalisation, with Theano's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import labgraph.tensor as T
from labgraph.autodiff import grad
from labgraph.graph.nodes import Variable
from labgraph.tensor import nnet
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.lengths import normalize_axes
from labgraph.theano.tensors import respelled

categorical_crossentropy = respelled(
    nnet.categorical_crossentropy, {"coding_dist": "output", "true_dist": "target"}
)
sigmoid_binary_crossentropy = respelled(nnet.sigmoid_binary_crossentropy, {"output": "logits"})


def softmax(c: Value) -> Variable:
    """The softmax of each row. A vector is taken as a matrix of one row."""
    return T.softmax(T.atleast_2d(c))


def logsoftmax(c: Value) -> Variable:
    """The logarithm of `softmax`."""
    return T.log_softmax(T.atleast_2d(c))


def softmax_with_bias(x: Value, b: Value) -> Variable:
    """`softmax(x + b)`."""
    return softmax(T.add(x, b))


def softmax_grad(dy: Value, sm: Value) -> Variable:
    """The gradient of the logits, from that of their softmax and the softmax itself."""
    weighted = T.multiply(dy, sm)
    return weighted - weighted.sum(-1, keepdims=True) * sm


def crossentropy_softmax_1hot_with_bias_dx(dy: Value, sm: Variable, y_idx: Value) -> Variable:
    """The gradient of the logits, from that of each row's cross-entropy, the softmax and the labels."""
    return T.shape_padright(dy) * (sm - T.one_hot(y_idx, sm.shape[1], sm.dtype))


def crossentropy_softmax_argmax_1hot_with_bias(x: Value, b: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy of `softmax(x + b)` against labels, that softmax, and each row's likeliest label."""
    logits = T.add(x, b)
    return [nnet.softmax_crossentropy(logits, y_idx), softmax(logits), T.argmax(logits, 1)]


def crossentropy_softmax_1hot_with_bias(x: Value, b: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy of `softmax(x + b)` against labels, and that softmax."""
    return crossentropy_softmax_argmax_1hot_with_bias(x, b, y_idx)[:2]


def crossentropy_softmax_1hot(x: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy of `softmax(x)` against labels, and that softmax."""
    return crossentropy_softmax_1hot_with_bias(x, 0, y_idx)


def crossentropy_softmax_max_and_argmax_1hot_with_bias(x: Value, b: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy, the softmax, and each row's largest probability and its label."""
    loss, probabilities, labels = crossentropy_softmax_argmax_1hot_with_bias(x, b, y_idx)
    return [loss, probabilities, T.max(probabilities, 1), labels]


def crossentropy_softmax_max_and_argmax_1hot(x: Value, y_idx: Value) -> list[Variable]:
    """The same with no bias."""
    return crossentropy_softmax_max_and_argmax_1hot_with_bias(x, 0, y_idx)


def prepend_scalar_to_each_row(value: Value, matrix: Variable) -> Variable:
    """A matrix with a first column added."""
    return T.pad(matrix, ((0, 0), (1, 0)), constant_values=value)


def Prepend_scalar_constant_to_each_row(val: Value = 0) -> Any:
    """A function that adds this first column to a matrix."""
    return lambda matrix: prepend_scalar_to_each_row(val, matrix)


prepend_0_to_each_row, prepend_1_to_each_row = map(Prepend_scalar_constant_to_each_row, (0, 1))


def h_softmax(
    x: Value,
    batch_size: Value,
    n_outputs: Value,
    n_classes: Value,
    n_outputs_per_class: Value,
    W1: Value,
    b1: Value,
    W2: Value,
    b2: Value,
    target: Value = None,
) -> Variable:
    """The two-level softmax over `n_outputs`, or with `target` only those labels' probabilities."""
    probabilities = nnet.hierarchical_softmax(x, W1, b1, W2, b2, target)
    return probabilities[:, :n_outputs] if target is None else probabilities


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
    mean, variance = nnet.moments(x, chosen)
    count, rate = T.size(x, chosen), running_average_factor
    unbiased = variance * (count / (count - 1))
    statistics = [mean, 1 / T.sqrt(variance + epsilon)]
    statistics += [old * (1 - rate) + new * rate for old, new in zip(running, (mean, unbiased), strict=False)]
    if T.ndim(gamma) != x.ndim:
        statistics = [T.squeeze(statistic, chosen) for statistic in statistics]
    return nnet.batch_norm(x, mean, variance, scale, shift, epsilon), *statistics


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
