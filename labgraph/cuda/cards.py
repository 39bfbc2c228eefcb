"""Real cards, through CuPy: the only code here that needs one."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from labgraph.cuda.driver import Allocation, Card, Product
from labgraph.cuda.errors import INSTALL, OUT_OF_MEMORY, USE_THE_CPU, CudaError, from_status, out_of_memory
from labgraph.graph.types import Array

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
OLDEST_ARCHITECTURE = 75
CUBLAS_STATUS_ALLOC_FAILED = 3
ONE_AND_ZERO = {dtype: np.array([1, 0], dtype) for dtype in ("float32", "float64")}


def _cupy() -> Any:
    # Looking for the driver is far quicker than importing CuPy, and it is the first thing to mend.
    try:
        ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        raise CudaError(f"there is no NVIDIA driver ({DRIVER_LIBRARY}): install one, {USE_THE_CPU}") from None
    try:
        return import_module("cupy")
    except ImportError as error:
        raise CudaError(f"CuPy is missing or broken: {INSTALL}, {USE_THE_CPU}") from error


@contextmanager
def _explained(cuda: Any) -> Iterator[None]:
    try:
        yield
    except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
        raise from_status(error.status, str(error)) from None


def _cards(cuda: Any) -> list[Card]:
    with _explained(cuda):
        found = map(cuda.runtime.getDeviceProperties, range(cuda.runtime.getDeviceCount()))
        return [
            Card(
                own["name"].decode(),
                f"sm_{own['major']}{own['minor']}",
                own["totalGlobalMem"],
                own["sharedMemPerBlockOptin"],
            )
            for own in found
        ]


def describe_devices() -> str:
    """A line for each card, or one that says why none can be used. Takes no memory on any."""
    try:
        cards = _cards(_cupy().cuda)
    except CudaError as error:
        return f"cuda: not usable: {error}"
    return "\n".join(
        f"cuda:{index}: {card.name}, {card.memory_bytes / 2**30:.0f} GB, {card.arch}"
        for index, card in enumerate(cards)
    )


class CupyDriver:
    """A card's memory pool, cuBLAS handle and current stream, as CuPy has them."""

    def __init__(self, index: int) -> None:
        self.index, self._cuda = index, _cupy().cuda
        cards = _cards(self._cuda)
        if index >= len(cards):
            raise CudaError(f"there is no cuda:{index}: the {len(cards)} visible card(s) count from cuda:0")
        self.card = cards[index]
        if int(self.card.arch.removeprefix("sm_")) < OLDEST_ARCHITECTURE:
            raise CudaError(
                f"{self.card.name} is {self.card.arch}: use a card of sm_75 or later, {USE_THE_CPU}"
            )
        try:
            self._cublas = self._cuda.cublas
        except ImportError as error:
            raise CudaError(f"cuBLAS is missing: {INSTALL}, {USE_THE_CPU}") from error
        with self._current():
            self._cuda.runtime.free(0)  # Makes the context, which is when a busy card refuses.

    @contextmanager
    def _current(self) -> Iterator[None]:
        with _explained(self._cuda), self._cuda.Device(self.index):
            yield

    def alloc(self, size: int) -> Allocation:
        with self._current():
            try:
                allocation: Allocation = self._cuda.alloc(size)
            except (MemoryError, OverflowError):
                raise out_of_memory(size) from None
        return allocation

    def upload(self, address: int, array: Array) -> None:
        # From pageable memory this returns once the bytes are staged, so the array may then be freed.
        runtime = self._cuda.runtime
        with self._current():
            stream = self._cuda.get_current_stream()
            runtime.memcpyAsync(
                address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice, stream.ptr
            )

    def download(self, address: int, array: Array) -> None:
        runtime = self._cuda.runtime
        with self._current():
            stream = self._cuda.get_current_stream()
            runtime.memcpyAsync(
                array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost, stream.ptr
            )
            stream.synchronize()

    def load(self, binary: bytes, kernels: Sequence[tuple[str, int]]) -> list[Any]:
        # CuPy's own compiler would flush subnormal numbers to zero, so it only loads what NVRTC built.
        driver = self._cuda.driver
        with self._current():
            module = self._cuda.Module()
            module.load(binary)
            functions = [module.get_function(name) for name, _ in kernels]
            for function, (_, size) in zip(functions, kernels, strict=True):
                driver.funcSetAttribute(
                    function.ptr, driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, size
                )
        return functions

    def launch(self, kernel: Any, blocks: int, threads: int, shared_bytes: int, words: Sequence[int]) -> None:
        # The hot path, spelt out: two generators would cost as much as the launch.
        try:
            with self._cuda.Device(self.index):
                kernel((blocks,), (threads,), tuple(map(np.int64, words)), shared_bytes)
        except self._cuda.driver.CUDADriverError as error:
            raise from_status(error.status, str(error)) from None

    def library(self, product: Product) -> None:
        cublas, numbers = self._cublas, ONE_AND_ZERO[product.dtype]
        gemm = cublas.sgemmStridedBatched if product.dtype == "float32" else cublas.dgemmStridedBatched
        one = numbers.ctypes.data
        with self._current():
            try:
                # The handle's defaults are what is wanted: factors on the host, and no TF32.
                gemm(
                    self._cuda.Device(self.index).cublas_handle,
                    cublas.CUBLAS_OP_T if product.transpose_a else cublas.CUBLAS_OP_N,
                    cublas.CUBLAS_OP_T if product.transpose_b else cublas.CUBLAS_OP_N,
                    *(product.m, product.n, product.k),
                    one,
                    *(product.a, product.lda, product.stride_a),
                    *(product.b, product.ldb, product.stride_b),
                    one if product.accumulate else one + numbers.itemsize,
                    *(product.c, product.ldc, product.stride_c),
                    product.batch,
                )
            except cublas.CUBLASError as error:
                status = OUT_OF_MEMORY if error.status == CUBLAS_STATUS_ALLOC_FAILED else -1
                raise from_status(status, str(error)) from None


def to_cupy(array: Any, index: int) -> Any:
    """A CuPy array of its own, copied on the card."""
    cupy = import_module("cupy")
    with _explained(cupy.cuda), cupy.cuda.Device(index):
        return cupy.array(array)
