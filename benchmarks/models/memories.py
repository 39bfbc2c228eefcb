"""Further recurrent models with reductions and small batched products in the step."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.namespace import Namespace
from benchmarks.workload import Problem, Tensor, product_flops, weights, workload


@workload("further", {"steps": 4, "batch": 3, "positions": 5, "units": 6}, cpu=1)
def attention(
    rng: Generator, steps: int = 40, batch: int = 16, positions: int = 30, units: int = 64
) -> Problem:
    """GRU(64) decoder with additive attention over 30 positions; 40 steps, batch 16."""
    features = 24

    def loss(ns: Namespace, p: Any, source: Tensor, x: Tensor) -> Tensor:
        keys = source @ p.W_key

        def step(x_t: Tensor, h: Tensor) -> list[Tensor]:
            focus = ns.softmax(ns.tanh(keys + (h @ p.W_query)[:, None, :]) @ p.v, axis=1)
            context = (focus[:, :, None] * source).sum(axis=1)
            return [ns.gru_cell(ns.concatenate([x_t, context], axis=1) @ p.W + p.b, h @ p.U, h, units)]

        (states,) = ns.scan(step, [x[:-1]], [ns.tanh(source.mean(axis=1))])
        return ((states.every() @ p.V - x[1:]) ** 2).mean()

    shapes = {
        "W_query": (units, units),
        "W": (features + units, 3 * units),
        "U": (units, 3 * units),
        "V": (units, features),
    }
    parameters = {name: weights(rng, *shape) for name, shape in shapes.items()}
    parameters |= {
        "W_key": weights(rng, units, units),
        "v": weights(rng, units, 1)[:, 0],
        "b": np.zeros(3 * units),
    }
    data = {
        "source": rng.normal(size=(batch, positions, units)),
        "x": rng.normal(size=(steps + 1, batch, features)),
    }
    flops = sum(product_flops(steps * batch, *shape) for shape in shapes.values())
    return Problem(parameters, data, loss, flops + product_flops(batch * positions, units, units, 1))


@workload("further", {"steps": 5, "batch": 3, "features": 4, "units": 3}, cpu=1)
def delta(rng: Generator, steps: int = 128, batch: int = 16, features: int = 32, units: int = 24) -> Problem:
    """Fast weights by the delta rule, a 24x24 matrix for each row; 128 steps, batch 16."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def step(x_t: Tensor, memory: Tensor) -> list[Tensor]:
            query, key, value = ns.columns(x_t @ p.W, 3, units)
            key = key / ns.sqrt((key**2).sum(axis=1, keepdims=True) + 1e-6)
            error = (value - ns.einsum("bij,bj->bi", memory, key)) * ns.sigmoid(x_t @ p.rate)
            memory = memory + error[:, :, None] * key[:, None, :]
            return [memory, ns.einsum("bij,bj->bi", memory, query)]

        _, recalled = ns.scan(step, [x], [ns.zeros(x.shape[1], units, units), None])
        return ((recalled.every() - y) ** 2).mean()

    parameters = {"W": weights(rng, features, 3 * units), "rate": weights(rng, features, 1)}
    data = {"x": rng.normal(size=(steps, batch, features)), "y": rng.normal(size=(steps, batch, units))}
    rows = steps * batch
    flops = product_flops(rows, features, 3 * units + 1, 1) + 2 * product_flops(rows, units, units)
    return Problem(parameters, data, loss, flops)


@workload("further", {"steps": 4, "batch": 2, "slots": 5, "width": 3, "units": 6}, cpu=1)
def turing(
    rng: Generator, steps: int = 50, batch: int = 12, slots: int = 40, width: int = 20, units: int = 80
) -> Problem:
    """A controller that reads and writes 40 slots by cosine similarity; 50 steps, batch 12."""
    features = 9

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def length(vectors: Tensor) -> Tensor:
            return ns.sqrt((vectors**2).sum(axis=-1, keepdims=True) + 1e-3)

        def step(x_t: Tensor, h: Tensor, read: Tensor, memory: Tensor) -> list[Tensor]:
            h = ns.tanh(ns.concatenate([x_t, read, h], axis=1) @ p.W + p.b)
            key, erase, add = ns.columns(h @ p.W_head, 3, width)
            similarity = memory @ (key / length(key))[:, :, None] / length(memory)
            focus = ns.softmax(5 * similarity, axis=1)
            memory = memory * (1 - focus * ns.sigmoid(erase)[:, None, :]) + focus * ns.tanh(add)[:, None, :]
            return [h, (ns.swapaxes(focus, 1, 2) @ memory)[:, 0], memory]

        rows = x.shape[1]
        initial = [ns.zeros(rows, units), ns.zeros(rows, width), ns.zeros(rows, slots, width) + p.memory]
        logits = ns.scan(step, [x], initial)[0].every() @ p.V
        return (ns.softplus(logits) - y * logits).mean()

    shapes = {"W": (features + width + units, units), "W_head": (units, 3 * width), "V": (units, features)}
    parameters = {name: weights(rng, *shape) for name, shape in shapes.items()}
    parameters |= {"b": np.zeros(units), "memory": rng.normal(size=(slots, width))}
    bits = rng.integers(2, size=(steps, batch, features)).astype(float)
    flops = sum(product_flops(steps * batch, *shape) for shape in [*shapes.values(), (slots, 2 * width)])
    return Problem(parameters, {"x": bits, "y": np.roll(bits, 3, axis=0)}, loss, flops)
