"""The disk cache saves builds, and never gives a wrong result."""

import operator
import os
import stat
import subprocess
import sys

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph import cpu
from labgraph.compile import cache
from labgraph.tensor.elementwise import DEFINITIONS, define


@pytest.fixture
def folder(tmp_path):
    with lg.config.override(cache_dir=tmp_path):
        yield tmp_path / "builds"


def builds(scale=2.0, table=(1.0, 2.0, 3.0)):
    """Run a function afresh, check it, and tell how many builds that took."""
    x = T.dvector()
    f = lg.function([x], T.tanh(x) * scale + T.constant(np.array(table)), device="cpu")
    np.testing.assert_allclose(f([0.1, 0.2, 0.3]), np.tanh([0.1, 0.2, 0.3]) * scale + table)
    return f.compilations


def test_an_equal_graph_is_not_built_again(folder):
    assert [builds(), builds(), builds(table=(5.0, 6.0, 7.0)), builds(scale=3.0)] == [1, 0, 0, 1]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:50], lambda data: b"", lambda data: data[:-9] + b"!" + data[-8:]]
)
def test_a_damaged_entry_is_built_again(folder, damage):
    builds()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert [builds(), builds()] == [1, 0]


def test_an_entry_under_another_name_is_ignored(folder):
    builds(), builds(scale=3.0)
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert builds() + builds(scale=3.0) == 1


def test_another_processor_or_version_has_its_own_entries(folder, monkeypatch):
    builds()
    monkeypatch.setattr(cpu.Backend, "identity", "another processor")
    assert builds() == 1
    monkeypatch.setattr(cache, "source_digest", lambda: "another version")
    assert builds() == 1


def test_a_cache_that_cannot_be_written_costs_only_time(folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert [builds(), builds(), *folder.iterdir()] == [1, 1]
    (folder / "file").touch()
    with lg.config.override(cache_dir=folder / "file"):
        assert builds() == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_trusted(folder):
    builds()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    folder.chmod(0o777)
    assert builds() == 1


def test_the_oldest_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "LARGEST_CACHE_BYTES", 5000)
    for number in range(12):
        cache.write(number, bytes(1000))
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 5000
    assert (cache.read(0), cache.read(11)) == (None, bytes(1000))


SCRIPT = """
import numpy as np, labgraph as lg, labgraph.tensor as T
for scale in range(2, 6):
    x = T.dvector()
    assert lg.function([x], (x * scale).sum(), device="cpu")(np.ones(500_000)) == 500_000 * scale
"""


def test_eight_processes_share_one_cache(folder):
    environment = os.environ | {"LABGRAPH_CACHE_DIR": str(folder.parent)}
    processes = [subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment) for _ in range(8)]
    assert [process.wait(300) for process in processes] == [0] * 8
    assert all(len(path.name) == 64 for path in folder.iterdir())


TRAINING = """
from benchmarks.engines.labgraph import training_step
for name in ("garch", "lngru"):
    step, arguments = training_step(name, small=True, device="cpu")
    print(step(*arguments), step.compilations)
"""


def test_a_new_process_trains_without_building(folder):
    environment = os.environ | {"LABGRAPH_CACHE_DIR": str(folder.parent)}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", TRAINING], env=environment).split() for _ in "12"
    )
    assert (cold[::2], cold[1::2], warm[1::2]) == (warm[::2], [b"1"] * 2, [b"0"] * 2)


def test_a_formula_of_the_users_own_is_never_stale(folder, monkeypatch):
    monkeypatch.setitem(DEFINITIONS, "combined", None)
    x = T.dvector()
    for function in (operator.add, operator.mul):
        combined = define("combined", "", function, function, None, None)
        assert lg.function([x], combined(x, x), device="cpu")([3.0]) == function(3, 3)
