"""The monitor's history, snapshots and controls, and a notebook cell's hooks."""

import gc
import itertools
import threading
import warnings
import weakref

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.runtime import session
from labgraph.runtime.monitor.history import CAPACITY, Series, thinned
from tests.runtime.interrupts import interrupted


@pytest.fixture
def counter():
    count = lg.shared(0.0)
    return count, lg.function([], count, updates={count: count + 1}, mode="reference")


def test_statistics_agree_with_numpy(backend):
    x, w, last = T.vector(), lg.shared(np.float32([1, -2, 3])), lg.shared(np.ones(1))
    loss = (w * x).sum()
    f = lg.function([x], [loss, x], updates={w: w * 0.5 + 1, last: x[1:]}, **backend)
    values = [w.get_value()]
    with lg.Monitor(show=False) as monitor:
        for call in range(5):
            f([call, 3, 4])
            values.append(w.get_value())
            if call % 2:
                monitor.log(val_loss=call)
    f([0, 0, 0])
    history, norms = monitor.history, np.linalg.norm(values, axis=1)
    np.testing.assert_allclose(history["loss"], [v @ [call, 3, 4] for call, v in enumerate(values[:-1])])
    np.testing.assert_allclose(history["w/norm"], norms[1:], 1e-6)
    np.testing.assert_allclose(history["w/largest"], np.abs(values).max(axis=1)[1:])
    changes = np.linalg.norm(np.diff(values, axis=0), axis=1)
    np.testing.assert_allclose(history["w/update_ratio"], changes / norms[:-1], 1e-6)
    np.testing.assert_equal(history["last/norm"], [5] * 5)
    np.testing.assert_equal(history["last/update_ratio"], [np.nan, 0, 0, 0, 0])
    np.testing.assert_equal(monitor.curve("val_loss"), [[1, 3], [1, 3]])
    assert history["calls_per_second"].min() > 0 and lg.last_monitor is monitor


def test_a_norm_outlasts_its_squares():
    w = lg.shared(np.float32([3e20, 4e20]))
    with lg.Monitor(show=False) as monitor:
        lg.function([], updates={w: w * 2}, mode="reference")()
    np.testing.assert_allclose(
        [monitor.history["w/norm"], monitor.history["w/update_ratio"]], [[1e21], [1]], 1e-6
    )


def test_watches_reach_into_scans_and_beside_the_graph(backend):
    xs, w = T.matrix(), lg.shared(2.0)

    def step(x, h):
        scaled = lg.watch(x * w)
        lg.watch(x.max(), "top")
        return h + scaled

    hs, _ = lg.scan(step, xs, T.zeros((2,)))
    f = lg.function([xs], updates={w: w + 0 * lg.grad(T.sin(hs).sum(), w)}, **backend)
    data = np.array([[1.0, -5], [2, 4]])
    with lg.Monitor(show=False) as monitor:
        f(data)
        lg.watch(hs)
        lg.watch(hs[-1].sum(), name="final")
        f(data)
    watched = {s.name: monitor.history[s.name].tolist() for s in monitor.series() if s.group == "watched"}
    assert watched == {
        "scaled/mean": [1, 1],
        "scaled/peak": [10, 10],
        "top/mean": [2.5, 2.5],
        "top/peak": [4, 4],
        "hs/mean": [-1],
        "hs/peak": [10],
        "final": [4],
    }


def test_nan_guard_mode_gives_each_lines_magnitude():
    xs, w = T.vector(), lg.shared(3.0)

    def step(x, h):
        grown = h * w + x
        return T.tanh(grown / 100)

    hs, _ = lg.scan(step, xs, 0.0)
    with lg.Monitor(show=False) as monitor:
        lg.function([xs], updates={w: w - lg.grad(hs[-1], w)}, mode=lg.NanGuardMode(big=1e6))([-50, 1])
    first = step.__code__.co_firstlineno
    assert monitor.big == 1e6
    assert monitor.history[f"test_monitor.py, line {first + 1}"] == 50
    assert f"test_monitor.py, line {first + 2}, gradient" in monitor.history


