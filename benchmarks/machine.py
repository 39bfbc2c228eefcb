"""The machine, and the rate at which it multiplies large matrices."""

from __future__ import annotations

import os
import platform
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.timing import timed


def describe(device: str) -> dict[str, Any]:
    """The device's name and the best FLOP/s of its BLAS in each dtype."""
    xp = import_module("numpy" if device == "cpu" else "cupy")
    if device == "cpu":
        name = f"{_processor()}, {os.cpu_count()} logical cores"
    else:
        name = xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    size = 1536 if device == "cpu" else 8192

    def peak(dtype: str) -> float:
        matrix = xp.ones((size, size), dtype)
        other = matrix.copy()
        # Reading an element waits for a GPU.
        return 2 * size**3 / min(timed(lambda: float((matrix @ other)[0, 0]))[0] for _ in range(5))

    return {
        "name": name,
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "peak": {dtype: peak(dtype) for dtype in ("float32", "float64")},
    }


def summary(machine: dict[str, Any]) -> str:
    """A sentence for the top of the report."""
    rates = " and ".join(f"{rate / 1e9:.0f} GFLOP/s in {dtype}" for dtype, rate in machine["peak"].items())
    return f"{machine['name']}; {machine['system']}. A large matrix product reaches {rates}."


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return model[1] if model else platform.processor()
