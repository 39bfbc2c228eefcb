"""LLVM's code generator, on several threads, and its loader."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from labgraph.cpu.machine import Machine, host
from labgraph.cpu.text import STACK_PROBE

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


class _Users:
    """The threads that are inside LLVM. A fork waits for them, since the child would inherit their locks."""

    def __init__(self) -> None:
        self._threads: set[int] = set()
        self._changed = changed = threading.Condition()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold, after_in_parent=changed.release, after_in_child=changed.release
            )

    def _hold(self) -> None:
        self._changed.acquire()
        self._changed.wait_for(lambda: self._threads <= {threading.get_ident()})

    @contextmanager
    def joined(self) -> Iterator[None]:
        try:
            with self._changed:
                self._threads.add(threading.get_ident())
            yield
        finally:
            with self._changed:
                self._threads.discard(threading.get_ident())
                self._changed.notify_all()


_users = _Users()


def compile_pieces(pieces: Sequence[str], machine: Machine, threads: int) -> list[bytes]:
    """An object file for each piece. The caller only waits, so an interrupt need not wait for LLVM."""
    pending = deque(sorted(pieces, key=len) if len(pieces) > 1 else ())
    binaries: dict[str, bytes] = {}
    finished = threading.Semaphore(0)

    def work() -> None:
        # A piece that fails here is left to the caller, who then gets the error.
        with suppress(Exception):
            while True:
                piece = pending.pop()
                binaries[piece] = compile_module(piece, machine)
        finished.release()

    workers = range(min(threads, len(pending)))
    try:
        with suppress(RuntimeError):  # No thread starts once Python is exiting.
            for _ in workers:
                threading.Thread(target=work, name="labgraph build", daemon=False).start()
            # An interrupted `join` would mark its thread as ended, and Python could exit under it.
            for _ in workers:
                finished.acquire()
    finally:
        pending.clear()
    return [binaries.get(piece) or compile_module(piece, machine) for piece in pieces]


def compile_module(source: str, machine: Machine) -> bytes:
    """An object file. The text is generated as it should run, so only stack cells are optimised."""
    if machine.is_windows:  # It probes by itself, and would take this value for a function's name.
        source = source.replace(STACK_PROBE, "")
    with _users.joined(), _target_machine(machine) as target, llvm.create_context() as context:
        # Joining vectors that were stored out of order, LLVM's pass may use one before it is made.
        # Code generation would abort the process on that, so such a module keeps its cells in memory.
        for promote in (True, False):
            with llvm.parse_assembly(source, context) as module:
                module.triple, module.data_layout = target.triple, str(target.target_data)
                if not promote or _promote_cells(module, target):
                    binary = _emit_object(module, target)
                    break
        return binary


def _emit_object(module: Any, target: Any) -> bytes:
    """`target.emit_object`, without llvmlite's global lock: threads with their own contexts need none."""
    with ffi.OutputString() as error:
        buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(target, module, True, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def _target_machine(machine: Machine) -> Any:
    _initialize()
    # Windows has no table for far calls, so there every address is spelt out, as llvmlite's default does.
    model = {"codemodel": "jitdefault"} if machine.is_windows else {"codemodel": "small", "reloc": "pic"}
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(machine.cpu, machine.features, opt=1, jit=True, **model)


def _promote_cells(module: Any, target: Any) -> bool:
    """Move stack cells into registers. False if that leaves the module invalid."""
    options = llvm.create_pipeline_tuning_options(speed_level=0)
    with (
        llvm.create_pass_builder(target, options) as builder,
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
        llvm.add_symbol(name, _address_of(getattr(ctypes.pythonapi, name)))
    llvm.add_symbol("labgraph_clock", _address_of(getattr(ctypes.pythonapi, CLOCK)))
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    llvm.add_symbol("labgraph_yield", _address_of(give_way))


def _address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Library:
    """Object files in executable memory, which is freed with this object."""

    def __init__(self, binaries: Sequence[bytes]) -> None:
        with _users.joined():
            empty = llvm.parse_assembly("")
            # LLVM's own memory manager may put constants out of their code's reach, and then aborts.
            self._engine = llvm.create_mcjit_compiler(
                empty, _target_machine(host()), use_lmm=not host().is_windows
            )
            for binary in binaries:
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with _users.joined():
            address: int = self._engine.get_function_address(name)
        return address
