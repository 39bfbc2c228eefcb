"""Further recurrent networks: awkward sizes, masks, tables, sorts and inference."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.namespace import Namespace
from benchmarks.workload import Problem, Tensor, product_flops, weights, workload


def _layer(rng: Generator, features: int, units: int, gates: int, suffix: str = "") -> dict[str, np.ndarray]:
    """Input weights, recurrent weights and bias."""
    return {
        f"W{suffix}": weights(rng, features, gates * units),
        f"U{suffix}": 0.9 * weights(rng, units, gates * units),
        f"b{suffix}": np.zeros(gates * units),
    }


def _layer_flops(rows: int, features: int, units: int, gates: int) -> int:
    return product_flops(rows, features, gates * units, 1) + product_flops(rows, units, gates * units)


def _regression(rng: Generator, steps: int, batch: int, features: int, units: int) -> dict[str, np.ndarray]:
    """Sequences, and a target for the last state of each."""
    return {"x": rng.normal(size=(steps, batch, features)), "y": rng.uniform(-1, 1, (batch, units))}


@workload("further", {"steps": 6, "features": 3, "units": 5}, cpu=1)
def single(rng: Generator, steps: int = 512, features: int = 12, units: int = 96) -> Problem:
    """GRU(96) at batch 1, predicting its next input; 512 steps."""

    def loss(ns: Namespace, p: Any, x: Tensor) -> Tensor:
        def step(x_t: Tensor, h: Tensor) -> list[Tensor]:
            return [ns.gru_cell(x_t @ p.W + p.b, h @ p.U, h, units)]

        (states,) = ns.scan(step, [x[:-1]], [ns.zeros(x.shape[1], units)])
        return ((states.every() @ p.V - x[1:]) ** 2).mean()

    parameters = _layer(rng, features, units, 3) | {"V": weights(rng, units, features)}
    flops = _layer_flops(steps, features, units, 3) + product_flops(steps, units, features)
    return Problem(parameters, {"x": rng.normal(size=(steps + 1, 1, features))}, loss, flops)


@workload("further", {"steps": 5, "batch": 3, "units": 5}, cpu=1)
def odd(rng: Generator, steps: int = 211, batch: int = 13, features: int = 7, units: int = 37) -> Problem:
    """Minimal gated unit of width 37, two products in series; 211 steps, batch 13."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def step(x_t: Tensor, h: Tensor) -> list[Tensor]:
            forget = ns.sigmoid(x_t @ p.Wf + h @ p.Uf + p.bf)
            return [(1 - forget) * h + forget * ns.tanh(x_t @ p.W + (forget * h) @ p.U + p.b)]

        (states,) = ns.scan(step, [x], [ns.zeros(x.shape[1], units)])
        return ((states.every().mean(axis=0) - y) ** 2).mean()

    parameters = _layer(rng, features, units, 1) | _layer(rng, features, units, 1, "f")
    flops = _layer_flops(steps * batch, features, units, 2)
    return Problem(parameters, _regression(rng, steps, batch, features, units), loss, flops)


