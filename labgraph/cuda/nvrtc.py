"""CUDA C to a cubin, which needs NVRTC but no card."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from labgraph.cuda.errors import INSTALL, CudaError

# Arithmetic is IEEE: only the multiply-adds that the source spells out are fused.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-w")


class Built(NamedTuple):
    """A binary, and what the compiler said."""

    cubin: bytes
    log: str


def _library() -> Any:
    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()  # Loads the library itself.
    except (ImportError, RuntimeError) as error:
        raise CudaError(f"NVRTC, which builds GPU code, is missing: {INSTALL}") from error
    return nvrtc


def _result(returned: Sequence[Any]) -> Any:
    status, *values = returned
    if status:
        raise CudaError(f"NVRTC failed with {status.name}")
    return values[0] if len(values) == 1 else values


def version() -> str:
    """Such as "13.0"."""
    return "{}.{}".format(*_result(_library().nvrtcVersion()))


def build(source: str, arch: str, *options: str) -> Built:
    """Compile for an architecture such as "sm_90"."""
    nvrtc = _library()
    known = [f"sm_{number}" for number in _result(nvrtc.nvrtcGetSupportedArchs())]
    if arch not in known:
        raise CudaError(f"NVRTC {version()} builds for {', '.join(known)}, not for {arch!r}")
    program = _result(nvrtc.nvrtcCreateProgram(source.encode(), b"labgraph.cu", 0, [], []))
    try:
        flags = [option.encode() for option in (f"--gpu-architecture={arch}", *OPTIONS, *options)]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = bytearray(_result(nvrtc.nvrtcGetProgramLogSize(program)))
        _result(nvrtc.nvrtcGetProgramLog(program, log))
        text = log.rstrip(b"\0").decode(errors="replace")
        if failed:
            raise CudaError(f"NVRTC could not build the program ({failed.name}): {text[:600]}")
        cubin = bytearray(_result(nvrtc.nvrtcGetCUBINSize(program)))
        _result(nvrtc.nvrtcGetCUBIN(program, cubin))
        return Built(bytes(cubin), text)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
