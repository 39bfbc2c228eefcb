"""Loaded code, and the memory that its calls run in."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from labgraph.compile.backend import Runner, Timing
from labgraph.compile.memory import ALIGNMENT
from labgraph.cpu.frame import STACK_ARENA, Header, Layout
from labgraph.cpu.llvm import Library
from labgraph.cpu.pool import pool
from labgraph.graph.limits import ALWAYS_FITS, check_memory
from labgraph.graph.types import Array

# Idle arenas serve the next call of any function. A larger one than this goes back to the system.
LARGEST_KEPT_ARENA = 1 << 30
MOST_KEPT_ARENAS = 4
_arenas: list[Array] = []

METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def new_arena(size: int) -> Array:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def _take_arena(size: int) -> Array:
    try:
        arena = _arenas.pop()
    except IndexError:
        return new_arena(size)
    if len(arena) >= size:
        return arena
    del arena
    return new_arena(size)


class Executable:
    """A program in memory. Its entry is a built-in function, which costs a tenth of a ctypes call."""

    def __init__(self, binaries: Sequence[bytes], layout: Sequence[int], timed: int) -> None:
        library = Library(binaries)
        definition = _MethodDefinition(b"entry", library.address("entry"), METH_FASTCALL)
        self._entry = _new_builtin(ctypes.addressof(definition), (library, definition), None)
        self._layout = Layout(*layout)
        self._profile = np.zeros((timed, 2), np.int64)

    def peak_bytes(self, table: Sequence[int]) -> int:
        layout = self._layout
        return table[layout.shared] + table[layout.workers] * table[layout.private]

    def timings(self) -> Sequence[Timing]:
        return [(nanoseconds / 1e9, runs) for nanoseconds, runs in self._profile.tolist()]

    def prepare(
        self, table: Sequence[int], shapes: Sequence[tuple[int, ...]], dtypes: Sequence[str]
    ) -> Runner:
        size, workers = self.peak_bytes(table), table[self._layout.workers]
        outputs = [(shape, np.dtype(dtype)) for shape, dtype in zip(shapes, dtypes, strict=True)]
        output_bytes = sum(prod(shape) * dtype.itemsize for shape, dtype in outputs)
        check_memory(size + output_bytes)
        # Memory may have filled up by a later call. An arena that is kept needs no more.
        fresh_bytes = output_bytes + (size if size > LARGEST_KEPT_ARENA else 0)
        threads = pool() if workers > 1 else None
        header = (threads.header if threads else Header())._replace(profile=self._profile.ctypes.data)
        words = np.array([*header, *table], np.int64)
        entry, empty = self._entry, np.empty

        def run_on_stack(arrays: Sequence[Any]) -> list[Any] | None:
            results = [empty(shape, dtype) for shape, dtype in outputs]
            return None if entry(words, words, *arrays, *results) else results

        def run(arrays: Sequence[Any]) -> list[Any] | None:
            check_memory(fresh_bytes)
            if threads and threads.workers < workers:
                threads.grow(workers)
            results = [empty(shape, dtype) for shape, dtype in outputs]
            arena = _take_arena(size)
            failed = entry(words, arena, *arrays, *results)
            if len(arena) <= LARGEST_KEPT_ARENA and len(_arenas) < MOST_KEPT_ARENAS:
                _arenas.append(arena)
            return None if failed else results

        return run_on_stack if size <= STACK_ARENA and not threads and fresh_bytes <= ALWAYS_FITS else run
