"""The default guard and its reports."""

import pickle

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.runtime.replay import Recording


def report_of(f, *arguments):
    before = [variable.get_value() for variable in f.shared]
    with pytest.raises(lg.NanGuardError) as caught:
        f(*arguments)
    np.testing.assert_equal([variable.get_value() for variable in f.shared], before)
    assert caught.value.report is lg.last_report
    assert len(str(caught.value).splitlines()) <= 16
    return caught.value.report


def test_the_report_names_the_operation_step_and_element(backend):
    xs, w = T.matrix(), lg.shared(np.ones(2))

    def step(x, h):
        return h + T.log(x * w)

    hs, _ = lg.scan(step, sequences=xs, outputs_info=T.zeros((2,)), name="decoder")
    loss = (hs[-1] ** 2).sum()
    f = lg.function([xs], loss, updates={w: w - lg.grad(loss, w)}, **backend)
    data = np.full((5, 2), 2.0)
    data[3, 1] = 0
    report = report_of(f, data)
    assert (report.kind, report.op, report.phase) == ("inf", "log", "forward")
    assert (report.scan, report.step, report.index, report.operands) == ("decoder", 3, (1,), (0,))
    assert report.source.expression == "T.log(x * w)" and "log of zero" in report.hint
    np.testing.assert_array_equal(report.inputs["xs"], data)
    np.testing.assert_allclose(report.states["h"], np.log(2) * np.array([1, 2, 3, np.inf, np.inf]))
    assert pickle.loads(pickle.dumps(lg.NanGuardError(report))).report.summary == report.summary


def test_each_phase_is_told_apart(backend):
    x, epsilon, w = T.vector(), T.scalar(), lg.shared(np.array([1.0, 1]))
    loss = T.sqrt(w * x).sum() + (w * x).max() * 0
    gradient = lg.grad(loss, w)
    f = lg.function([x, epsilon], loss, updates={w: w - gradient / epsilon}, **backend)
    reports = [
        report_of(f, *arguments) for arguments in (([1, np.nan], 1), ([1, -1], 1), ([0, 1], 1), ([1, 1], 0))
    ]
    assert [(r.phase, r.op, r.kind, r.index) for r in reports] == [
        ("input", "input 'x'", "nan", (1,)),
        ("forward", "sqrt", "nan", (1,)),
        ("backward", "sqrt", "inf", (0,)),
        ("update", "divide", "inf", (0,)),
    ]
    assert reports[2].source.expression == "T.sqrt(w * x)"
    for report, words in zip(reports, ["data", "negative", "derivative", "division by zero"], strict=True):
        assert words in report.hint


def test_only_what_the_spoiled_element_depends_on_is_blamed():
    x, y, w = T.matrix(), T.matrix(), lg.shared(np.zeros(2))
    unrelated = T.log(-x).sum()
    present = T.switch(T.isnan(x), 0, x)
    rows = T.sqrt(y) @ present
    f = lg.function([x, y], unrelated, updates={w: w + rows[1]}, mode="reference")
    report = report_of(f, [[np.nan, 1], [1, 1]], [[-1, 1], [1, -4]])
    assert (report.op, report.index, report.operands) == ("sqrt", (1, 1), (-4,))


def test_an_overflow_that_saturated_is_still_the_origin():
    x, w = T.scalar(), lg.shared(0.0)
    report = report_of(lg.function([x], updates={w: T.log(1 / (2 + T.exp(x)))}, mode="reference"), 1000)
    assert report.op == "exp" and "overflow" in report.hint


def test_a_constant_that_spoils_a_variable_is_refused_too():
    w = lg.shared(np.zeros(2))
    assert report_of(lg.function([], updates={w: w - np.inf}, mode="reference")).op == "subtract"
    scalar = lg.shared(0.0)
    assert report_of(lg.function([], updates={scalar: np.nan}, mode="reference")).kind == "nan"


def test_outputs_and_elements_that_were_bad_already_pass(backend):
    x, best = T.vector(), lg.shared(np.array([np.inf, np.inf]))
    f = lg.function([x], T.log(-x), updates={best: T.minimum(best, x)}, **backend)
    assert np.isnan(f([1, np.inf])).all()
    assert best.get_value().tolist() == [1, np.inf]
    assert report_of(f, [np.nan, 2]).index == (0,)
    lg.function([x], updates={best: x}, guard=False, **backend)([np.nan, 0])
    assert np.isnan(best.get_value()[0])


def test_skipping_goes_on_with_new_draws_until_ten_in_a_row(backend):
    x, w = T.scalar(), lg.shared(0.0)
    f = lg.function([x], T.RandomStreams(0).normal(), updates={w: w + T.sqrt(x)}, guard="skip", **backend)
    draws = [float(f(value)) for value in [-1] * 9 + [4] + [-1] * 9]
    assert (len(set(draws)), w.get_value(), f.skipped) == (19, 2, 18)
    assert "10th in a row" in str(report_of(f, -1))


def test_the_replay_sees_the_draws_of_the_failed_call(backend):
    stream, w = T.RandomStreams(5), lg.shared(1.5)

    def step(h):
        noise = stream.normal(size=(3,))
        return h + T.sqrt(w + noise), noise

    (hs, noises), _ = lg.scan(step, outputs_info=[T.zeros((3,)), None], n_steps=40)
    drawn = lg.function([], noises, no_default_updates=True, mode="reference")()
    step_index, element = np.argwhere(drawn < -1.5)[0]
    report = report_of(lg.function([], updates={w: w - lg.grad(hs[-1].sum(), w)}, **backend))
    assert (report.op, report.step, report.index) == ("sqrt", step_index, (element,))


