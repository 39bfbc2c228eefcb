"""The drivers: grad, jvp, jacobian, hessian, and derivatives of the user's choosing."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import labgraph as lg
import labgraph.tensor as T
from labgraph.graph.source import source_of
from tests.support.differences import differences, inputs_for

rng = np.random.default_rng(2)


def test_an_axis_that_is_one_only_at_run_time_is_summed(backend):
    def cost(library, a, b, c):
        return (library.sin(a * b + c) * a + (a @ c.T).sum()).sum()

    inputs = [T.dmatrix(), T.dmatrix(), T.dmatrix()]
    f = lg.function(inputs, lg.grad(cost(T, *inputs), inputs), **backend)
    for shapes in ([(1, 3), (2, 1), (2, 3)], [(2, 3), (2, 3), (1, 3)], [(1, 1), (0, 3), (1, 1)]):
        values = [rng.normal(size=shape) for shape in shapes]
        for result, expected in zip(f(*values), differences(lambda *v: cost(np, *v), values), strict=True):
            assert result.shape == expected.shape
            assert_allclose(result, expected, atol=1e-6)


def test_provably_equal_shapes_need_no_sum():
    x = T.dmatrix()
    assert "sum_to_shape" not in lg.dprint(lg.grad((x * T.sigmoid(x) + 2 * x).sum(), x), file="str")


def test_each_gradient_has_the_dtype_of_its_variable(backend):
    single, double = T.fvector(), T.dvector()
    f = lg.function([single, double], lg.grad((single * double).mean(), [single, double]), **backend)
    assert [g.dtype for g in f([1, 2], [3, 4])] == ["float32", "float64"]


def test_the_result_has_the_form_of_wrt():
    a, b = T.dscalar(), T.dscalar()
    assert isinstance(lg.grad(a * b, (a, b)), tuple)
    assert lg.grad(a * b, {"first": a})["first"].eval({a: 1.0, b: 5.0}) == 5


def test_disconnected_variables():
    x, unused = T.dvector(), T.dmatrix()
    with pytest.raises(lg.GraphError, match="the cost does not use unused"):
        lg.grad(x.sum(), [x, unused])
    with pytest.warns(lg.GraphWarning, match="unused"):
        lg.grad(x.sum(), unused, disconnected_inputs="warn")
    zeros = lg.grad(x.sum(), unused, disconnected_inputs="ignore")
    assert_array_equal(zeros.eval({unused: np.ones((2, 1))}), np.zeros((2, 1)))
    assert_array_equal(lg.grad((x > 0).sum() * 1.0 + x.shape[0], x).eval({x: [1.0, 2]}), [0, 0])


def test_misuse():
    x, tokens = T.dvector(), T.lvector()
    with pytest.raises(lg.GraphError, match=r"(?s)must be a scalar.*lg\.jacobian"):
        lg.grad(x, x)
    with pytest.raises(lg.GraphError, match="tokens is int64, so it has no gradient"):
        lg.grad((x * tokens).sum(), tokens)
    with pytest.raises(lg.GraphError, match="wrt must hold variables, not ndarray"):
        lg.grad(x.sum(), np.ones(2))
    with pytest.raises(lg.GraphError, match="has no derivative") as caught:
        lg.grad(lg.as_op(np.cumsum)(x).sum(), x)
    assert caught.value.diagnostics[0].source.expression == "lg.as_op(np.cumsum)(x)"


def test_known_grads_and_consider_constant(backend):
    x, g = T.dvector(), T.dvector()
    y = T.exp(x)
    z = y * x
    outputs = [
        lg.grad(None, x, known_grads={z: g}),
        lg.grad(x.sum(), x, known_grads={y: 2.0}),
        *lg.grad(z.sum(), [x, y], consider_constant=[y]),
    ]
    v, w = np.array([0.5, -1]), np.array([2.0, 3])
    expected = [w * np.exp(v) * (1 + v), 1 + 2 * np.exp(v), np.exp(v), v]
    assert_allclose(lg.function([x, g], outputs, **backend)(v, w), expected)


def test_an_intermediate_stays_connected_and_the_leaves_stay_stable(backend):
    z = T.dvector()
    p = T.softmax(z)
    by_p, by_z = lg.grad(-T.log(p)[0], [p, z])
    f = lg.function([z], [by_p, by_z, lg.grad(by_p[0], p)], **backend)
    assert_allclose(f([0.0, 0]), [[-2, 0], [-0.5, 0.5], [4, 0]])
    assert_allclose(f([-900.0, 900])[1], [-1, 1])


def test_a_discarded_branch_adds_zero_to_second_order(backend):
    x, w = T.dvector(), T.dscalar()
    y = T.switch(x > 0, T.log(x * w) * T.sqrt(x * w), w**3)
    first = lg.grad(y.sum(), w)
    outputs = [first, lg.grad(first, w), lg.jvp(y, w, 1.0).sum()]
    assert_allclose(lg.function([x, w], outputs, **backend)([1.0, 0, -1, np.nan], 1.0), [10, 18, 10])


def test_a_gradient_carries_the_forward_expressions_source():
    x = T.dvector()
    origin = lg.grad(T.tanh(x).sum(), x).origin
    assert (origin.phase, source_of(origin).expression) == ("backward", "T.tanh(x)")


def test_jvp_jacobian_and_hessian(backend):
    def function(library, a, b):
        return library.tanh(a @ b) * b.sum()

    values, tangents = ([rng.normal(size=shape) for shape in [(2, 3), (3,)]] for _ in range(2))
    a, b = inputs = inputs_for(values)
    y = function(T, a, b)
    outputs = [lg.jvp(y, inputs, tangents), *lg.jacobian(y, inputs), lg.hessian((y**2).sum(), a)]
    tangent, by_a, by_b, hessian = lg.function(inputs, outputs, **backend)(*values)
    expected = differences(lambda *v: function(np, *v), values)
    assert_allclose(by_a, expected[0], atol=1e-7)
    assert_allclose(by_b, expected[1], atol=1e-7)
    assert_allclose(tangent, np.tensordot(expected[0], tangents[0]) + expected[1] @ tangents[1], atol=1e-7)

    def slope(a):
        return differences(lambda a: (function(np, a, values[1]) ** 2).sum(), [a], 1e-4)[0]

    assert_allclose(hessian, differences(slope, values[:1], 1e-4)[0], atol=1e-4)


def test_derivatives_of_jvp_and_jacobian(backend):
    x = T.dvector()
    outputs = [lg.grad(lg.jvp(x**3, x, x).sum(), x), lg.grad(lg.jacobian(x**3, x).sum(), x)]
    outputs.append(lg.jvp(lg.grad((x**3).sum(), x), x, T.ones_like(x)))
    assert_allclose(lg.function([x], outputs, **backend)([1.0, 2]), [[9, 36], [6, 12], [6, 12]])


def test_an_infinite_entry_of_a_jacobian_spoils_no_other(backend):
    x = T.dvector()
    f = lg.function([x], lg.jacobian(T.sqrt(x), x), **backend)
    assert_array_equal(f([0.0, 4]), [[np.inf, 0], [0, 0.25]])
    assert f([]).shape == (0, 0)


def test_custom_gradients(backend):
    x, weight = T.dvector(), T.dscalar()

    @lg.custom_gradient
    def scaled_exp(x):
        y = T.exp(x) * weight
        return y, lambda g: 2 * g * y

    straight_through = lg.custom_gradient(T.round, lambda inputs, gradients: gradients)
    pair = lg.custom_gradient(lambda a, b: (a + b, a * b), lambda inputs, gradients: [gradients[1], None])
    by_x, by_weight = lg.grad(scaled_exp(x).sum(), [x, weight])
    outputs = [by_x, lg.grad(by_x.sum(), x), lg.grad((straight_through(x) ** 2).sum(), x)]
    outputs += [lg.grad((3 * pair(x, x * x)[1]).sum(), x), by_weight]
    inputs, outputs = pickle.loads(pickle.dumps(([x, weight], outputs)))
    v = np.array([0.4, 1.7])
    *vectors, scalar = lg.function(inputs, outputs, **backend)(v, 3.0)
    assert_allclose(vectors, [6 * np.exp(v), 12 * np.exp(v), [0, 4], [3, 3]])
    assert_allclose(scalar, np.exp(v).sum())


def test_depth_is_no_limit():
    x = y = T.dscalar()
    for _ in range(3000):
        y = y * 1.0001
    assert_allclose(lg.function([x], lg.grad(y, x), mode="reference")(2.0), 1.0001**3000)
