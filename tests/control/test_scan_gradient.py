"""Derivatives through scans, against differences of NumPy loops."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import labgraph as lg
import labgraph.tensor as T
from tests.support.differences import assert_cost_and_gradients, differences, inputs_for

rng = np.random.default_rng(8)
VALUES = [rng.normal(size=shape) * 0.7 for shape in [(7, 2, 3), (2, 3), (3, 3), (1, 3)]]
WEIGHTS = np.arange(1.0, 8)[:, None, None] / 4


def cell(library, x_t, h, c, W, b):
    c = 0.5 * c + library.sin(x_t + h @ W + b)
    return library.tanh(c) * x_t, c


def numpy_states(xs, h0, W, b):
    states = [(h0, h0)]
    for x_t in xs:
        states.append(cell(np, x_t, *states[-1], W, b))
    return np.moveaxis(np.array(states[1:]), 1, 0)


def scanned_states(x, h0, W, b, **options):
    return lg.scan(lambda x_t, h, c: cell(T, x_t, h, c, W, b), x, [h0, h0], **options)[0]


def loss(hs, cs):
    return (hs * WEIGHTS).sum() + (cs[-1] ** 2).sum()


@pytest.mark.parametrize("checkpoint_every", [None, 3, 7, 10])
@pytest.mark.parametrize("direction", [None, "go_backwards", "reverse"])
def test_directions_and_checkpoints(direction, checkpoint_every, backend):
    options = {"checkpoint_every": checkpoint_every, **({direction: True} if direction else {})}

    def numeric(xs, *rest):
        states = numpy_states(xs[::-1] if direction else xs, *rest)
        return loss(*(states[:, ::-1] if direction == "reverse" else states))

    assert_cost_and_gradients(lambda *v: loss(*scanned_states(*v, **options)), numeric, VALUES, backend)


def test_checkpoints_bound_the_memory_of_the_backward_pass():
    def peak(**options):
        h0, w = T.dvector(shape=(4000,)), T.dscalar()
        last, _ = lg.scan(lambda h: T.sin(h * w), outputs_info=h0, n_steps=400, **options)
        f = lg.function([h0, w], lg.grad(last[-1].sum(), w), mode="reference")
        tracemalloc.start()
        f(np.ones(4000), 1.0)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(checkpoint_every=20) < peak() / 5


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("steps", [3, 7, 9])
def test_a_truncated_gradient_runs_only_the_last_steps(steps, reverse, backend):
    flip = slice(None, None, -1 if reverse else 1)
    early = numpy_states(VALUES[0][flip], *VALUES[1:])[:, : max(7 - steps, 0)]

    def numeric(xs, h0, W, b):
        states = list(np.moveaxis(early, 0, 1)) or [(h0, h0)]
        for x_t in xs[flip][early.shape[1] :]:
            states.append(cell(np, x_t, *states[-1], W, b))
        return loss(*np.moveaxis(np.array(states[-7:]), 1, 0)[:, flip])

    def symbolic(*inputs):
        return loss(*scanned_states(*inputs, truncate_gradient=steps, reverse=reverse))

    assert_cost_and_gradients(symbolic, numeric, VALUES, backend)


@pytest.mark.parametrize("options", [{}, {"checkpoint_every": 2}, {"truncate_gradient": 50}])
def test_until(options, backend):
    def symbolic(x, w):
        ys, _ = lg.scan(lambda v, s: (s * w + v * v, lg.until(s > 2)), x, 0.0, **options)
        return T.sin(ys).sum() + ys[-1]

    def numeric(x, w):
        ys = [0.0]
        while len(ys) < 2 or ys[-2] <= 2:
            ys.append(ys[-1] * w + x[len(ys) - 1] ** 2)
        return np.sin(ys).sum() + ys[-1]

    assert_cost_and_gradients(symbolic, numeric, [np.linspace(0.8, 2, 9), 0.9], backend)


@pytest.mark.parametrize("depth", [3, 10])
def test_taps_and_n_steps(depth, backend):
    def step(before, now, oldest, newest):
        return before * newest + now * oldest * 0.5

    def symbolic(x, start):
        state = {"initial": start, "taps": [-depth, -1]}
        return (lg.scan(step, {"input": x, "taps": [-2, 0]}, state, n_steps=12)[0] ** 2).sum()

    def numeric(x, start):
        ys = list(start)
        for t in range(2, 14):
            ys.append(step(x[t - 2], x[t], ys[-depth], ys[-1]))
        return np.square(ys[depth:]).sum()

    assert_cost_and_gradients(symbolic, numeric, [rng.normal(size=16), rng.normal(size=depth)], backend)


def test_nested_scans_with_closures_from_both_levels(backend):
    def symbolic(x, w):
        def outer(row, total):
            return lg.scan(lambda v, s: T.tanh(s * w + v * total), row, total)[0].sum()

        return lg.scan(outer, x, np.float64(0.3))[0].sum()

    def numeric(x, w):
        totals = [0.3]
        for row in x:
            s = totals[-1]
            totals.append(sum(s := np.tanh(s * w + v * totals[-1]) for v in row))
        return sum(totals[1:])

    assert_cost_and_gradients(symbolic, numeric, [rng.normal(size=(3, 4)), 0.6], backend)


def test_through_a_shared_update_and_past_an_integer_state(backend):
    x, product = T.dvector(), lg.shared(np.float64(2))
    _, updates = lg.scan(lambda i: (i + 1, {product: product * x[i]}), outputs_info=0, n_steps=3)
    f = lg.function([x], lg.grad(updates[product], [x, product]), updates=updates, **backend)
    by_x, by_start = f([3.0, 5, 7, 11])
    assert_allclose(by_x, [70, 42, 30, 0])
    assert_allclose(by_start, 105)


def test_with_respect_to_a_closures_intermediate(backend):
    x, log_rate = T.dvector(), T.dscalar()
    rate = T.exp(log_rate)
    ys, _ = lg.scan(lambda v, s: s * rate + v, x, 0.0)
    by_rate, by_log = lg.function([x, log_rate], lg.grad(ys[-1], [rate, log_rate]), **backend)(
        [1.0, 2, 3], np.log(3)
    )
    assert_allclose([by_rate, by_log], [8, 24])


def test_with_respect_to_a_constant_used_inside_and_outside(backend):
    x, weight = T.dvector(), T.constant(np.array(2.0))
    cost = lg.map(lambda v: v * weight, x)[0].sum() + weight
    assert lg.function([x], lg.grad(cost, weight), **backend)([3.0, 4]) == 8


def test_grad_inside_a_step(backend):
    def symbolic(start, k):
        return lg.scan(lambda q: q - 0.1 * lg.grad((k * q**4).sum(), q), outputs_info=start, n_steps=4)[
            0
        ].sum()

    def numeric(q, k):
        return sum((q := q - 0.4 * k * q**3).sum() for _ in range(4))

    assert_cost_and_gradients(symbolic, numeric, [np.array([0.5, -1.1]), 0.8], backend)


@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"checkpoint_every": 3}])
def test_second_and_third_derivatives(options, backend):
    inputs = inputs_for(VALUES)
    orders = [loss(*scanned_states(*inputs, **options))]
    for _ in range(2 if "checkpoint_every" in options else 3):
        orders.append(sum(g.sum() for g in lg.grad(orders[-1], inputs)))
    f = lg.function(inputs, orders, **backend)
    # Each order is the derivative of the one before, along the direction of all ones.
    (slopes,) = differences(lambda t: np.array(f(*(value + t for value in VALUES))), [0.0])
    assert_allclose(f(*VALUES)[1:], slopes[:-1], rtol=1e-5)


def test_jvp_jacobian_and_hessian(backend):
    *_, W, b = inputs = inputs_for(VALUES)
    hs, cs = scanned_states(*inputs)
    direction = rng.normal(size=(3, 3))
    outputs = [lg.jvp(hs, W, direction), *lg.jacobian(hs[-1], [W, b]), lg.hessian(loss(hs, cs), b)]
    tangent, by_weights, by_bias, hessian = lg.function(inputs, outputs, **backend)(*VALUES)
    expected = differences(lambda W, b: numpy_states(*VALUES[:2], W, b)[0], VALUES[2:])
    assert_allclose(tangent, np.tensordot(expected[0], direction), atol=1e-7)
    assert_allclose(by_weights, expected[0][-1], atol=1e-7)
    assert_allclose(by_bias, expected[1][-1], atol=1e-7)

    def slope(b):
        return differences(lambda b: loss(*numpy_states(*VALUES[:3], b)), [b], 1e-4)[0]

    assert_allclose(hessian, differences(slope, VALUES[3:], 1e-4)[0], rtol=1e-4, atol=1e-4)


def test_missing_data_leaves_the_gradient_finite(backend):
    def symbolic(x, gain):
        logs = T.log(x * gain)
        levels, _ = lg.scan(lambda v, s: T.switch(T.isnan(v), s, s + gain * (v - s) ** 3), logs, 0.1)
        return (levels**2).sum()

    def numeric(x, gain):
        s = 0.1
        return sum((s := s if np.isnan(v) else s + gain * (v - s) ** 3) ** 2 for v in np.log(x * gain))

    assert_cost_and_gradients(symbolic, numeric, [np.array([1.5, np.nan, 2.5, np.nan]), 0.7], backend)


def test_a_switch_outside_discards_steps_that_went_wrong_inside(backend):
    x, w = T.dvector(), T.dscalar()
    ys, _ = lg.map(lambda v: T.sqrt(v * w), x)
    cost = T.switch(x > 0, ys, 0).sum()
    assert_allclose(lg.function([x, w], lg.grad(cost, w), **backend)([4.0, -1, 0], 1.0), 1)


def test_the_gradient_sees_the_forward_draws(backend):
    stream, scale = T.RandomStreams(2), T.dscalar()
    costs = [
        lg.scan(lambda h: h * scale * stream.uniform(size=(3,)), None, T.ones(3), n_steps=5, **options)[0][
            -1
        ].sum()
        for options in ({}, {"checkpoint_every": 2})
    ]
    f = lg.function([scale], [*costs, *(lg.grad(cost, scale) for cost in costs)], **backend)
    results = np.array(f(2.0))
    assert_allclose(results[2:], 5 * results[:2] / 2)


def test_float32_stays_float32(backend):
    x, w = T.fmatrix(), T.fvector()
    hs, _ = lg.scan(lambda v, h: T.tanh(h * w + v / x.shape[0]), x, T.zeros_like(w))
    gradients = lg.grad(hs.mean(), [x, w])
    assert "float64" not in lg.dprint(gradients, file="str")
    assert all(
        g.dtype == "float32" for g in lg.function([x, w], gradients, **backend)(np.ones((3, 2)), [1, 2])
    )


def test_logarithms_are_stable_through_a_scans_outputs(backend):
    z = T.dtensor3()
    ps, _ = lg.map(lambda rows: lg.map(T.softmax, rows)[0], z)
    qs, _ = lg.map(T.sigmoid, z)
    cost = T.log(ps.reshape((-1, 2))[:, 1]).sum() + T.log(1 - qs[-1, :, 0]).sum() + T.log(qs)[0, 0, 1]
    value, gradient = lg.function([z], [cost, lg.grad(cost, z)], **backend)([[[900.0, -900]]])
    assert_allclose(value, -1800 - 900 - 900)
    assert_allclose(gradient, [[[-2, 2]]])


def test_log_sum_exp_with_the_exponential_inside_the_loop(backend):
    z = T.dvector()
    cost = T.log(lg.map(T.exp, z)[0].sum())
    value, gradient = lg.function([z], [cost, lg.grad(cost, z)], **backend)([900.0, 900])
    assert_allclose([value, *gradient], [900 + np.log(2), 0.5, 0.5])


def test_a_jacobian_sees_the_forward_draws(backend):
    stream, x = T.RandomStreams(6), T.dvector()
    ys, _ = lg.map(lambda v: v * stream.normal(), x)
    values, rows = lg.function([x], [ys, lg.jacobian(ys, x)], **backend)([1.0, 1, 1])
    assert_allclose(rows, np.diag(values))


def test_stop_gradient_and_custom_gradient_in_a_step(backend):
    x, w, limit = T.dvector(), T.dscalar(), T.dscalar()
    stopped, _ = lg.scan(lambda v, s: lg.stop_gradient(s) * w + v, x, 0.0)
    clipped, _ = lg.scan(
        lambda v, s: lg.custom_gradient(s, lambda g: T.clip(g, -limit, limit)) * w + v, x, 0.0
    )
    f = lg.function([x, w, limit], [lg.grad(stopped[-1], w), lg.grad(clipped[-1], x)], **backend)
    by_weight, by_rows = f([1.0, 2, 3, 4], 3.0, 5.0)
    assert_allclose(by_weight, 18)
    assert_allclose(by_rows, [5, 5, 3, 1])
