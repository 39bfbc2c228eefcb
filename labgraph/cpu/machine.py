"""The processor: its vectors, and LLVM's code generator and loader for it."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

# What generated code calls in the interpreter. All but the signal check work without the GIL.
PYTHON_FUNCTIONS = (
    "PyErr_CheckSignals",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyLong_FromLong",
    "PyThread_acquire_lock",
    "PyThread_release_lock",
)
# Takes a pointer to the nanoseconds from Python 3.13 on, and returns them before that.
CLOCK_TAKES_POINTER = sys.version_info >= (3, 13)
CLOCK = "PyTime_PerfCounterRaw" if CLOCK_TAKES_POINTER else "_PyTime_GetPerfCounter"

# Longer source than this takes LLVM a good part of a second, during which it cannot be interrupted.
LONGEST_BLOCKING_SOURCE = 1 << 18

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(frozen=True)
class Machine:
    """A processor that code can be generated for."""

    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    def target_machine(self) -> Any:
        _initialize()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(
            self.cpu, self.features, opt=1, codemodel="small", reloc="pic", jit=True
        )

    def compile(self, source: str) -> bytes:
        """An object file. A long build runs on a thread, so that an interrupt need not wait for it."""
        if len(source) <= LONGEST_BLOCKING_SOURCE:
            return self._compile(source)
        from concurrent.futures import ThreadPoolExecutor

        executor = ThreadPoolExecutor(1)
        try:
            return executor.submit(self._compile, source).result()
        finally:
            executor.shutdown(wait=False)

    def _compile(self, source: str) -> bytes:
        """The text is generated as it should run, so only stack cells are optimised."""
        with _lock, self.target_machine() as machine, llvm.create_context() as context:
            # Joining vectors that were stored out of order, LLVM's pass may use one before it is made.
            # Code generation would abort the process on that, so such a module keeps its cells in memory.
            for promote in (True, False):
                with llvm.parse_assembly(source, context) as module:
                    module.triple, module.data_layout = self.triple, str(machine.target_data)
                    if not promote or _promote_cells(module, machine):
                        binary: bytes = machine.emit_object(module)
                        break
            return binary


def _promote_cells(module: Any, machine: Any) -> bool:
    """Move stack cells into registers. False if that leaves the module invalid."""
    options = llvm.create_pipeline_tuning_options(speed_level=0)
    with (
        llvm.create_pass_builder(machine, options) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        passes.add_sroa_pass()
        passes.run(module, builder)
    try:
        module.verify()
    except RuntimeError:
        return False
    return True


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for name in PYTHON_FUNCTIONS:
        llvm.add_symbol(name, address_of(getattr(ctypes.pythonapi, name)))
    llvm.add_symbol("labgraph_clock", address_of(getattr(ctypes.pythonapi, CLOCK)))
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    llvm.add_symbol("labgraph_yield", address_of(give_way))


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def host() -> Machine:
    return Machine(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


class Library:
    """An object file in executable memory, which is freed with this object."""

    def __init__(self, binary: bytes) -> None:
        with _lock:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().target_machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        address: int = self._engine.get_function_address(name)
        return address
