"""Updates are all or none, whatever threads, forks, interrupts and errors do."""

import multiprocessing
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait
from operator import call

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.tensor.commit import read

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and interval timers")


@pytest.fixture
def eager_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def python_op(body, like):
    return lg.as_op(body, itypes=[like.type], otypes=[like.type])(like)


def test_threads_lose_no_update(eager_threads):
    a, b, c = (lg.shared(np.zeros(3)) for _ in range(3))
    functions = [
        lg.function([], updates={a: a + 1}),
        lg.function([], updates={c: c + 1}),
        lg.function([], updates={b: b + 1, a: a + 1}),
        lg.function([], updates={c: c + 1, b: b + 1}),
    ]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(call, functions * 200))
    assert [v.get_value().tolist() for v in (a, b, c)] == [[400] * 3] * 3


def test_threads_get_their_own_results_and_see_whole_commits(eager_threads):
    x, a, b = T.vector(), lg.shared(0.0), lg.shared(0.0)
    step, look = lg.function([], updates={a: a + 1, b: b - 1}), lg.function([x], T.cumsum(x) + (a + b))

    def work(length):
        step()
        return np.array_equal(look(np.ones(length)), np.arange(1, length + 1))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(2, 300)))


def test_threads_that_arrive_together_share_one_build(eager_threads, tmp_path):
    x = T.vector()
    f = lg.function([x], T.tanh(x).sum())
    with lg.config.override(cache_dir=tmp_path), ThreadPoolExecutor(6) as pool:
        assert list(pool.map(f, np.zeros((6, 5)))) == [0] * 6
    assert f.compilations == 1


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_call_can_call():
    started, release = threading.Event(), threading.Event()

    def held(value):
        started.set()
        release.wait()
        return value

    count = lg.shared(0.0)
    quick = lg.function([], count, updates={count: count + 1})
    slow = threading.Thread(target=lg.function([], updates={count: python_op(held, count) + 10}))
    quick()
    slow.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(quick() + quick())))
    child.start()
    child.join(60)
    release.set()
    slow.join()
    child.kill()
    assert (child.exitcode, count.get_value()) == (3, 11)


def test_a_spawned_process_runs_a_function_on_its_own_state():
    x, w = T.vector(), lg.shared(np.array([1.0, 2]))
    f = lg.function([x], x @ w, updates={w: w * 2})
    f([1, 1])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(f, ([1, 1],)) == 6
    assert w.get_value().tolist() == [2, 4]


@posix
def test_an_interrupt_at_any_moment_commits_all_or_none():
    counters = [lg.shared(0.0) for _ in range(12)]
    table = lg.shared(np.zeros((20_000, 4)))
    updates = {v: v + 1 for v in counters} | {table: T.inc_subtensor(table[[3, 7]], 1)}
    f = lg.function([], updates=updates)
    f()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 1e-3, 300):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay, 0.5)
                while True:
                    f()
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert len({*map(float, read(counters)), *table.value[[3, 7]].ravel()}) == 1
    finally:
        signal.signal(signal.SIGALRM, previous)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(f).result(60)  # no lock was left held


def test_an_error_in_the_middle_of_a_scan_commits_nothing(backend):
    def picky(value):
        if value < 0:
            raise LookupError("negative")
        return value

    xs, total, calls = T.vector(), lg.shared(0.0), lg.shared(0)
    stream = T.RandomStreams(0)
    _, updates = lg.scan(lambda x: {total: total + python_op(picky, x)}, sequences=xs)
    f = lg.function([xs], stream.normal(), updates={**updates, calls: calls + 1}, **backend)
    before = [v.get_value() for v in f.shared]
    with pytest.raises(LookupError, match="negative"):
        f([1, 2, -1, 3])
    np.testing.assert_equal([v.get_value() for v in f.shared], before)
    f([1, 2])
    assert (total.get_value(), calls.get_value()) == (3, 1)


@pytest.fixture
def table():
    return lg.shared(np.random.default_rng(0).normal(size=(40_000, 8)))


