"""Every form of scan, against NumPy loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import labgraph as lg
import labgraph.tensor as T

rng = np.random.default_rng(5)


def test_sequences_states_plain_outputs_and_closures(backend):
    x, h0, scale = T.dtensor3(), T.dmatrix(), T.dscalar()
    weights = rng.normal(size=(3, 3))
    W = lg.shared(weights)

    def step(x_t, h, total, scale):
        h = T.tanh(x_t + h @ W)
        return h.sum(axis=1), h, total + scale * h.mean()

    outputs, updates = lg.scan(step, x, [None, h0, np.float64(1)], scale)
    assert updates == {}
    xs, h, total, rows = rng.normal(size=(4, 2, 3)), np.ones((2, 3)), 1.0, []
    for x_t in xs:
        h = np.tanh(x_t + h @ weights)
        total += 0.3 * h.mean()
        rows.append((h.sum(axis=1), h, total))
    results = lg.function([x, h0, scale], outputs, **backend)(xs, np.ones((2, 3)), 0.3)
    for result, expected in zip(results, zip(*rows, strict=True), strict=True):
        assert_allclose(result, expected)


def test_sequence_taps_read_a_window(backend):
    x, data = T.dvector(), rng.normal(size=7)
    taps = [[-3, -1], [2, 1], [-1, 0, 2], [0], [-9]]
    outputs = [lg.map(lambda *rows: T.stack(rows), {"input": x, "taps": each})[0] for each in taps]
    for each, result in zip(taps, lg.function([x], outputs, **backend)(data), strict=True):
        times = range(-min(*each, 0), 7 - max(*each, 0))
        assert_allclose(result, np.reshape([[data[t + tap] for tap in each] for t in times], (-1, len(each))))


@pytest.mark.parametrize("taps", [[-2, -1], [-1, -3], [-2], [-12, -1]])
def test_state_taps(taps, backend):
    start, depth = T.dmatrix(), -min(taps)
    step = lambda *past: 0.9 * past[0] - 0.4 * past[-1] + 1  # noqa: E731
    ys, _ = lg.scan(step, outputs_info={"initial": start, "taps": taps}, n_steps=15)
    history = list(rng.normal(size=(depth, 2)))
    result = lg.function([start], ys, **backend)(history)
    for _ in range(15):
        history.append(step(*(history[tap] for tap in taps)))
    assert_allclose(result, history[depth:])


def test_directions_and_n_steps(backend):
    x, n = T.dvector(), T.iscalar()
    options = [{}, {"go_backwards": True}, {"reverse": True}]
    outputs = [
        lg.scan(lambda v, s: s + v, x, 0.0, n_steps=count, **each)[0]
        for count in (None, n)
        for each in options
    ]
    data = rng.normal(size=6)
    expected = [data.cumsum(), data[::-1].cumsum(), data[::-1].cumsum()[::-1]]
    expected += [data[:4].cumsum(), data[::-1][:4].cumsum(), data[:4][::-1].cumsum()[::-1]]
    for result, wanted in zip(lg.function([x, n], outputs, **backend)(data, 4), expected, strict=True):
        assert_allclose(result, wanted)


def test_taps_keep_their_meaning_backwards(backend):
    x = T.dvector()
    steps, _ = lg.map(lambda before, now: now - before, {"input": x, "taps": [-1, 0]}, go_backwards=True)
    assert_allclose(lg.function([x], steps, **backend)([1.0, 3, 8, 20]), [12, 5, 2])


def test_until_keeps_the_step_that_meets_it(backend):
    x, limit = T.dvector(), T.dscalar()

    def step(v, total):
        return total + v, lg.until(total + v >= limit)

    outputs = [lg.scan(step, x, 0.0, reverse=reverse)[0] for reverse in (False, True)]
    f = lg.function([x, limit], [*outputs, lg.reduce(step, x, 0.0)[0]], **backend)
    for bound, expected in [(3, ([1, 3], [4], 3)), (6.5, ([1, 3, 6, 10], [7, 4], 10))]:
        for result, wanted in zip(f([1.0, 2, 3, 4], bound), expected, strict=True):
            assert_array_equal(result, wanted)
    assert_array_equal(f([1.0, 2], 99)[0], [1, 3])


def test_until_needs_no_memory_for_steps_that_never_run(backend):
    x, stream = T.dscalar(), T.RandomStreams(0)
    ys, _ = lg.scan(
        lambda y: (y * x + 0 * stream.normal(), lg.until(y > 100)), outputs_info=1.0, n_steps=10**15
    )
    value, gradient = lg.function([x], [ys[-1], lg.grad(ys[-1], x)], **backend)(3.0)
    assert (value, gradient) == (3**6, 6 * 3**5)


def test_a_stopped_loop_with_no_steps_has_no_last_state(backend):
    h0, n = T.dvector(), T.lscalar()
    hs, _ = lg.scan(lambda h: (h * 2, lg.until(h[0] > 3)), outputs_info=h0, n_steps=n)
    f = lg.function([h0, n], [hs[-1], hs[-1, 1]], **backend)
    last, element = f([1.0, 5], 100)
    assert [*last, element] == [8, 40, 40]
    with pytest.raises(IndexError):
        f([1.0, 5], 0)


def test_zero_steps(backend):
    x, h0 = T.dtensor3(), T.dmatrix()
    W = lg.shared(np.ones((3, 5)))
    (hs, ys), _ = lg.scan(lambda x_t, h: (h + x_t, h @ W), x, [h0, None])
    last, _ = lg.reduce(lambda x_t, h: h + x_t, x, h0)
    outputs = [hs, ys, last, *lg.grad(ys.sum() + last.sum(), [x, h0, W])]
    results = lg.function([x, h0], outputs, **backend)(np.ones((0, 2, 3)), np.full((2, 3), 7.0))
    expected = [np.zeros((0, 2, 3)), np.zeros((0, 2, 5)), np.full((2, 3), 7), np.zeros((0, 2, 3))]
    for result, wanted in zip(results, [*expected, np.ones((2, 3)), np.zeros((3, 5))], strict=True):
        assert result.shape == wanted.shape
        assert_array_equal(result, wanted)
    with pytest.raises(IndexError):
        lg.function([x, h0], hs[-1], **backend)(np.ones((0, 2, 3)), np.ones((2, 3)))


@pytest.mark.parametrize(
    ("initial", "data", "step", "dtype"),
    [
        (0, "float32", lambda v, s: s + v, "float32"),
        (0.0, "float32", lambda v, s: s + v, "float32"),
        (0.1, "float64", lambda v, s: s + v, "float64"),
        (0, "int32", lambda v, s: s + v, "int32"),
        (0, "int8", lambda v, s: s + (v > 0), "int64"),
        (1000, "int8", lambda v, s: s + v, "int64"),
        (0, "int32", lambda v, s: s + v / 2, "float64"),
        (0.5, "int32", lambda v, s: v, "float64"),
        (False, "float32", lambda v, s: s | (v > 1), "bool"),
        (False, "int32", lambda v, s: s + v, "int32"),
        (np.float64(0), "float32", lambda v, s: s + v, "float64"),
        (np.float64(0), "float32", lambda v, s: v, "float64"),
        (np.float32(0), "int64", lambda v, s: v, "float32"),
    ],
)
def test_the_dtype_of_a_state(initial, data, step, dtype):
    x = T.vector(dtype=data)
    result = lg.function([x], lg.scan(step, x, initial)[0], mode="reference")([1, 2, 3])
    assert result.dtype == dtype
    state = np.array(initial, dtype)
    assert_array_equal(result, [state := np.array(step(v, state), dtype) for v in np.array([1, 2, 3], data)])


def test_a_weak_state_widens_no_other_and_is_not_rounded(backend):
    x = T.fvector()
    (times, sums), _ = lg.scan(lambda v, t, s: (t + 0.1, s + v * t), x, [0.0, 0])
    times, sums = lg.function([x], [times, sums], **backend)(np.ones(3))
    assert sums.dtype == "float32"
    assert_array_equal(times, [0.1, 0.1 + 0.1, 0.1 + 0.1 + 0.1])


def test_shared_updates_in_a_step(backend):
    x, total, calls = T.dvector(), lg.shared(np.zeros(2)), lg.shared(np.int64(0))
    doubled_before = 2 * total
    ys, updates = lg.scan(lambda v: (total + doubled_before, [(total, total + v), (calls, calls + 1)]), x)
    f = lg.function([x], ys, updates=updates, **backend)
    assert_allclose(f([1.0, 2])[:, 0], [0, 1])
    assert_allclose(f([4.0])[:, 0], [9])
    assert_allclose(total.get_value(), [7, 7])
    assert calls.get_value() == 3


def test_a_step_with_updates_only_and_nested_updates(backend):
    count = lg.shared(np.float64(0))
    nothing, updates = lg.scan(lambda: lg.scan(lambda: {count: count + 1}, n_steps=3)[1], n_steps=4)
    assert nothing is None
    lg.function([], [], updates=updates, **backend)()
    assert count.get_value() == 12


def test_updates_left_out_of_function_are_warned_of():
    count = lg.shared(np.float64(0))
    ys, _ = lg.scan(lambda: lg.scan(lambda: (count * 2, {count: count + 1}), n_steps=3)[0], n_steps=2)
    with pytest.warns(lg.GraphWarning, match="count"):
        lg.function([], ys, mode="reference")


def test_draws_differ_by_step_and_by_call_unless_made_outside(backend):
    stream = T.RandomStreams(3)
    outside = stream.normal(size=(2,))

    def step():
        inner, _ = lg.scan(lambda: stream.normal(size=(2,)), n_steps=4)
        return stream.normal(size=(2,)), inner, outside + 0

    f = lg.function([], lg.scan(step, n_steps=4)[0], **backend)
    first, second = f(), f()
    fresh = np.concatenate([draws.ravel() for draws in (*first[:2], *second[:2])])
    assert len(np.unique(fresh)) == fresh.size
    assert (first[2] == first[2][0]).all()
    assert (first[2] != second[2]).all()


def test_draws_in_a_step_are_independent():
    stream = T.RandomStreams(11)
    draws = lg.function([], lg.scan(lambda: stream.normal(size=(50,)), n_steps=200)[0], mode="reference")()
    assert abs(draws.mean()) < 0.04
    assert abs(draws.std() - 1) < 0.03
    assert abs(np.mean(draws[1:] * draws[:-1])) < 0.04


def test_an_inner_size_may_change_from_step_to_step(backend):
    x, counts = T.dvector(), T.lvector()
    sums, _ = lg.map(lambda k: (x[:k] ** 2).sum(), counts)
    value, gradient = lg.function([x, counts], [sums, lg.grad(sums.sum(), x)], **backend)(
        [1.0, 2, 3], [2, 0, 3]
    )
    assert_allclose(value, [5, 0, 14])
    assert_allclose(gradient, [4, 8, 6])


def test_map_and_folds(backend):
    x = T.dvector()
    digits = lambda v, number: 10 * number + v  # noqa: E731
    both, _ = lg.reduce(lambda v, s: (s + v, -v), x, [0.0, None])
    outputs = [
        lg.map(lambda v, k: v * k, x, 2)[0],
        lg.foldl(digits, x, 0)[0],
        lg.foldr(digits, x, 0)[0],
        *both,
    ]
    doubled, *rest = lg.function([x], outputs, **backend)([1.0, 2, 3])
    assert_array_equal(doubled, [2, 4, 6])
    assert rest == [123, 321, 6, -3]


def test_unequal_sequences_are_an_error_unless_n_steps_is_given(backend):
    a, b, n = T.dvector(), T.dvector(), T.lscalar()
    with pytest.raises(lg.GraphError, match=r"sequences\[1\] has 3 steps, but sequences\[0\] has 2"):
        lg.function([a, b], lg.map(T.add, [a, b])[0], **backend)([1.0, 2], [1.0, 2, 3])
    f = lg.function([a, b, n], lg.scan(T.add, [a, b], n_steps=n)[0], **backend)
    assert_array_equal(f([1.0, 2], [1.0, 2, 3], 2), [2, 4])
    with pytest.raises(lg.GraphError, match="fewer than n_steps"):
        f([1.0, 2], [1.0, 2, 3], 3)
    with pytest.raises(lg.GraphError, match="n_steps is negative"):
        f([1.0, 2], [1.0, 2, 3], -1)


def test_a_negative_count_with_no_sequence(backend):
    n = T.lscalar()
    f = lg.function([n], lg.scan(lambda s: s + 1, outputs_info=0.0, n_steps=n)[0], **backend)
    assert_array_equal(f(2), [1, 2])
    with pytest.raises(lg.GraphError, match="n_steps is negative"):
        f(-2)


def test_forgetting_the_updates_is_explained():
    with pytest.raises(AttributeError, match="outputs, updates = "):
        lg.map(T.exp, T.dvector()).sum()


def test_strict():
    x, weight = T.dvector(), lg.shared(2.0)
    ys, _ = lg.scan(lambda v, w: v * w, x, non_sequences=weight, strict=True)
    assert_array_equal(ys.eval({x: [1.0, 2]}), [2, 4])
    with pytest.raises(lg.GraphError, match="the step uses weight, which strict=True wants passed in"):
        lg.scan(lambda v: v * weight, x, strict=True)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: lg.scan(lambda: 1.0), "needs sequences or n_steps"),
        (lambda x: lg.scan(lambda v: v, x, 0.0), "1 from sequences, 1 from outputs_info and 0 from"),
        (lambda x: lg.scan(lambda v, s: (s, v), x, 0.0), "returns 2 values, but outputs_info has 1"),
        (lambda x: lg.scan(lambda v: v, x[0]), "has no time axis"),
        (lambda x: lg.scan(lambda v: v, x, n_steps=2.5), "n_steps must be an integer scalar"),
        (lambda x: lg.scan(lambda v: v, {"sequence": x}), "unknown key 'sequence'"),
        (lambda x: lg.scan(lambda s: s, None, {"initial": x, "taps": [0]}, n_steps=1), "must be negative"),
        (
            lambda x: lg.scan(lambda s: s, None, {"initial": 0.0, "taps": [-2]}, n_steps=1),
            "looks 2 steps back",
        ),
        (lambda x: lg.scan(lambda v: (v, lg.until(x > 0)), x), "condition of until must be a scalar"),
        (lambda x: lg.scan(lambda v: {"y": v}, x), "holds updates of shared variables"),
        (lambda x: lg.scan(lambda v: v, x, go_backwards=True, reverse=True), "both run backwards"),
        (lambda x: lg.scan(lambda v: v, x, checkpoint_every=0), "checkpoint_every must be a positive"),
    ],
)
def test_misuse_is_explained_at_the_users_line(build, message):
    with pytest.raises(lg.GraphError, match=message) as caught:
        build(T.dvector())
    assert caught.value.diagnostics[0].source.expression.startswith(("lg.scan(", "lg.until("))
