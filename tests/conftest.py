"""Fixtures for every suite: a private cache, and the back ends that a test runs on."""

import os
import signal
import tempfile
import zlib

import pytest

_cache = tempfile.TemporaryDirectory(prefix="labgraph-tests-")
os.environ["LABGRAPH_CACHE_DIR"] = _cache.name
# A shell starts background jobs with interrupts ignored, which the tests' own processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


# The default suite runs one in so many of the tests on the CUDA emulator. `make test-full` runs them all.
CUDA_SAMPLE = 6


@pytest.fixture(params=["reference", "cpu", "cuda"])
def backend(request):
    """Keyword arguments for `lg.function` that choose one back end."""
    if request.param == "cuda":
        from tests.support.emulator import cuda_device

        return {"device": cuda_device()}
    return {"mode": "reference"} if request.param == "reference" else {"device": request.param}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("backend") == "cuda":
            item.add_marker("cuda")
            if zlib.crc32(item.nodeid.encode()) % CUDA_SAMPLE:
                item.add_marker("full")
