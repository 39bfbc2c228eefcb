"""What stays native, what runs in Python, and that both give NumPy's answers."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T

rng = np.random.default_rng(0)


def test_a_moving_window_stays_native_with_its_gradient(backend):
    x, starts, width = T.dmatrix(), T.ivector(), T.lscalar()
    sums, _ = lg.scan(
        lambda start: (x[2 * start + 1 : 2 * start + 1 + width] ** 2).sum(axis=0), sequences=starts
    )
    f = lg.function([x, starts, width], [sums, lg.grad(sums.sum(), x)], **backend)
    data = rng.normal(size=(12, 5))
    # The last two lists have windows that are clipped at the end, and that count from it.
    for chosen, size in [([0, 3, 1, 1], 3), ([2], 0), ([0, 5], 4), ([-3, -1], 2)]:
        windows = [slice(2 * start + 1, 2 * start + 1 + size) for start in chosen]
        gradient = np.zeros_like(data)
        for window in windows:
            gradient[window] += 2 * data[window]
        got = f(data, chosen, size)
        np.testing.assert_allclose(got[0], [(data[window] ** 2).sum(axis=0) for window in windows])
        np.testing.assert_allclose(got[1], gradient)
    assert not f.lower(data, [0, 3], 3, device="cpu").host_nodes


def test_a_growing_slice_runs_as_a_host_loop_and_says_so():
    x = T.dvector()
    sums, _ = lg.scan(lambda t: x[: t + 1].sum(), sequences=T.arange(x.shape[0]))
    f = lg.function([x], sums, device="cpu")
    data = rng.normal(size=40)
    np.testing.assert_allclose(f(data), data.cumsum())
    assert [node.op.label for node in f.lower(data).host_nodes] == [sums.owner.op.label]
    assert f.compilations <= 3


def halvings(start, most):
    return lg.scan(lambda v: (v / 2, lg.until(v.max() < 2)), outputs_info=start, n_steps=most)[0]


def test_until_needs_no_memory_for_its_last_state_and_count():
    start, most = T.dvector(), T.lscalar()
    values = halvings(start, most)
    f = lg.function([start, most], [values[-1], values.shape[0]], device="cpu")
    last, count = f([64.0, 8.0], 2**60)
    assert (last.tolist(), count) == ([0.5, 0.0625], 7)
    assert not f.lower([64.0, 8.0], 2**60).host_nodes
    with pytest.raises(IndexError):
        f([64.0, 8.0], 0)


def test_until_keeps_its_rows_whatever_the_limit():
    start = T.dvector()
    f = lg.function([start], halvings(start, 2**50), device="cpu")
    assert f([8.0]).tolist() == [[4], [2], [1], [0.5]]


def test_large_factorisations_are_library_calls_and_small_ones_inline():
    a, b = T.dmatrix(), T.dvector()
    f = lg.function([a, b], T.linalg.solve(a, b) * 2, device="cpu")
    for size, calls in [(5, 0), (150, 1), (7, 0)]:
        matrix, vector = rng.normal(size=(size, size)), rng.normal(size=size)
        np.testing.assert_allclose(f(matrix, vector), 2 * np.linalg.solve(matrix, vector), rtol=1e-7)
        assert len(f.lower(matrix, vector).library_nodes) == calls


def test_python_behind_a_branch_not_taken_never_runs():
    calls = []

    @lg.as_op([T.dvector], [T.dvector])
    def noted(values):
        calls.append(values.tolist())
        return values + 1

    x, flag = T.dvector(), T.lscalar()
    f = lg.function([x, flag], lg.ifelse(flag > 0, noted(x * 2), x * 2 - 1) * 10, device="cpu")
    assert f([1.0], 0).tolist() == [10]
    assert not calls
    assert f([1.0], 1).tolist() == [30]
    assert calls == [[2.0]]


def test_an_index_that_no_step_reads_is_no_error(backend):
    table, index, steps = T.dvector(), T.lscalar(), T.lscalar()
    totals, _ = lg.scan(lambda total: total + table[index], outputs_info=np.float64(0), n_steps=steps)
    f = lg.function([table, index, steps], totals, **backend)
    assert f([1.0, 2], 9, 0).shape == (0,)
    assert f([1.0, 2], -1, 2).tolist() == [2, 4]
    for wild in (2, -3, 2**62, -(2**63)):
        with pytest.raises(IndexError):
            f([1.0, 2], wild, 1)


def test_a_plan_larger_than_memory_is_refused():
    x, n = T.dvector(), T.lscalar()
    states, _ = lg.scan(lambda h: h * 0.5 + 1, outputs_info=x, n_steps=n)
    f = lg.function([x, n], states, device="cpu")
    for steps in (2**36, 2**62):
        with pytest.raises(MemoryError, match="GiB"):
            f(np.ones(1000), steps)
    assert f([0.0], 2).tolist() == [[1], [1.5]]


def test_one_loop_that_two_branches_need(backend):
    x, flag = T.dvector(), T.lscalar()
    states, _ = lg.scan(lambda h: h * 2, outputs_info=T.sin(x), n_steps=3)
    outputs = [lg.ifelse(flag > 0, states[-1], x), lg.ifelse(flag > 1, states.sum(axis=0), -x)]
    f = lg.function([x, flag], outputs, **backend)
    np.testing.assert_allclose(f([1.0], 1), [[8 * np.sin(1)], [-1]])
    np.testing.assert_allclose(f([1.0], 2), [[8 * np.sin(1)], [14 * np.sin(1)]])


def test_a_column_that_meets_a_vector_warns_after_a_trial_on_one_sample():
    column, vector = T.dmatrix(), T.dvector()
    f = lg.function([column, vector], ((column - vector) ** 2).mean(), device="cpu")
    assert f(np.ones((1, 1)), np.zeros(1)) == 1
    with pytest.warns(lg.GraphWarning, match=r"\(4, 1\)"):
        f(np.ones((4, 1)), np.zeros(4))


def test_a_host_loop_runs_forward_once_for_its_value_and_its_gradient():
    x, data = T.dvector(), np.arange(1.0, 6)
    states, _ = lg.scan(lambda t, h: T.sin(h + x[: t + 1].sum()), sequences=T.arange(5), outputs_info=x[0])
    outputs = [states, lg.grad(states.sum(), x)]
    f = lg.function([x], outputs, device="cpu")
    assert [node.op.reverse for node in f.lower(data).host_nodes] == [False, True]
    np.testing.assert_allclose(f(data), lg.function([x], outputs, mode="reference")(data))
