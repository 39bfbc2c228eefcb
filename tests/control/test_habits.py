"""What users of other libraries write by habit gets a message that says what to write instead."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T


def running_total(x):
    return lg.scan(lambda value, total: total + value, x, 0.0)


def leaked(x):
    kept = []
    lg.map(lambda row: kept.append(row) or row, x)
    return kept[0]


MISTAKES = [
    (lambda x: running_total(x)[-1].sum(), r"write outputs, updates = lg.scan"),
    (lambda x: T.mean(running_total(x)), r"write outputs, updates = lg.scan"),
    (lambda x: lg.scan(lambda value, total: None, x, 0.0), "end it with a return"),
    (lambda x: lg.scan(lambda value, total: (total + value, total > 3), x, 0.0), "wrap it in lg.until"),
    (lambda x: lg.function([x], leaked(x) * 2), "only inside the loop: return what you need"),
    (lambda x: lg.grad(x.sum(), leaked(x)), "only inside the loop: differentiate by the sequence"),
    (lambda x: lg.grad(x.sum(), x[0]), "each expression is a new variable"),
    (lambda x: lg.grad(T.sum), "of expressions, not of functions"),
    (lambda x: lg.jvp(T.sum, x, x), "of expressions, not of functions"),
    (lambda x: lg.grad(x.sum(), np.ones(3)), r"lg.shared\(array\)"),
    (lambda x: T.solve, "T.linalg.solve"),
    (lambda x: T.gelu, "T.nnet.gelu"),
    (lambda x: lg.scan(lambda value, state: state, x, {"h": 0.0}), "a flat list for several"),
    (lambda x: x.at[0], "T.set_subtensor"),
    (lambda x: T.max(x, x), "T.maximum"),
    (lambda x: T.zeros(3, 4), r"T.zeros\(\(3, 4\)\)"),
    (lambda x: np.sum(x, out=np.zeros(())), "no out="),
    (lambda x: T.RandomStreams(0).normal((3, 4)), r"normal\(loc=, scale=, size=, dtype=\)"),
    (lambda x: T.RandomStreams(0).normal(avg=0), r"normal\(loc=, scale=, size=, dtype=\)"),
]


@pytest.mark.parametrize(("mistake", "advice"), MISTAKES)
def test_advice(mistake, advice):
    with pytest.raises((TypeError, AttributeError, lg.GraphError), match=advice):
        mistake(T.vector())


def test_numpys_reductions_take_variables():
    x, data = T.matrix(), np.arange(6.0).reshape(2, 3)
    reductions = [np.sum, np.mean, np.std, np.var, np.max, np.prod, np.cumsum, np.argmax, np.any]
    results = lg.function([x], [reduce(x, axis=1) for reduce in reductions], mode="reference")(data)
    for result, reduce in zip(results, reductions, strict=True):
        np.testing.assert_allclose(result, reduce(data, axis=1))


def test_swapped_parameters_are_named_with_what_they_receive():
    xs, W = T.tensor3(), lg.shared(np.ones((8, 4)))
    hs, _ = lg.scan(lambda h, x: x @ W + h[:, :4], xs, T.zeros((xs.shape[1], 4)))
    (diagnostic,) = lg.check(hs, {xs: (3, 2, 8)})
    assert "x is a state" in str(diagnostic)


def test_swapped_results_are_told_from_a_state_that_grows():
    xs, V = T.tensor3(), lg.shared(np.ones((4, 3)))

    def step(x, h):
        hidden = T.tanh(x + h)
        return hidden @ V, hidden

    outputs, _ = lg.scan(step, xs, [T.zeros((xs.shape[1], 4)), None])
    (diagnostic,) = lg.check(outputs, {xs: (5, 2, 4)})
    assert "order of outputs_info: result 'hidden'" in diagnostic.fixes[0].description


@pytest.mark.parametrize("depth", [2, 12])
def test_a_conflict_of_a_state_with_taps_shows_one_row(depth, backend):
    xs = T.tensor3()
    start = {"initial": T.zeros((depth, 1, 4)), "taps": [-depth, -1]}
    hs, _ = lg.scan(lambda x, old, new: old + new + x, xs, start)
    f = lg.function([xs], hs, **backend)
    assert f(np.ones((3, 1, 4))).shape == (3, 1, 4)
    with pytest.raises(lg.ScanConflictError, match=r"'new' starts with shape \(1, 4\) .* returns \(2, 4\)"):
        f(np.ones((3, 2, 4)))


@pytest.mark.parametrize("depth", [3, 12])
def test_too_few_initial_rows_are_named(depth, backend):
    start = T.vector()
    hs, _ = lg.scan(lambda old, new: old + new, None, {"initial": start, "taps": [-depth, -1]}, n_steps=2)
    with pytest.raises(lg.GraphError, match=rf"looks {depth} steps back, but starts as start \(2,\)"):
        lg.function([start], hs, **backend)([1.0, 2])


def test_normalising_as_many_rows_as_columns_gives_no_warning():
    x, scale = T.matrix(), T.vector()
    assert not lg.check(T.nnet.batch_norm(x, *T.nnet.moments(x, 1), scale), {x: (4, 4), scale: (4,)})


def test_check_reports_its_own_misuse():
    x = T.matrix()
    assert "is no shape" in lg.check(x, {x: (-1, 3)})[0].message
    assert "must hold variables" in lg.check(3.0)[0].message
