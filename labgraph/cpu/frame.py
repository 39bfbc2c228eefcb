"""The calling convention between Python, a program and the thread pool.

Python calls `entry(table, arena, *arrays)` with NumPy arrays. The table starts with the words of `Header`,
and the entry keeps a frame of the words below on its stack.
"""

from __future__ import annotations

from typing import NamedTuple

from labgraph.compile.memory import ALIGNMENT
from labgraph.cpu.llvm import CLOCK_TAKES_POINTER
from labgraph.cpu.text import Function, Integer, Module

TABLE, ARRAYS, ARENA, FAILED, ABORTED, THREAD_STATE, POLL, WORKERS = range(8)
FRAME_WORDS = 8
# What a set ABORTED holds.
INTERRUPTED, GAVE_UP = 1, 2
# An arena this small is on the stack, and Python passes none.
STACK_ARENA = 8192
# A NumPy array's pointer to its elements follows the fields that every object has.
DATA_OFFSET = object.__basicsize__


class Header(NamedTuple):
    """Addresses that only a running process knows."""

    pool: int = 0
    run_parts: int = 0
    profile: int = 0


class Layout(NamedTuple):
    """Positions in the table: the bytes of the shared arena and of each worker's, and how to run."""

    shared: int
    private: int
    workers: int
    releases_gil: int


def read(function: Function, frame: str, field: int, type: str = "ptr") -> str:
    return function.fresh(f"load {type}, ptr {function.offset(frame, 'i64', field)}")


def _header(function: Function, table: str, name: str) -> str:
    return read(function, table, Header._fields.index(name) - len(Header._fields))


def array_data(function: Function, arrays: str, position: int) -> str:
    array = function.value(f"load ptr, ptr {function.offset(arrays, 'ptr', position)}, !invariant.load !0")
    return function.value(f"load ptr, ptr {function.offset(array, 'i8', DATA_OFFSET)}, !invariant.load !0")


def is_aborted(function: Function, frame: str) -> str:
    word = function.fresh(f"load atomic i64, ptr {function.offset(frame, 'i64', ABORTED)} monotonic, align 8")
    return function.value(f"icmp ne i64 {word}, 0")


def define_poll(module: Module) -> str:
    """`poll(frame, worker)`: whether to stop. Worker 0 takes the GIL to run Python's signal handlers."""
    function = Function(module)
    frame, worker = function.parameter("ptr"), function.parameter("i64")
    function.leave_if(is_aborted(function, frame), "ret i1 true")
    state = read(function, frame, THREAD_STATE)
    function.leave_if(function.value(f"icmp ne i64 {worker}, 0"), "ret i1 false")
    function.leave_if(function.value(f"icmp eq ptr {state}, null"), "ret i1 false")
    function.external("void", "PyEval_RestoreThread", ("ptr", state))
    raised = function.value(f"icmp ne i32 {function.external('i32', 'PyErr_CheckSignals')}, 0")
    function.external("ptr", "PyEval_SaveThread")
    # After a failed check the results are of no use, however many steps remain.
    failed = function.fresh(
        f"load atomic i64, ptr {function.offset(frame, 'i64', FAILED)} monotonic, align 8"
    )
    gives_up = function.value(f"select i1 {function.value(f'icmp ne i64 {failed}, 0')}, i64 {GAVE_UP}, i64 0")
    word = function.value(f"select i1 {raised}, i64 {INTERRUPTED}, i64 {gives_up}")
    function.do(f"store atomic i64 {word}, ptr {function.offset(frame, 'i64', ABORTED)} monotonic, align 8")
    function.do(f"ret i1 {is_aborted(function, frame)}")
    return module.define(function, "poll", "i1", quick=True)


