"""The monitor's widget and figure, without a browser."""

import gc
import io
import weakref

import ipywidgets
import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn
from labgraph.widgets import MonitorView, monitor_figure
from labgraph.widgets.charts import CURVE_POINTS, MOST_LINES


def trainer(count=1, **options):
    x = T.dscalar()
    weights = [lg.shared(np.float64(n + 1), name=f"$w_{n}^$") for n in range(count)]
    updates = [(weight, weight * x) for weight in weights]
    return lg.function([x], {"loss": x}, updates=updates, mode="reference", **options), weights


def lines(view, title):
    (chart,) = [chart for chart in view.progress["charts"] if chart["title"].startswith(title)]
    return {
        line["label"]: (np.frombuffer(line["calls"]), np.frombuffer(line["values"]))
        for line in chart["lines"]
    }


def test_a_long_run_is_thinned_and_keeps_its_spike():
    train, _ = trainer()
    with lg.Monitor(show=False) as monitor:
        view = MonitorView(monitor)
        for call in range(5000):
            train(50.0 if call == 1234 else 1.0)
    calls, values = lines(view, "loss")["loss"]
    assert len(calls) < 2 * CURVE_POINTS
    assert (calls[values.argmax()], values.max()) == (1234, 50)
    assert (view.progress["status"], view.progress["summary"]) == ("finished", "5,000 calls")


def test_the_guard_panel_shows_the_largest_variables_against_the_threshold():
    train, _ = trainer(MOST_LINES + 3)
    with lg.Monitor(show=False) as monitor:
        train(2.0)
    view = MonitorView(monitor)
    assert list(lines(view, "largest magnitude")) == [f"$w_{n}^$" for n in range(3, MOST_LINES + 3)]
    assert {chart["threshold"] for chart in view.progress["charts"] if chart["tab"] == "Guard"} == {1e10}


def test_a_diverging_run_has_a_report_and_a_figure():
    train, _ = trainer()
    with pytest.raises(lg.NanGuardError), lg.Monitor(show=False) as monitor:
        view = MonitorView(monitor)
        while True:
            train(1e44)
    (report,) = view.reports
    assert (report["call"], view.progress["status"]) == (7, "failed")
    assert view.graph["items"][report["item"]]["label"] == "multiply"
    figure = monitor.figure()
    figure.savefig(io.BytesIO())
    assert [axes.get_title("left") for axes in figure.axes] == ["loss", "largest magnitude of each variable"]
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata()[:3], [44, 88, 132])


@pytest.mark.parametrize(
    ("values", "expected"), [([2, 1, 1, 1e7], True), ([2, 1, 1, 9], False), ([-1, 1, 1, 1e7], False)]
)
def test_an_exploding_curve_gets_a_logarithmic_axis(values, expected):
    train, _ = trainer()
    with lg.Monitor(show=False) as monitor:
        for value in values:
            train(value)
    assert MonitorView(monitor).progress["charts"][0]["logarithmic"] is expected


def test_commands_steer_the_monitor():
    train, (weight,) = trainer()
    with lg.Monitor(show=False) as monitor:
        view = MonitorView(monitor)
        for _ in range(3):
            train(2.0)
        view.obey({"action": "pause"})
        assert view.progress["status"] == "paused"
        view.obey({"action": "rewind", "call": 1})
        view.obey({"action": "close"})
        view.obey({"action": "stop"})
        train(2.0)
    assert (weight.get_value(), view.progress["status"]) == (2, "stopped")


def test_named_runs_share_charts():
    train, _ = trainer()
    runs = {"a": lg.Monitor(show=False), "_b": lg.Monitor(show=False)}
    for value, monitor in enumerate(runs.values(), 1):
        with monitor:
            train(value)
    assert {label: values[0] for label, (_, values) in lines(MonitorView(runs), "loss").items()} == {
        "a": 1,
        "_b": 2,
    }
    assert [text.get_text() for text in monitor_figure(runs).axes[0].get_legend().get_texts()] == ["a", "_b"]


def test_the_view_does_not_keep_its_monitor_alive():
    train, _ = trainer()
    with lg.Monitor(show=False) as monitor:
        view = MonitorView(monitor)
        train(1.0)
    monitor = weakref.ref(monitor)
    with lg.Monitor(show=False):
        gc.collect()
    assert monitor() is None
    view.obey({"action": "rewind", "call": 0})
    assert view.progress["snapshots"] == [] and lines(view, "loss")


def test_the_views_code_is_sent_once_and_again_after_all_widgets_were_closed():
    first, second = MonitorView(), lg.inspect(T.vector())
    assert first.bundle is second.bundle and len(first._esm) < 1000
    ipywidgets.Widget.close_all()
    assert MonitorView().bundle.comm is not None


def test_a_run_has_one_colour_in_every_chart():
    train, _ = trainer()
    runs = {"early": lg.Monitor(show=False), "late": lg.Monitor(show=False)}
    for monitor in runs.values():
        with monitor:
            train(1)
    runs["late"].log(score=1)
    loss, score, guard = ([line.get_color() for line in axes.lines] for axes in monitor_figure(runs).axes)
    assert loss[0] != loss[1] and score == loss[1:] and set(guard[:-1]) == set(loss)
    live = {chart["title"]: chart["lines"] for chart in MonitorView(runs).progress["charts"]}
    assert [line["colour"] for line in live["score"]] == score


def test_a_model_shows_validation_beside_training_and_weights_without_their_optimiser():
    model, data = nn.Sequential([nn.Dense(1) for _ in range(3)]), np.eye(4)
    with lg.Monitor(show=False) as monitor:
        model.fit(data, data[0], loss="mse", optimizer="adam", validation_split=0.25, mode="reference")
    view = MonitorView(monitor)
    assert list(lines(view, "loss")) == ["loss", "val_loss"]
    assert list(lines(view, "update ratio")) == [weight.name for weight in model.weights]
    assert "dense/kernel/mean/update_ratio" in monitor.history


def test_of_many_runs_with_many_variables_each_shows_its_largest():
    weights = [lg.shared(float(size), f"w{size}") for size in range(9)]
    train = lg.function([], updates={w: w + 1 for w in weights}, mode="reference")
    runs = {"a": lg.Monitor(show=False), "b": lg.Monitor(show=False)}
    for monitor in runs.values():
        with monitor:
            train()
    assert list(lines(MonitorView(runs), "norm (the largest of each run)")) == ["a w8", "b w8"]
