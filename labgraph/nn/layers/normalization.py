"""Batch and layer normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np

import labgraph.tensor as T
from labgraph.control.loops import is_tracing
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.nn.activations import feature_axis_of
from labgraph.nn.choices import bounded
from labgraph.nn.layers.base import Layer, mask_of, masked
from labgraph.nn.layers.core import with_length
from labgraph.nn.modes import by_mode


class Normalization(Layer):
    """Standardises its input, then scales it by `gamma` and shifts it by `beta` along one axis."""

    feature_axis: int = -1

    def __init__(self, epsilon: float, center: bool, scale: bool, **options: Any) -> None:
        super().__init__(**options)
        self.epsilon, self.center, self.scale = bounded(epsilon, "epsilon"), center, scale

    def build(self, input_size: int | None) -> None:
        self.gamma = self.add_weight("gamma", (input_size,), "ones") if self.scale else None
        self.beta = self.add_weight("beta", (input_size,), "zeros") if self.center else None

    def _along(self, weight: Variable, x: Variable) -> Variable:
        """A weight, set to meet the features of `x`. A single feature must not broadcast against it."""
        weight = with_length(weight, 0, x.shape[self.feature_axis])
        return T.shape_padright(weight, x.ndim - 1 - self.feature_axis % x.ndim)

    def _rescaled(self, y: Variable, x: Variable) -> Variable:
        y = y if self.gamma is None else y * self._along(self.gamma, x)
        return y if self.beta is None else y + self._along(self.beta, x)


class LayerNorm(Normalization):
    """Gives each vector along `axis` zero mean and unit variance."""

    def __init__(
        self, axis: int = -1, epsilon: float = 1e-5, center: bool = True, scale: bool = True, **options: Any
    ) -> None:
        super().__init__(epsilon, center, scale, **options)
        self.feature_axis = axis

    def forward(self, x: Variable) -> Variable:
        return self._rescaled(T.nnet.layer_norm(x, self.feature_axis, self.epsilon), x)


class BatchNorm(Normalization):
    """Standardises each feature: by the batch's statistics in training, and else by their moving averages.

    `axis` defaults to the channels of images and the last axis of anything else. Each training call keeps a
    share `momentum` of the averages. Masked steps do not count, and a frozen layer always uses its averages.
    """

    def __init__(
        self,
        axis: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(epsilon, center, scale, **options)
        self.axis, self.momentum = axis, bounded(momentum, "momentum", 1)

    def features_of(self, x: Variable) -> int:
        self.feature_axis = feature_axis_of(x) if self.axis is None else self.axis
        return self.feature_axis

    def build(self, input_size: int | None) -> None:
        super().build(input_size)
        self.moving_mean = self.add_weight("moving_mean", (input_size,), "zeros", trainable=False)
        self.moving_variance = self.add_weight("moving_variance", (input_size,), "ones", trainable=False)

    def forward(self, x: Variable) -> Variable:
        mean, variance = self._along(self.moving_mean, x), self._along(self.moving_variance, x)
        inference = (x - mean) / T.sqrt(variance + self.epsilon)
        training = self.training and self.trainable
        y = by_mode(self.name, training, lambda: self._by_batch(x), inference, self.moving_mean)
        return self._rescaled(y, x)

    def _by_batch(self, x: Variable) -> Variable:
        if is_tracing():
            raise GraphError(
                f"layer '{self.name}' cannot keep moving averages inside a scan",
                fix="use nn.LayerNorm, or call it with training=False",
            )
        mask, axes = mask_of(x), [axis for axis in range(x.ndim) if axis != self.feature_axis % x.ndim]
        count: Any = x.size // x.shape[self.feature_axis]
        if mask is not None:
            count = masked(T.ones_like(x), mask).sum(axes, keepdims=True)
        mean = masked(x, mask).sum(axes, keepdims=True) / T.maximum(count, 1)
        squares = masked(T.square(x - mean), mask).sum(axes, keepdims=True)
        # A last batch of one sample says nothing of the variance.
        unbiased = T.switch(
            count > 1, squares / T.maximum(count - 1, 1), self._along(self.moving_variance, x)
        )
        # The averages are not in the training graph, so this leaf of it carries their updates.
        epsilon = T.constant(np.array(self.epsilon, x.type.dtype))
        vars(epsilon)["implied_updates"] = {
            average: self.momentum * average + (1 - self.momentum) * value.flatten()
            for average, value in ((self.moving_mean, mean), (self.moving_variance, unbiased))
        }
        return (x - mean) / T.sqrt(squares / T.maximum(count, 1) + epsilon)
