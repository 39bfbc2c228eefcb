"""Fixtures for every suite: a private cache, and the back ends that a test runs on."""

import os
import tempfile

import pytest

_cache = tempfile.TemporaryDirectory(prefix="labgraph-tests-")
os.environ["LABGRAPH_CACHE_DIR"] = _cache.name


@pytest.fixture(params=["reference", "cpu"])
def backend(request):
    """Keyword arguments for `lg.function` that choose one back end."""
    return {"mode": "reference"} if request.param == "reference" else {"device": request.param}
