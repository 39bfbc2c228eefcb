"""Choosing where a function runs."""

from __future__ import annotations

import ctypes
import re
import sys
import warnings
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from labgraph.graph.settings import config

CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CUDA_ERROR_NO_DEVICE = 100


class Device(NamedTuple):
    """A device's name, and its back end unless that is the CPU's, which loads only when needed."""

    name: str
    accelerator: Any = None

    def backend(self) -> Any:
        """What the compiler builds for."""
        return self.accelerator or import_module("labgraph.cpu").Backend()


CPU = Device("cpu")


def choose_device(request: Any) -> Device:
    """The device for "auto", "cpu", "cuda", "cuda:N", None (the setting) or a back end."""
    request, is_setting = config.device if request is None else request, request is None
    if hasattr(request, "render"):
        return Device(request.name, request)
    if request == "auto":
        return _automatic()
    if request == "cpu":
        return CPU
    try:
        return Device(request, _cuda_backend(_cuda_index(request)))
    except RuntimeError as error:
        if is_setting:
            error.add_note(f"The device setting is {request} ({config.source('device')}).")
        raise


def offline_device(request: Any) -> Device:
    """A device to generate code for, which this machine need not have."""
    if not isinstance(request, str) or request in ("auto", "cpu"):
        return choose_device(request)
    return Device(request, import_module("labgraph.cuda").Backend(_cuda_index(request), offline=True))


def _cuda_index(name: str) -> int:
    """The card that "cuda" or "cuda:N" names."""
    match = re.fullmatch(r"cuda(?::(\d+))?", str(name))
    if match is None:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or such as 'cuda:1', not {name!r}")
    return int(match[1] or 0)


@cache
def _cuda_backend(index: int) -> Any:
    return import_module("labgraph.cuda").Backend(index)


@cache
def _automatic() -> Device:
    if not _gpu_is_present():
        return CPU
    try:
        return Device("cuda", _cuda_backend(0))
    except RuntimeError as error:
        warnings.warn(f"running on the CPU, because the GPU is unusable: {error}", stacklevel=5)
        return CPU


def gpu_count() -> int:
    """How many GPUs this process may use. The driver tells without making a context on any."""
    number = ctypes.c_int(0)
    if driver := _driver():
        driver.cuDeviceGetCount(ctypes.byref(number))
    return number.value


def _gpu_is_present() -> bool:
    """A card counts even if the driver cannot start it, so that the user hears why."""
    return _driver() is not None


def _driver() -> ctypes.CDLL | None:
    """NVIDIA's driver, unless there is none or it has no card. It is far quicker to ask than CuPy."""
    try:
        driver = ctypes.CDLL(CUDA_DRIVER)
    except OSError:
        return None
    return None if driver.cuInit(0) == CUDA_ERROR_NO_DEVICE else driver
