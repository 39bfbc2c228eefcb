"""The six things that a call asks of a GPU. All the rest of this package runs without one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from labgraph.graph.types import Array


class Card(NamedTuple):
    """`arch` is such as "sm_90". `shared_bytes` is the most shared memory that one block may ask for."""

    name: str
    arch: str
    memory_bytes: int
    shared_bytes: int


class Allocation(Protocol):
    """Device memory, which lives as long as this object."""

    ptr: int


class Product(NamedTuple):
    """The arguments of cuBLAS's strided batched gemm, column-major. `a`, `b` and `c` are addresses."""

    dtype: str
    transpose_a: bool
    transpose_b: bool
    accumulate: bool
    m: int
    n: int
    k: int
    batch: int
    a: int
    lda: int
    stride_a: int
    b: int
    ldb: int
    stride_b: int
    c: int
    ldc: int
    stride_c: int


class Driver(Protocol):
    """One card. Work runs in the order in which it is asked for, and only `download` waits for it."""

    index: int
    card: Card

    def alloc(self, size: int) -> Allocation:
        """So many bytes, which hold anything."""

    def upload(self, address: int, array: Array) -> None:
        """Copy a contiguous array to the device."""

    def download(self, address: int, array: Array) -> None:
        """Fill a contiguous array from the device."""

    def load(self, binary: bytes, kernels: Sequence[tuple[str, int]]) -> list[Any]:
        """The kernels with these names, each allowed so many bytes of shared memory."""

    def launch(self, kernel: Any, blocks: int, threads: int, shared_bytes: int, words: Sequence[int]) -> None:
        """Start a kernel whose arguments are 64-bit words."""

    def library(self, product: Product) -> None:
        """Start a matrix product."""
