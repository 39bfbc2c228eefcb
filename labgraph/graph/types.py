"""The static type of a variable."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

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

    def __str__(self) -> str:
        return f"{'float' if self.weak else self.dtype} {format_shape(self.shape)}"


def format_shape(shape: StaticShape) -> str:
    """A shape as NumPy prints it, with ? for an unknown length."""
    lengths = ", ".join("?" if length is None else str(length) for length in shape)
    return f"({lengths},)" if len(shape) == 1 else f"({lengths})"
