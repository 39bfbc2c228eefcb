"""Metrics. They take `(prediction, target)` as losses do, and any loss may serve as one."""

from __future__ import annotations

from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.nn import losses
from labgraph.nn.losses import LOSSES, Measure, class_axis, classes, matched


def binary_accuracy(prediction: Variable, target: Any, threshold: float = 0.5) -> Variable:
    """Whether each prediction is on its target's side of the threshold."""
    return (prediction > threshold) == (matched(prediction, target) > 0.5)


def sign_accuracy(prediction: Variable, target: Any) -> Variable:
    """`binary_accuracy` for logits and other scores."""
    return binary_accuracy(prediction, target, 0.0)


def categorical_accuracy(prediction: Variable, target: Any) -> Variable:
    """Whether the likeliest class is the target's."""
    target, axis = classes(prediction, target), class_axis(prediction)
    best = prediction.argmax(axis)
    return best == T.specify_shape(
        target.argmax(axis) if target.ndim == prediction.ndim else target, best.shape
    )


def accuracy_for(loss: Any, prediction: Variable, shape: tuple[int | None, ...]) -> Measure:
    """What "accuracy" means beside this loss, for predictions of this shape."""
    if loss in (losses.sigmoid_crossentropy, losses.hinge):
        return sign_accuracy
    is_single = prediction.ndim < 2 or shape[class_axis(prediction)] == 1
    return binary_accuracy if loss is losses.binary_crossentropy or is_single else categorical_accuracy


METRICS: dict[str, Measure] = {
    "accuracy": categorical_accuracy,
    "binary_accuracy": binary_accuracy,
    "categorical_accuracy": categorical_accuracy,
    **LOSSES,
}
