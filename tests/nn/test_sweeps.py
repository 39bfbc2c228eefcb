"""Sweeps, on real clusters of processes."""

import os
import pickle
import threading
import time

import numpy as np
import pytest
from distributed import Client, LocalCluster, Security

import labgraph as lg
from labgraph import nn
from labgraph.nn.sweeps import dispatch
from labgraph.nn.sweeps.cluster import local_cluster, worker_environments

X = np.random.default_rng(0).normal(size=(40, 2))
DATA = {"x": X, "y": X @ [1, -1]}


def make_train():
    """A local function travels by value, so the workers need not import this file."""

    def train(x, y, rate, fate=None, deaths=None):
        model = nn.Sequential([nn.Dense(1)], seed=0)
        options = {"epochs": 8, "batch_size": 10, "validation_split": 0.25, "mode": "reference"}
        history = model.fit(x, y, loss="mse", optimizer=nn.SGD(rate), verbose=False, **options)
        if fate == "die":
            with open(deaths, "a") as file:
                file.write("x")
            os._exit(1)
        if fate == "raise":
            raise KeyError("no such column")
        return threading.Lock() if fate == "unpicklable" else (history, lg.config.floatX, os.getpid())

    return train


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_grid_on_the_default_cluster(capsys):
    with lg.config.override(floatX="float32", threads=2):
        runs = nn.sweep(make_train(), {"rate": [0.001, 0.1, 0.01]}, data=DATA)
    assert [run.name for run in runs] == ["rate=0.001", "rate=0.1", "rate=0.01"]
    for run in runs:
        with lg.Monitor(show=False) as local:
            expected = make_train()(**DATA, **run.settings)[0]
        assert run.result[:2] == (expected, "float32") and run.result[2] != os.getpid()
        for name in ("loss", "val_loss", "dense/kernel/norm"):
            np.testing.assert_equal(run.monitor.curve(name), local.curve(name))
    assert runs.best() is runs[1] and runs.best(mode="max") is runs[0]
    assert len(runs.figure().axes[0].lines) == 3
    np.testing.assert_equal(pickle.loads(pickle.dumps(runs)).best().monitor.history, runs[1].monitor.history)
    assert "3/3" in capsys.readouterr().err


def test_each_failure_costs_its_own_run_alone(client, tmp_path):
    deaths = tmp_path / "deaths"
    fates = [None, "die", None, "raise", "unpicklable", None]
    settings = [{"rate": 0.1, "fate": fate} for fate in fates] + [{"rate": 1e6}]
    runs = nn.sweep(make_train(), settings, data=DATA | {"deaths": deaths}, client=client, show=False)
    assert " ".join(run.status for run in runs) == "finished died finished failed failed finished diverged"
    assert deaths.read_text() == "x"
    assert runs[0].result[0] == runs[5].result[0]
    assert "in train" in runs[3].error.__notes__[0] and "cannot be pickled" in str(runs[4].error)
    (report,) = runs[6].monitor.reports
    assert report.kind == "inf" and report.call == runs[6].monitor.calls - 1
    assert "NanGuardError" in repr(runs) and "model.fit(" in report.source.text


def test_curves_stream_while_a_run_lasts_and_the_stop_button_ends_it(client, monkeypatch):
    def forever(step):
        w = lg.shared(0.0)
        advance = lg.function([], {"loss": w}, {w: w + step}, mode="reference")
        while True:
            advance()

    runs = dispatch.planned({"step": [1.0]})
    monkeypatch.setattr(dispatch, "planned", lambda _: runs)
    runs[0].monitor.subscribe(lambda monitor, event: monitor.calls > 10 and monitor.stop())
    nn.sweep(forever, {}, client=client, show=False)
    calls, values = runs[0].monitor.curve("loss")
    assert runs[0].status == "stopped" and len(calls) > 10 and (calls == values).all()
    monkeypatch.undo()
    assert nn.sweep(lambda n: n + 1, {"n": [1]}, client=client, show=False)[0].result == 2


def test_a_run_cannot_change_the_data_of_the_next(client):
    def doubled(x, seed):
        x *= 2
        return x.sum()

    runs = nn.sweep(doubled, {"seed": range(3)}, data={"x": np.ones(2)}, client=client, show=False)
    assert [run.result for run in runs] == [4, 4, 4]


@pytest.mark.full
def test_the_default_cluster_asks_for_its_key_and_its_loss_costs_no_finished_run(monkeypatch):
    def wait(seconds):
        time.sleep(seconds)
        return seconds

    runs = dispatch.planned({"seconds": [0, 3]})
    monkeypatch.setattr(dispatch, "planned", lambda _: runs)
    with local_cluster(1, 1) as cluster, Client(cluster, set_as_default=False) as client:
        assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
        with pytest.raises(OSError):
            Client(
                cluster.scheduler_address, security=Security.temporary(), timeout=0.5, set_as_default=False
            )
        runs[0].monitor.subscribe(
            lambda _, event: event == "closed" and cluster.sync(cluster.scheduler.close)
        )
        nn.sweep(wait, {}, client=client, show=False)
    assert [(run.status, run.result) for run in runs] == [("finished", 0), ("failed", None)]


def test_one_worker_to_a_gpu(monkeypatch):
    def cards(*arguments):
        return [environment.get("CUDA_VISIBLE_DEVICES") for environment in worker_environments(*arguments)]

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with lg.config.override(threads=6, device="auto"):
        assert cards(9, None, 2) == cards(9, 5, 2) == ["0", "1"] and cards(1, None, 2) == ["0"]
        assert [each["LABGRAPH_THREADS"] for each in worker_environments(3, None, 0)] == ["2"] * 3
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
        assert cards(9, None, 2) == ["3", "5"]
    with lg.config.override(device="cuda:1"):
        assert cards(9, None, 2) == ["5"]
    with lg.config.override(device="cpu"):
        assert cards(9, 2, 2) == [None, None]


@pytest.mark.parametrize("settings", [{"rate": 0.1}, {"rate": "fast"}, {"rate": []}, [0.1]])
def test_bad_settings_are_refused_before_a_cluster_starts(settings):
    with pytest.raises((TypeError, ValueError), match="list"):
        nn.sweep(print, settings)
