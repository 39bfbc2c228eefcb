"""Convolution, pooling, normalisation and draws with Theano's arguments, against SciPy and NumPy."""

import itertools
import math
import pickle

import numpy as np
import pytest
import scipy.signal
import scipy.sparse
from numpy.testing import assert_allclose

rng = np.random.default_rng(0)
IMAGES, FILTERS = rng.normal(size=(2, 2, 7, 6)), rng.normal(size=(3, 2, 3, 3))


def values(theano, outputs, **options):
    return theano.function([], outputs, **options)()


def test_convolutions_flip_their_kernels(theano, T, backend):
    modes = {"valid": "valid", "full": "full", "half": "same"}
    outputs = [T.nnet.conv2d(IMAGES, FILTERS, border_mode=mode, subsample=(2, 1)) for mode in modes]
    outputs.append(T.nnet.conv2d(IMAGES, FILTERS[..., ::-1, ::-1], subsample=(2, 1), filter_flip=False))
    for result, mode in zip(values(theano, outputs, **backend), [*modes.values(), "valid"], strict=True):
        planes = [[sum(map(scipy.signal.convolve2d, x, w, [mode] * 2)) for w in FILTERS] for x in IMAGES]
        assert_allclose(result, np.array(planes)[:, :, ::2], atol=1e-12)


@pytest.mark.parametrize("unshared", [False, True])
def test_the_two_gradients_are_adjoints_of_the_convolution(theano, T, unshared):
    conv, options = T.nnet.abstract_conv, {"border_mode": (1, 0), "subsample": (2, 2), "unshared": unshared}
    filters = rng.normal(size=(3, 4, 2, 2, 3, 3)) if unshared else FILTERS
    top = rng.normal(size=conv.get_conv_output_shape(IMAGES.shape, filters.shape, (1, 0), (2, 2)))
    products = [
        conv.conv2d(IMAGES, filters, **options) * top,
        conv.conv2d_grad_wrt_inputs(top, filters, IMAGES.shape, **options) * IMAGES,
        conv.conv2d_grad_wrt_weights(IMAGES, top, filters.shape, **options) * filters,
    ]
    forward, *adjoints = values(theano, [product.sum() for product in products])
    assert_allclose(adjoints, [forward] * 2)


def pooled(line, size, stride, ignore_border, reduce):
    windows = []
    for start in range(0, len(line), stride):
        if start + size > len(line) and (ignore_border or (windows and start - stride + size >= len(line))):
            break
        windows.append(reduce(line[start : start + size]))
    return windows


def test_pooling_keeps_or_ignores_the_border(theano, T):
    line, x = rng.normal(size=7), T.matrix()
    reducers = {"max": np.max, "sum": np.sum, "average_inc_pad": np.mean, "average_exc_pad": np.mean}
    cases = list(itertools.product([2, 3], [1, 2, 4], [False, True], reducers))
    outputs = [
        T.signal.pool.pool_2d(x, (1, n), ignore, (1, step), mode=mode) for n, step, ignore, mode in cases
    ]
    for result, (*settings, mode) in zip(theano.function([x], outputs)([line]), cases, strict=True):
        assert_allclose(result[0], pooled(line, *settings, reducers[mode]))


def test_patches_go_back_into_their_images(theano, T):
    neighbours, images = T.nnet.neighbours, np.arange(32).reshape(1, 2, 4, 4)
    patches = neighbours.images2neibs(images, (2, 2))
    rows, restored = values(theano, [patches, neighbours.neibs2images(patches, (2, 2), images.shape)])
    assert rows[1].tolist() == [2, 3, 6, 7]
    assert_allclose(restored, images)


def test_batch_normalization(theano, T):
    scale, shift, old = rng.normal(size=(3, 2))
    outputs = T.nnet.bn.batch_normalization_train(IMAGES, scale, shift, "spatial", 1e-3, 0.25, old, old)
    mean, variance = IMAGES.mean((0, 2, 3)), IMAGES.var((0, 2, 3))
    tested = T.nnet.bn.batch_normalization_test(IMAGES, scale, shift, mean, variance, "spatial", 1e-3)
    normal = ((IMAGES.transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + 1e-3) * scale + shift).transpose(
        0, 3, 1, 2
    )
    running = [0.75 * old + 0.25 * new for new in (mean, IMAGES.var((0, 2, 3), ddof=1))]
    expected = [normal, mean, (variance + 1e-3) ** -0.5, *running, normal]
    for result, right in zip(values(theano, [*outputs, tested]), expected, strict=True):
        assert_allclose(result, right)


