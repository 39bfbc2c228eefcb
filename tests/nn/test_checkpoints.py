"""`lg.save`, `lg.restore`, `model.save` and `nn.load`."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn
from labgraph.nn import tensor_files
from labgraph.runtime.guards.flow import all_nodes

DATA = Path(__file__).parent / "data"
X = np.sin(np.arange(120.0)).reshape(10, 4, 3) * (np.arange(40) % 7 > 0).reshape(10, 4, 1)
Y = np.cos(np.arange(10.0))
in_numpy = pytest.mark.usefixtures("in_numpy")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def trainer(width=3, dtype="float32", names=("w", "w"), **options):
    weights = [lg.shared(np.full(width, i + 1.0), name, dtype) for i, name in enumerate(names)]
    noise = T.RandomStreams(0).normal(size=(width,), dtype=dtype)
    cost = sum(((w - i * noise) ** 2).sum() for i, w in enumerate(weights))
    return lg.function([], cost, nn.Adam(0.1).updates(cost), **options)


def values(function):
    return [variable.get_value() for variable in function.shared]


def test_resuming_is_exact(path, backend):
    first = trainer(**backend)
    for _ in range(3):
        first()
    lg.save(path, pickle.loads(pickle.dumps(first)) if "mode" in backend else first)
    second = trainer(**backend)
    lg.restore(path, second)
    assert [first() for _ in range(3)] == [second() for _ in range(3)]
    np.testing.assert_equal(values(first), values(second))
    assert {"w", "w#2", "w/mean", "learning_rate", "random_state"} < set(load_file(path))


def test_another_process_resumes_even_with_no_source_to_give_names(path):
    script = """
import sys, numpy as np, labgraph as lg, labgraph.tensor as T
a, b = lg.shared(np.zeros(2)), lg.shared(np.ones(2))
f = lg.function([], a @ b, [(b, b + a), (a, a + T.RandomStreams().normal(size=(2,)))], mode="reference")
if sys.argv[2] == "save":
    f(), f(), lg.save(sys.argv[1], f)
else:
    lg.restore(sys.argv[1], f)
print([float(f()) for _ in range(3)])
"""
    (file := path.with_suffix(".py")).write_text(script)
    saved = subprocess.check_output([sys.executable, file, path, "save"])
    assert subprocess.check_output([sys.executable, "-c", script, path, "restore"]) == saved
    assert {"a", "b"} < set(load_file(path))


@in_numpy
@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"width": 4}, r"'w' is float32 \(3,\) in .* but float32 \(4,\) here"),
        ({"dtype": "float64"}, "'w' is float32 .* but float64"),
        ({"names": ("w", "v")}, "no value for 'v'"),
        ({"names": ("w",)}, r"has 'w' \(2 of them\)"),
    ],
)
def test_a_mismatch_is_refused_by_name_and_changes_nothing(path, other, message):
    saved, function = trainer(), trainer(**other)
    saved()
    lg.save(path, saved)
    before = values(function)
    with pytest.raises(nn.CheckpointError, match=message):
        lg.restore(path, function)
    np.testing.assert_equal(values(function), before)


@in_numpy
def test_a_state_that_has_grown_goes_back_into_the_graph_built_again(path):
    def build(width=2):
        state = lg.shared(np.zeros((1, width)))
        return lg.function([], state, {state: T.concatenate([state, state + 1])}, mode="reference")

    first, second = build(), build()
    first()
    lg.save(path, first)
    lg.restore(path, second)
    np.testing.assert_equal(first(), second())
    with pytest.raises(nn.CheckpointError, match=r"\(2, 2\) in .* \(1, 3\) here"):
        lg.restore(path, build(3))


def test_a_part_is_restored_only_on_request(path):
    lg.save(path, trainer(names=("u", "v")))
    v = lg.shared(np.zeros(3, "float32"))
    with pytest.raises(nn.CheckpointError, match="also has 'u'"):
        lg.restore(path, v)
    lg.restore(path, v, partial=True)
    assert v.get_value().tolist() == [2, 2, 2]


@in_numpy
def test_damage_anywhere_is_refused(path):
    function = trainer()
    lg.save(path, function)
    whole = path.read_bytes()
    function()
    before = values(function)
    places = range(0, len(whole), 7)
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in places]
    for damaged in [*(whole[:length] for length in places), *flipped]:
        path.write_bytes(damaged)
        with pytest.raises(nn.CheckpointError, match=path.name):
            lg.restore(path, function)
    np.testing.assert_equal(values(function), before)


def test_files_of_other_kinds_are_refused(path):
    w = lg.shared(np.zeros(1))
    for metadata, message in [(None, "not written by"), ({"labgraph_format": "99"}, "has format 99")]:
        save_file({"w": np.ones(1)}, path, metadata)
        with pytest.raises(nn.CheckpointError, match=message):
            lg.restore(path, w)
    lg.save(path, w)
    with pytest.raises(nn.CheckpointError, match="lg.restore"):
        nn.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        lg.restore(path.with_name("absent"), w)


def test_a_save_keeps_the_files_mode_and_its_link_and_cleans_up_after_a_failure(path, monkeypatch):
    w, link = lg.shared(np.array([True, False])), path.with_name("latest")
    link.symlink_to(path)
    lg.save(link, w)
    path.chmod(0o640)
    lg.save(link, w)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640

    def fail(_):
        raise OSError("the disk is full")

    monkeypatch.setattr(tensor_files.os, "fsync", fail)
    w.set_value([False, False])
    with pytest.raises(OSError, match="full"):
        lg.save(path, w)
    assert load_file(path)["w"].tolist() == [True, False] and len(list(path.parent.iterdir())) == 2


def test_a_kill_during_a_save_leaves_a_whole_file(path):
    script = """
