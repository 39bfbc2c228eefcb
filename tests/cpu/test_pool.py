"""The thread pool under callers that overlap, fork, are interrupted and exit."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T

PRELUDE = """
import os, signal, threading, time
import numpy as np, labgraph as lg, labgraph.tensor as T
lg.config.threads, lg.config.device = 3, "cpu"
x, n = T.dmatrix(), T.lscalar()
weights = lg.shared(np.eye(24))
f = lg.function([x, n], lg.scan(lambda h: T.sin(h @ weights), outputs_info=x, n_steps=n)[0][-1])
start = np.full((40, 24), 0.5)
expected = f(start, 3000)
"""


def run(script):
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_callers_that_overlap_get_the_same_bits(threads):
    x = T.fmatrix()
    data = np.random.default_rng(0).normal(size=(300, 300)).astype("float32")
    with lg.config.override(threads=threads), ThreadPoolExecutor(4) as callers:
        f = lg.function([x], T.tanh(x @ x).sum(axis=0), device="cpu")
        results = list(callers.map(f, [data] * 60))
    np.testing.assert_allclose(results[0], np.tanh(data @ data).sum(axis=0), atol=1e-2)
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
def test_an_endless_loop_is_interrupted_and_a_forked_child_has_its_own_workers():
    script = """
for rows in (40, 1):
    f(start[:rows], 5)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        f(start[:rows], 2**55)
    except KeyboardInterrupt:
        print("interrupted")
assert (f(start, 3000) == expected).all()
if (child := os.fork()) == 0:
    os._exit(int((f(start, 3000) != expected).any()))
assert os.waitpid(child, 0)[1] == 0
"""
    assert run(script).split() == ["interrupted"] * 2


def test_python_exits_while_work_is_running():
    assert (
        run(
            "threading.Thread(target=f, args=(start, 2**55), daemon=True).start()\n"
            "time.sleep(0.3); print('bye')"
        )
        == "bye\n"
    )
