"""Each way of installing gives a working product, in a new environment with no Node and no compiler."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from playwright.sync_api import expect
from uv import find_uv_bin

from tests.support.browser import chromium
from tests.support.cells import CONFLICT, MODEL
from tests.support.lab import Notebook, jupyterlab

ROOT = Path(__file__).parents[2]
# What git and npm's scripts call by name.
BARE_MACHINE = ("git", "sh", "env", "uname")


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_importing_loads_nothing_heavy():
    loaded = call(sys.executable, "-c", "import sys, labgraph.tensor; print(*sys.modules)").split()
    heavy = {"IPython", "ipywidgets", "anywidget", "matplotlib", "scipy", "cupy", "llvmlite", "pygraphviz"}
    assert heavy.isdisjoint(loaded)


def test_the_lock_file_satisfies_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lock = (ROOT / "requirements-dev.lock").read_text()
    pins = [Requirement(line) for line in lock.splitlines() if not line.startswith("#")]
    versions = {pin.name: next(iter(pin.specifier)).version for pin in pins}
    for wanted in map(Requirement, project["project"]["dependencies"] + project["dependency-groups"]["dev"]):
        assert wanted.specifier.contains(versions.get(wanted.name.lower(), "missing")), (
            f"{wanted}: run make lock"
        )
    assert "://" not in lock and '"resolved"' not in (ROOT / "extension/package-lock.json").read_text()


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """The environment of a machine with few programs."""
    folder = tmp_path_factory.mktemp("bin")
    for name in BARE_MACHINE:
        (folder / name).symlink_to(shutil.which(name))
    return {**os.environ, "PATH": str(folder), "PYTHONPATH": ""}


@pytest.fixture(scope="module")
def sources(tmp_path_factory, bare):
    """What pip is given for each way, all from the last commit."""
    folder = tmp_path_factory.mktemp("build")
    call("git", "clone", ROOT, folder / "clone")
    call(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, folder / "clone", env=bare)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


@pytest.mark.full
@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_an_install_works_in_jupyterlab(way, sources, bare, tmp_path):
    """LABGRAPH_TEST_PYTHON may name another Python to install into."""
    python = tmp_path / "environment" / "bin" / "python"
    call(os.environ.get("LABGRAPH_TEST_PYTHON", sys.executable), "-m", "venv", python.parents[1])
    call(python, "-m", "pip", "install", "--no-compile", sources[way], env=bare, cwd=tmp_path)
    bare["LABGRAPH_CACHE_DIR"] = str(tmp_path / "cache")  # Empty, so that this install has to build code.
    with chromium() as browser, jupyterlab(tmp_path, python=python, environment=bare) as address:
        notebook = Notebook(browser.new_page(), address, tmp_path)
        load = "%load_ext labgraph\n%labgraph config floatX=float32"
        cell = notebook.run(load, CONFLICT, succeeds=False)
        expect(cell.locator(".lg-card.lg-error")).to_have_count(1)
        expect(cell.locator(".cm-lintRange-error").first).to_be_attached()
        checks = f"""assert {str(tmp_path)!r} in lg.__file__
losses = [train(xs, ys) for _ in range(20)]
assert losses[-1] < losses[0] and train.compilations == 1"""
        expect(notebook.run(MODEL + checks).locator(".lg-status")).to_have_text("finished")
