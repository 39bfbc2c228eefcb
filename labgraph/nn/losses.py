"""Losses. Each takes `(prediction, target)` and keeps the batch axes, so that `fit` can mask and weigh it.

A target never broadcasts against a prediction. It may only lack, or have in excess, a last axis of length 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import labgraph.tensor as T
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.nn.activations import feature_axis_of
from labgraph.nn.indices import unwrapped
from labgraph.tensor.exponentials import Softmax
from labgraph.tensor.inputs import as_variable, describe

Measure = Callable[[Variable, Variable], Variable]


def matched(prediction: Variable, target: Any) -> Variable:
    """The target in the dtype and shape of the prediction. Any other shape is an error."""
    given = target = as_variable(target)
    if target.ndim == prediction.ndim - 1:
        target = T.expand_dims(target, feature_axis_of(prediction))
    elif target.ndim == prediction.ndim + 1:
        target = T.squeeze(target, feature_axis_of(target))
    if target.ndim != prediction.ndim:
        raise GraphError(f"the targets {describe(given)} do not match the predictions {describe(prediction)}")
    dtype = prediction.type.dtype if prediction.type.is_float else target.type.dtype
    return T.specify_shape(target.astype(dtype), prediction.shape)


def class_axis(prediction: Variable) -> int:
    """The axis of the classes: that of the softmax which made the prediction, else the features."""
    op = prediction.owner and prediction.owner.op
    return op.axes[0] if isinstance(op, Softmax) and len(op.axes) == 1 else feature_axis_of(prediction)


def classes(prediction: Variable, target: Any) -> Variable:
    """Integer labels without the axis of the classes, or else distributions of the prediction's shape."""
    target, axis = as_variable(target), class_axis(prediction)
    if target.ndim == prediction.ndim and target.type.shape[axis] == 1:
        target = T.squeeze(target, axis)
    if target.ndim == prediction.ndim:
        return matched(prediction, target)
    return target if target.type.is_float else unwrapped(target, prediction.shape[axis])


def mean_squared_error(prediction: Variable, target: Any) -> Variable:
    """The square of each error."""
    return T.square(prediction - matched(prediction, target))


def mean_absolute_error(prediction: Variable, target: Any) -> Variable:
    """The magnitude of each error."""
    return abs(prediction - matched(prediction, target))


def huber(prediction: Variable, target: Any, delta: float = 1.0) -> Variable:
    """Half the squared error up to `delta`, and linear beyond it."""
    return T.nnet.huber_loss(prediction, matched(prediction, target), delta)


def log_cosh(prediction: Variable, target: Any) -> Variable:
    """The logarithm of the hyperbolic cosine of each error."""
    error = prediction - matched(prediction, target)
    return error + T.softplus(-2 * error) - math.log(2)


def hinge(prediction: Variable, target: Any) -> Variable:
    """The margin loss of scores. A target above zero is the positive class, and any other the negative."""
    return T.relu(1 - T.switch(matched(prediction, target) > 0, prediction, -prediction))


def poisson(prediction: Variable, target: Any) -> Variable:
    """The negative log-likelihood of counts with these rates, less the part that only the counts decide."""
    return prediction - T.xlogy(matched(prediction, target), prediction)


def binary_crossentropy(prediction: Variable, target: Any) -> Variable:
    """For probabilities. Those of a sigmoid are taken in a form that never saturates."""
    return T.nnet.binary_crossentropy(prediction, matched(prediction, target))


def sigmoid_crossentropy(prediction: Variable, target: Any) -> Variable:
    """`binary_crossentropy` for logits."""
    return T.nnet.sigmoid_binary_crossentropy(prediction, matched(prediction, target))


def categorical_crossentropy(prediction: Variable, target: Any) -> Variable:
    """For probabilities, against labels or distributions. Those of a softmax never saturate."""
    return T.nnet.categorical_crossentropy(prediction, classes(prediction, target), class_axis(prediction))


def softmax_crossentropy(prediction: Variable, target: Any) -> Variable:
    """`categorical_crossentropy` for logits."""
    return T.nnet.softmax_crossentropy(prediction, classes(prediction, target), class_axis(prediction))


def kl_divergence(prediction: Variable, target: Any) -> Variable:
    """The divergence of predicted distributions from those of the target."""
    target = matched(prediction, target)
    return T.xlogy(target, target).sum(class_axis(prediction)) + categorical_crossentropy(prediction, target)


mse, mae, sparse_categorical_crossentropy = mean_squared_error, mean_absolute_error, categorical_crossentropy

_NAMES = """mse mean_squared_error mae mean_absolute_error huber log_cosh hinge poisson binary_crossentropy
sigmoid_crossentropy categorical_crossentropy sparse_categorical_crossentropy softmax_crossentropy
kl_divergence"""
LOSSES: dict[str, Measure] = {name: globals()[name] for name in _NAMES.split()}
TAKING_LABELS = (categorical_crossentropy, softmax_crossentropy)
