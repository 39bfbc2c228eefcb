"""Kernels have no race and no overrun, and the emulator would have found one."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.emulator import Divergence, Emulated, needs
from tests.support.emulator.cases import CASES, FAULTS, check

ROOT = Path(__file__).parents[2]
SAMPLE = ["warp_owns_a_row", "empty_batch", "block_owns_a_row"]
STOPPED = 66


def sanitized(sanitizer, *arguments):
    needs(shutil.which("g++") and sys.platform == "linux", "g++ on Linux")
    name = f"lib{sanitizer[0]}san.so"
    library = subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
    needs(os.path.isabs(library), name)
    settings = {
        "LD_PRELOAD": f"{library} libstdc++.so.6",
        "TSAN_OPTIONS": f"halt_on_error=1 exitcode={STOPPED}",
        "ASAN_OPTIONS": f"detect_leaks=0 exitcode={STOPPED}",
        "OPENBLAS_NUM_THREADS": "1",
    }
    # The sanitizers' fixed map of memory cannot live with the address randomisation of recent kernels.
    fixed = ["setarch", platform.machine(), "-R"]
    prefix = fixed if subprocess.run([*fixed, "true"], capture_output=True).returncode == 0 else []
    command = [*prefix, "env", *(f"{key}={value}" for key, value in settings.items()), sys.executable]
    command += ["-m", "tests.support.emulator.cases", sanitizer, *arguments]
    return subprocess.run(command, cwd=ROOT, text=True, capture_output=True)


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
@pytest.mark.parametrize(
    "names",
    [SAMPLE, *(pytest.param([name], marks=pytest.mark.full) for name in CASES if name not in SAMPLE)],
    ids="+".join,
)
def test_kernels_are_clean(sanitizer, names):
    done = sanitized(sanitizer, *names)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("passed") == len(names)


@pytest.mark.parametrize(
    ("sanitizer", "fault", "report"),
    [
        ("thread", "no_barrier_between_steps", "data race"),
        pytest.param("thread", "blocks_collide", "data race", marks=pytest.mark.full),
        ("address", "shared_overrun", "heap-buffer-overflow"),
    ],
)
def test_a_sanitizer_finds_a_planted_fault(sanitizer, fault, report):
    done = sanitized(sanitizer, "--plant", fault, "block_owns_a_row")
    assert done.returncode == STOPPED and report in done.stderr, done.stderr[-3000:]


def test_missing_barriers_change_the_result_even_without_a_sanitizer():
    with pytest.raises(AssertionError, match="Not equal"):
        check("block_owns_a_row", Emulated(edit=FAULTS["no_barriers"]))


def test_a_barrier_that_some_threads_skip_is_found():
    with pytest.raises(Divergence):
        check("block_owns_a_row", Emulated(edit=FAULTS["divergent_barrier"]))
