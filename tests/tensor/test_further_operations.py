"""Coordinates, special functions, images and matrix functions, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.special
from numpy.testing import assert_allclose

import labgraph as lg
import labgraph.tensor as T

rng = np.random.default_rng(0)
A, TALL, POSITIVE = rng.normal(size=(4, 4)), rng.normal(size=(4, 2)), rng.uniform(0.5, 3, 4)
LABELS, ORDER = np.array([3, 1, 3, 0, 1, 3]), np.array([2, 0, 3, 1])
IMAGES, KERNEL = rng.normal(size=(2, 2, 4, 4)), rng.normal(size=(3, 2, 2, 2))


def cases():
    x, definite = lg.shared(A), A @ A.T + np.eye(4)
    yield from zip(T.unravel_index(LABELS, (2, 3), "F"), np.unravel_index(LABELS, (2, 3), "F"), strict=True)
    yield (
        T.ravel_multi_index([LABELS, LABELS], (2, 5), "wrap"),
        np.ravel_multi_index([LABELS, LABELS], (2, 5), "wrap"),
    )
    yield from zip(T.mgrid[0:2, 0:1:0.25], np.mgrid[0:2, 0:1:0.25], strict=True)
    yield from zip(T.unique_all(LABELS), np.unique_all(LABELS), strict=True)
    yield T.permute_row_elements(x, ORDER, inverse=True), A[:, np.argsort(ORDER)]
    yield T.searchsorted(x[0], x[1], sorter=np.argsort(A[0])), np.searchsorted(np.sort(A[0]), A[1])
    yield x[[slice(1, None), 0]], A[1:, 0]
    yield T.nonzero_values(LABELS), LABELS[LABELS > 0]
    yield T.bartlett(6), np.bartlett(6)
    yield T.sum(np.float32([2**24, 1, 1]), acc_dtype="float64"), np.float32(2**24 + 2)
    yield T.j1(x), scipy.special.j1(A)
    yield T.i0(x), scipy.special.i0(A)
    yield T.chi2sf(POSITIVE, 3), scipy.special.chdtrc(3, POSITIVE)
    yield T.linalg.expm(x), scipy.linalg.expm(A)
    yield from zip(T.linalg.lstsq(TALL, x), np.linalg.lstsq(TALL, A), strict=True)
    yield T.linalg.tensorinv(x.reshape(2, 2, 4)), np.linalg.tensorinv(A.reshape(2, 2, 4))
    yield (
        T.linalg.tensorsolve(x.reshape(4, 2, 2), POSITIVE),
        np.linalg.tensorsolve(A.reshape(4, 2, 2), POSITIVE),
    )
    yield T.linalg.generalized_eigvalsh(x, definite), scipy.linalg.eigvalsh(A, definite)
    yield T.upsample_linear(POSITIVE, 3, 0), np.interp(np.arange(12), np.arange(4) * 3 + 1, POSITIVE)
    everywhere = np.broadcast_to(KERNEL[:, None, None], (3, 3, 3, 2, 2, 2))
    yield (
        T.local_conv2d(IMAGES, everywhere),
        [[scipy.signal.correlate(i, w, "valid")[0] for w in KERNEL] for i in IMAGES],
    )
    yield T.nnet.confusion_matrix([0, 2, 2], [2, 2, 0])[0], [[0, 1], [1, 1]]
    members = rng.normal(size=(2, 4, 3))
    tree = scipy.special.softmax(A @ TALL, 1)[..., None] * scipy.special.softmax(
        (A @ members).swapaxes(0, 1), 2
    )
    layers = x, TALL, np.zeros(2), members, np.zeros((2, 3))
    yield T.nnet.hierarchical_softmax(*layers), tree.reshape(4, 6)
    yield T.nnet.hierarchical_softmax(*layers, ORDER), tree.reshape(4, 6)[range(4), ORDER]


def test_values(backend):
    outputs, expected = zip(*cases(), strict=True)
    for number, (result, right) in enumerate(
        zip(lg.function([], outputs, **backend)(), expected, strict=True)
    ):
        assert result.shape == np.shape(right), number
        assert_allclose(result, right, atol=1e-10, err_msg=str(number))


@pytest.mark.parametrize(
    "build",
    [
        T.linalg.expm,
        T.j0,
        T.i1,
        T.upsample_linear,
        lambda x: T.gammainc(2.5, x * x),
        lambda x: T.chi2sf(x * x, 3),
    ],
)
def test_gradients(build):
    lg.verify_grad(build, [A], mode="reference")


@pytest.mark.parametrize("index", [-1, 6])
def test_a_flat_position_out_of_range_is_an_error(index, backend):
    position = T.lvector()
    with pytest.raises(IndexError):
        lg.function([position], T.unravel_index(position, (2, 3)), **backend)([index])


def test_gathering_from_a_constant_or_a_range(backend):
    rows, row = T.lvector(), T.lscalar()
    sources = [T.full(6, 7), T.ones((6, 2)), T.ones(rows.shape[0]), T.arange(6), T.arange(rows.shape[0]) * 2]
    expected = [np.full(6, 7), np.ones((6, 2)), np.ones(6), np.arange(6), np.arange(6) * 2]
    stepped = lg.map(lambda one: [x[one] for x in sources], rows)[0]
    f = lg.function([rows, row], [x[key] for key in (rows, row) for x in sources] + stepped, **backend)
    right = [x[key] for key in (LABELS, 4, LABELS) for x in expected]
    assert [result.tolist() for result in f(LABELS, 4)] == [x.tolist() for x in right]
    assert lg.function([rows], sources[4] @ rows, **backend)(LABELS) == expected[4] @ LABELS
    with pytest.raises(IndexError):
        lg.function([rows], sources[0][rows], **backend)([6])


def test_numpy_reduces_a_list_of_lengths_but_takes_no_other_variable():
    x = T.matrix()
    assert np.prod([x.shape[0], 5, x.shape[1]]).eval({x: TALL}) == 40
    for misuse in (lambda: np.sum([x, x]), lambda: np.array([x.shape[0]])):
        with pytest.raises(TypeError, match="no value for NumPy"):
            misuse()
