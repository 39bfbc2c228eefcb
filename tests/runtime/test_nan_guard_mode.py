"""NanGuardMode: what trips it, what does not, and planted values."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.runtime.engines import Reference
from labgraph.runtime.guards import verdicts
from labgraph.runtime.program import Program

nan, inf = np.nan, np.inf


@pytest.fixture
def guarded(device):
    return lambda inputs, outputs, updates=None, **switches: lg.function(
        inputs, outputs, updates, mode=lg.NanGuardMode(**switches), device=device
    )


@pytest.fixture
def device(backend, monkeypatch):
    """A device to name. In the reference's turn, NumPy runs the checked graph."""
    if "device" not in backend:
        monkeypatch.setattr(
            Program, "_compiled", lambda p: Reference(p.definition.leaves, p.graph, p.definition.verify)
        )
    return backend.get("device", "cpu")


@pytest.fixture
def replays(monkeypatch):
    """The functions whose flag tripped."""
    tripped, report = [], verdicts.mode_report
    monkeypatch.setattr(verdicts, "mode_report", lambda *arguments: tripped.append(1) or report(*arguments))
    return tripped


def kind_of(f, *arguments):
    try:
        f(*arguments)
    except lg.NanGuardError as error:
        return error.report.kind
    return None


@pytest.mark.parametrize(
    ("switches", "expected"),
    [
        ({}, ["nan", "inf", "big", None]),
        ({"nan_is_error": False}, [None, "inf", "big", None]),
        ({"inf_is_error": False}, ["nan", None, "big", None]),
        ({"big_is_error": False}, ["nan", "inf", None, None]),
        ({"big": 100}, ["nan", "inf", "big", "big"]),
    ],
)
def test_each_switch(guarded, switches, expected):
    x = T.fvector()
    f = guarded([x], T.tanh(1 / T.sqrt(x)), **switches)
    assert [kind_of(f, [1, value]) for value in (-1, 0, 1e-24, 1e-19)] == expected


def test_values_between_checks_are_not_missed(guarded):
    a, b = T.vector(), T.vector()
    cases = [(a + b, 9e9, 9e9), (a * b, 2e5, 2e5), (T.square(a) - b, 2e5, 0), (a / 1e-4 + b, 2e6, 0)]
    for inner, *arguments in cases:
        assert kind_of(guarded([a, b], T.tanh(inner)), *([value] for value in arguments)) == "big"
    growing, _ = lg.scan(lambda h: h + h, outputs_info=a, n_steps=40)
    assert kind_of(guarded([a], T.tanh(growing[-1])), [1.0]) == "big"
    assert (lg.last_report.step, lg.last_report.op) == (33, "add")


def test_warn_goes_on_and_skip_drops_the_updates(guarded):
    x, w = T.scalar(), lg.shared(0.0)
    with pytest.warns(RuntimeWarning, match="born in exp") as caught:
        guarded([x], [], {w: w + T.tanh(T.exp(x))}, action="warn")(50)
    assert w.get_value() == 1 and caught[0].filename == __file__
    skipping = guarded([x], T.RandomStreams(0).normal(), {w: w + T.tanh(T.exp(x))}, action="skip")
    assert skipping(50) != skipping(50)
    assert w.get_value() == 1 and lg.last_report.kind == "big"


def masked_attention():
    scores, keep, bias = T.matrix(), T.matrix(), T.matrix()
    causal = T.constant(np.triu(np.full((3, 3), -inf), 1))
    forms = [T.switch(keep, scores, -inf), scores + causal, scores + (1 - keep) * -1e30, scores + bias]
    cost = sum((T.softmax(form / 2 if i == 1 else form) ** 2).sum() for i, form in enumerate(forms))
    cost += T.log_softmax(forms[0])[:, 0].sum() + T.exp(forms[1] - forms[1].max()).sum()
    arguments = np.arange(9.0).reshape(3, 3), np.tri(3), np.where(np.tri(3), 0, -inf)
    return [scores, keep, bias], [cost, lg.grad(cost, scores)], arguments


