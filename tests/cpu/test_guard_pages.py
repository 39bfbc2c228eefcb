"""Native code stays within its buffers, and reads nothing that it has not written."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")

OVERRUN = """
import numpy as np, labgraph as lg, labgraph.tensor as T
from labgraph.cpu.text import Function
from tests.support.guard_pages import guard_pages
Function.round_down = lambda self, value, multiple: value
x = T.dvector()
with guard_pages():
    lg.function([x], x + 1, device="cpu")(np.ones(37))
"""


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("seconds", [8, pytest.param(600, marks=pytest.mark.full)])
def test_random_models_beside_guard_pages(seconds):
    result = run("-m", "tests.support.guard_pages", str(seconds), "1000")
    assert result.returncode == 0, result.stdout[-100:] + result.stderr[-2000:]


def test_a_planted_overrun_is_caught():
    assert run("-c", OVERRUN).returncode < 0


SELECTED_SCALAR = """
import labgraph as lg, labgraph.tensor as T
from tests.support.guard_pages import guard_pages
xs, other = T.dvector(), T.dscalar()
states, _ = lg.scan(lambda x, h: h + T.switch(x > 0.5, other, 0), sequences=xs, outputs_info=xs[0], n_steps=1)
with guard_pages():
    assert lg.function([xs, other], states, device="cpu")([1.0], 2.0) == [3]
"""


def test_a_scalar_that_is_selected_is_not_read_as_a_vector():
    assert run("-c", SELECTED_SCALAR).returncode == 0
