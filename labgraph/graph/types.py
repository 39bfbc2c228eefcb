"""The static type of a variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
StaticShape: TypeAlias = tuple[int | None, ...]

FLOATS = ("float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
DTYPES = ("bool", *SIGNED, *UNSIGNED, *FLOATS)


class TensorType(NamedTuple):
    """A dtype and a shape, with None for each length that only a call will tell.

    A weak float is computed in float64, and is cast once, when it meets a real float.
    """

    dtype: str
    shape: StaticShape
    weak: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        """Which axes are declared to have length 1."""
        return tuple(length == 1 for length in self.shape)

    def __call__(self, name: str | None = None) -> Any:
        """A new input of this type."""
        from labgraph.graph.nodes import declare

        return declare(self, name)

    def make_variable(self, name: str | None = None) -> Any:
        """A new input of this type."""
        return self(name)

    def filter(self, data: Any, strict: bool = False, allow_downcast: bool | None = None) -> Array:
        """A value as an array of this dtype and rank."""
        array = np.asarray(data, self.dtype)
        if array.ndim != self.ndim or (strict and array is not data):
            raise TypeError(f"expected {self}, not {np.asarray(data).dtype} {format_shape(array.shape)}")
        return array

    def values_eq(self, a: Array, b: Array) -> bool:
        """Whether two values have the same shape and elements, NaN included."""
        return np.array_equal(a, b, equal_nan=True)

    def values_eq_approx(self, a: Array, b: Array) -> bool:
        """The same, up to rounding."""
        absolute = 1e-5 if self.dtype == "float32" else 1e-8
        return np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-5, absolute, equal_nan=True)

    def clone(self, dtype: str | None = None, broadcastable: Sequence[bool] | None = None) -> TensorType:
        """This type with another dtype, or with other axes of length 1."""
        shape = self.shape if broadcastable is None else tuple(1 if one else None for one in broadcastable)
        return TensorType(np.dtype(dtype or self.dtype).name, shape, self.weak and dtype is None)

    def __str__(self) -> str:
        return f"{'float' if self.weak else self.dtype} {format_shape(self.shape)}"


def format_shape(shape: StaticShape) -> str:
    """A shape as NumPy prints it, with ? for an unknown length."""
    lengths = ", ".join("?" if length is None else str(length) for length in shape)
    return f"({lengths},)" if len(shape) == 1 else f"({lengths})"


def boxed(item: Any) -> Array:
    """An array whose one element is this object."""
    box = np.empty((), object)
    box[()] = item
    return box
