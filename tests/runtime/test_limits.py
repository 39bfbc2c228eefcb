"""Work that is too large or too long: a short error or an interrupt, and memory that levels off."""

import gc
import signal
import subprocess
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import psutil
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn
from labgraph.graph import limits
from labgraph.tensor.sorting import Sort

MODES = ["fast", "reference", "NanGuardMode", "DebugMode"]
ENDLESS = 10**13


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 1 << 29)


def resident_megabytes():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


@pytest.mark.parametrize("mode", MODES)
def test_a_result_larger_than_memory_is_refused(small_machine, mode):
    x, n = T.vector(), T.lscalar()
    halves, _ = lg.scan(lambda h: h / 2, outputs_info=x, n_steps=n)
    for output in (T.exp(x[:10, None, None] * x[:, None] * x), halves, T.zeros((n, n)), T.arange(n * n)):
        with pytest.raises(MemoryError, match="this call needs"):
            lg.function([x, n], output, mode=mode)(np.ones(4000), 10**5)


def test_each_call_is_held_to_the_memory_that_is_free_then(monkeypatch):
    x = T.bvector()
    f, data = lg.function([x], x[:, None] + x), np.zeros(17_000, "int8")
    assert f(data).shape == (17_000, 17_000)
    monkeypatch.setattr(limits, "available_memory", lambda: 1 << 20)
    for argument in (data, np.broadcast_to(0, 10**9)):
        with pytest.raises(MemoryError, match="this call needs"):
            f(argument)


def test_a_call_too_large_to_replay_is_still_refused(small_machine):
    x, w = T.vector(), lg.shared(1.0)
    f = lg.function([x], updates={w: (w * x[:, None] / x).max()})
    with pytest.raises(lg.NanGuardError, match="too little memory to replay"):
        f(np.arange(9000.0))
    assert w.get_value() == 1 and not lg.last_report.traced


def test_what_adds_up_from_small_parts_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_FITS", 1 << 20)
    monkeypatch.setattr(limits, "available_memory", lambda: 1 << 19)

    def step(h):
        square = T.outer(h, h)
        return T.tanh(square.sum(0))

    states, _ = lg.scan(step, outputs_info=np.ones(30), n_steps=200)
    wide = nn.Sequential([nn.Dense(100)], input_shape=(1,))
    wide.compile(mode="reference")
    for action in (
        lg.function([], states[-1]).trace,
        lambda: wide.predict(np.ones((5000, 1))),
        lambda: nn.Sequential([nn.Dense(1000)], input_shape=(1000,)),
    ):
        with pytest.raises(MemoryError):
            action()


def test_replaced_models_do_not_wait_for_the_collector(monkeypatch):
    monkeypatch.setattr("labgraph.runtime.garbage.BYTES_BETWEEN_COLLECTIONS", 1 << 20)
    arrays = []
    for _ in range(8):
        w = lg.shared(np.ones(1 << 18))
        arrays.append(weakref.ref(w.value))
        lg.function([], w.sum())
    assert sum(array() is not None for array in arrays) == 1


def test_a_replay_keeps_no_graph_alive():
    def diverge():
        xs, w = T.vector(), lg.shared(2.0)
        states, _ = lg.scan(lambda x, h: h * w + x, xs, 0.0)
        with pytest.raises(lg.NanGuardError):
            lg.function([xs], updates={w: states[-1]}, mode="reference")(np.ones(2000))
        return weakref.ref(w)

    first, _ = diverge(), diverge()
    gc.collect()
    assert first() is None


