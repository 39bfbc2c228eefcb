"""Builds in pieces, on threads: under interrupts, forks and exits."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.cpu import backend, llvm


@pytest.fixture
def small_pieces(monkeypatch, tmp_path):
    monkeypatch.setattr(backend, "LARGEST_PIECE", 1)
    with lg.config.override(cache_dir=tmp_path, threads=2):
        yield


def check_a_new_function():
    x, data = T.dmatrix(), np.random.default_rng(0).normal(size=(300, 300))
    f = lg.function([x], T.tanh(x @ x).sum(axis=0), device="cpu")
    np.testing.assert_allclose(f(data), np.tanh(data @ data).sum(axis=0), atol=1e-9)
    return f.compilations


def test_functions_call_each_other_across_pieces_and_from_the_cache(small_pieces):
    assert [check_a_new_function(), check_a_new_function()] == [1, 0]


def test_a_build_goes_on_where_no_thread_can_start(small_pieces, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert check_a_new_function() == 1


def test_the_error_of_a_piece_reaches_the_caller():
    with pytest.raises(RuntimeError, match="nonsense"):
        llvm.compile_pieces(["nonsense", "declare void @f()"], backend.host(), 2)


SCRIPT = """
import os, signal, threading, time
import numpy as np, labgraph as lg, labgraph.tensor as T
from labgraph.cpu import llvm

x = T.dvector()
f = lg.function([x], [T.gammaln(x[n:]) for n in range(2, 5)] + [T.sin(x).sum()], device="cpu")
entered, resume, emit = threading.Event(), threading.Event(), llvm._emit_object

def held_up(*arguments):
    if not entered.is_set():
        entered.set()
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGINT)
    resume.wait()
    return emit(*arguments)

llvm._emit_object = held_up
try:
    f(np.ones(9))
except KeyboardInterrupt:
    print("interrupted", flush=True)
threading.Timer(0.2, resume.set).start()
"""
FORK = """
child = os.fork()
assert np.isclose(f(np.ones(9))[-1], 9 * np.sin(1))
if child == 0:
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
@pytest.mark.parametrize("then", ["", FORK], ids=["exit", "fork"])
def test_an_interrupt_does_not_wait_for_llvm(then, tmp_path, monkeypatch):
    monkeypatch.setenv("LABGRAPH_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("LABGRAPH_THREADS", "1")
    assert subprocess.check_output([sys.executable, "-c", SCRIPT + then], timeout=300) == b"interrupted\n"


SCATTERED = """
import mmap, sys
import numpy as np, labgraph as lg, labgraph.tensor as T
from labgraph.cpu import backend, llvm

load, kept = llvm.Library.__init__, []

def load_into_holes(self, binaries):
    # Every small mapping is now given a hole of its own, gigabytes from the last one.
    size = int(sys.argv[1]) * mmap.PAGESIZE
    kept.extend(mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) for _ in range(20_000))
    holes = []
    for _ in range(60):
        holes.append(mmap.mmap(-1, size, mmap.MAP_PRIVATE))
        kept.append(mmap.mmap(-1, 3 * 2**30 + mmap.PAGESIZE, mmap.MAP_PRIVATE, prot=0))
    holes.clear()
    load(self, binaries)

llvm.Library.__init__, backend.LARGEST_PIECE, lg.config.threads = load_into_holes, 1, 1
x, data = T.dmatrix(), np.full((90, 90), 0.01)
states, _ = lg.scan(lambda h: T.tanh(h @ x), outputs_info=x, n_steps=1)
assert np.allclose(lg.function([x], states[0], device="cpu")(data), np.tanh(data @ data))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux places mappings")
@pytest.mark.parametrize("pages", [1, 4])
def test_code_loads_into_a_fragmented_address_space(pages, tmp_path, monkeypatch):
    monkeypatch.setenv("LABGRAPH_CACHE_DIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", SCATTERED, str(pages)], check=True, timeout=300)
