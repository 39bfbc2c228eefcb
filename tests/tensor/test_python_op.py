"""`lg.as_op`."""

import pickle

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T


def test_several_outputs_with_a_gradient(backend):
    def gradient(inputs, output_gradients):
        by_row, by_column = output_gradients
        return [(by_row + by_column) * 2 * inputs[0]]

    @lg.as_op(itypes=[T.dmatrix], otypes=[T.drow, T.dcol], grad=gradient)
    def margins(a):
        a **= 2
        return a.sum(0, keepdims=True), a.sum(1, keepdims=True)

    x, data = T.dmatrix(), np.arange(6.0).reshape(2, 3)
    row, column = margins(x)
    first = lg.grad(row.sum(), x)
    function = lg.function([x], [row + column, x + 0, first, lg.grad(first.sum(), x)], **backend)
    wanted = [(data**2).sum(0) + (data**2).sum(1)[:, None], data, 2 * data, np.full((2, 3), 2)]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(function))(data.copy()), wanted)


def test_the_default_result_is_like_the_first_argument(backend):
    x = T.fvector()
    result = lg.function([x], lg.as_op(np.convolve)(x, [1, 2]) + 1, **backend)([1, 10])
    np.testing.assert_array_equal(result, np.float32([2, 13, 21]), strict=True)


def test_broken_promises_are_named(backend):
    x = T.dvector()
    with pytest.raises(TypeError, match=r"sum returned float64 \(\), not the declared float64 \(\?,\)"):
        lg.function([x], lg.as_op(np.sum)(x), **backend)([1.0])
    with pytest.raises(TypeError, match="argument 1 of sin must be float32"):
        lg.as_op(np.sin, [T.fvector])(x)
    with pytest.raises(Exception, match="sin has no derivative"):
        lg.grad(lg.as_op(np.sin)(x).sum(), x)
