"""Activations and losses. Losses keep the batch axes: take their mean or sum."""

from __future__ import annotations

import math

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.tensor import reductions, statistics
from labgraph.tensor.arithmetic import absorbing_multiply, clip, sqrt, square
from labgraph.tensor.convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d
from labgraph.tensor.exponentials import log_softmax, logsumexp, softmax
from labgraph.tensor.indexing import take_along_axis
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.joins import concatenate
from labgraph.tensor.lengths import Axes, lengths_of, normalize_axis
from labgraph.tensor.logic import switch
from labgraph.tensor.pooling import max_pool1d, max_pool2d, mean_pool1d, mean_pool2d
from labgraph.tensor.promotion import as_float, promote_to_float
from labgraph.tensor.shapes import SpecifyShape, expand_dims, squeeze
from labgraph.tensor.sorting import unique
from labgraph.tensor.summation import einsum
from labgraph.tensor.transcendental import expm1, log, log1p, log_sigmoid, ndtr, relu, sigmoid, softplus, tanh

__all__ = [
    "batch_norm",
    "binary_crossentropy",
    "categorical_crossentropy",
    "confusion_matrix",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "elu",
    "gelu",
    "hard_sigmoid",
    "hierarchical_softmax",
    "huber_loss",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsoftmax",
    "logsumexp",
    "max_pool1d",
    "max_pool2d",
    "mean_pool1d",
    "mean_pool2d",
    "mish",
    "moments",
    "relu",
    "selu",
    "sigmoid",
    "sigmoid_binary_crossentropy",
    "silu",
    "softmax",
    "softmax_crossentropy",
    "softplus",
    "softsign",
    "swish",
    "tanh",
]  # fmt: skip

logsoftmax = log_softmax


def leaky_relu(x: Value, alpha: Value = 0.01) -> Variable:
    """`x` where it is positive, else `alpha * x`."""
    return relu(x, alpha)


def elu(x: Value, alpha: Value = 1.0) -> Variable:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    x = as_float(x)
    return switch(x > 0, x, alpha * expm1(switch(x > 0, 0, x)))


def selu(x: Value) -> Variable:
    """The scaled `elu` that keeps activations at zero mean and unit variance."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def gelu(x: Value, approximate: bool = False) -> Variable:
    """`x` times the normal distribution function of `x`, or that function's approximation by `tanh`."""
    x = as_float(x)
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x * ndtr(x)


def silu(x: Value) -> Variable:
    """`x * sigmoid(x)`."""
    x = as_float(x)
    return x * sigmoid(x)


swish = silu


def mish(x: Value) -> Variable:
    """`x * tanh(softplus(x))`."""
    x = as_float(x)
    return x * tanh(softplus(x))


def softsign(x: Value) -> Variable:
    """`x / (1 + abs(x))`."""
    x = as_float(x)
    return x / (1 + abs(x))


def hard_sigmoid(x: Value) -> Variable:
    """Theano's piecewise linear sigmoid: `0.2 * x + 0.5`, within 0 and 1."""
    return clip(as_float(x) * 0.2 + 0.5, 0, 1)


def layer_norm(x: Value, axis: Axes = -1, epsilon: Value = 1e-5) -> Variable:
    """`x` with zero mean and unit variance along some axes."""
    centred = as_float(x) - statistics.mean(x, axis, keepdims=True)
    return centred / sqrt(statistics.mean(square(centred), axis, keepdims=True) + epsilon)


def moments(x: Value, axis: Axes = 0) -> tuple[Variable, Variable]:
    """The mean and the variance along some axes, which stay, with length 1."""
    mean = statistics.mean(x, axis, keepdims=True)
    return mean, statistics.mean(square(x - mean), axis, keepdims=True)


def batch_norm(
    x: Value, mean: Value, variance: Value, scale: Value = 1, shift: Value = 0, epsilon: Value = 1e-5
) -> Variable:
    """`x` standardised by a mean and a variance, such as `moments` gives, then scaled and shifted."""
    return (as_float(x) - mean) * (1 / sqrt(variance + epsilon)) * scale + shift


