"""The layer, installed for one test, and a way to run a program on it in a process of its own."""

import collections
import fractions
import inspect
import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import labgraph as lg
import labgraph.theano


@pytest.fixture
def theano(monkeypatch):
    """`import theano`, with all that `install()` changes undone afterwards."""
    restored = {
        module: set(vars(module)) for module in (collections, fractions, inspect, time, np, np.linalg)
    }
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(lg.Variable, "name", vars(lg.Variable)["name"])
    monkeypatch.setenv("THEANORC", "")
    monkeypatch.delenv("THEANO_FLAGS", raising=False)
    labgraph.theano.install()
    added = {module: set(vars(module)) - names for module, names in restored.items()}
    import theano

    yield theano
    del lg.Variable.__bool__, lg.Variable.__array__, lg.Variable.astype
    for module, names in added.items():
        for name in names:
            delattr(module, name)
    for name in [name for name in sys.modules if name.partition(".")[0] == "theano"]:
        del sys.modules[name]


@pytest.fixture
def T(theano):
    return theano.tensor


@pytest.fixture
def run(tmp_path):
    """Runs a script through `python -m labgraph.theano`, with an empty home folder."""

    def run_script(script, *arguments, check=True, **variables):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(textwrap.dedent(script))
            script = "script.py"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("THEANO", "KERAS"))}
        environment = inherited | {"HOME": str(tmp_path), **variables}
        command = [sys.executable, "-m", "labgraph.theano", script, *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stderr[-4000:]
        return result

    return run_script