import itertools, sys, numpy as np, labgraph as lg
w = lg.shared(np.zeros(1 << 20), "w")
for number in itertools.count():
    w.set_value(np.full(1 << 20, number))
    lg.save(sys.argv[1], w)
"""
    with subprocess.Popen([sys.executable, "-c", script, path]) as saver:
        while saver.poll() is None and not (path.exists() and any(path.parent.glob(".*.partial"))):
            time.sleep(0.001)
        saver.kill()
    w = lg.shared(np.zeros(1 << 20))
    lg.restore(path, w)
    assert len(set(w.get_value())) == 1


def stock():
    both_ways = nn.Bidirectional(nn.GRU(2, return_sequences=True, recurrent_dropout=0.2), "sum")
    layers = [nn.Masking(), both_ways, nn.BatchNorm(), nn.LSTM(2), nn.Dropout(0.3), nn.Dense(1)]
    return nn.Sequential(layers, seed=0)


def own_cell():
    inner = nn.Dense(2, "tanh")
    cell = nn.RNN(lambda x, h: nn.Dropout(0.2)(inner(T.concatenate([x, h], axis=1))), 2)
    return nn.Sequential([nn.Masking(), cell, lambda h: h * 2, nn.Dense(1)], seed=0)


def hand_written():
    x, mixing = T.ftensor3(), lg.shared(np.eye(3, dtype="float32"))
    calls, streams = lg.shared(0), T.RandomStreams(0)
    rows = nn.BatchNorm(seed=0)(nn.Masking()(x), training=True).swapaxes(0, 1)
    states, _ = lg.scan(lambda row, h: T.tanh(row + h @ mixing), rows, T.zeros_like(x[:, 0]))
    noise = streams.normal(size=x.shape[:1], dtype="float32")
    y = T.linalg.solve(mixing, states[-1].T).T @ np.float32([1, 2, 3]) + 0.1 * noise + calls
    return nn.Model(x, y, updates={calls: calls + 1}, seed=0)


def reused_layers():
    first, again = nn.Dense(3, seed=0), nn.Dense(3, seed=1)
    nn.Sequential([first], name="pretrained")(T.ftensor3())
    return nn.Sequential([nn.Sequential([first]), again, again, nn.Flatten(), nn.Dense(1)], seed=0)


def own_gradient():
    limit = lg.shared(np.float32(0.01), "limit")
    clipped = nn.Lambda(lambda h: lg.custom_gradient(h, lambda g: T.clip(g, -limit, limit)))
    return nn.Sequential(
        [nn.RNN(lambda x, h: clipped(T.tanh(x + h)), 3), nn.Dense(2), clipped, nn.Dense(1)], seed=0
    )


def partly_frozen():
    base = nn.Sequential([nn.Dense(2), nn.Dense(2)])
    model = nn.Sequential([base, nn.Flatten(), nn.Dense(1)], seed=0, input_shape=(4, 3))
    base.trainable = False
    base.layers[1].trainable = True
    return model


def trained(make):
    model = make()
    model.fit(X, Y, loss="mse", optimizer=nn.Adam(0.01, clipnorm=1), metrics=["mae"], batch_size=4)
    return model


@in_numpy
@pytest.mark.parametrize("make", [stock, own_cell, hand_written, reused_layers, own_gradient, partly_frozen])
def test_a_loaded_model_goes_on_exactly(path, make):
    model = trained(make)
    model.save(path)
    nn.load(path).save(path)
    loaded, restored = nn.load(path), make()
    restored.restore(path)
    restored.compile(loss="mse", metrics=["mae"])
    expected = model.fit(X, Y, batch_size=4), model.history, model.predict(X), model.summary()
    for twin in (loaded, restored):
        np.testing.assert_equal(
            (twin.fit(X, Y, batch_size=4), twin.history, twin.predict(X), twin.summary()), expected
        )
    assert isinstance(loaded, nn.Sequential) == (make in (stock, partly_frozen))


@in_numpy
def test_python_code_is_never_saved(path):
    def make():
        return nn.Sequential([nn.Dense(1), lg.as_op(np.sinh)])

    model, twin = make(), make()
    expected = model.predict(X)
    with pytest.warns(UserWarning, match="Python code"):
        model.save(path)
    with pytest.raises(nn.CheckpointError, match=r"sinh.*model.restore"):
        nn.load(path)
    twin.restore(path)
    np.testing.assert_equal(twin.predict(X), expected)


def places_in(value):
    """Each container and key at which JSON holds a plain value."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from places_in(item) if isinstance(item, dict | list) else [(value, key)]


