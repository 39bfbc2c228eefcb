import ctypes.util
import os
import shutil
import sys

import pytest

from labgraph import cuda
from labgraph.cuda import cards
from labgraph.runtime import device
from tests.support import emulator
from tests.support.emulator.cupy import CuPy


@pytest.fixture
def stand_in(monkeypatch):
    """A machine with a driver and CuPy, on which `device="cuda"` reaches the emulator."""
    emulator.needs(shutil.which("g++"), "g++ for the CUDA emulator")
    cupy = CuPy()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(cards, "DRIVER_LIBRARY", ctypes.util.find_library("c"))
    monkeypatch.setattr(device, "_gpu_is_present", lambda: True)
    monkeypatch.setattr(cuda.Backend, "identity", "the stand-in for CuPy")
    monkeypatch.setattr(cuda.Backend, "binary", lambda self, code: emulator.build(code.source))
    for remembered in (device._cuda_backend, device._automatic):
        monkeypatch.setattr(device, remembered.__name__, remembered.__wrapped__)
    return cupy


@pytest.fixture
def cupy(request):
    """CuPy itself under `make gpu-check`, and otherwise its stand-in."""
    if os.environ.get("LABGRAPH_TEST_GPU"):
        return pytest.importorskip("cupy")
    return request.getfixturevalue("stand_in")
