"""How an output meets its loss and its targets, and the mismatches that would train the wrong thing."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import labgraph.tensor as T
from labgraph.graph.errors import GraphWarning
from labgraph.graph.nodes import Variable
from labgraph.graph.types import StaticShape, format_shape
from labgraph.nn import losses
from labgraph.nn.activations import feature_axis_of
from labgraph.nn.indices import outlier
from labgraph.nn.losses import LOSSES, TAKING_LABELS, Measure, class_axis

# Images that were resized overshoot a little.
PROBABILITY_SLACK = 0.1
# For a loss and the operation that made its predictions, the loss that was probably meant.
_MEANT: dict[tuple[Measure, str], Measure] = {
    (losses.softmax_crossentropy, "softmax"): losses.categorical_crossentropy,
    (losses.sigmoid_crossentropy, "sigmoid"): losses.binary_crossentropy,
    (losses.categorical_crossentropy, "sigmoid"): losses.binary_crossentropy,
    (losses.categorical_crossentropy, "log_softmax"): losses.softmax_crossentropy,
}


class Pairing(NamedTuple):
    """A loss, the output that it measures with its shape for a batch, and an array of targets."""

    loss: Measure
    output: Variable
    shape: StaticShape
    target: Any

    @property
    def has_labels(self) -> bool:
        """Whether the targets are the numbers of classes, and not distributions over them."""
        loss, output, _, target = self
        if loss not in TAKING_LABELS or target.ndim > output.ndim:
            return False
        return bool(target.ndim < output.ndim or target.shape[class_axis(output)] == 1)

    def target_input(self, name: str) -> Variable:
        """An input for such targets: integers where they are labels, and else of the output's dtype."""
        loss, output, _, target = self
        shape: list[int | None] = [None] * target.ndim
        if self.has_labels and target.ndim == output.ndim:
            shape[class_axis(output)] = 1
        is_whole = self.has_labels or (loss not in LOSSES.values() and target.dtype.kind in "iub")
        return T.tensor(name, "int64" if is_whole else output.type.dtype, shape)

    def warn_of_activation(self) -> None:
        """Warn of a last activation that does not suit the loss."""
        loss, output, shape, _ = self
        activation = output.owner.op.label if output.owner else ""
        if loss in LOSSES.values() and (meant := _MEANT.get((loss, activation))):
            message = f"{loss.__name__} is not for the output of a {activation}: use {meant.__name__}"
        elif activation == "softmax" and shape[class_axis(output)] == 1:
            message = "a softmax over one unit is always 1: use a sigmoid, or a unit for each class"
        else:
            return
        warnings.warn(message, GraphWarning, stacklevel=7)

    def check_shape(self) -> None:
        """Refuse targets that a built-in loss could only broadcast."""
        loss, output, shape, target = self
        if loss not in LOSSES.values() or None in shape or not shape:
            return
        axis = (class_axis if loss in TAKING_LABELS else feature_axis_of)(output) % len(shape)
        allowed = [shape, (*shape, 1) if len(shape) < 3 else (shape[0], 1, *shape[1:])]
        if shape[axis] == 1 or loss in TAKING_LABELS:
            allowed += [(*shape[:axis], *between, *shape[axis + 1 :]) for between in ((), (1,))]
        if tuple(target.shape) not in allowed:
            raise ValueError(
                f"a batch of targets has shape {format_shape(target.shape)} but the predictions have "
                f"shape {format_shape(shape)}, and {loss.__name__} would not compare them one to one"
            ) from None

    def check_values(self) -> None:
        """Refuse a label that is no class, and a probability that is none."""
        loss, output, shape, target = self
        if self.has_labels and (classes := shape[class_axis(output)]):
            label = outlier(target, 0, classes - 1)
            if label is not None:
                message = f"y holds the label {label}, but the model's classes are 0 to {classes - 1}"
                raise IndexError(message) from None
        elif loss in (losses.binary_crossentropy, losses.sigmoid_crossentropy):
            value = outlier(target, -PROBABILITY_SLACK, 1 + PROBABILITY_SLACK)
            if value is not None:
                raise ValueError(
                    f"{loss.__name__} needs targets from 0 to 1, but y holds {value:g}"
                ) from None
