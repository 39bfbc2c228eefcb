"""DebugMode names planted faults, and is silent about rounding."""

import pickle
from importlib import import_module

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.tensor.elementwise import DEFINITIONS, define

EXP_LOG = lg.rewrite(lambda a: T.exp(T.log(a)), lambda a: a, name="exp_log")
WRONG = {
    "tanh_is_linear": (T.tanh, lambda a: a),
    "tanh_slightly_off": (T.tanh, lambda a: T.tanh(a) * 1.001),
    "sum_skips_one": (lambda a: T.cumsum(a, axis=0), lambda a: T.cumsum(a, axis=0) - a),
    "tanh_drops_a_row": (T.tanh, lambda a: T.tanh(a)[1:]),
}


@pytest.fixture
def twice():
    """An operation whose native formula is wrong above 3."""
    yield define("twice", "2x", lambda x: x * 2, lambda x: x * 2 + abs(x - 3) + (x - 3), lambda x, y: 2)
    del DEFINITIONS["twice"]


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rewrite_in_a_scan_is_named(name):
    xs = T.fmatrix()

    def step(x, h):
        mixed = T.cumsum(T.exp(T.log(x)) + h, axis=0)
        return T.tanh(mixed)

    hs, _ = lg.scan(step, xs, T.zeros((3,), dtype="float32"), name="cell")
    mode = lg.DebugMode([EXP_LOG, lg.rewrite(*WRONG[name], name=name)])
    with pytest.raises(lg.BadOptimization) as caught:
        lg.function([xs], hs, mode=mode)(np.full((4, 3), 0.3))
    error = caught.value
    assert (error.rewrite, error.scan, error.step) == (name, "cell", 0)
    assert ("T.cumsum" if name == "sum_skips_one" else "T.tanh") in error.source.text
    assert "Before:" in str(error) and "After:" in str(error) and len(str(error).splitlines()) <= 14


def test_a_rewrite_is_judged_on_each_calls_arguments():
    x, w = T.vector(), lg.shared(0.0)
    f = lg.function([x], updates={w: w + T.exp(T.log(x)).sum()}, mode=lg.DebugMode(extra_rewrites=[EXP_LOG]))
    f([1, 2])
    with pytest.raises(lg.BadOptimization, match=r"Element \[1\] should be nan, but is -2"):
        f([1, -2])
    assert w.get_value() == 3


def test_a_rewrite_that_only_grad_applied_is_checked(monkeypatch):
    wrong = lg.rewrite(T.sin, lambda a: a, name="sin_is_linear")
    monkeypatch.setattr(import_module("labgraph.autodiff.stabilize"), "REWRITES", (wrong,))
    x = T.vector()
    with pytest.raises(lg.BadOptimization, match="sin_is_linear"):
        lg.function([x], lg.grad(T.sin(x).sum(), x), mode="DebugMode")([1, 2])


def test_extra_rewrites_pickle_with_their_function():
    x = T.vector()
    f = pickle.loads(pickle.dumps(lg.function([x], T.exp(T.log(x)), mode=lg.DebugMode([EXP_LOG]))))
    with pytest.raises(lg.BadOptimization, match="exp_log"):
        f([-1])


def test_a_rewrite_that_changes_nothing_or_never_runs_is_not_counted():
    x = T.scalar()
    same = lg.rewrite(T.sin, lambda a: T.sin(a), name="same")
    f = lg.function([x], lg.ifelse(x > 0, T.exp(T.log(x)), T.sin(x)), mode=lg.DebugMode([same, EXP_LOG]))
    assert f(-1) == pytest.approx(np.sin(-1))


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
def test_a_wrong_kernel_is_named_at_its_step(twice, backend):
    xs = T.matrix()

    def step(x, h):
        doubled = twice(x + T.tanh(h))
        return T.sin(doubled)

    hs, _ = lg.scan(step, xs, T.zeros((3,)), name="cell")
    f = lg.function([xs], T.exp(hs).sum(), mode="DebugMode", **backend)
    data = np.zeros((5, 3))
    assert f(data) == 15
    data[2, 1] = 4
    with pytest.raises(lg.BadKernel, match="should be 8, but is 10") as caught:
        f(data)
    error = caught.value
    assert (error.op, error.scan, error.step, error.index) == ("twice", "cell", 2, (1,))
    assert error.source.expression == "twice(x + T.tanh(h))"


