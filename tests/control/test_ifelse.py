"""The lazy conditional, and its lazy gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import labgraph as lg
import labgraph.tensor as T
from tests.support.differences import assert_cost_and_gradients


def test_branches_may_differ_in_shape_and_dtype(backend):
    flag, x, n = T.iscalar(), T.fvector(), T.lscalar()
    f = lg.function([flag, x, n], lg.ifelse(flag, [x, n], [x[:1] * 2, x[0]]), **backend)
    for value, expected in [(5, ([3, 4], 7)), (0, ([6], 3))]:
        for result, wanted in zip(f(value, [3, 4], 7), expected, strict=True):
            assert result.dtype == "float32"
            assert_array_equal(result, wanted)


def test_the_other_branch_is_not_computed_in_value_or_gradient(backend):
    x, i = T.dvector(), T.lscalar()
    y = lg.ifelse(i < x.shape[0], T.exp(x[i]) * x.sum(), T.sqrt(x[0]))
    f = lg.function([x, i], [y, lg.grad(y, x)], **backend)
    value, gradient = f([4.0, 1], 9)
    assert_allclose([value, *gradient], [2, 0.25, 0])
    value, gradient = f([-4.0, 0], 1)
    assert_allclose([value, *gradient], [-4, 1, -3])


def test_a_python_operation_in_the_other_branch_is_never_called(backend):
    calls = []

    @lg.as_op(grad=lambda inputs, gradients: [gradients[0] * inputs[0]])
    def recorded(value):
        calls.append(value)
        return value

    x = T.dscalar()
    y = lg.ifelse(x > 0, T.sin(recorded(x)), 3 * x)
    f = lg.function([x], [y, lg.grad(y, x)], **backend)
    assert f(-1.0) == [-3, 3]
    assert calls == []
    assert_allclose(f(2.0), [np.sin(2), 2 * np.cos(2)])
    assert set(map(float, calls)) == {2}


def test_shapes_need_not_fit_in_the_branch_that_is_not_taken(backend):
    a, b = T.dvector(), T.dvector()
    y = lg.ifelse(T.eq(a.shape[0], b.shape[0]), a @ b, a.sum())
    f = lg.function([a, b], y, **backend)
    assert f([1.0, 2], [1.0, 1, 1]) == 3
    assert f([1.0, 2], [3.0, 1]) == 5


def test_nested_branches_in_a_scan(backend):
    def choose(library, branch, v, s, w):
        shared = library.sin(s * w)
        inner = lambda: branch(v > 1, lambda: library.log(v - 1) * shared, lambda: s * w)  # noqa: E731
        return shared + branch(v > 0, inner, lambda: library.sqrt(-v) + shared**2)

    def symbolic(x, w):
        branch = lambda condition, then, otherwise: lg.ifelse(condition, then(), otherwise())  # noqa: E731
        return lg.scan(lambda v, s: choose(T, branch, v, s, w), x, np.float64(0.4))[0].sum()

    def numeric(x, w, s=0.4):
        branch = lambda condition, then, otherwise: then() if condition else otherwise()  # noqa: E731
        return sum(s := choose(np, branch, v, s, w) for v in x)

    assert_cost_and_gradients(symbolic, numeric, [np.array([2.5, -1, 0.5, 3, -0.2]), 0.8], backend)


def test_work_that_several_conditionals_share_stays_lazy(backend):
    x, i = T.dvector(), T.lscalar()
    picked = T.sqrt(x[i] * (x @ x))
    y = lg.ifelse(i < 2, picked, x[0]) + lg.ifelse(i < 1, picked**3, x[0] ** 2)
    first = lg.grad(y, x)
    f = lg.function([x, i], [first, lg.grad(first[0], x)], **backend)
    assert_array_equal(f([3.0, np.nan], 9), [[7, 0], [2, 0]])
    assert_allclose(f([1.0, 0], 0), [[6, 0], [16.5, 0]])


def test_many_conditionals_around_one_value(backend):
    def cost(library, branch, x):
        shared = library.sin(x) * x
        return sum(branch(x[k] > 0, branch(x[k - 1] > 0, shared[k], shared @ x), x[k] ** 2) for k in range(7))

    values = [np.array([1.0, 2, -1, 3, -2, -1, 0.5])]
    assert_cost_and_gradients(
        lambda x: cost(T, lg.ifelse, x), lambda x: cost(np, np.where, x), values, backend
    )


def test_second_derivative(backend):
    x = T.dscalar()
    y = lg.ifelse(x > 0, T.sqrt(x), x**3)
    f = lg.function([x], lg.grad(lg.grad(y, x), x), **backend)
    assert_allclose([f(4.0), f(-2.0)], [-1 / 32, -12])


def test_a_long_chain_of_branches_needs_no_recursion():
    x = y = T.dscalar()
    for _ in range(1500):
        y = lg.ifelse(x > 0, y * 1.001, 0.0)
    assert_allclose(lg.function([x], lg.grad(y, x), mode="reference")(1.0), 1.001**1500)


def test_misuse():
    x = T.dvector()
    with pytest.raises(lg.GraphError, match=r"(?s)must be a scalar.*T\.switch"):
        lg.ifelse(x > 0, x, -x)
    with pytest.raises(lg.GraphError, match="differ in rank"):
        lg.ifelse(x[0] > 0, x, 0.0)
    with pytest.raises(lg.GraphError, match="have 2 and 1 values"):
        lg.ifelse(x[0] > 0, [x, x], [x])