def test_a_million_points_stay_bounded_and_keep_every_spike():
    random = np.random.default_rng(0)
    values = random.uniform(1, 2, 1_000_000)
    spikes = np.arange(5_000, 1_000_000, 20_000) + random.integers(5_000, size=50)
    values[spikes] = np.resize([1e6, -3, np.nan, np.inf, 2.5], 50)
    series = Series(np.arange(500), values[:500])
    for start in range(500, len(values), 500):
        series.extend(np.arange(start, start + 500), values[start : start + 500])
    for (calls, kept), bound in ((series.points(), CAPACITY), (thinned(*series.points(), 600), 610)):
        assert len(calls) <= bound and {0, 999_999, *spikes} <= set(calls)
        np.testing.assert_array_equal(kept, values[calls])


def test_snapshots_keep_their_budget_dense_at_the_end():
    w = lg.shared(np.zeros(100))
    f = lg.function([], updates={w: w + 1}, mode="reference")
    with lg.Monitor(snapshot_bytes=40 * 800, show=False) as monitor:
        for _ in range(1000):
            f()
    calls = monitor.snapshots
    assert len(calls) == 40 and calls[0] == 0 and calls[-3:] == [997, 998, 999]
    assert (np.diff(calls) <= (1000 - np.array(calls[1:])) * 0.6 + 1).all()
    for wanted in (998, 500, 3, 1000):
        number = monitor.rewind(wanted)
        assert number == max(call for call in monitor.snapshots if call <= wanted) == w.get_value()[0]
    assert number == 1000
    with pytest.raises(ValueError, match="no snapshot at or before call -1"):
        monitor.rewind(-1)


def test_snapshots_of_a_long_run_thin_out_with_age(counter):
    with lg.Monitor(show=False) as monitor:
        for _ in range(5000):
            counter[1]()
    calls = np.array(monitor.snapshots)
    assert 180 < len(calls) <= 200 and calls[0] == 0 and calls[-10:].tolist() == [*range(4990, 5000)]
    assert (np.diff(calls) <= (5000 - calls[1:]) * 0.1 + 1).all()


def test_a_rewind_repeats_the_draws_and_covers_later_functions(counter):
    count, count_up = counter
    w = lg.shared(0.0)
    walk = lg.function([], w, updates={w: w + T.RandomStreams(0).normal()}, mode="reference")
    with lg.Monitor(show=False) as monitor:
        walked = [walk() for _ in range(5)]
        count_up()
        assert monitor.rewind(2) == 2
        assert [walk() for _ in range(3)] == walked[2:]
    assert (count.get_value(), monitor.calls, monitor.rewinds) == (0, 9, [(6, 2)])


def test_snapshots_of_a_table_survive_row_updates():
    table, row = lg.shared(np.zeros((50_000, 2))), T.lscalar()
    f = lg.function([row], updates={table: T.inc_subtensor(table[row], 1)})
    with lg.Monitor(show=False) as monitor:
        for call in range(50):
            f(call)
    for call in monitor.snapshots:
        assert monitor.rewind(call) == call == table.get_value()[:, 0].sum()


def test_a_divergence_is_reported_with_the_call_to_rewind_to():
    w = lg.shared(np.float32([1, 2]))
    rate = T.fscalar()
    f = lg.function([rate], (w**2).sum(), updates={w: w - rate * 2 * w}, mode="reference")
    with (
        pytest.raises(lg.NanGuardError, match=r"w has been growing since call (\d+)"),
        lg.Monitor(show=False),
    ):
        for call in range(1000):
            f(0.01 if call < 30 else 2)
    (report,) = lg.last_monitor.reports
    assert report.call == call and "rewind(30)" in report.hint
    lg.last_monitor.rewind(30)
    np.testing.assert_allclose(w.get_value(), 0.98**30 * np.array([1, 2]), 1e-5)


def test_reports_are_bounded():
    x, w = T.scalar(), lg.shared(0.0)
    f = lg.function([x], updates={w: w + x}, guard="skip", mode="reference")
    with lg.Monitor(show=False) as monitor:
        for value in [1, np.nan] * 150:
            f(value)
    assert (monitor.report_count, len(monitor.reports)) == (150, 100)
    assert (monitor.reports[0].call, monitor.reports[-1].call) == (1, 299)


def test_another_thread_pauses_rewinds_and_stops(counter):
    count, f = counter
    monitor, paused = lg.Monitor(show=False), threading.Event()

    def train():
        with monitor:
            while True:
                if f() == 20 and not paused.is_set():
                    monitor.pause()
                    paused.set()

    trainer = threading.Thread(target=train)
    trainer.start()
    paused.wait()
    trainer.join(0.2)
    assert (monitor.state, count.get_value()) == ("paused", 21)
    assert monitor.rewind(5) == 5 == count.get_value()
    monitor.resume()
    while monitor.calls < 30:
        trainer.join(0.01)
    monitor.stop()
    trainer.join()
    assert monitor.state == "closed" and count.get_value() == monitor.calls - 16


