"""Coordinates, special functions, images and matrix functions, against NumPy and SciPy."""

from fractions import Fraction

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


def reference(y):
    return lg.function([], y, mode="reference")()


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
    for axis in (0, 1):
        repeated = np.array([[2, 1, 2], [0, 5, 0], [2, 1, 2], [2, 0, 2]])
        yield from zip(T.unique_all(repeated, axis), np.unique(repeated, True, True, True, axis), strict=True)
    for mode in ("wrap", "clip"):
        yield T.choose(ORDER * 2 - 1, x, mode=mode), np.choose(ORDER * 2 - 1, A, mode=mode)
    yield from zip(T.linalg.eig(definite * POSITIVE), np.linalg.eig(definite * POSITIVE), strict=True)
    yield T.linalg.eig([[0, 1], [-1, 0]])[0], [np.nan, np.nan]
    yield T.linalg.lstsq(np.ones((2, 2)), [2, 2], -1)[0], [1, 1]
    spectrum = np.fft.rfftn(A[:, :3])
    yield T.rfft(x[:, :3], 2), np.stack([spectrum.real, spectrum.imag], -1)
    yield T.irfft(T.rfft(x[:, :3], 2), 2, odd=True), A[:, :3]
    edges = np.array([-np.inf, -1, -0.0, 0, 0.3, 7, np.inf, np.nan])
    for exponent in (1.5, -0.5, -1.5):
        with np.errstate(all="ignore"):
            yield lg.shared(edges) ** exponent, np.power(edges, exponent)
    size, stride = lg.shared(np.array([3, 2])), lg.shared(2)
    for pool in (T.max_pool2d, T.mean_pool2d):
        yield pool(IMAGES, size, stride, 1), reference(pool(IMAGES, (3, 2), 2, 1))
    yield (
        T.upsample_linear(POSITIVE, Fraction(3, 2), 0),
        np.interp(range(0, 12, 2), range(1, 12, 3), POSITIVE),
    )
    members = np.append(np.arange(100.0), np.nan)
    yield T.isin([3, 3.5, np.nan, 99], members), np.isin([3, 3.5, np.nan, 99], members)
    yield T.rsqrt(POSITIVE), POSITIVE**-0.5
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
        lambda x: T.linalg.eig(x + np.diag([0, 10, 20, 30]))[0],
        lambda x: T.linalg.eig(x + np.diag([0, 10, 20, 30]))[1] ** 2,
        lambda x: T.rfft(x, 2),
        lambda x: T.rfft(x[:, :3]),
        lambda x: T.irfft(x.reshape(2, 4, 2), 2),
        lambda x: T.irfft(x.reshape(2, 4, 2), odd=True),
        lambda x: T.rsqrt(x * x),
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


def test_a_requirement_raises_its_own_error(backend):
    x = T.dvector()
    roots = T.sqrt(T.require(x, x > 0, "x must be positive"))
    steps = lg.map(lambda item: T.require(item, item < 10, "too large", AssertionError), x)[0]
    f = lg.function([x], [lg.grad(roots.sum(), x), steps], **backend)
    assert [result.tolist() for result in f([4, 1])] == [[0.25, 0.5], [4, 1]]
    with pytest.raises(ValueError, match="x must be positive"):
        f([4, -1])
    with pytest.raises(AssertionError, match="too large"):
        f([4, 11])


def test_a_range_of_floats_has_the_very_values_of_numpy():
    bounds = T.dscalars(3)
    f = lg.function(bounds, T.arange(*bounds))
    assert f(0.2, 5.3, 1.1).tolist() == np.arange(0.2, 5.3, 1.1).tolist()


def test_eval_names_what_it_lacks():
    x, w = T.vector("x"), lg.shared(1.0, "w")
    with pytest.raises(lg.GraphError, match=r"\.eval\(\{x: value\}\)"):
        (x * w).eval()
    with pytest.raises(lg.GraphError, match="set_value"):
        (x * w).eval({x: [1], w: 2})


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