def missing_data():
    ys, gain = T.matrix(), lg.shared(np.eye(2) * 0.5)

    def step(y, state):
        error = y - state
        return state + T.switch(T.isnan(y), 0, error) @ gain, T.switch(T.isnan(y), 0, error**2)

    (_, losses), _ = lg.scan(step, (ys - 1)[1:] / 2, [T.zeros((2,)), None])
    return [ys], [losses.sum(), lg.grad(losses.sum(), gain)], ([[nan, 1], [2, nan], [nan, nan], [1, 3]],)


def missing_rows():
    ys, gain = T.matrix(), T.constant(np.eye(2) * 0.5)
    states, _ = lg.scan(lambda y, s: T.switch(T.isnan(y).any(), s, s + gain @ (y - s)), ys, T.zeros((2,)))
    rows = T.switch(T.isnan(ys).any(axis=1, keepdims=True), 0, ys @ gain)
    return [ys], [states, rows], ([[1, 2], [nan, 1], [3, 4]],)


def missing_matrices():
    x = T.tensor3()
    missing = T.isnan(x).any(axis=(1, 2), keepdims=True)
    results = [T.linalg.inv(x), T.linalg.slogdet(x)[1][:, None, None], T.sort(x), T.softmax(x), x.cumsum(1)]
    return [x], [T.switch(missing, 0, result) for result in results], ([np.eye(2), np.full((2, 2), nan)],)


def scaled_masks():
    scores, keep = T.matrix(), T.matrix()
    outputs = [
        (scores - (1 - keep) * 1e30).max(axis=1),
        T.softmax(scores + (keep - 1) * 1e30),
        T.softmax(scores + keep * -1e30),
        scores + T.eq(keep, 0) * -1e30,
    ]
    return [scores, keep], outputs, ([[1, 2]], [[1, 0]])


def discarded_branches():
    x = T.vector()
    cost = T.switch(x > 0, T.log(x) * T.sqrt(x), T.switch(x == 0, 0, 1 / x)).sum()
    return [x], [cost, lg.grad(cost, x)], ([-1, 0, 2],)


def integers_draws_and_constants():
    n, x = T.lvector(), T.vector()
    lowest, _ = lg.scan(lambda v, m: T.minimum(m, v), x, T.constant(np.float64(inf)))
    outputs = [
        n * n,
        T.RandomStreams(1).normal(size=(9,)),
        lowest,
        T.clip(x, -inf, 1e30),
        T.switch(x > 0, x, nan),
    ]
    return [n, x], outputs, ([2**31], [-1.0, 2])


def stabilised_and_lazy():
    x, i = T.vector(), T.lscalar()
    chosen = lg.ifelse(i < 0, T.log(-x[i]), lg.ifelse(i < 2, T.sqrt(-x[i]), x[0]))
    early, _ = lg.scan(lambda v, s: (s + v, lg.until(s > 0)), x, 0.0)
    return [x, i], [T.log(T.exp(x).sum()), T.log(T.sigmoid(-x)), chosen, early], ([1000.0, 5, 6], 9)


def nothing_at_all():
    xs = T.matrix()
    hs, _ = lg.scan(lambda x, h: T.exp(h * x), xs, T.zeros((xs.shape[1],)))
    return [xs], [hs, T.log(xs)], (np.ones((0, 3)),)


@pytest.mark.parametrize(
    "model",
    [
        masked_attention,
        missing_data,
        missing_rows,
        missing_matrices,
        scaled_masks,
        discarded_branches,
        integers_draws_and_constants,
        stabilised_and_lazy,
        nothing_at_all,
    ],
)
def test_no_false_alarm_and_at_most_one_replay(guarded, replays, model):
    inputs, outputs, arguments = model()
    expected = lg.function(inputs, outputs, mode="reference", no_default_updates=True)(*arguments)
    f = guarded(inputs, outputs)
    for found, value in zip(f(*arguments), expected, strict=True):
        np.testing.assert_allclose(found, value, atol=1e-12)
    f(*arguments)
    f(*arguments)
    assert len(replays) <= 1


