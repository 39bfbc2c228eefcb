"""The recurrent models that have a target of their own."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.namespace import Namespace
from benchmarks.workload import Problem, Tensor, product_flops, weights, workload


@workload("headline", {"steps": 5, "batch": 3, "features": 7, "units": 9}, cpu=1.8, cuda=2)
def lstm(rng: Generator, steps: int = 128, batch: int = 32, features: int = 130, units: int = 128) -> Problem:
    """LSTM(128) then LSTM(1); 128 steps, batch 32, 130 features."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        hidden = ns.lstm(x, p.W1, p.U1, p.b1, units)
        return ((ns.lstm(hidden, p.W2, p.U2, p.b2, 1) - y) ** 2).mean()

    parameters = {
        "W1": weights(rng, features, 4 * units),
        "U1": weights(rng, units, 4 * units),
        "b1": np.zeros(4 * units),
        "W2": weights(rng, units, 4),
        "U2": weights(rng, 1, 4),
        "b2": np.zeros(4),
    }
    data = {"x": rng.normal(size=(steps, batch, features)), "y": rng.uniform(size=(steps, batch, 1))}
    rows = steps * batch
    flops = product_flops(rows, features, 4 * units, 1) + product_flops(rows, units, 4 * units + 4)
    return Problem(parameters, data, loss, flops)


@workload("gpu", {"steps": 3, "batch": 2, "units": 5}, cuda=1)
def lstm1024(rng: Generator, steps: int = 128, batch: int = 128, units: int = 1024) -> Problem:
    """LSTM(1024) then LSTM(1); 128 steps, batch 128."""
    return lstm(rng, steps=steps, batch=batch, units=units)


@workload("headline", {"steps": 6, "batch": 3, "features": 4, "units": 5}, cpu=4, cuda=10)
def lngru(rng: Generator, steps: int = 256, batch: int = 16, features: int = 32, units: int = 64) -> Problem:
    """GRU(64) with layer norm on the recurrent product; 256 steps, batch 16."""

    def loss(ns: Namespace, p: Any, x: Tensor, y: Tensor) -> Tensor:
        def step(x_t: Tensor, h: Tensor) -> list[Tensor]:
            product = h @ p.U
            centred = product - product.mean(axis=-1, keepdims=True)
            normalised = centred / ns.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)
            return [ns.gru_cell(x_t @ p.W + p.b, normalised * p.gain, h, units)]

        (states,) = ns.scan(step, [x], [ns.zeros(x.shape[1], units)])
        return ((states.every() - y) ** 2).mean()

    parameters = {
        "W": weights(rng, features, 3 * units),
        "U": weights(rng, units, 3 * units),
        "b": np.zeros(3 * units),
        "gain": np.full(3 * units, 0.5),
    }
    data = {"x": rng.normal(size=(steps, batch, features)), "y": rng.uniform(-1, 1, (steps, batch, units))}
    rows = steps * batch
    flops = product_flops(rows, features, 3 * units, 1) + product_flops(rows, units, 3 * units)
    return Problem(parameters, data, loss, flops)


def _attention(ns: Namespace, window: Tensor, side: int, glimpse: int) -> tuple[Tensor, Tensor, Tensor]:
    """DRAW's two banks of Gaussian filters and their intensity, from five numbers for each image."""
    stride = (side - 1) / (glimpse - 1) * ns.exp(window[:, 3:4])
    variance = ns.exp(window[:, 2])[:, None, None]
    offsets, pixels = ns.constant(np.arange(glimpse) - (glimpse - 1) / 2), ns.constant(np.arange(side))

    def bank(position: Tensor) -> Tensor:
        centres = (side + 1) / 2 * (position + 1) + stride * offsets
        filters = ns.exp(-((centres[:, :, None] - pixels) ** 2) / (2 * variance))
        return filters / (filters.sum(axis=2, keepdims=True) + 1e-4)

    return bank(window[:, 0:1]), bank(window[:, 1:2]), ns.exp(window[:, 4:5])


