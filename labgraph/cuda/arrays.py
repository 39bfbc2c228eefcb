"""Arrays in a card's memory."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from labgraph.cuda.driver import Allocation, Driver
from labgraph.graph.types import Array


class DeviceArray:
    """A C-contiguous array that never changes. `owner` keeps its memory alive.

    A small result comes back with the call's one download, and then has a `host` copy.
    """

    __slots__ = ("address", "driver", "dtype", "host", "owner", "shape")

    def __init__(
        self, driver: Driver, owner: Allocation, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self.driver, self.owner, self.address, self.shape, self.dtype = driver, owner, address, shape, dtype
        self.host: Array | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def get(self) -> Array:
        """A NumPy copy."""
        if self.host is not None:
            return self.host.copy()
        array = np.empty(self.shape, self.dtype)
        if array.size:
            self.driver.download(self.address, array)
        return array

    def copy(self) -> DeviceArray:
        """The array itself, since nothing writes to it."""
        return self

    def __int__(self) -> int:
        return int(self.get())

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.get(),)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.address if self.size else 0, False)
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": None, "version": 3}


def allocated(driver: Driver, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
    """A new array for a call to fill."""
    memory = driver.alloc(max(1, prod(shape) * dtype.itemsize))
    return DeviceArray(driver, memory, memory.ptr, shape, dtype)


def to_host(array: Any) -> Array:
    """NumPy's array as it is, or a copy of any card's."""
    return array.get() if hasattr(array, "get") else array


def resident(driver: Driver, array: Any) -> DeviceArray:
    """The array on this card. A contiguous CuPy array that is already there is read in place."""
    if isinstance(array, DeviceArray):
        if array.driver is driver:
            return array
    elif hasattr(array, "get") and array.device.id == driver.index:
        return DeviceArray(driver, array, array.data.ptr, array.shape, array.dtype)
    host = np.asarray(to_host(array), order="C")
    result = allocated(driver, host.shape, host.dtype)
    if host.size:
        driver.upload(result.address, host)
    return result