def test_faults_beside_masks_are_still_caught(guarded):
    inputs, outputs, (scores, keep, bias) = masked_attention()
    assert kind_of(guarded(inputs, outputs), scores, keep * 0, bias) == "nan"
    inputs, outputs, (data,) = missing_data()
    f = guarded(inputs, outputs)
    f(data)
    assert kind_of(f, [*data, [1e6, 1]]) == "big" and lg.last_report.step == 3
    assert kind_of(f, [*data, [inf, 1]]) == "inf" and lg.last_report.index == (4, 0)
    x = T.vector()
    assert kind_of(guarded([x], T.maximum(x, -inf) * 1e9), [-100]) == "big"
    inputs, outputs, _ = stabilised_and_lazy()
    assert kind_of(guarded(inputs, outputs), [1.0, 2, 3], 1) == "nan" and lg.last_report.op == "sqrt"


def test_a_huge_factor_is_no_mask(guarded):
    x = T.vector()
    for output in (x * -1e12, T.tanh(-1e12 * x), x + x * -1e12, x - x * 1e12):
        assert kind_of(guarded([x], output), [1.0]) == "big" and lg.last_report.op == "multiply"


def test_a_nan_that_a_factorisation_keeps_is_traced_to_its_own_matrix(guarded):
    x, keep = T.tensor3(), T.tensor3()
    f = guarded([x, keep], T.switch(keep, T.linalg.inv(x), 0))
    data = [np.full((2, 2), nan), [[1, 0], [nan, 1]]]
    assert kind_of(f, data, np.zeros((2, 1, 1))) is None
    assert kind_of(f, data, [[[0]], [[1]]]) == "nan" and lg.last_report.index == (1, 1, 0)


# Each takes a state and a gate that is 1 but at one element, with the gates that plant each fault.
SITES = [
    (
        lambda h, gate: T.sqrt(gate * (1 + h * h)),
        "sqrt",
        {-1: "nan", 0: "backward inf", 1e-32: "backward big"},
    ),
    (lambda h, gate: h + T.log(gate), "log", {-1: "nan", 0: "inf"}),
    (lambda h, gate: T.tanh(T.exp(gate + T.sin(h))), "exp", {1000: "inf", 40: "big"}),
    (lambda h, gate: T.cos((2 + T.sin(h)) / gate), "divide", {0: "inf", 1e-12: "big"}),
    (lambda h, gate: T.arcsin(gate / 4 + T.tanh(h) / 4), "arcsin", {9: "nan"}),
]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(s, marks=pytest.mark.full) for s in range(4, 40))]
)
def test_planted_values_are_reported_where_they_were_born(device, seed):
    random = np.random.default_rng(seed)
    dtype, reverse = random.choice(["float32", "float64"]), bool(random.integers(2))
    steps, batch, width = random.integers(2, 9), random.integers(1, 5), random.integers(1, 12)
    sites = [SITES[choice] for choice in random.permutation(len(SITES))[:3]]
    gates = [T.tensor3(dtype=dtype) for _ in sites]
    weights = [lg.shared(random.normal(size=(width, width)) / np.sqrt(width), dtype=dtype) for _ in sites]

    def step(*arguments):
        *step_gates, h = arguments
        for (site, _, _), gate, weight in zip(sites, step_gates, weights, strict=True):
            h = site(T.tanh(h @ weight), gate)
        return h

    hs, _ = lg.scan(step, gates, T.ones((batch, width), dtype=dtype), reverse=reverse, name="cell")
    loss = hs.sum()
    updates = {w: w - 0.01 * g for w, g in zip(weights, lg.grad(loss, weights), strict=True)}
    f = lg.function(gates, loss, updates, mode="NanGuardMode", device=device)
    clean = np.ones((len(sites), steps, batch, width))
    for position, (site, op, plants) in enumerate(sites):
        for gate, fault in plants.items():
            f(*clean)
            before = [w.get_value() for w in weights]
            data, where = clean.copy(), tuple(random.integers((steps, batch, width)))
            data[position][where] = gate
            with pytest.raises(lg.NanGuardError):
                f(*data)
            report = lg.last_report
            assert f"{report.phase} {report.kind}".removeprefix("forward ") == fault
            assert (report.op, report.scan, (report.step, *report.index)) == (op, "cell", where)
            assert report.source.line == site.__code__.co_firstlineno
            np.testing.assert_equal([w.get_value() for w in weights], before)
