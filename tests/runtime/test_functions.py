"""Building functions, and what their calls return."""

import pickle

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T


def test_results_have_the_form_of_the_outputs(backend):
    x = T.vector()
    one, listed, named, nothing = (
        lg.function([x], outputs, **backend)([1, 2])
        for outputs in (x * 2, (x + 1,), {"total": x.sum()}, None)
    )
    assert one.tolist() == [2, 4]
    assert [a.tolist() for a in listed] == [[2, 3]]
    assert named == {"total": 3} and isinstance(named["total"], np.ndarray)
    assert nothing == []


def test_results_alias_nothing(backend):
    x, w = T.vector(), lg.shared(np.array([1.0, 2]))
    fixed = T.constant(np.array([5.0, 6]))
    f = lg.function([x], [x, x, w, fixed, x[::-1]], updates={w: x}, **backend)
    argument = np.array([3.0, 4])
    results = f(argument)
    for position, result in enumerate(results):
        result[:] = position
    assert [result[0] for result in results] == [0, 1, 2, 3, 4]
    assert argument.tolist() == [3, 4]
    argument[:] = 9
    assert w.get_value().tolist() == [3, 4]
    assert f(argument)[3].tolist() == [5, 6]


def test_updates_read_the_old_values(backend):
    a, b, count = lg.shared(1.0), lg.shared(2.0), lg.shared(np.int32(0))
    f = lg.function([], a, updates=[(a, b), (b, a + b), (count, count + 1)], **backend)
    assert [f() for _ in range(4)] == [1, 2, 3, 5]
    assert count.get_value() == 4 and count.get_value().dtype == "int32"


def test_an_update_may_change_the_shape(backend):
    log, x = lg.shared(np.zeros(0)), T.vector()
    f = lg.function([x], updates={log: T.concatenate([log, x])}, **backend)
    f([])
    f([1, 2])
    f([3])
    assert log.get_value().tolist() == [1, 2, 3]


def test_numbers_and_narrower_values_fit_their_variable():
    narrow, wide, count = lg.shared(np.float32(1)), lg.shared(np.float64(1)), lg.shared(np.int8(1))
    lg.function([], updates={narrow: 0.1, wide: narrow * 2, count: 0}, mode="reference")()
    assert [v.get_value() for v in (narrow, wide, count)] == [np.float32(0.1), 2, 0]
    assert [v.get_value().dtype for v in (narrow, wide, count)] == ["float32", "float64", "int8"]


def test_an_update_that_would_narrow_is_traced_to_its_cause():
    w = lg.shared(np.ones(2, "float32"))
    rate = lg.shared(np.float64(0.1))
    with pytest.raises(lg.GraphError, match="'w' is float32 but its update is float64") as caught:
        lg.function([], updates={w: w - rate * w})
    (diagnostic,) = caught.value.diagnostics
    assert diagnostic.kind == "dtype" and "rate = lg.shared" in diagnostic.source.text


def test_givens_replace_inputs_shared_and_computed_variables(backend):
    x, i, w = T.vector(), T.lscalar(), lg.shared(2.0)
    data = lg.shared(np.arange(6.0).reshape(3, 2))
    shift = T.exp(w)
    f = lg.function([i], x * w + shift, givens={x: data[i], w: 10.0, shift: 1}, **backend)
    assert f(2).tolist() == [41, 51]


def test_a_computed_variable_may_be_an_input():
    x = T.vector()
    hidden = T.exp(x)
    assert lg.function([hidden], hidden + 1, mode="reference")([1.0]).tolist() == [2]


def test_default_updates_apply_and_bring_their_own():
    clock, lap = lg.shared(0), lg.shared(0)
    lap.default_update, clock.default_update = lap + clock, clock + 1
    f = lg.function([], lap, mode="reference")
    assert [f() for _ in range(4)] == [0, 0, 1, 3]
    assert lg.function([], lap, no_default_updates=True).updates == {}
    assert list(lg.function([], lap, no_default_updates=[clock]).updates) == [lap]


def test_mistakes_in_the_definition_are_named():
    x, y, w = T.vector(), T.vector(), lg.shared(np.ones(2))
    for message, build in {
        "needs 'y', which is not an input": lambda: lg.function([x], x + y),
        "'x' is listed twice": lambda: lg.function([x, x], x),
        "'w' already has a value": lambda: lg.function([w], w),
        "'x' is not one": lambda: lg.function([x], updates={x: x}),
        "'w' is updated twice": lambda: lg.function([], updates=[(w, w), (w, w)]),
        r"'w' has 1 dimension\(s\) but its update has 0": lambda: lg.function([], updates={w: w.sum()}),
        "both an input and replaced": lambda: lg.function([x, y], x, givens={x: y}),
        "must be a list": lambda: lg.function(x, x),
        "mode must be": lambda: lg.function([x], x, mode="quick"),
        "device must be": lambda: lg.function([x], x, device="gpu"),
        "guard must be": lambda: lg.function([x], x, guard="warn"),
    }.items():
        with pytest.raises((lg.GraphError, TypeError, ValueError), match=message):
            build()


