"""Theano 1.0.5's own tests, read from an install of it that is never imported."""

import json
import subprocess
import sys
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

import pytest

from tests.theano_layer.upstream import expected_graphs, expected_tensors
from tests.theano_layer.upstream.reasons import COMPILED, COSTLY

pytestmark = pytest.mark.full
FILES = expected_graphs.FILES | expected_tensors.FILES
LONG_FILES = expected_tensors.LONG_FILES


@pytest.fixture(scope="session")
def upstream(tmp_path_factory):
    target = tmp_path_factory.mktemp("theano")
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "--no-deps"]
    subprocess.run([*install, "--target", target, "Theano==1.0.5"], check=True)
    return target / "theano"


def matches(name, patterns):
    """Whether a test is listed, with or without its class. A pattern may hold `*`."""
    return any(fnmatchcase(part, pattern) for part in (name, name.partition(".")[2]) for pattern in patterns)


@pytest.mark.parametrize(
    ("file", "mode"), [*product(FILES, ["FAST_COMPILE", "FAST_RUN"]), *product(LONG_FILES, ["FAST_RUN"])]
)
def test_only_the_listed_tests_fail(run, upstream, file, mode):
    passes, reasons = (FILES | LONG_FILES)[file]
    if mode == "FAST_COMPILE":
        passes, reasons = passes + len(reasons.get(COMPILED, "").split()), reasons | {COMPILED: ""}
    listed = [name for reason, names in reasons.items() if reason != COSTLY for name in names.split()]
    left_out = [f"-{name}" for name in reasons.get(COSTLY, "").split()]
    result = run(
        Path(__file__).parent / "upstream/run.py", upstream / file, *left_out, THEANO_FLAGS=f"mode={mode}"
    )
    outcomes = [json.loads(line) for line in result.stdout.splitlines()]
    failures = {name: error for name, outcome, error in outcomes if outcome == "failed"}
    assert {name: error for name, error in failures.items() if not matches(name, listed)} == {}
    assert sum(outcome == "passed" for _, outcome, _ in outcomes) == passes
    unpassed = [name for name, outcome, _ in outcomes if outcome in ("failed", "values")]
    assert [pattern for pattern in listed if not any(matches(name, [pattern]) for name in unpassed)] == []
