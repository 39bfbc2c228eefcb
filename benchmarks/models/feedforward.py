"""Models with no recurrence."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.namespace import Namespace
from benchmarks.workload import Problem, Tensor, product_flops, weights, workload


@workload("headline", {"batch": 5, "features": 11, "units": 9}, cpu=1.1, cuda=1)
def mlp(rng: Generator, batch: int = 128, features: int = 784, units: int = 512) -> Problem:
    """784-512-512-10 with tanh and softmax cross-entropy; batch 128."""
    classes = 10

    def loss(ns: Namespace, p: Any, x: Tensor, labels: Tensor) -> Tensor:
        hidden = ns.tanh(ns.tanh(x @ p.W1 + p.b1) @ p.W2 + p.b2)
        return ns.cross_entropy(hidden @ p.W3 + p.b3, labels)

    parameters: dict[str, np.ndarray] = {}
    for layer, shape in enumerate([(features, units), (units, units), (units, classes)], start=1):
        parameters |= {f"W{layer}": weights(rng, *shape), f"b{layer}": np.zeros(shape[1])}
    data = {"x": rng.normal(size=(batch, features)), "labels": rng.integers(classes, size=batch)}
    flops = product_flops(batch, features, units, 1) + product_flops(batch, units, units + classes)
    return Problem(parameters, data, loss, flops, recurrent=False)


@workload("headline", {"batch": 2, "side": 6, "channels": 3}, cpu=2, cuda=1)
def unet(rng: Generator, batch: int = 8, side: int = 64, channels: int = 16) -> Problem:
    """Two-level U-Net of 3x3 convolutions; 64x64, batch 8."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def layer(images: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
            return ns.conv2d(images, kernels) + bias[:, None, None]

        fine = ns.relu(layer(ns.relu(layer(x, p.K0, p.b0)), p.K1, p.b1))
        coarse = ns.relu(layer(ns.relu(layer(ns.max_pool(fine), p.K2, p.b2)), p.K3, p.b3))
        joined = ns.concatenate([fine, ns.upsample(coarse)], axis=1)
        return ((layer(ns.relu(layer(joined, p.K4, p.b4)), p.K5, p.b5) - y) ** 2).mean()

    widths = [1, channels, channels, 2 * channels, 2 * channels], [3 * channels, channels, 1]
    layers = [pair for chain in widths for pair in pairwise(chain)]
    parameters, flops = {}, 0
    for index, (inputs, outputs) in enumerate(layers):
        parameters[f"K{index}"] = rng.normal(scale=(9 * inputs) ** -0.5, size=(outputs, inputs, 3, 3))
        parameters[f"b{index}"] = np.zeros(outputs)
        pixels = side * side // (4 if index in (2, 3) else 1)
        flops += product_flops(batch * pixels, 9 * inputs, outputs, 2 if index else 1)
    shape = (batch, 1, side, side)
    return Problem(
        parameters, {"x": rng.normal(size=shape), "y": rng.uniform(size=shape)}, loss, flops, recurrent=False
    )