def test_no_text_in_a_file_reaches_an_operation_but_as_a_caption(path):
    x = T.tensor(dtype="float32", shape=(None, 3))
    states, _ = lg.scan(lambda row, h: h + row[::-1].cumsum(), x, T.zeros_like(x[0]), name="a loop")
    nn.Model(x, T.softmax(states) @ np.float32([1, 2, 3]) + x.argmax(1)).save(path)
    _, arrays, description = tensor_files.read(path)
    text, accepted = "1) or print(1", set()
    for record in description["graph"]:
        record.pop("names", None)
        for holder, key in places_in(record):
            holder[key], earlier = text, holder[key]
            tensor_files.write(path, arrays, description)
            holder[key] = earlier
            with suppress(nn.CheckpointError):
                outputs = nn.load(path).outputs
                nodes = all_nodes(outputs)
                facts = [node.op for node in nodes] + [(v.type, v.known) for n in nodes for v in n.inputs]
                accepted |= {key} if text in repr(facts) else set()
    assert accepted == {"name"}


class Signs(nn.Optimizer):
    def step(self, parameter, gradient, rate):
        total = self.slot(parameter, "total")
        return rate * T.sign(total + gradient), {total: total + gradient}


@in_numpy
def test_no_part_of_the_training_is_dropped_in_silence(path):
    model = nn.Sequential([nn.Dense(1)], input_shape=(4, 3))
    model.compile(loss="mse", optimizer=Signs(0.1), guard="skip")
    model.save(path)
    first = model.fit(X, X[..., 0], batch_size=4)
    model.restore(path)
    assert model.fit(X, X[..., 0], batch_size=4) == first
    with pytest.warns(UserWarning, match="Signs is your own class"):
        loaded = nn.load(path)
    with pytest.warns(RuntimeWarning, match="the loss is nan"):
        loaded.fit(X, X[..., 0] * np.nan)
    np.testing.assert_equal(loaded.get_weights()[1], 0)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_save_replaces_only_an_ordinary_file_that_it_may_write(path, monkeypatch):
    w, pipe = lg.shared(1.0), path.with_name("pipe")
    os.mkfifo(pipe)
    lg.save(path, w)
    # Modes do not bind a superuser.
    monkeypatch.setattr(tensor_files.os, "access", lambda file, _: file != path)
    for target in (pipe, path):
        with pytest.raises(PermissionError, match="read-only, or is no ordinary file"):
            lg.save(target, lg.shared(2.0))
    assert pipe.is_fifo() and load_file(path)["w"] == 1


def test_a_full_disk_leaves_the_old_file_and_no_other(path):
    resource = pytest.importorskip("resource")
    w, limits = lg.shared(np.zeros(4)), resource.getrlimit(resource.RLIMIT_FSIZE)
    lg.save(path, w)
    w.set_value(np.ones(1 << 20))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, limits[1]))
    try:
        with pytest.raises(OSError, match=f"cannot save .*{path.name}"):
            lg.save(path, w)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(path.parent.iterdir()) == [path] and load_file(path)["w"].shape == (4,)


@in_numpy
def test_files_of_every_format_still_load(path):
    """To add a version, save `trainer()` after one call, and `trained` of `stock` and of `hand_written`."""
    for version in range(1, tensor_files.FORMAT_VERSION + 1):
        with safe_open(file := DATA / f"format{version}-function.safetensors", "np") as opened:
            assert opened.metadata()["labgraph_format"] == str(version)
        fresh, restored = trainer(), trainer()
        fresh()
        lg.restore(file, restored)
        assert restored() == pytest.approx(fresh())
        for make in (stock, hand_written):
            loaded = nn.load(DATA / f"format{version}-{make.__name__}.safetensors")
            np.testing.assert_allclose(loaded.predict(X), trained(make).predict(X), atol=1e-4)