@workload("headline", {"steps": 3, "batch": 2, "side": 7, "units": 6, "latents": 3}, cpu=3, cuda=3)
def draw(
    rng: Generator, steps: int = 16, batch: int = 32, side: int = 28, units: int = 128, latents: int = 32
) -> Problem:
    """DRAW with 5x5 read and write attention on 28x28; 16 glimpses, batch 32."""
    glimpse = 5
    patch = glimpse * glimpse

    def loss(ns: Namespace, p: Any, x: Tensor, noise: Tensor) -> Tensor:
        def step(noise_t: Tensor, canvas: Tensor, *states: Tensor) -> list[Tensor]:
            encoder, encoder_cell, decoder, decoder_cell = states
            across, down, intensity = _attention(ns, decoder @ p.W_read + p.b_read, side, glimpse)
            seen = [
                (down @ image @ ns.swapaxes(across, 1, 2)).reshape((-1, patch)) * intensity
                for image in (x, x - ns.sigmoid(canvas))
            ]
            gates = ns.concatenate([*seen, decoder], axis=1) @ p.W_encode + encoder @ p.U_encode + p.b_encode
            encoder, encoder_cell = ns.lstm_cell(gates, encoder_cell, units)

            mean, log_scale = encoder @ p.W_mean, encoder @ p.W_scale
            scale = ns.exp(log_scale)
            divergence = (0.5 * (mean**2 + scale**2 - 1) - log_scale).sum(axis=1)
            gates = (mean + scale * noise_t) @ p.W_decode + decoder @ p.U_decode + p.b_decode
            decoder, decoder_cell = ns.lstm_cell(gates, decoder_cell, units)

            across, down, intensity = _attention(ns, decoder @ p.W_write + p.b_write, side, glimpse)
            stroke = (decoder @ p.W_stroke / intensity).reshape((-1, glimpse, glimpse))
            canvas = canvas + ns.swapaxes(down, 1, 2) @ stroke @ across
            return [canvas, encoder, encoder_cell, decoder, decoder_cell, divergence]

        states = [ns.zeros(x.shape[0], units) for _ in range(4)]
        canvases, *_, divergences = ns.scan(step, [noise], [ns.zeros(x.shape[0], side, side), *states, None])
        canvas = canvases.last()
        reconstruction = (ns.softplus(canvas) - x * canvas).sum(axis=(1, 2))
        return (reconstruction + divergences.every().sum(axis=0)).mean()

    shapes = {
        "W_read": (units, 5),
        "W_encode": (2 * patch + units, 4 * units),
        "U_encode": (units, 4 * units),
        "W_mean": (units, latents),
        "W_scale": (units, latents),
        "W_decode": (latents, 4 * units),
        "U_decode": (units, 4 * units),
        "W_write": (units, 5),
        "W_stroke": (units, patch),
    }
    parameters = {name: weights(rng, *shape) for name, shape in shapes.items()}
    parameters |= {name: np.zeros(4 * units) for name in ("b_encode", "b_decode")}
    parameters |= {name: np.zeros(5) for name in ("b_read", "b_write")}
    data = {
        "x": (rng.uniform(size=(batch, side, side)) < 0.2).astype(float),
        "noise": rng.normal(size=(steps, batch, latents)),
    }
    flops = sum(product_flops(steps * batch, *shape) for shape in shapes.values())
    flops += 3 * product_flops(steps * batch * glimpse, side, side + glimpse)
    return Problem(parameters, data, loss, flops)