def test_a_script_gets_a_progress_line_and_a_figure(counter, capsys):
    with lg.Monitor() as monitor:
        for _ in range(3):
            counter[1]()
    assert "3 calls" in (line := capsys.readouterr().err) and "count=2" in line
    assert monitor.figure().axes


def test_a_cell_monitors_training_and_nothing_else(counter):
    with session.cell() as quiet:
        draw = lg.function([], T.RandomStreams(0).normal(), mode="reference")
        draw()
    with session.cell() as training:
        counter[1]()
        with lg.Monitor(show=False) as own:
            counter[1]()
        counter[1]()
    assert quiet.monitor is None and list(quiet.built) == list(quiet.called) == [draw]
    assert (training.monitor.calls, training.monitor.state, own.calls) == (2, "closed", 1)


def test_a_cell_that_goes_through_many_models_keeps_only_their_curves():
    arrays = []
    with session.cell() as cell:
        for number in range(30):
            w = lg.shared(np.full(3, float(number)))
            arrays.append(weakref.ref(w.value))
            lg.function([], updates={w: w + 1}, mode="reference")()
            gc.collect() if number > 27 else None
        assert sum(array() is not None for array in arrays) <= session.KEPT_FUNCTIONS + 2
    assert [cell.monitor.history[name].item() for name in ("w/largest", "w (30)/largest")] == [1, 30]
    assert cell.monitor.rewind(0) == 0 and w.get_value()[0] == 29


def test_an_interrupt_anywhere_leaves_the_monitor_usable(counter):
    count, count_up = counter

    def record():
        count_up()
        return monitor.history

    for moment in itertools.count():
        with lg.Monitor(show=False) as monitor:
            count.set_value(0)
            if not interrupted(record, moment):
                break
            assert record()["count"][-1] == count.get_value() - 1
            assert monitor.rewind(0) == 0 == count.get_value()
    assert moment > 50


def test_a_cells_options_stay_with_what_it_builds_and_pass_over_what_it_calls():
    x = T.scalar()
    earlier = lg.function([x], T.log(x), mode="reference")
    earlier(1)
    with session.cell(mode="NanGuardMode", profile=True):
        built = lg.function([x], T.log(x))
        assert earlier(1) == 0 and earlier.profile.calls == 1
        with pytest.raises(lg.NanGuardError):
            earlier(-1)
    assert np.isnan(earlier(-1))
    with pytest.raises(lg.NanGuardError):
        built(-1)


def test_a_replaced_variable_is_warned_of_once():
    w = lg.shared(1.0)
    f = lg.function([], w * 2, mode="reference")
    f()
    session.mark_replaced(w, "w")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        f()
        f()
    (warning,) = caught
    assert warning.category is lg.GraphWarning and warning.filename == __file__
    assert "old 'w'" in str(warning.message) and "test_monitor.py, line" in str(warning.message)


def test_a_rewind_overtakes_a_busy_loop(counter):
    count, f = counter
    monitor = lg.Monitor(show=False)

    def train():
        with monitor:
            while True:
                f()

    trainer = threading.Thread(target=train)
    trainer.start()
    while monitor.calls < 50:
        trainer.join(0.01)
    assert monitor.rewind(0) == 0
    monitor.stop()
    trainer.join()
    assert count.get_value() <= monitor.calls - 50


def test_a_logged_number_does_not_mix_with_an_output_of_its_name(counter):
    _, f = counter
    with lg.Monitor(show=False) as monitor:
        f()
        monitor.log(count=np.array([7]))
        with pytest.raises(TypeError, match="losses is not one"):
            monitor.log(losses=[1, 2])
    assert (monitor.history["count"].tolist(), monitor.history["count (logged)"].tolist()) == ([0], [7])


def test_a_model_larger_than_the_usual_budget_can_be_rewound(monkeypatch):
    monkeypatch.setattr("labgraph.runtime.monitor.snapshots.USUAL_BUDGET", 100)
    w = lg.shared(np.zeros(100))
    f = lg.function([], updates={w: w + 1}, mode="reference")
    with lg.Monitor(show=False) as monitor:
        for _ in range(30):
            f()
    assert len(monitor.snapshots) == 8
    assert monitor.rewind(28) == w.get_value()[0] == 28