@workload("further", {"steps": 4, "batch": 2, "features": 3, "units": 19}, cpu=1)
def wide(rng: Generator, steps: int = 32, batch: int = 8, features: int = 64, units: int = 1500) -> Problem:
    """Elman network of 1,500 units, whose weights outgrow a core's cache; 32 steps, batch 8."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def step(x_t: Tensor, h: Tensor) -> list[Tensor]:
            return [ns.tanh(x_t @ p.W + h @ p.U + p.b)]

        return ((ns.scan(step, [x], [ns.zeros(x.shape[1], units)])[0].last() - y) ** 2).mean()

    data = _regression(rng, steps, batch, features, units)
    return Problem(
        _layer(rng, features, units, 1), data, loss, _layer_flops(steps * batch, features, units, 1)
    )


@workload("further", {"steps": 6, "batch": 3, "features": 4, "units": 5}, cpu=1)
def masked(rng: Generator, steps: int = 100, batch: int = 24, features: int = 20, units: int = 48) -> Problem:
    """Bidirectional GRU(48) over padded sequences; 100 steps, batch 24."""
    classes = 5

    def loss(ns: Namespace, p: Any, x: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        def pooled(W: Tensor, U: Tensor, b: Tensor, reverse: bool) -> Tensor:
            def step(x_t: Tensor, mask_t: Tensor, h: Tensor) -> list[Tensor]:
                return [ns.where(mask_t[:, None] > 0, ns.gru_cell(x_t @ W + b, h @ U, h, units), h)]

            (states,) = ns.scan(step, [x, mask], [ns.zeros(x.shape[1], units)], reverse=reverse)
            return (states.every() * mask[:, :, None]).sum(axis=0) / mask.sum(axis=0)[:, None]

        both = ns.concatenate([pooled(p.W, p.U, p.b, False), pooled(p.Wr, p.Ur, p.br, True)], axis=1)
        return ns.cross_entropy(both @ p.V, labels)

    parameters = _layer(rng, features, units, 3) | _layer(rng, features, units, 3, "r")
    parameters["V"] = weights(rng, 2 * units, classes)
    data = {
        "x": rng.normal(size=(steps, batch, features)),
        "mask": (np.arange(steps)[:, None] < rng.integers(steps // 2, steps + 1, batch)).astype(float),
        "labels": rng.integers(classes, size=batch),
    }
    return Problem(parameters, data, loss, 2 * _layer_flops(steps * batch, features, units, 3))


@workload("further", {"steps": 5, "batch": 3, "words": 11, "features": 4, "units": 6}, cpu=1)
def tagger(
    rng: Generator, steps: int = 60, batch: int = 20, words: int = 5000, features: int = 50, units: int = 100
) -> Problem:
    """Peephole LSTM(100) that looks up a table of 5,000 words in its step; 60 steps, batch 20."""
    tags = 17

    def loss(ns: Namespace, p: Any, tokens: Tensor, labels: Tensor) -> Tensor:
        def step(token: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
            i, f, g, o = ns.columns(p.table[token] @ p.W + h @ p.U + p.b, 4, units)
            c = ns.sigmoid(f + p.peep_f * c) * c + ns.sigmoid(i + p.peep_i * c) * ns.tanh(g)
            return [ns.sigmoid(o + p.peep_o * c) * ns.tanh(c), c]

        states, _ = ns.scan(step, [tokens], [ns.zeros(tokens.shape[1], units) for _ in range(2)])
        return ns.cross_entropy(states.every().reshape((-1, units)) @ p.V, labels.reshape((-1,)))

    parameters = _layer(rng, features, units, 4)
    parameters |= {f"peep_{gate}": rng.normal(scale=0.1, size=units) for gate in "ifo"}
    parameters |= {"table": rng.normal(size=(words, features)), "V": weights(rng, units, tags)}
    data = {
        "tokens": rng.integers(words, size=(steps, batch)),
        "labels": rng.integers(tags, size=(steps, batch)),
    }
    rows = steps * batch
    flops = product_flops(rows, features + units, 4 * units) + product_flops(rows, units, tags)
    return Problem(parameters, data, loss, flops)


@workload("further", {"steps": 7, "batch": 2, "units": 9}, cpu=1)
def reservoir(
    rng: Generator, steps: int = 1000, batch: int = 8, features: int = 3, units: int = 200
) -> Problem:
    """Leaky echo state network of 200 units, inference only; 1,000 steps, batch 8."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def step(x_t: Tensor, h: Tensor) -> list[Tensor]:
            return [0.7 * h + 0.3 * ns.tanh(x_t @ p.W + h @ p.U + p.b)]

        return abs(ns.scan(step, [x], [ns.zeros(x.shape[1], units)])[0].last() - y).mean()

    data = _regression(rng, steps, batch, features, units)
    flops = product_flops(steps * batch, features + units, units, 0)
    return Problem(_layer(rng, features, units, 1), data, loss, flops, trains=False)


@workload("further", {"steps": 6, "batch": 3, "features": 4, "units": 7}, cpu=1)
def spiking(
    rng: Generator, steps: int = 300, batch: int = 32, features: int = 16, units: int = 120
) -> Problem:
    """120 adaptive integrate-and-fire neurons with no recurrent product; 300 steps, batch 32."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def step(x_t: Tensor, voltage: Tensor, fatigue: Tensor) -> list[Tensor]:
            voltage = ns.sigmoid(p.leak) * voltage + x_t @ p.W
            spike = ns.sigmoid(4 * (voltage - 1 - fatigue))
            return [voltage - spike, 0.9 * fatigue + 0.1 * spike, spike]

        spikes = ns.scan(step, [x], [ns.zeros(x.shape[1], units), ns.zeros(x.shape[1], units), None])[2]
        return ((spikes.every().mean(axis=0) - abs(y)) ** 2).mean()

    parameters = {"W": weights(rng, features, units), "leak": rng.normal(1, 0.3, units)}
    data = _regression(rng, steps, batch, features, units)
    return Problem(parameters, data, loss, product_flops(steps * batch, features, units, 1))


@workload("further", {"steps": 5, "batch": 3, "units": 8}, cpu=1)
def winners(rng: Generator, steps: int = 200, batch: int = 8, features: int = 8, units: int = 64) -> Problem:
    """An RNN that sorts its 64 units at each step, and keeps what exceeds the upper quartile; 200 steps."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def step(x_t: Tensor, h: Tensor) -> list[Tensor]:
            active = ns.tanh(x_t @ p.W + h @ p.U + p.b)
            return [ns.relu(active - ns.sort(active, axis=1)[:, 3 * units // 4][:, None])]

        (states,) = ns.scan(step, [x], [ns.zeros(x.shape[1], units)])
        return ((states.last() - y) ** 2).mean()

    flops = _layer_flops(steps * batch, features, units, 1)
    return Problem(
        _layer(rng, features, units, 1), _regression(rng, steps, batch, features, units), loss, flops
    )
