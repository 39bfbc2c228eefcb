"""Taps, directions, stops, truncation and checkpoints together, against a loop in NumPy."""

from itertools import product

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T

DIRECTIONS = [{}, {"go_backwards": True}, {"reverse": True}]
SETTINGS = list(product([[0], [-2, 1]], [[-3, -1], [-1, -10]], DIRECTIONS, [4, None], [2, None]))


def cell(values, w, library):
    return library.tanh(sum((i + 1) * value for i, value in enumerate(values)) * w / 5)


def cost_of(hs, library):
    return (library.sin(hs) * library.arange(hs.shape[0])[:, None]).sum() + hs[-1].sum() ** 2


def looped(x, h, w, x_taps, h_taps, direction, stop):
    times = range(-min(x_taps), len(x) - max(x_taps))
    history = list(h)
    for t in (times[::-1] if direction else times)[:stop]:
        history.append(cell([*x[np.add(t, x_taps)], *(history[tap] for tap in h_taps)], w, np))
    return np.array(history[len(h) :])[:: -1 if "reverse" in direction else 1]


def scanned(x, h, w, x_taps, h_taps, direction, stop, **options):
    def step(*values):
        results = [cell(values[:-1], w, T), values[-1] + 1]
        return (results, lg.until(results[1] >= stop)) if stop else results

    states = [{"initial": h, "taps": h_taps}, 0]
    return lg.scan(step, {"input": x, "taps": x_taps}, states, **direction, **options)[0][0]


def operands(h_taps):
    random = np.random.default_rng(0)
    values = [random.random((9, 2)), random.random((-min(h_taps), 2)), random.random(2)]
    return [T.dmatrix(), T.dmatrix(), T.dvector()], values, [random.normal(size=v.shape) for v in values]


@pytest.mark.parametrize(
    "setting", [pytest.param(s, marks=[pytest.mark.full] * bool(i % 11)) for i, s in enumerate(SETTINGS)]
)
def test_derivatives_to_second_order(setting, backend):
    *form, every = setting
    inputs, values, directions = operands(form[1])

    def along(cost):
        return sum((g * d).sum() for g, d in zip(lg.grad(cost, inputs), directions, strict=True))

    def expected(distance):
        moved = [value + distance * d for value, d in zip(values, directions, strict=True)]
        return cost_of(looped(*moved, *form), np)

    cost = cost_of(scanned(*inputs, *form, checkpoint_every=every), T)
    slope = along(cost)
    results = lg.function(inputs, [cost, slope, along(slope)], **backend)(*values)
    low, here, high = map(expected, (-1e-4, 0, 1e-4))
    np.testing.assert_allclose(
        results, [here, (high - low) / 2e-4, (high + low - 2 * here) / 1e-8], 1e-4, 1e-4
    )


@pytest.mark.parametrize(
    ("direction", "stop", "last"), [({}, None, 5), ({}, 4, 3), ({"reverse": True}, None, 3), ({}, None, 20)]
)
def test_checkpoints_do_not_change_a_truncated_gradient(direction, stop, last, backend):
    inputs, values, _ = operands([-2])

    def gradients(every, **options):
        hs = scanned(*inputs, [0], [-2], direction, stop, truncate_gradient=last, checkpoint_every=every)
        return lg.function(inputs, lg.grad(cost_of(hs, T), inputs), **options)(*values)

    for result, expected in zip(gradients(2, **backend), gradients(None, mode="reference"), strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-12)