def test_older_spellings(theano, T):
    x, cube = np.array([[3.0, 1, 2]]), np.zeros((2, 2, 2))
    pairs = [
        (T.stack(x, x), [x, x]),
        (T.flatten(cube, outdim=2), np.zeros((2, 4))),
        (T.nnet.softmax(x[0]), np.exp(x) / np.exp(x).sum()),
        (T.topk(x, -2), [[1, 2]]),
        (T.extra_ops.fill_diagonal(cube, 1).flatten(), [1, 0, 0, 0, 0, 0, 0, 1]),
        (T.extra_ops.Unique(return_counts=True)([2, 1, 2])[1], [1, 2]),
        (T.slinalg.solve_lower_triangular([[2.0, 9], [1, 1]], [2.0, 3]), [1, 2]),
        (T.cov(x, -x), np.cov(x, -x)),
        (T.iround(2.5, "half_away_from_zero"), 3),
    ]
    for result, (_, right) in zip(values(theano, [pair[0] for pair in pairs]), pairs, strict=True):
        assert result.shape == np.shape(right)
        assert_allclose(result, right)


def test_draws_take_theanos_arguments(theano, T):
    stream, mrg = T.shared_randomstreams.RandomStreams(1), theano.sandbox.rng_mrg.MRG_RandomStreams(1)
    count, weights = (20000,), np.array([[0.0, 0.3, 0.7]] * 50)
    draws = [
        stream.normal(count, 3, 2),
        mrg.truncated_normal(count, 3, 2),
        stream.binomial(count, 10, 0.3),
        stream.random_integers(count, 1, 3),
        stream.permutation((4,), 5),
        mrg.multinomial(pvals=weights, n=4),
        mrg.choice(2, replace=False, p=weights),
    ]
    f = theano.function([], draws)
    normal, truncated, binomial, integers, orders, counts, picks = f()
    assert_allclose([normal.mean(), normal.std(), truncated.std(), binomial.mean()], [3, 2, 2, 3], atol=0.06)
    assert set(integers) == {1, 2, 3}
    assert (np.sort(orders) == np.arange(5)).all() and orders.shape == (4, 5)
    assert (counts.sum(1) == 4).all() and not counts[:, 0].any()
    assert (np.sort(picks) == [1, 2]).all()
    assert not np.allclose(f()[0], normal)
    stream.seed()
    assert_allclose(f()[0], normal)


def test_a_window_that_does_not_fit_gives_an_empty_pooling(theano, T, backend):
    x = T.matrix()
    pooled = [T.signal.pool.pool_2d(x, (2, 4), True, mode=mode) for mode in ("max", "sum")]
    f = theano.function([x], [*pooled, T.grad(sum(pooled).sum(), x)], **backend)
    assert [y.tolist() for y in f(np.ones((2, 3)))] == [[[]], [[]], [[0] * 3] * 2]
    assert [y.tolist() for y in f(np.ones((2, 4)))] == [[[1]], [[8]], [[1.125] * 4] * 2]


def test_relu_has_half_a_slope_at_zero(theano, T):
    x = theano.shared(np.array([-1.0, 0, 1]))
    slopes = [T.grad(T.nnet.relu(x, alpha).sum(), x) for alpha in (0, 0.2)]
    assert_allclose(values(theano, slopes, mode="FAST_COMPILE"), [[0, 0.5, 1], [0.2, 0.6, 1]])


