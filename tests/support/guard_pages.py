"""Runs native code with every array and scratch buffer beside a page that faults, and filled with NaN.

`python -m tests.support.guard_pages SECONDS [FIRST_SEED]` fuzzes the CPU back end this way.
"""

import ctypes
import dataclasses
import faulthandler
import itertools
import math
import mmap
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

import labgraph as lg
from labgraph import cpu
from labgraph.compile.memory import lifetimes, size_in_bytes
from labgraph.cpu import partition, render, schedule
from labgraph.cpu.executable import Executable
from labgraph.cpu.frame import Header
from labgraph.cpu.machine import Machine
from tests.support.random_graphs import check_random_model
from tests.support.random_programs import check_random_program

PAGE = mmap.PAGESIZE
# A table entry above this stands for a buffer: its number, and then its bytes.
MARK = 1 << 44


def fenced(shape, dtype, at_start):
    """Poisoned memory that touches a faulting page at its start or at its end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    length = -(-size // PAGE) * PAGE
    whole = np.frombuffer(mmap.mmap(-1, length + 2 * PAGE), np.uint8)
    whole[:] = 0xFF
    for page in (whole, whole[PAGE + length :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), ctypes.c_size_t(PAGE), 0) == 0
    start = PAGE if at_start else PAGE + length - size
    return np.ndarray(shape, dtype, whole, start)


def _lay_out(self, program, role):
    for buffer in lifetimes(program.body):
        if buffer.role == role:
            self.offsets[buffer] = (
                self.table.position(size_in_bytes(buffer) + MARK * (len(self.offsets) + 1)),
            )
    return self.table.position(0)


def _fenced_prepare(at_start):
    def prepare(self, table, shapes, dtypes):
        def run(arrays):
            arena = np.empty(1)
            scratch = {entry: fenced((entry % MARK,), np.uint8, at_start) for entry in table if entry >= MARK}
            entries = [scratch[n].ctypes.data - arena.ctypes.data if n in scratch else n for n in table]
            inputs = [fenced(array.shape, array.dtype, at_start) for array in arrays]
            for copy, array in zip(inputs, arrays, strict=True):
                copy[...] = array
            results = [fenced(shape, dtype, at_start) for shape, dtype in zip(shapes, dtypes, strict=True)]
            failed = self._entry(np.array([*header, *entries], np.int64), arena, *inputs, *results)
            assert all(copy.tobytes() == array.tobytes() for copy, array in zip(inputs, arrays, strict=True))
            return None if failed else [np.array(result) for result in results]

        return run

    # A pool that is always busy makes the parts run in turn, so that they can share fenced buffers.
    busy = ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: False)
    header = Header(run_parts=ctypes.cast(busy, ctypes.c_void_p).value)
    prepare.keep_alive = busy
    return prepare


@contextmanager
def guard_pages(at_start=False):
    """In the block, native code that passes that end of a buffer kills the process."""
    with (
        tempfile.TemporaryDirectory() as cache,
        lg.config.override(cache_dir=cache),
        patch.object(render.Renderer, "_lay_out", _lay_out),
        patch.object(Executable, "prepare", _fenced_prepare(at_start)),
    ):
        yield


@contextmanager
def cut_finely(threads):
    """In the block, even tiny work is split between threads and hoisted in short chunks."""
    with ExitStack() as stack:
        for module in (partition, render, schedule):
            stack.enter_context(patch.object(module, "SMALLEST_PART", 16))
        # A GPU orders its passes the other way, and this is the quick way to try that.
        target = dataclasses.replace(cpu.Backend.target, longest_chunk=5, rows_first=threads % 3 > 0)
        stack.enter_context(patch.object(cpu.Backend, "target", target))
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(lg.config.override(threads=threads, cache_dir=cache))
        yield


@contextmanager
def with_vectors_of(size):
    """In the block, code is planned for another processor's vectors, which LLVM fits to this one's."""
    with patch.object(Machine, "vector_bytes", size), patch.object(Machine, "registers", 32):
        yield


def fuzz(seconds, first_seed=0):
    """Returns how many seeds were checked, each with a model and a program."""
    deadline = time.monotonic() + seconds
    for seed in itertools.count(first_seed):
        print("seed", seed, flush=True)
        with ExitStack() as stack:
            if seed % 3:
                stack.enter_context(cut_finely(threads=2 + seed % 5))
            if seed % 7 < 3:
                stack.enter_context(with_vectors_of(64 if seed % 7 else 16))
            stack.enter_context(guard_pages(at_start=seed % 4 == 0))
            check_random_model(seed, {"device": "cpu"})
            check_random_program(seed, {"device": "cpu"})
        if time.monotonic() > deadline:
            return seed - first_seed + 1


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("ignore", lg.GraphWarning)
    print(fuzz(*map(int, sys.argv[1:])), "seeds agreed with the reference")