@workload("headline", {"steps": 21}, cpu=2, cuda=10)
def garch(rng: Generator, steps: int = 10_000) -> Problem:
    """GARCH(1,1) log-likelihood, a scalar state; 10,000 steps."""

    def loss(ns: Namespace, p: Any, returns: Tensor) -> Tensor:
        omega, alpha, beta = ns.exp(p.omega), ns.sigmoid(p.alpha), ns.sigmoid(p.beta)

        def step(previous: Tensor, variance: Tensor) -> list[Tensor]:
            return [omega + alpha * previous**2 + beta * variance]

        variances = ns.scan(step, [returns[:-1]], [ns.zeros() + 1])[0].every()
        return 0.5 * (ns.log(variances) + returns[1:] ** 2 / variances).mean()

    parameters = {"omega": np.array(-2.0), "alpha": np.array(-2.0), "beta": np.array(1.0)}
    return Problem(parameters, {"returns": rng.standard_t(8, size=steps + 1)}, loss)


@workload("headline", {"steps": 7, "batch": 5}, cpu=7, cuda=10)
def ode(rng: Generator, steps: int = 1000, batch: int = 256) -> Problem:
    """Lotka-Volterra by RK4; 256 trajectories, 1,000 steps."""
    dt = 0.01

    def loss(ns: Namespace, p: Any, start: Tensor, prey_seen: Tensor, predators_seen: Tensor) -> Tensor:
        growth, predation, death, conversion = (p.rates[index] for index in range(4))

        def slope(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
            return growth * u - predation * u * v, conversion * u * v - death * v

        def step(u: Tensor, v: Tensor) -> list[Tensor]:
            u1, v1 = slope(u, v)
            u2, v2 = slope(u + dt / 2 * u1, v + dt / 2 * v1)
            u3, v3 = slope(u + dt / 2 * u2, v + dt / 2 * v2)
            u4, v4 = slope(u + dt * u3, v + dt * v3)
            return [u + dt / 6 * (u1 + 2 * u2 + 2 * u3 + u4), v + dt / 6 * (v1 + 2 * v2 + 2 * v3 + v4)]

        prey, predators = ns.scan(step, [], [start[0], start[1]], n_steps=prey_seen.shape[0])
        return ((prey.every() - prey_seen) ** 2 + (predators.every() - predators_seen) ** 2).mean()

    data = {
        "start": rng.uniform(0.5, 2, (2, batch)),
        "prey_seen": rng.uniform(0.5, 2, (steps, batch)),
        "predators_seen": rng.uniform(0.5, 2, (steps, batch)),
    }
    return Problem({"rates": np.array([1.1, 0.9, 1.0, 0.8])}, data, loss)


@workload("headline", {"steps": 6}, cpu=10, cuda=10)
def kalman(rng: Generator, steps: int = 1000, states: int = 6, observed: int = 3) -> Problem:
    """Kalman filter log-likelihood in float64; 6 states, 3 observations, 1,000 steps."""

    def loss(ns: Namespace, p: Any, y: Tensor) -> Tensor:
        identity = ns.constant(np.eye(states))
        Q, R = ns.exp(p.log_q) * identity, ns.exp(p.log_r) * ns.constant(np.eye(observed))

        def step(y_t: Tensor, mean: Tensor, P: Tensor) -> list[Tensor]:
            mean, P = p.A @ mean, p.A @ P @ p.A.T + Q
            residual, S = y_t - p.H @ mean, p.H @ P @ p.H.T + R
            gain = ns.linalg.solve(S, p.H @ P).T
            surprise = 0.5 * (residual @ ns.linalg.solve(S, residual) + ns.linalg.slogdet(S)[1])
            P = P - gain @ p.H @ P
            return [mean + gain @ residual, (P + P.T) / 2, surprise]

        return ns.scan(step, [y], [ns.zeros(states), identity, None])[2].every().mean()

    parameters = {
        "A": 0.7 * np.eye(states) + 0.1 * weights(rng, states, states),
        "H": weights(rng, observed, states),
        "log_q": np.full(states, -1.0),
        "log_r": np.zeros(observed),
    }
    return Problem(parameters, {"y": rng.normal(size=(steps, observed))}, loss, dtype="float64")