def define_entry(module: Module, main: str, layout: Layout, poll: str) -> None:
    """The entry gives 0, or 1 if a check failed, or passes on the exception of a signal handler."""
    function = Function(module)
    _, arguments, _ = (function.parameter(type) for type in ("ptr", "ptr", "i64"))
    frame, stack = (
        function.cell(f"[{FRAME_WORDS} x i64]", ALIGNMENT),
        function.cell(f"[{STACK_ARENA} x i8]", ALIGNMENT),
    )
    table = function.offset(array_data(function, arguments, 0), "i64", len(Header._fields))
    given = array_data(function, arguments, 1)
    has_none = function.value(f"icmp eq ptr {given}, {array_data(function, arguments, 0)}")
    releases = function.value(f"icmp ne i64 {read(function, table, layout.releases_gil, 'i64')}, 0")
    with function.when(releases, [("ptr", "null")]) as state:
        state[0] = function.external("ptr", "PyEval_SaveThread")
    fields = {
        TABLE: f"ptr {table}",
        ARRAYS: f"ptr {function.offset(arguments, 'ptr', 2)}",
        ARENA: f"ptr {function.value(f'select i1 {has_none}, ptr {stack}, ptr {given}')}",
        FAILED: "i64 0",
        ABORTED: "i64 0",
        THREAD_STATE: f"ptr {state[0]}",
        POLL: f"ptr {poll}",
        WORKERS: f"i64 {read(function, table, layout.workers, 'i64')}",
    }
    for field, value in fields.items():
        function.do(f"store {value}, ptr {function.offset(frame, 'i64', field)}")
    function.do(f"call void {main}(ptr {frame}, ptr null, i64 0, i64 0)")
    with function.when(releases):
        function.external("void", "PyEval_RestoreThread", ("ptr", state[0]))
    aborted = read(function, frame, ABORTED, "i64")
    function.leave_if(function.value(f"icmp eq i64 {aborted}, {INTERRUPTED}"), "ret ptr null")
    failed = read(function, frame, FAILED, "i64")
    function.do(f"ret ptr {function.external('ptr', 'PyLong_FromLong', ('i64', failed))}")
    module.define(function, "entry", "ptr", exported=True)


def run_parts(caller: Function, caller_frame: str, routine: str, counters: str, count: Integer) -> None:
    """Run a split's parts: on the pool if it has use for more than one worker and is free, else in turn."""
    function = Function(caller.module)
    frame, part, outer, parts = (function.parameter(type) for type in ("ptr", "ptr", "ptr", "i64"))
    fewest = function.external(
        "i64", "llvm.smin.i64", ("i64", read(function, frame, WORKERS, "i64")), ("i64", parts)
    )
    with function.when(function.value(f"icmp sgt i64 {fewest}, 1")):
        table = read(function, frame, TABLE)
        pool = _header(function, table, "pool")
        arguments = f"ptr {pool}, ptr {frame}, ptr {part}, ptr {outer}, i64 {parts}, i64 {fewest}"
        function.leave_if(function.fresh(f"call i1 {_header(function, table, 'run_parts')}({arguments})"))
    with function.loop(0, parts) as iteration:
        function.do(f"call void {part}(ptr {frame}, ptr {outer}, i64 0, i64 {iteration.index})")
    function.do("ret void")
    name = caller.module.define(function, "split")
    caller.do(f"call void {name}(ptr {caller_frame}, ptr {routine}, ptr {counters}, i64 {count})")


def clock(function: Function) -> str:
    """Nanoseconds."""
    if not CLOCK_TAKES_POINTER:
        return function.external("i64", "labgraph_clock")
    cell = function.cell("i64")
    function.external("i32", "labgraph_clock", ("ptr", cell))
    return function.fresh(f"load i64, ptr {cell}")


def record_time(function: Function, table: str, position: int, start: str) -> None:
    """Add to a statement's nanoseconds and runs in the profile."""
    profile = _header(function, table, "profile")
    for field, amount in enumerate((function.subtract(clock(function), start), 1), 2 * position):
        total = function.add(read(function, profile, field, "i64"), amount)
        function.do(f"store i64 {total}, ptr {function.offset(profile, 'i64', field)}")
