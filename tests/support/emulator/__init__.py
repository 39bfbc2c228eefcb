"""A GPU on the CPU, for tests: g++ builds the generated CUDA C unchanged, and fibres run its threads.

Fresh memory holds NaN. A barrier that only some threads reach is an error. Launches run their threads
forwards and backwards in turn, so a missing barrier changes a result. cuBLAS is Fortran's gemm.
"""

import ctypes
import hashlib
import os
import shutil
import subprocess
import tempfile
import weakref
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from labgraph import cuda
from labgraph.cuda.driver import Card
from labgraph.cuda.errors import out_of_memory

HERE = Path(__file__).parent
MOST_WORDS = 12
_folder = tempfile.TemporaryDirectory(prefix="labgraph-emulator-")
FOLDER = Path(_folder.name)


class Divergence(AssertionError):
    """Some threads wait at a barrier that the others never reach."""


def needs(available, what):
    """Skip a test on a machine that lacks a tool, but never in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def _gcc(source, *options):
    """The path of a shared library built from C++ text."""
    path = FOLDER / f"{hashlib.sha256(repr((source, options)).encode()).hexdigest()}.so"
    if not path.exists():
        command = ["g++", "-shared", "-fPIC", "-pipe", "-w", "-o", path, *options, "-x", "c++", "-"]
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        done = subprocess.run(command, input=source, text=True, capture_output=True, env=environment)
        assert done.returncode == 0, done.stderr[:3000]
    return path


@cache
def _fibres(sanitizer):
    # A sanitizer clears its record of a whole stack, again and again, so it gets small ones.
    stack = f"-DSTACK_BYTES={(128 << 10) if sanitizer else (4 << 20) + 4096}"
    path = _gcc((HERE / "fibres.cpp").read_text(), "-O1", stack, *["-DRACES"] * (sanitizer == "thread"))
    # PyDLL keeps the GIL, so that launches from two threads take turns.
    library = ctypes.PyDLL(str(path), ctypes.RTLD_GLOBAL)
    pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    library.emulated_alloc.argtypes, library.emulated_alloc.restype = [size], pointer
    library.emulated_free.argtypes = [pointer]
    library.emulated_launch.argtypes = [pointer, number, number, size, pointer, number, ctypes.c_bool]
    library.emulated_launch.restype = ctypes.c_bool
    return library


@cache
def _fortran_gemm(dtype):
    """Fortran's routine itself, which takes the same column-major arguments as cuBLAS."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas

    routine = LowLevelCallable.from_cython(cython_blas, "sgemm" if dtype == "float32" else "dgemm")
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(
        routine.function, routine.signature.encode()
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(address)


class Allocation:
    def __init__(self, library, ptr):
        self.ptr = ptr
        weakref.finalize(self, library.emulated_free, ptr).atexit = False


class EmulatedDriver:
    """The six methods. `calls` counts their uses, and `waits` the downloads that had work to wait for."""

    index = 0

    def __init__(self, sanitizer=None, shared_bytes=99 << 10):
        self.card = Card("an emulated card", "sm_80", 1 << 31, shared_bytes)
        self.fibres = _fibres(sanitizer)
        self.calls = Counter()
        self.backwards = self._busy = False

    def alloc(self, size):
        self.calls["alloc"] += 1
        if size > self.card.memory_bytes:
            raise out_of_memory(size)
        return Allocation(self.fibres, self.fibres.emulated_alloc(size))

    def upload(self, address, array):
        assert array.flags.c_contiguous
        self.calls.update(upload=1, uploaded_bytes=array.nbytes)
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, address, array):
        self.calls.update(download=1, downloaded_bytes=array.nbytes, waits=int(self._busy))
        self._busy = False
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def load(self, binary, kernels):
        path = FOLDER / f"loaded-{hashlib.sha256(binary).hexdigest()}.so"
        if not path.exists():
            path.write_bytes(binary)
        library = ctypes.CDLL(str(path))
        return [(library[name], allowed) for name, allowed in kernels]

    def launch(self, kernel, blocks, threads, shared_bytes, words):
        function, allowed = kernel
        assert 0 < blocks < 1 << 31 and 0 < threads <= 1024 and threads % 32 == 0 and len(words) <= MOST_WORDS
        assert shared_bytes <= allowed <= self.card.shared_bytes
        self.calls["launch"] += 1
        self.backwards, self._busy = not self.backwards, True
        arguments = (ctypes.c_int64 * len(words))(*words), len(words), self.backwards
        if not self.fibres.emulated_launch(function, blocks, threads, shared_bytes, *arguments):
            raise Divergence(f"the threads of a block part ways in {function.__name__}")

    def library(self, product):
        p, size = product, np.dtype(product.dtype).itemsize
        # What cuBLAS refuses. Fortran would only print a line.
        assert min(p.m, p.n, p.k, p.batch) > 0 and p.ldc >= p.m
        assert p.lda >= (p.k if p.transpose_a else p.m) and p.ldb >= (p.n if p.transpose_b else p.k)
        self.calls["library"] += 1
        self._busy = True
        letters = [b"T" if transposed else b"N" for transposed in (p.transpose_a, p.transpose_b)]
        m, n, k, lda, ldb, ldc = (ctypes.byref(ctypes.c_int(x)) for x in (p.m, p.n, p.k, p.lda, p.ldb, p.ldc))
        real = np.ctypeslib.as_ctypes_type(p.dtype)
        alpha, beta = ctypes.byref(real(1)), ctypes.byref(real(p.accumulate))
        for batch in range(p.batch):
            a, b, c = (
                start + batch * stride * size
                for start, stride in ((p.a, p.stride_a), (p.b, p.stride_b), (p.c, p.stride_c))
            )
            _fortran_gemm(p.dtype)(*letters, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


def build(source, sanitizer=None):
    """CUDA C as a library that the emulated driver loads."""
    options = ["-O0", "-ffp-contract=off", "-fno-exceptions", "-include", str(HERE / "cuda.h")]
    return _gcc(source, *options, *[f"-fsanitize={sanitizer}"] * bool(sanitizer)).read_bytes()


class Emulated(cuda.Backend):
    """The CUDA back end on the emulator. `edit` changes each source, to plant a fault."""

    def __init__(self, sanitizer=None, edit=None, **card):
        needs(shutil.which("g++"), "g++ for the CUDA emulator")
        super().__init__(offline=True)
        self._driver = EmulatedDriver(sanitizer, **card)
        self.sanitizer, self.edit = sanitizer, edit

    @property
    def identity(self):
        return f"{self.card} {self.sanitizer} {self.edit and os.urandom(8)}"

    def binary(self, code):
        return build(self.edit(code.source) if self.edit else code.source, self.sanitizer)

    def export(self, array):
        return array


@cache
def cuda_device():
    """What the suite runs CUDA code on: the emulator, or with LABGRAPH_TEST_GPU=1 the first card."""
    return "cuda" if os.environ.get("LABGRAPH_TEST_GPU") else Emulated()
