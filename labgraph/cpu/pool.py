"""The thread pool: native workers that never take the GIL, with the caller as worker 0.

Workers claim parts from one ticket, so a call never waits for a thread that has not started its part.
An idle worker spins briefly, then yields, then sleeps on a lock.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from labgraph.compile import cache as disk_cache
from labgraph.cpu import frame
from labgraph.cpu.llvm import Library, compile_module
from labgraph.cpu.machine import Machine, host
from labgraph.cpu.text import Function, Module

# Words of the pool's state. Those that different threads write have a cache line each.
BUSY, TICKET, ROUTINE, FRAME, COUNTERS, PARTS, DONE = 0, 16, 17, 18, 19, 20, 32
FIRST_WORKER, WORKER_WORDS = 48, 16
ASLEEP, LOCK, NUMBER = range(3)
MOST_WORKERS = 1024
# The ticket holds how many workers may take part, above how many parts are unclaimed.
PART_BITS = 48
SPINS, YIELDS = 600, 1200


def _atomic_load(function: Function, pointer: str) -> str:
    return function.fresh(f"load atomic i64, ptr {pointer} seq_cst, align 8")


def _exchange(function: Function, pointer: str, value: int) -> str:
    """Whether the word was set before."""
    return function.value(
        f"icmp ne i64 {function.fresh(f'atomicrmw xchg ptr {pointer}, i64 {value} seq_cst')}, 0"
    )


def _on_offer(function: Function, pool: str, worker: str) -> tuple[str, str, str]:
    """The ticket, its unclaimed parts, and whether this worker may claim one."""
    ticket = _atomic_load(function, function.offset(pool, "i64", TICKET))
    unclaimed = function.value(f"and i64 {ticket}, {(1 << PART_BITS) - 1}")
    invited = function.value(f"icmp ult i64 {worker}, {function.value(f'lshr i64 {ticket}, {PART_BITS}')}")
    return (
        ticket,
        unclaimed,
        function.value(f"and i1 {invited}, {function.value(f'icmp ne i64 {unclaimed}, 0')}"),
    )


def _define_drain(module: Module) -> str:
    """`drain(pool, worker)` runs parts while there are any, and tells whether it ran one."""
    function = Function(module)
    pool, worker = function.parameter("ptr"), function.parameter("i64")
    with function.loop(0, 1 << 62, 1, [("i1", "false")]) as iteration:
        ticket, unclaimed, offered = _on_offer(function, pool, worker)
        function.leave_if(function.value(f"xor i1 {offered}, true"), f"ret i1 {iteration.values[0]}")
        word = function.offset(pool, "i64", TICKET)
        swap = function.fresh(
            f"cmpxchg ptr {word}, i64 {ticket}, i64 {function.add(ticket, -1)} seq_cst seq_cst"
        )
        with function.when(function.value(f"extractvalue {{i64, i1}} {swap}, 1")):
            # The job cannot end before this part does, so its fields are safe to read only now.
            routine, call, counters = (
                frame.read(function, pool, field) for field in (ROUTINE, FRAME, COUNTERS)
            )
            part = function.subtract(frame.read(function, pool, PARTS, "i64"), unclaimed)
            function.do(f"call void {routine}(ptr {call}, ptr {counters}, i64 {worker}, i64 {part})")
            function.fresh(f"atomicrmw add ptr {function.offset(pool, 'i64', DONE)}, i64 1 seq_cst")
        iteration.values = ["true"]
    function.do("unreachable")
    return module.define(function, "drain", "i1", quick=True)


def _wait_a_little(function: Function, waited: str, machine: Machine) -> None:
    with function.when(function.value(f"icmp uge i64 {waited}, {SPINS}")):
        function.external("i32", "labgraph_yield")
    if machine.is_x86:
        function.external("void", "llvm.x86.sse2.pause")


def _define_worker(module: Module, drain: str, machine: Machine) -> None:
    function = Function(module)
    own = function.parameter("ptr")
    worker = frame.read(function, own, NUMBER, "i64")
    pool = function.offset(
        own, "i64", function.subtract(-FIRST_WORKER, function.multiply(worker, WORKER_WORDS))
    )
    with function.loop(0, 1 << 62, 1, [("i64", "0")]) as iteration:
        ran = function.fresh(f"call i1 {drain}(ptr {pool}, i64 {worker})")
        waited = function.value(f"select i1 {ran}, i64 0, i64 {function.add(iteration.values[0], 1)}")
        _wait_a_little(function, waited, machine)
        with function.when(
            function.value(f"icmp ugt i64 {waited}, {SPINS + YIELDS}"), [("i64", waited)]
        ) as iteration.values:
            _exchange(function, own, 1)
            # Work may have come just before the flag. Whoever clears the flag decides who takes the lock.
            with function.when(_on_offer(function, pool, worker)[2], [("i1", "false")]) as withdrew:
                withdrew[0] = _exchange(function, own, 0)
            with function.when(function.value(f"xor i1 {withdrew[0]}, true")):
                function.external(
                    "i32", "PyThread_acquire_lock", ("ptr", frame.read(function, own, LOCK)), ("i32", 1)
                )
            iteration.values[0] = "0"
    function.do("unreachable")
    module.define(function, "worker", exported=True, quick=True)


def _define_run_parts(module: Module, drain: str, machine: Machine) -> None:
    """`run_parts(pool, frame, routine, counters, parts, workers)` runs them all, unless the pool is busy."""
    function = Function(module)
    pool, call, routine, counters, parts, workers = (
        function.parameter(type) for type in ["ptr"] * 4 + ["i64"] * 2
    )
    function.leave_if(_exchange(function, pool, 1), "ret i1 false")
    fields = {
        ROUTINE: f"ptr {routine}",
        FRAME: f"ptr {call}",
        COUNTERS: f"ptr {counters}",
        PARTS: f"i64 {parts}",
        DONE: "i64 0",
    }
    for field, value in fields.items():
        function.do(f"store {value}, ptr {function.offset(pool, 'i64', field)}")
    ticket = function.add(function.multiply(workers, 1 << PART_BITS), parts)
    function.do(f"store atomic i64 {ticket}, ptr {function.offset(pool, 'i64', TICKET)} seq_cst, align 8")
    with function.loop(
        1, function.external("i64", "llvm.smin.i64", ("i64", workers), ("i64", MOST_WORKERS))
    ) as each:
        own = function.offset(
            pool, "i64", function.add(FIRST_WORKER, function.multiply(each.index, WORKER_WORDS))
        )
        with (
            function.when(function.value(f"icmp ne i64 {_atomic_load(function, own)}, 0")),
            function.when(_exchange(function, own, 0)),
        ):
            function.external("void", "PyThread_release_lock", ("ptr", frame.read(function, own, LOCK)))
    function.fresh(f"call i1 {drain}(ptr {pool}, i64 0)")
    with function.loop(0, 1 << 62) as waiting:
        with function.when(
            function.value(
                f"icmp eq i64 {_atomic_load(function, function.offset(pool, 'i64', DONE))}, {parts}"
            )
        ):
            function.do(f"store atomic i64 0, ptr {pool} release, align 8")
            function.leave_if("true", "ret i1 true")
        _wait_a_little(function, str(waiting.index), machine)
        with function.when(
            function.value(f"icmp eq i64 {function.value(f'and i64 {waiting.index}, 4095')}, 4095")
        ):
            function.fresh(f"call i1 {frame.read(function, call, frame.POLL)}(ptr {call}, i64 0)")
    function.do("unreachable")
    module.define(function, "run_parts", "i1", exported=True, quick=True)


def source(machine: Machine) -> str:
    module = Module()
    drain = _define_drain(module)
    _define_worker(module, drain, machine)
    _define_run_parts(module, drain, machine)
    return str(module)


def _python_function(name: str, result: type | None, *parameters: type) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class Pool:
    """The process's workers. A forked child starts its own."""

    def __init__(self) -> None:
        key = ("pool", host())
        if (binary := disk_cache.read(key)) is None:
            disk_cache.write(key, binary := compile_module(source(host()), host()))
        self._library = Library([binary])
        self._state = np.zeros(FIRST_WORKER + MOST_WORKERS * WORKER_WORDS, np.uint64)
        self.header = frame.Header(self._state.ctypes.data, self._library.address("run_parts"))
        self._reset()
        # The workers outlive the interpreter, so their code and state must never be freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._state[:] = 0
        self._lock = threading.Lock()
        self.workers = 1

    def grow(self, workers: int) -> None:
        """Have this many workers, the caller included, or as many as the system allows."""
        pointer = ctypes.c_void_p
        with self._lock:
            while self.workers < min(workers, MOST_WORKERS):
                number, self.workers = self.workers, self.workers + 1
                own = self._state[FIRST_WORKER + number * WORKER_WORDS :]
                own[LOCK], own[NUMBER] = _python_function("PyThread_allocate_lock", pointer)(), number
                _python_function("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(
                    int(own[LOCK]), 0
                )
                start = _python_function("PyThread_start_new_thread", ctypes.c_ulong, pointer, pointer)
                start(self._library.address("worker"), own.ctypes.data)


@cache
def pool() -> Pool:
    return Pool()
