"""Sorts, searches and factorisations inside a step stay native, and agree with NumPy."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.compile.program import Loop, walk

rng = np.random.default_rng(0)
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42, 1.0, 1.0, -1.0]


def mapped(step, arrays, **options):
    """The step's results on each row of the arrays, and whether the loop was native."""
    inputs = [T.tensor(dtype=array.dtype, shape=[None] * array.ndim) for array in arrays]
    function = lg.function(inputs, lg.map(step, inputs)[0], **options)
    return function(*arrays), options.get("mode") or not function.lower(*arrays).host_nodes


def assert_all_close(results, expected, tolerance=0):
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)


@pytest.mark.parametrize(
    "data",
    [
        rng.choice(SPECIAL, (3, 5, 19)).astype("float32"),
        pytest.param(rng.choice(SPECIAL, (9, 1, 40)), marks=pytest.mark.full),
        pytest.param(rng.choice([-(2**63), -1, 0, 2**63 - 1], (2, 3, 9)), marks=pytest.mark.full),
        pytest.param(rng.integers(256, size=(2, 17, 2), dtype="uint8"), marks=pytest.mark.full),
        pytest.param(rng.random((2, 4, 9)) < 0.5, marks=pytest.mark.full),
        pytest.param(np.ones((2, 3, 0)), marks=pytest.mark.full),
    ],
    ids=lambda data: f"{data.dtype}{data.shape}",
)
def test_sorts_are_stable_and_put_nan_last(data, backend):
    def step(x):
        searches = [T.searchsorted(T.sort(x[0]), x, side) for side in ("left", "right")]
        return [T.sort(x), T.argsort(x), T.argsort(x, 0), *searches]

    results, is_native = mapped(step, [data], **backend)
    searches = [[np.searchsorted(np.sort(x[0]), x, side) for x in data] for side in ("left", "right")]
    orders = [np.argsort(data, axis, kind="stable") for axis in (2, 1)]
    assert_all_close(results, [np.sort(data), *orders, *map(np.array, searches)])
    assert is_native


def test_a_long_sort_leaves_the_loop_to_python():
    data = rng.normal(size=(3, 700))
    result, is_native = mapped(T.sort, [data], device="cpu")
    assert (result == np.sort(data)).all() and not is_native


@pytest.mark.parametrize(
    "shape", [(5, 3), *(pytest.param(shape, marks=pytest.mark.full) for shape in [(2, 4), (1, 1), (9, 9)])]
)
def test_qr_has_the_signs_of_lapack(shape, backend):
    data = rng.normal(size=(2, 3, *shape)) * [[[[1e-200]], [[1]], [[1e200]]]]
    data[1] = np.triu(data[1])
    (q, r, whole), is_native = mapped(
        lambda a: [*T.linalg.qr(a), T.linalg.qr(a, "complete")[0]], [data], **backend
    )
    sizes = abs(data).max((2, 3), keepdims=True)
    expected = np.linalg.qr(data)
    assert_all_close([q, r / sizes], [expected.Q, expected.R / sizes], 1e-12)
    assert_all_close([whole], [np.linalg.qr(data, "complete").Q], 1e-12)
    assert is_native


@pytest.mark.parametrize("size", [4, *(pytest.param(size, marks=pytest.mark.full) for size in (1, 2, 11))])
def test_solves_pivot_and_give_nan_where_they_fail(size, backend):
    a, b = rng.normal(size=(5, size, size)), rng.normal(size=(5, size, 3))
    a[0], a[1, :, 0], a[2, -1, 0] = np.eye(size)[rng.permutation(size)], 0, np.nan

    def step(a, b):
        return [
            T.linalg.solve(a, b),
            T.linalg.solve(a.T, b),
            *T.linalg.slogdet(a),
            T.linalg.cholesky(a @ a.T),
        ]

    results, is_native = mapped(step, [a[[0, 3, 4]], b[:3]], **backend)
    good = a[[0, 3, 4]]
    solutions = [np.linalg.solve(matrices, b[:3]) for matrices in (good, good.mT)]
    assert_all_close(
        results, [*solutions, *np.linalg.slogdet(good), np.linalg.cholesky(good @ good.mT)], 1e-9
    )
    (solved, _, signs, logarithms, _), _ = mapped(step, [a[1:3], b[1:3]], **backend)
    assert np.isnan(solved).all() and is_native
    assert_all_close([signs, logarithms], [np.array([0, np.nan]), np.array([-np.inf, np.nan])])


def test_a_solve_its_gradient_and_a_determinant_share_one_elimination():
    a, b = T.dmatrix(), T.dvector()
    cost = T.linalg.solve(a, b).sum() + T.linalg.slogdet(a)[1]
    (program,) = (
        lg.function([a, b], [cost, lg.grad(cost, b)], device="cpu").lower(np.eye(9), np.ones(9)).programs
    )
    substitutions = 4
    assert sum(isinstance(statement, Loop) for statement in walk(program.body)) == 1 + substitutions


def test_a_large_solve_outside_a_loop_leaves_the_small_ones_inside_it():
    small, large = T.dtensor3(), T.dmatrix()
    function = lg.function(
        [small, large], [lg.map(T.linalg.inv, small)[0], T.linalg.inv(large)], device="cpu"
    )
    arguments = rng.normal(size=(4, 3, 3)), rng.normal(size=(60, 60))
    assert_all_close(function(*arguments), map(np.linalg.inv, arguments), 1e-8)
    lowered = function.lower(*arguments)
    assert (len(lowered.library_nodes), lowered.host_nodes) == (1, [])


def test_a_step_with_a_cumulative_sum_runs_forward_once():
    x = T.dmatrix()
    states, _ = lg.scan(lambda row, h: T.tanh(row + T.cumsum(h)), sequences=x, outputs_info=x[0])
    outputs = [states, lg.grad(states.sum(), x)]
    (program,) = lg.function([x], outputs, device="cpu").lower(np.ones((50, 20))).programs
    assert sum(isinstance(statement, Loop) for statement in program.body) == 2