@pytest.mark.parametrize("mode", ["reference", "fast"])
def test_row_updates_agree_with_numpy_and_leave_old_values_alone(table, mode):
    rows, i, y = T.lvector(), T.lscalar(), T.vector()
    writes = [
        (T.inc_subtensor(table[rows], y), lambda t, r, i, y: np.add.at(t, r, y)),
        (T.set_subtensor(table[rows], y), lambda t, r, i, y: t.__setitem__(r, y)),
        (T.inc_subtensor(table[rows, rows % 8], 1), lambda t, r, i, y: np.add.at(t, (r, r % 8), 1)),
        (T.set_subtensor(table[i], table[i + 1]), lambda t, r, i, y: t.__setitem__(i, t[i + 1])),
        (T.inc_subtensor(table[i : i + 3], y), lambda t, r, i, y: t[i : i + 3].__iadd__(y)),
    ]
    functions = [lg.function([rows, i, y], updates={table: new}, mode=mode) for new, _ in writes]
    random, expected, held = np.random.default_rng(1), table.get_value(), []
    for turn in range(60):
        choice = random.integers(len(writes))
        arguments = random.integers(-5, 5, 6), int(random.integers(8)), random.normal(size=8)
        if turn % 7 == 0:
            held.append((table.value[:10] if turn % 2 else table.value, expected[:10].copy()))
        functions[choice](*arguments)
        writes[choice][1](expected, *arguments)
        np.testing.assert_array_equal(table.get_value(), expected)
    assert all(np.array_equal(value[:10], copy) for value, copy in held)


def test_a_row_update_copies_no_table_and_is_guarded(table):
    rows, y = T.lvector(), T.scalar()
    f = lg.function([rows, y], table[rows].sum(), updates={table: T.inc_subtensor(table[rows], T.log(y))})
    f([1, 2], 2.0)
    f([1, 2], 2.0)
    tracemalloc.start()
    f([5, 6], 2.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.value.nbytes / 10
    before = table.get_value()
    with pytest.raises(lg.NanGuardError, match="log"):
        f([3], -1.0)
    with pytest.raises(IndexError):
        f([4, 40_000], 2.0)
    f([9], 1.0)
    np.testing.assert_array_equal(table.get_value(), before)


def test_set_value_is_not_lost_to_a_running_call():
    started, release = threading.Event(), threading.Event()
    count = lg.shared(0.0)
    slow = lg.function(
        [], updates={count: python_op(lambda v: (started.set(), release.wait(), v)[2], count) + 1}
    )
    with ThreadPoolExecutor(2) as pool:
        pool.submit(slow)
        started.wait()
        setting = pool.submit(count.set_value, 100)
        wait([setting], timeout=0.1)
        release.set()
    assert count.get_value() == 100


def embedding_step(table, rate):
    tokens, context = T.imatrix(), T.lvector()
    cost = (T.tanh(table[tokens]) * table[context].sum(axis=0)).sum()
    return [tokens, context], table - rate * lg.grad(cost, table) / 2


def test_a_gradient_step_on_an_embedding_costs_only_its_rows(table):
    inputs, new = embedding_step(table, 0.1)
    dense, f = lg.function(inputs, new, mode="reference"), lg.function(inputs, updates={table: new})
    batches = np.random.default_rng(0).integers(-3, 9, (6, 4, 5))
    with lg.Monitor(show=False) as monitor:
        for tokens in batches:
            before, expected = table.get_value(), dense(tokens, tokens[0])
            f(tokens, tokens[0])
            np.testing.assert_allclose(table.get_value(), expected, atol=1e-12)
    found = [
        monitor.history[f"{table.name or 'unnamed'}/{kind}"][-1]
        for kind in ("norm", "largest", "update_ratio")
    ]
    ratio = np.linalg.norm(expected - before) / np.linalg.norm(before)
    np.testing.assert_allclose(found, [np.linalg.norm(expected), np.abs(expected).max(), ratio])
    f(batches[0], [1, 2])
    f(batches[1], [1, 2])
    tracemalloc.start()
    f(batches[2], [1, 2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.value.nbytes / 10


def test_an_embedding_sums_small_gradients_first_and_keeps_a_nan_rate():
    table, rows, rate = lg.shared(np.ones((100_000, 1), "float32")), T.lvector(), T.fscalar()
    updates = {table: table - rate * lg.grad(table[rows].sum(), table)}
    f = lg.function([rows, rate], updates=updates, guard=False)
    f(np.zeros(1000, int), 1e-8)
    assert table.get_value()[0, 0] == pytest.approx(1 - 1e-5, abs=2e-7)
    f([0, 1], np.nan)
    assert np.isnan(table.get_value()).all()
