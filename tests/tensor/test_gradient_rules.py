"""Gradients at zeros, at ties, beside discarded branches, and where a logarithm would overflow."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import labgraph as lg
import labgraph.tensor as T

nan, inf = np.nan, np.inf


def gradients(backend, costs, x, value):
    return lg.function([x], [lg.grad(cost.sum(), x) for cost in costs], **backend)(value)


def test_zeros(backend):
    x = T.dvector()
    costs = [
        x.norm(),
        x.norm(3),
        x.norm(1),
        x.std(),
        x**0,
        0.0 ** (x + 2),
        T.hypot(x, x),
        T.relu(x),
        T.sqrt(x),
    ]
    *flat, steep = gradients(backend, costs, x, np.zeros(3))
    assert_allclose(flat, 0)
    assert_allclose(steep, inf)


def test_symbolic_powers_of_zero(backend):
    base, exponent = T.dvector(), T.dvector()
    by_base, by_exponent = lg.grad((base**exponent).sum(), [base, exponent])
    outputs = [by_base, by_exponent, lg.grad(by_base.sum(), base), lg.grad(by_base[-1], exponent)[-1]]
    results = lg.function([base, exponent], outputs, **backend)([0.0, 0, 0, 4], [0.0, 1, 2, 0])
    for got, want in zip(results, [[0, 1, 0, 0], [0, 0, 0, np.log(4)], [0, 0, 2, 0], 0.25], strict=True):
        assert_allclose(got, want)


def test_ties_share_evenly(backend):
    x = T.dvector()
    costs = [x.max(), (-x).min(), T.maximum(x, 7), T.minimum(x, x), T.max_pool1d(x, 2), T.clip(x, 2, 7)]
    wanted = [
        [1 / 3, 1 / 3, 0, 1 / 3],
        [-1 / 3, -1 / 3, 0, -1 / 3],
        [0.5, 0.5, 0, 0.5],
        [1] * 4,
        [0.5, 0.5, 0, 1],
    ]
    assert_allclose(gradients(backend, costs, x, [7.0, 7, 2, 7]), [*wanted, [1] * 4])


def test_products_with_zeros_to_third_order(backend):
    data = np.array([2.0, 3, 5, 7]) * np.array(list(itertools.product([0, 1], repeat=4)))
    x = T.dmatrix()
    firsts = [lg.grad(cost.sum(), x) for cost in (x.prod(1), x.cumprod(1))]
    seconds = [lg.grad((first * [1, 10, 100, 1000]).sum(), x) for first in firsts]
    thirds = [lg.grad((second * [1, 10, 100, 1000]).sum(), x) for second in seconds]
    results = lg.function([x], firsts + seconds + thirds, **backend)(data)

    def slopes(function):
        # Both costs are linear in each element, so a difference of one is exact.
        return lambda a: np.stack([function(a + step) - function(a) for step in np.eye(4)], 1)

    exact = [slopes(lambda a: a.prod(1)), slopes(lambda a: a.cumprod(1).sum(1))]
    for _ in range(2):
        exact += [slopes(lambda a, lower=lower: lower(a) @ [1, 10, 100, 1000]) for lower in exact[-2:]]
    assert_allclose(results, [function(data) for function in exact], atol=1e-9)


def test_the_gradient_of_a_running_product_survives_its_underflow():
    x = T.dvector()
    assert lg.grad(x.cumprod()[1], x).eval({x: [1e-200, 1e-200]}).tolist() == [1e-200, 1e-200]


def test_the_tails_of_the_error_function_are_stable(backend):
    x, data = T.dvector(), np.array([-60, -8.8, 0, 3])
    z = x / np.sqrt(2.0)
    logarithms = [T.log(0.5 * (1 + T.erf(z))), T.log((1 - T.erf(-z)) / 2), T.log(T.ndtr(x))]
    results = lg.function([x], logarithms + [lg.grad(y.sum(), x) for y in logarithms], **backend)(data)
    value = special.log_ndtr(data)
    assert_allclose(results, [value] * 3 + [np.exp(-value - data**2 / 2) / np.sqrt(2 * np.pi)] * 3, 1e-9)


def test_a_logarithm_is_stable_through_stop_gradient():
    x = T.dvector()
    frozen = T.log(lg.stop_gradient(T.softmax(x)))
    value, slope = lg.function([x], [frozen, lg.grad((frozen * x).sum(), x)], mode="reference")([0, 1000])
    assert value.tolist() == slope.tolist() == [-1000, 0]


def test_a_discarded_branch_adds_nothing_to_any_order(backend):
    data, scale = T.dvector(), T.dscalar()
    cost = T.switch(T.isfinite(data) & (data > 0), T.log(scale * data) ** 2 / data, scale).sum()
    first = lg.grad(cost, scale)
    got = lg.function([data, scale], [first, lg.grad(first, scale)], **backend)([nan, inf, 0, -1, 3], 2.0)
    assert_allclose(got, [4 + np.log(6) / 3, (1 - np.log(6)) / 6])


STABLE = {
    "softmax": (lambda x: T.softmax(x), lambda x: special.log_softmax(x, 1)),
    "softmax, rearranged": (
        lambda x: T.softmax(x, 0).T.reshape((-1,))[[0, 3, 3]][1:],
        lambda x: special.log_softmax(x, 0).T.ravel()[[3, 3]],
    ),
    "softmax, written out": (
        lambda x: T.exp(x) / T.exp(x).sum(1, keepdims=True),
        lambda x: special.log_softmax(x, 1),
    ),
    "sigmoid": (lambda x: T.sigmoid(x)[:, 0], lambda x: special.log_expit(x[:, 0])),
    "sigmoid, written out": (lambda x: 1 / (1 + T.exp(-x)), special.log_expit),
    "complement": (lambda x: (1 - T.sigmoid(x).flatten())[::2], lambda x: special.log_expit(-x.ravel()[::2])),
    "joined": (lambda x: T.stack([T.sigmoid(x), 1 - T.sigmoid(x)]), lambda x: special.log_expit([x, -x])),
    "chosen": (
        lambda x: T.switch([1, 0, 0], T.sigmoid(x), -T.sigmoid(x) + 1),
        lambda x: special.log_expit(x * [1, -1, -1]),
    ),
    "sum": (lambda x: T.exp(x).T.sum(0, keepdims=True), lambda x: special.logsumexp(x, 1)[None]),
    "mean": (lambda x: T.exp(x).mean(0), lambda x: special.logsumexp(x, 0) - np.log(2)),
    "pair": (lambda x: T.exp(x[0]) + T.exp(x[1]), lambda x: np.logaddexp(*x)),
    "one plus": (lambda x: 1 + T.exp(x), lambda x: np.logaddexp(0, x)),
}


def test_logarithms_are_stable(backend):
    data = np.array([[900.0, -1200, 2], [-950, -1100, 800]])
    x = T.dmatrix()
    values = [T.log(build(x)) for build, _ in STABLE.values()]
    results = lg.function([x], values + [lg.grad(value.sum(), x) for value in values], **backend)(data)
    for number, (name, (_, exact)) in enumerate(STABLE.items()):
        steps = 1e-4 * np.eye(6).reshape(6, 2, 3)
        slopes = [(exact(data + step) - exact(data - step)).sum() / 2e-4 for step in steps]
        assert_allclose(results[number], exact(data), atol=1e-12, err_msg=name)
        assert_allclose(results[len(STABLE) + number].ravel(), slopes, atol=1e-6, err_msg=name)


def test_impossible_states_stay_out_of_the_gradient(backend):
    x = T.dmatrix()
    total = T.log(T.exp(x).sum(1))
    value, gradient = lg.function([x], [total, lg.grad(T.logsumexp(total), x)], **backend)(
        [[-inf, -inf], [0, -inf]]
    )
    assert_allclose(value, [-inf, 0])
    assert_allclose(gradient, [[0, 0], [1, 0]])


@pytest.mark.parametrize("dtype", ["uint8", "bool", "float32"])
def test_crossentropy_of_certain_answers(backend, dtype):
    x, target = T.fvector(), T.vector(dtype=dtype)
    losses = [T.nnet.binary_crossentropy(T.sigmoid(x), target), T.nnet.binary_crossentropy(x > 0, target)]
    outputs = [*losses, lg.grad(losses[0].sum(), x)]
    results = lg.function([x, target], outputs, **backend)([200, 200, -200], np.array([1, 0, 0], dtype))
    assert_allclose(results, [[0, 200, 0], [0, inf, 0], [0, 1, 0]], atol=1e-30)
    assert results[2].dtype == "float32"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gradient_of_det_at_singular_matrices_is_their_cofactors(dtype, backend):
    matrices = [[[1, 2, 3], [2, 4, 6], [1, 0, 1]], np.zeros((3, 3)), np.ones((3, 3)), np.eye(3, k=1)]
    matrices = np.array([*matrices, np.diag([300, 0.02, 0]), np.eye(3) + 1], dtype)
    cofactors = np.cross(np.roll(matrices, -1, 1), np.roll(matrices, -2, 1))
    a = T.tensor3(dtype=dtype)
    result = lg.function([a], lg.grad(T.linalg.det(a).sum(), a), **backend)(matrices)
    tolerance = 1e-3 if dtype == "float32" else 1e-9
    np.testing.assert_allclose(result, cofactors, tolerance, tolerance, strict=True)


def test_what_a_mask_leaves_out_adds_nothing(backend):
    y, a = T.dvector(), T.dscalar()
    cost = ((a * y) ** 2)[~T.isnan(y)].sum()
    assert lg.function([y, a], lg.grad(cost, a), **backend)([1, np.nan, 2], 0.5) == 5