@pytest.mark.parametrize("phase", ["forward", "backward"])
@pytest.mark.parametrize(
    "options",
    [
        {"reverse": True},
        {"truncate_gradient": 4},
        {"truncate_gradient": 8, "reverse": True},
        {"checkpoint_every": 3},
    ],
    ids=str,
)
def test_steps_count_in_forward_order(options, phase):
    xs, w = T.vector(), lg.shared(1.0)
    hs, _ = lg.scan(lambda x, h: h * 0.5 + T.sqrt(x * w), xs, 0.0, name="loop", **options)
    f = lg.function([xs], hs.sum(), updates={w: w - lg.grad(hs.sum(), w)}, mode="reference")
    data = np.ones(10)
    data[7] = -1 if phase == "forward" else 0
    report = report_of(f, data)
    assert (report.phase, report.op, report.scan, report.step) == (phase, "sqrt", "loop", 7)


@pytest.mark.parametrize(("planted", "phase"), [(-1, "forward"), (0, "backward")])
def test_nested_scans_give_the_step_of_each(planted, phase):
    xs, w = T.matrix(), lg.shared(1.0)

    def outer(row, h):
        return lg.scan(lambda x, s: s + T.sqrt(x * w), row, h, name="inner")[0][-1]

    hs, _ = lg.scan(outer, xs, 0.0, name="outer")
    data = np.ones((4, 3))
    data[2, 1] = planted
    report = report_of(lg.function([xs], updates={w: w - lg.grad(hs[-1], w)}, mode="reference"), data)
    assert (report.phase, report.path) == (phase, (("outer", 2), ("inner", 1)))


def test_an_update_is_refused_even_if_the_replay_is_finite():
    answers = iter([np.nan, 1.0])
    w = lg.shared(0.0)
    fickle = lg.as_op(lambda value: np.float64(next(answers)), itypes=[w.type], otypes=[w.type])
    report = report_of(lg.function([], updates={w: fickle(w) + 1}))
    assert report.kind == "nan" and "fickle(w) + 1" in report.source.text and "replay" in report.hint


def test_frequent_skips_are_not_all_replayed(monkeypatch):
    monkeypatch.setattr("labgraph.runtime.guards.judge.REPLAY_CREDIT_SECONDS", 0)
    monkeypatch.setattr("labgraph.runtime.guards.judge.REPLAY_SHARE", 1e-9)
    x, w = T.scalar(), lg.shared(0.0)
    f = lg.function([x], updates={w: w + T.log(x)}, guard="skip", mode="reference")
    blamed = []
    for _ in range(3):
        f(0)
        blamed.append(lg.last_report.op)
    assert blamed == ["log", "add", "add"] and lg.last_report.inputs == {"x": 0}
    for _ in range(6):
        f(0)
    assert report_of(f, 0).op == "log"


@pytest.mark.parametrize("mode", ["fast", "NanGuardMode"])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("planted", "op", "phase"), [(-1, "sqrt", "forward"), (0, "sqrt", "backward")])
def test_a_long_scan_is_searched_only_where_its_steps_differ(monkeypatch, mode, reverse, planted, op, phase):
    xs, w = T.matrix(), lg.shared(np.ones(3))

    def step(x, h):
        return h / 2 + T.switch(T.isnan(x), 0, T.sqrt(x * w))

    hs, _ = lg.scan(step, xs, T.zeros((3,)), reverse=reverse)
    f = lg.function([xs], updates={w: w - 1e-6 * lg.grad(hs.sum(), w)}, mode=mode)
    data = np.ones((600, 3))
    data[::7, 0] = np.nan
    data[333, 2] = planted
    walked, walk = [], Recording.step
    monkeypatch.setattr(Recording, "step", lambda *arguments: walked.append(1) or walk(*arguments))
    report = report_of(f, data)
    assert (report.op, report.phase, report.step, report.index) == (op, phase, 333, (2,))
    assert len(walked) < 100


def test_a_million_steps_are_replayed_natively():
    xs, gain = T.vector(), lg.shared(0.5)
    hs, _ = lg.scan(lambda x, h: gain * h + lg.ifelse(x < 0, T.sqrt(-x), T.exp(x)), xs, 0.0)
    data = np.tile(np.repeat([-1.0, 0.0], 100), 5000)
    data[765_432] = 1000
    report = report_of(lg.function([xs], updates={gain: gain - lg.grad(hs[-1], gain)}), data)
    assert (report.op, report.step, report.operands) == ("exp", 765_432, (1000,))
    assert report.states["h"][765_431:765_433].tolist() == [2, np.inf]


@pytest.mark.parametrize("options", [{"checkpoint_every": 16}, {"truncate_gradient": 250}, {"stops": True}])
def test_steps_of_a_long_scan_count_in_forward_order(options):
    xs, w = T.vector(), lg.shared(1.0)
    options = dict(options)
    stops = options.pop("stops", False)

    def step(x, h):
        following = h * 0.99 + T.sqrt(x * w)
        return (following, lg.until(x > 1)) if stops else following

    hs, _ = lg.scan(step, xs, 0.0, **options)
    f = lg.function([xs], updates={w: w - lg.grad(hs.sum(), w)}, mode="reference")
    for planted, phase in ((-1, "forward"), (0, "backward")):
        data = np.ones(300)
        data[[207, 280]] = planted, 2
        report = report_of(f, data)
        assert (report.phase, report.op, report.step) == (phase, "sqrt", 207)
