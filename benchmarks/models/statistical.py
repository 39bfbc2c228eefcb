"""Further recurrences from statistics and simulation, with narrow states."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.namespace import Namespace
from benchmarks.workload import Problem, Tensor, product_flops, weights, workload


@workload("further", {"steps": 6, "batch": 3, "states": 4}, cpu=1)
def hmm(rng: Generator, steps: int = 400, batch: int = 16, states: int = 12) -> Problem:
    """Forward algorithm in log space, with Gaussian emissions; 12 states, 400 steps, batch 16."""

    def loss(ns: Namespace, p: Any, y: Tensor) -> Tensor:
        log_transition = ns.log_softmax(p.transition, axis=1)

        def step(y_t: Tensor, log_alpha: Tensor) -> list[Tensor]:
            emission = -0.5 * ((y_t[:, None] - p.means) * ns.exp(-p.log_scales)) ** 2 - p.log_scales
            return [ns.logsumexp(log_alpha[:, :, None] + log_transition, axis=1) + emission]

        (log_alphas,) = ns.scan(step, [y], [ns.zeros(y.shape[1], states) + ns.log_softmax(p.start, axis=0)])
        return -ns.logsumexp(log_alphas.last(), axis=1).mean() / y.shape[0]

    parameters = {
        "transition": rng.normal(size=(states, states)),
        "start": np.zeros(states),
        "means": np.linspace(-2, 2, states),
        "log_scales": np.zeros(states),
    }
    return Problem(parameters, {"y": rng.normal(size=(steps, batch))}, loss)


@workload("further", {"steps": 6, "batch": 5}, cpu=1)
def epidemic(rng: Generator, steps: int = 365, batch: int = 100) -> Problem:
    """SEIR model whose state is one matrix, sliced by columns; 100 regions, 365 steps."""

    def loss(ns: Namespace, p: Any, start: Tensor, mobility: Tensor, cases: Tensor) -> Tensor:
        rates = ns.sigmoid(p.rates)

        def step(mobility_t: Tensor, state: Tensor) -> list[Tensor]:
            susceptible, exposed, infectious = state[:, 0], state[:, 1], state[:, 2]
            caught = ns.exp(p.contact) * mobility_t * susceptible * infectious
            onset, recovery, waning = rates[0] * exposed, rates[1] * infectious, rates[2] * state[:, 3]
            change = [waning - caught, caught - onset, onset - recovery, recovery - waning]
            return [state + ns.stack(change, axis=1)]

        expected = 1000 * ns.scan(step, [mobility], [start])[0].every()[:, :, 2] + 1
        return (expected - cases * ns.log(expected)).mean()

    parameters = {"rates": np.array([-1.0, -2.0, -4.0]), "contact": rng.normal(-1.2, 0.1, batch)}
    data = {
        "start": rng.dirichlet([200, 2, 2, 1], batch),
        "mobility": rng.uniform(0.7, 1, (steps, batch)),
        "cases": rng.poisson(50, (steps, batch)).astype(float),
    }
    return Problem(parameters, data, loss)


@workload("further", {"steps": 4, "batch": 3, "units": 7}, cpu=1)
def neural_ode(
    rng: Generator, steps: int = 200, batch: int = 20, states: int = 3, units: int = 50
) -> Problem:
    """A 3-50-3 vector field by the midpoint rule, in float64; 200 steps, batch 20."""

    def loss(ns: Namespace, p: Any, path: Tensor, intervals: Tensor) -> Tensor:
        def field(z: Tensor) -> Tensor:
            return ns.tanh(z @ p.W1 + p.b1) @ p.W2 + p.b2

        def step(dt: Tensor, z: Tensor) -> list[Tensor]:
            return [z + dt * field(z + dt / 2 * field(z))]

        return ((ns.scan(step, [intervals], [path[0]])[0].every() - path[1:]) ** 2).mean()

    parameters = {
        "W1": weights(rng, states, units),
        "b1": np.zeros(units),
        "W2": weights(rng, units, states),
        "b2": np.zeros(states),
    }
    data = {
        "path": rng.normal(size=(batch, states))
        + rng.normal(0, 0.1, (steps + 1, batch, states)).cumsum(axis=0),
        "intervals": rng.uniform(0.005, 0.015, steps),
    }
    return Problem(parameters, data, loss, 4 * product_flops(steps * batch, states, units), dtype="float64")


@workload("further", {"steps": 9, "batch": 3}, cpu=1)
def smoothing(rng: Generator, steps: int = 730, batch: int = 50, period: int = 7) -> Problem:
    """Holt-Winters with a rotating weekly season, in float64; 50 series, 730 steps."""

    def loss(ns: Namespace, p: Any, y: Tensor) -> Tensor:
        alpha, beta, gamma = ns.sigmoid(p.alpha), ns.sigmoid(p.beta), ns.sigmoid(p.gamma)

        def step(y_t: Tensor, level: Tensor, trend: Tensor, season: Tensor) -> list[Tensor]:
            error = y_t - (level + trend + season[:, 0])
            season = ns.concatenate([season[:, 1:], (season[:, 0] + gamma * error)[:, None]], axis=1)
            return [level + trend + alpha * error, 0.95 * trend + beta * error, season, error]

        return (ns.scan(step, [y], [y[0], ns.zeros(y.shape[1]), p.season, None])[3].every() ** 2).mean()

    parameters = {name: rng.normal(-2, 0.2, batch) for name in ("alpha", "beta", "gamma")}
    parameters["season"] = np.zeros((batch, period))
    weekly = np.sin(2 * np.pi / period * np.arange(steps))[:, None]
    y = weekly + rng.normal(0, 0.3, (steps, batch)).cumsum(axis=0)
    return Problem(parameters, {"y": y}, loss, dtype="float64")