def test_the_reference_keeps_only_what_it_still_needs():
    x = chain = T.vector()
    for _ in range(50):
        chain = T.sin(chain)
    states, _ = lg.scan(T.cos, outputs_info=chain, n_steps=100)
    f, data = lg.function([x], states[-1], mode="reference"), np.ones(20_000)
    f(data)
    tracemalloc.start()
    result = f(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(result, 0.7390851332)
    assert peak < 8 * data.nbytes


@pytest.mark.parametrize("mode", ["fast", "reference"])
def test_a_wild_index_ends_an_endless_loop_and_names_its_line(mode):
    links, n = T.lvector(), T.lscalar()
    visited, _ = lg.scan(lambda place: links[place], outputs_info=np.int64(0), n_steps=n)
    with pytest.raises(IndexError, match=r"(?s)index 3000 is out of bounds.*links\[place\]"):
        lg.function([links, n], visited[-1], mode=mode)(np.arange(1, 3001), ENDLESS)


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_an_interrupt_does_not_wait_for_a_library_call(monkeypatch):
    release, finished = threading.Event(), []

    def endless_sort(self, x):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert threading.current_thread() is not threading.main_thread()
        finished.append(release.wait(60))
        return x

    x, calls = T.vector(), lg.shared(0)
    f = lg.function([x], T.sort(x), updates={calls: calls + 1})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sort, "perform", endless_sort)
        f(np.ones(1 << 20))
    assert not finished and calls.get_value() == 0
    release.set()
    assert f(-np.arange(1 << 20))[0] == 1 - (1 << 20)


def run_script(text):
    script = f"import labgraph as lg, labgraph.tensor as T, threading, time\n{text}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)


def test_an_interrupt_that_lands_in_a_finaliser_is_not_lost():
    ended = run_script("""
class Doomed:
    def __del__(self):
        raise KeyboardInterrupt
try:
    T.scalar(), Doomed()
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted")
""")
    assert (ended.stdout, ended.stderr) == ("interrupted\n", "")


def test_a_process_exits_cleanly_with_work_running():
    ended = run_script(f"""
n = T.lscalar()
states, _ = lg.scan(lambda h: T.tanh(h @ h), outputs_info=T.ones((200, 200)), n_steps=n)
f = lg.function([n], states[-1])
f(2)
threading.Thread(target=f, args=({ENDLESS},), daemon=True).start()
time.sleep(0.3)
""")
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.full
@pytest.mark.skipif(limits.available_memory() < 6 << 30, reason="needs 6 GiB")
def test_sizes_beyond_32_bits():
    x, i, last = T.bvector(), T.lvector(), (1 << 31) + 76
    data = np.zeros(last + 1, "int8")
    data[last] = 5
    outputs = [x.sum(), x.argmax(), x[i].sum(), x[::-1][0], x[77:].reshape((1 << 16, -1)).max(1)[-1]]
    assert lg.function([x, i], outputs)(data, [last, 0]) == [5, last, 5, 5, 5]
    assert lg.function([x], x > 0)(data)[-2:].tolist() == [False, True]


def recurrence(scale):
    xs, w = T.tensor3(), lg.shared(np.eye(4) / 10)
    hs, _ = lg.scan(lambda x, h: T.tanh(x + h @ w * scale), xs, T.zeros_like(xs[0]))
    loss = (hs[-1] ** 2).sum()
    return lg.function([xs], loss, updates={w: w - 1e-3 * lg.grad(loss, w)})


@pytest.mark.full
def test_memory_levels_off_over_a_thousand_rebuilds():
    readings = []
    for number in range(1000):
        f = recurrence(1 + number / 1000)
        f(np.ones((3, 2, 4)))
        assert f.compilations == 1
        if number % 250 == 249:
            readings.append(resident_megabytes())
    assert readings[-1] - readings[0] < 10, readings


@pytest.mark.full
def test_memory_levels_off_over_a_million_monitored_calls():
    f, readings = recurrence(0.5), []
    batches = [np.ones((length, 2, 4)) for length in range(2, 12)]
    with lg.Monitor(show=False) as monitor:
        for call in range(1_000_000):
            f(batches[call % 10])
            if call % 250_000 == 249_999:
                readings.append(resident_megabytes())
    assert monitor.calls == 1_000_000
    assert readings[-1] - readings[0] < 10, readings