def hierarchical_softmax(
    x: Value, class_weights: Value, class_bias: Value, weights: Value, bias: Value, target: Value = None
) -> Variable:
    """A softmax over classes times one within each, for `weights` of shape (classes, inputs, members).

    With `target`, a label for each row, only that label's probability is computed.
    """
    x, weights, bias = as_float(x), as_variable(weights), as_variable(bias)
    classes = softmax(x @ class_weights + class_bias)
    if target is None:
        return (classes[:, :, None] * softmax(einsum("bi,cim->bcm", x, weights) + bias)).flatten(2)
    group, member = divmod(as_variable(target).flatten(), weights.shape[2])
    members = softmax(einsum("bi,bim->bm", x, weights[group]) + bias[group])
    return _at_labels(classes, group, 1) * _at_labels(members, member, 1)


def confusion_matrix(actual: Value, predicted: Value) -> list[Variable]:
    """How often each actual label (a row) was predicted as each (a column), and the labels, sorted."""
    vectors = as_variable(actual), as_variable(predicted)
    if any(vector.ndim != 1 for vector in vectors):
        raise GraphError(f"confusion_matrix takes two vectors, not {' and '.join(map(describe, vectors))}")
    labels = unique(concatenate(vectors))
    rows, columns = ((vector[:, None] == labels[None, :]).astype("int64") for vector in vectors)
    return [rows.T @ columns, labels]


def binary_crossentropy(output: Value, target: Value) -> Variable:
    """The cross-entropy of probabilities against targets from 0 to 1, for each element."""
    output, target = promote_to_float(output, target)
    return -(absorbing_multiply(target, log(output)) + absorbing_multiply(1 - target, log1p(-output)))


def sigmoid_binary_crossentropy(logits: Value, target: Value) -> Variable:
    """`binary_crossentropy(sigmoid(logits), target)`, in a stable form."""
    logits, target = promote_to_float(logits, target)
    return absorbing_multiply(target, softplus(-logits)) + absorbing_multiply(1 - target, softplus(logits))


def _at_labels(x: Variable, labels: Variable, axis: int) -> Variable:
    """The element of each line of `x` that its label names."""
    if labels.ndim != x.ndim - 1 or labels.type.is_float:
        raise GraphError(
            f"the targets for {describe(x)} must be distributions of that shape, or integer labels "
            f"without axis {axis}, not {labels.dtype} {describe(labels)}"
        )
    axis = normalize_axis(axis, x)
    labels = SpecifyShape()(labels.astype("int64"), *lengths_of(x, [a for a in range(x.ndim) if a != axis]))
    return squeeze(take_along_axis(x, expand_dims(labels, axis), axis), axis)


def categorical_crossentropy(output: Value, target: Value, axis: int = -1) -> Variable:
    """The cross-entropy of distributions along an axis, against distributions or integer labels."""
    output, target = as_float(output), as_variable(target)
    if target.ndim == output.ndim:
        return -reductions.sum(absorbing_multiply(target, log(output)), axis)
    return -log(_at_labels(output, target, axis))


def softmax_crossentropy(logits: Value, target: Value, axis: int = -1) -> Variable:
    """`categorical_crossentropy(softmax(logits), target)`, in a stable form."""
    logarithms, target = log_softmax(logits, axis), as_variable(target)
    if target.ndim == logarithms.ndim:
        return -reductions.sum(absorbing_multiply(target, logarithms), axis)
    return -_at_labels(logarithms, target, axis)


def huber_loss(output: Value, target: Value, delta: Value = 1.0) -> Variable:
    """Half the squared error up to `delta`, and linear beyond it, for each element."""
    output, target = promote_to_float(output, target)
    error = output - target
    bounded = clip(error, -delta, delta)
    return bounded * (error - 0.5 * bounded)