def test_values_at_theanos_edges(theano, T):
    axis, x = theano.shared(-1), np.array([[3.0, 1], [0, 2]])
    cases = [
        (T.ceil_intdiv(np.uint8([7, 6]), np.uint8(3)), [3, 2]),
        (T.clip(x, 2, 1), [[1, 2], [2, 1]]),
        (T.sort(x, axis), np.sort(x)),
        (T.join(axis, x, x), np.hstack([x, x])),
        (T.extra_ops.to_one_hot([-1, 0], 2), [[0, 1], [1, 0]]),
        (T.signal.pool.max_pool_2d_same_size([[5.0, 5], [1, 2]], (2, 2)), [[5, 5], [0, 0]]),
        (T.slinalg.Cholesky(on_error="nan")(-x), np.full((2, 2), np.nan)),
        (T.nlinalg.matrix_inverse(x * np.nan), np.full((2, 2), np.nan)),
    ]
    results = values(theano, [y for y, _ in cases], mode="FAST_COMPILE")
    for result, (_, right) in zip(results, cases, strict=True):
        assert_allclose(result, right)


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda T, x: T.slinalg.cholesky(-x), np.linalg.LinAlgError),
        (lambda T, x: T.nlinalg.matrix_inverse(x), np.linalg.LinAlgError),
        (lambda T, x: T.extra_ops.to_one_hot(x[0].astype("int32") * 2, 2), IndexError),
        (lambda T, x: T.nnet.crossentropy_softmax_1hot(x, [0, -1])[0], ValueError),
        (lambda T, x: T.nnet.neighbours.images2neibs(T.tile(x, (1, 1, 2, 2)), (3, 3)), TypeError),
        (lambda T, x: T.split(x, [x.shape[0] + 1, -x.shape[0] // 2], 2)[0], ValueError),
    ],
)
def test_the_errors_that_programs_count_on(theano, T, build, error):
    x = T.matrix()
    with pytest.raises(error):
        theano.function([x], build(T, x))(np.ones((2, 2)))


def test_classes_of_operations(theano, T):
    x, pool = T.matrix(), T.signal.pool.Pool(True, ndim=1)
    assert pickle.loads(pickle.dumps(pool)) == pool != T.signal.pool.Pool(False, ndim=1)
    assert isinstance(pool(x, [2]).owner.op, type(pool)) and T.nnet.softmax(x).owner.op == T.nnet.softmax_op
    assert pickle.loads(pickle.dumps(T.sum))(input=[1, 2]).eval() == 3

    class Layer:
        activation = T.tanh

    assert Layer().activation(x).owner.op == pickle.loads(pickle.dumps(T.tanh)) != T.exp

    class Steeper(T.nlinalg.Det):
        def grad(self, inputs, gradients):
            return gradients

    with pytest.raises(NotImplementedError, match="would not call Steeper.grad"):
        Steeper()


def test_a_type_equals_one_that_knows_more_lengths(T):
    known = T.as_tensor_variable(np.ones(2))
    assert known.type == T.dvector == T.TensorType("float64", [False]) and known.type != T.fvector
    assert known[:1].type != T.dvector and known.type != T.dvector().type


def test_a_scalar_operation_of_the_users(theano, T):
    class Hypot(theano.scalar.BinaryScalarOp):
        def impl(self, a, b):
            return math.hypot(a, b)

        def grad(self, inputs, gradients):
            return [gradients[0] * x / self(*inputs) for x in inputs]

    x = T.vector()
    y = T.Elemwise(Hypot(theano.scalar.upgrade_to_float, name="hypot"))(x, 4)
    assert_allclose(theano.function([x], [y, T.grad(y.sum(), x)])([3, 0]), [[5, 4], [0.6, 0]])


def test_a_slice_as_an_argument(theano, T):
    part, data = T.slicetype(), np.arange(6)
    f = theano.function([part], T.constant(data)[part])
    for key in (slice(1, 3), slice(None, None, -2), slice(-2, None)):
        assert f(key).tolist() == data[key].tolist()


def test_a_random_state_is_seeded_and_restored_as_in_the_tutorial(theano, T):
    draw = T.shared_randomstreams.RandomStreams(1).uniform((3,))
    f = theano.function([], draw, mode="FAST_COMPILE")
    saved, first = draw.rng.get_value(), f()
    draw.rng.set_value(saved)
    assert (f() == first).all()
    saved.seed(7)
    draw.rng.set_value(saved)
    state = theano.shared(np.random.RandomState(7))
    following, again = T.raw_random.uniform(state, (3,))
    g = theano.function([], again, updates={state: following}, mode="FAST_COMPILE")
    assert [f().tolist(), f().tolist()] == [g().tolist(), g().tolist()] and (g() != first).all()


def test_sparse_arguments_results_and_shared_variables(theano, T):
    data, sparse = scipy.sparse.random_array((6, 4), density=0.5, format="csr", rng=rng), theano.sparse
    x, start, w = sparse.csr_matrix("x"), T.lscalar("start"), theano.shared(np.arange(4.0))
    stored = theano.shared(data)
    f = theano.function([x], {"product": sparse.dot(x, w), "both": sparse.hstack([x, 2 * x], "csc")})
    assert_allclose(f(x=data)["product"], data @ np.arange(4))
    assert (
        f(data)["both"].format == "csc"
        and (f(data)["both"] != scipy.sparse.hstack([data, 2 * data])).nnz == 0
    )
    step = theano.function(
        [start],
        T.grad(sparse.structured_dot(x, w).sum(), w),
        givens={x: stored[start : start + 2]},
        updates={stored: -stored},
    )
    assert_allclose(step(3), data[3:5].sum(0))
    assert_allclose(stored.get_value().toarray(), -data.toarray())
    properties = values(theano, sparse.csm_properties(sparse.as_sparse_variable(data).T), mode="FAST_COMPILE")
    assert [part.tolist() for part in properties[:3]] == [
        p.tolist() for p in (data.data, data.indices, data.indptr)
    ]
