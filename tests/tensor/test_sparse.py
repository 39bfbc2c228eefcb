"""Sparse matrices, against their dense values."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import labgraph as lg
import labgraph.tensor as T
from labgraph.tensor import sparse

rng = np.random.default_rng(0)
A, B = (scipy.sparse.random_array((5, 4), density=0.4, rng=rng) for _ in range(2))
W = rng.normal(size=(4, 3))


def test_values_and_gradients(backend):
    x, other, w = sparse.matrix("x"), sparse.constant(B), lg.shared(W)
    a, b = A.toarray(), B.toarray()
    cost = T.square(x @ w).sum()
    for_data, for_w = lg.grad(cost, [x.data, w])
    cases = [
        (x @ w, a @ W),
        (x @ w[:, 0], a @ W[:, 0]),
        (W.T @ x.T, W.T @ a.T),
        (x.sum(0), a.sum(0)),
        (x.sum(-1), a.sum(1)),
        ((x + other).with_data((x + other).data ** 2).toarray(), (a + b) ** 2),
        ((x * other).toarray(), a * b),
        (x.slice_rows(-4, 3).toarray(), a[-4:3]),
        (x.take_rows([3, -1, 3, 0]).toarray(), a[[3, -1, 3, 0]]),
        (sparse.hstack([x, other]).toarray(), np.hstack([a, b])),
        (sparse.vstack([x, sparse.from_dense(b)]).toarray(), np.vstack([a, b])),
        (for_w, 2 * a.T @ a @ W),
        (x.with_data(for_data).toarray(), 2 * a @ W @ W.T * (a != 0)),
    ]
    results = lg.function(x.parts, [y for y, _ in cases], **backend)(*sparse.arrays_of(A))
    for number, (result, (_, right)) in enumerate(zip(results, cases, strict=True)):
        assert_allclose(result, right, atol=1e-12, err_msg=str(number), strict=True)


def test_a_product_never_makes_the_dense_matrix():
    x, v, order = sparse.matrix(), T.dvector(), 10**6
    f = lg.function([*x.parts, v], x @ v)
    assert (f(*sparse.arrays_of(scipy.sparse.eye_array(order)), np.arange(order)) == np.arange(order)).all()
    assert f(*sparse.arrays_of(scipy.sparse.csr_array((2, 3))), [1, 2, 3]).tolist() == [0, 0]
    with pytest.raises(ValueError, match="should have shape"):
        f(*sparse.arrays_of(A), np.ones(5))


def test_shapes_and_positions_are_checked():
    wide, tall = sparse.constant(A.T), sparse.constant(A)
    with pytest.raises(ValueError, match="different shapes"):
        wide + tall
    with pytest.raises(ValueError, match="outside"):
        lg.function([], sparse.from_coordinates([1.0], [0], [4], (5, 4)).data, mode="reference")()


def test_a_product_of_chosen_blocks():
    weights, x = rng.normal(size=(3, 4, 2, 5)), rng.normal(size=(1, 2, 2))
    result = lg.function([], sparse.block_dot(weights, x, [[2, 0]], [[1]]), mode="reference")()
    assert_allclose(result[0, 0], x[0, 0] @ weights[2, 1] + x[0, 1] @ weights[0, 1])