def test_a_wrong_kernel_is_seen_through_a_tiny_update(twice):
    x, w = T.fmatrix(), lg.shared(np.ones(2, "float32"))
    f = lg.function([x], updates={w: w - 1e-9 * twice(x).sum(axis=0)}, mode="DebugMode")
    with pytest.raises(lg.BadKernel, match="twice"):
        f([[1, 5]])


def test_rounding_is_no_fault():
    random = np.random.default_rng(0)
    a, b, z, start = T.fvector(), T.fvector(), T.fmatrix(), T.fvector()
    chaos, _ = lg.scan(lambda h: 3.9 * h - 3.9 * h * h, outputs_info=start, n_steps=200)
    stable = [T.log(T.softmax(z)), T.log(1 - T.sigmoid(z)), T.log(T.exp(z).sum(axis=1)), T.log(T.sigmoid(z))]
    spread = (a * a).mean() - a.mean() ** 2
    outputs = [a @ b, T.cumsum(a * b), spread, chaos, (a * b + 1 > 1).sum(), T.linalg.solve(z, z.T), *stable]
    p, q = random.normal(size=(2, 30_000))
    f = lg.function([a, b, z, start], outputs, mode="DebugMode")
    results = f(np.r_[p, p] + 1000, np.r_[q, -q], random.normal(size=(9, 9)) * 40, random.uniform(size=5))
    assert np.isfinite(results[6]).all()


def test_training_a_recurrent_and_convolutional_model_is_silent():
    random = np.random.default_rng(0)
    images, labels = T.ftensor4(), T.lvector()
    kernel, into, around = (
        lg.shared(random.normal(size=shape) * 0.3, dtype="float32")
        for shape in ((4, 1, 3, 3), (16, 5), (5, 5))
    )
    features = T.max_pool2d(T.relu(T.conv2d(images, kernel, padding="same")), 2)
    rows = features.dimshuffle(2, 0, 1, 3).flatten(3)
    kept = T.RandomStreams(0).uniform(size=rows.shape, dtype="float32") < 0.9
    zeros = T.zeros((images.shape[0], 5), dtype="float32")
    hs, _ = lg.scan(lambda x, h: T.tanh(x @ into + h @ around), rows * kept, zeros)
    loss = -T.log(T.softmax(hs[-1]))[T.arange(labels.shape[0]), labels].mean()
    weights = lg.parameters(loss)
    updates = {w: w - 0.1 * g for w, g in zip(weights, lg.grad(loss, weights), strict=True)}
    f = lg.function([images, labels], loss, updates, mode="DebugMode")
    batch = random.normal(size=(6, 1, 8, 8)), random.integers(5, size=6)
    losses = [f(*batch) for _ in range(8)]
    assert losses[-1] < losses[0]


def test_a_wrong_compiler_pass_is_named(monkeypatch):
    from labgraph.compile import arithmetic, pipeline
    from labgraph.compile.rebuild import rewrite

    def forget_signs(roots, target):
        def rule(value):
            is_subtraction = value.kind == "map" and value.detail == "subtract"
            return arithmetic.apply("add", *value.arguments) if is_subtraction else value

        return rewrite(roots, rule)

    monkeypatch.setitem(pipeline.PASSES, "forget_signs", forget_signs)
    xs = T.vector()

    def step(x, h):
        return abs(h * 0.731) - x

    hs, _ = lg.scan(step, xs, 1.0)
    with pytest.raises(lg.BadOptimization) as caught:
        lg.function([xs], abs(hs), mode="DebugMode")([1, 2, 3])
    assert caught.value.rewrite == "forget_signs"