def test_a_dropped_update_of_a_scan_is_a_warning():
    xs, total = T.vector(), lg.shared(0.0)
    ys, _ = lg.scan(lambda x: (x * total, {total: total + x}), sequences=xs)
    with pytest.warns(lg.GraphWarning, match="a scan updates 'total'") as caught:
        lg.function([xs], ys)
    assert caught[0].filename == __file__


def test_a_pickled_function_keeps_its_names_and_its_own_state():
    x, w = T.vector(), lg.shared(np.ones(2))
    f = lg.function([x], {"dot": x @ w}, updates={w: w * 2}, mode=lg.NanGuardMode(big=5))
    f([1, 1])
    copy, copied = pickle.loads(pickle.dumps((f, w)))
    assert copy(x=[1, 0]) == {"dot": 2}
    assert (w.get_value()[0], copied.get_value()[0]) == (2, 4)
    with pytest.raises(lg.NanGuardError, match=r"w \* 2"):
        copy([0, 0])


def test_trace_gives_every_named_value_at_every_step():
    xs, w = T.matrix(), lg.shared(0.5)

    def step(x, previous):
        gate = T.sigmoid(x)
        state = gate * previous * w + x
        return state

    states, _ = lg.scan(step, sequences=xs, outputs_info=T.zeros((2,)))
    chances = T.softmax(states[-1])
    loss = -T.log(chances)[0]
    f = lg.function([xs], loss, updates={w: w - lg.grad(loss, w)})
    data = np.arange(6.0).reshape(3, 2)
    traced = f.trace(data)
    expected = [np.zeros(2)]
    for row in data:
        expected.append(expected[-1] * 0.5 / (1 + np.exp(-row)) + row)
    assert set(traced) == {"xs", "w", "x", "previous", "gate", "state", "states", "chances", "loss"}
    np.testing.assert_allclose(traced["gate"], 1 / (1 + np.exp(-data)))
    np.testing.assert_allclose(traced["state"], expected[1:])
    np.testing.assert_allclose(traced["previous"], expected[:-1])
    np.testing.assert_allclose(traced["chances"], np.exp(expected[-1]) / np.exp(expected[-1]).sum())
    assert w.get_value() == 0.5


def test_trace_runs_only_the_branch_that_is_taken():
    x, i = T.vector(), T.lscalar()
    picked = x[i]
    result = lg.ifelse(i < 2, picked, -1.0)
    f = lg.function([x, i], result)
    assert f.trace([3, 4], 1)["picked"] == 4
    assert "picked" not in f.trace([3, 4], 7)


def test_scipy_minimises_an_objective():
    from scipy.optimize import minimize

    random = np.random.default_rng(0)
    features, targets = random.normal(size=(30, 3)), random.normal(size=(30, 2))
    x, y = T.matrix(), T.matrix()
    w, b = lg.shared(np.zeros((3, 2))), lg.shared(np.float32(0))
    objective = lg.objective(((x @ w + b - y) ** 2).mean(), [w, b])
    result = minimize(objective, objective.x0, args=(features, targets), jac=True, tol=1e-9)
    assert not w.get_value().any()
    objective.set(result.x)
    residuals = features @ w.get_value() + b.get_value() - targets
    np.testing.assert_allclose([*(features.T @ residuals).ravel(), residuals.sum()], 0, atol=1e-3)


def test_an_objective_splits_its_vector_among_inputs():
    a, v = T.scalar(), T.vector()
    value, gradient = lg.objective(a * (v**2).sum(), [a, v], mode="reference")(np.array([2.0, 1, 3]))
    assert (value, gradient.tolist()) == (20, [10, 4, 12])
    with pytest.raises(ValueError, match="cannot be split"):
        lg.objective((v + (u := T.vector())).sum(), [v, u])


@pytest.mark.parametrize("mode", ["reference", "fast"])
def test_a_profile_gives_lines_calls_and_memory(mode):
    x = T.matrix()
    product = x @ x @ x @ x
    cheap = product[0, 0] + 1
    f = lg.function([x], [product, cheap], mode=mode, profile=True)
    for _ in range(3):
        f(np.eye(300))
    lines = [source.text.strip() for source, _ in f.profile.by_line() if source]
    assert "product = x @ x @ x @ x" in lines
    assert f.profile.calls == 3 and f.profile.peak_bytes >= 300 * 300 * 8
    assert "compile time" in str(f.profile) and "x @ x" in str(f.profile)


def test_layers_are_sized_by_the_first_call_and_move_their_averages():
    x = T.fmatrix()
    dense, norm = lg.nn.Dense(3), lg.nn.BatchNorm(momentum=0.5)
    hidden = dense(x)
    f = lg.function([x], [hidden, norm(hidden, training=True)], mode="reference")
    result, _ = f(np.arange(20).reshape(4, 5))
    assert dense.get_weights()[0].shape == (5, 3)
    np.testing.assert_allclose(norm.moving_mean.get_value(), result.mean(axis=0) / 2, 1e-5)
