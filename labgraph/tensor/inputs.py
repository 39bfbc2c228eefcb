"""The leaves of a graph: inputs, constants, and Python or NumPy values turned into variables."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.settings import config
from labgraph.graph.types import DTYPES, Array, StaticShape, TensorType, format_shape

# A variable, or anything that `as_variable` turns into one.
Value: TypeAlias = Any

_DTYPE_NAMES = {key: name for name in DTYPES for key in (name, np.dtype(name))}


class Unsaved:
    """Something kept on a variable for convenience, which becomes None in a pickle or a copy."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(None), ()


def dtype_name(dtype: Any) -> str:
    """The name of a supported dtype. None and "floatX" stand for `config.floatX`."""
    if dtype is None or (isinstance(dtype, str) and dtype == "floatX"):
        return config.floatX
    if isinstance(dtype, int | Variable):
        raise TypeError(f"{dtype!r} is no dtype: a shape is one argument, as in T.zeros((3, 4))")
    name = _DTYPE_NAMES.get(dtype) or np.dtype(dtype).name
    if name not in DTYPES:
        raise TypeError(f"labgraph has no dtype {name}: convert to one of {', '.join(DTYPES)}")
    return name


def is_python_data(value: Value) -> bool:
    """Whether a value has no precision of its own: Python numbers, alone or in lists."""
    if isinstance(value, list | tuple):
        return all(map(is_python_data, value))
    return isinstance(value, int | float | range)


def is_masked(value: Value) -> bool:
    """Whether a value, or a row of a list, has masked elements, which NumPy's conversion would expose."""
    if "numpy.ma" not in sys.modules:
        return False
    if not isinstance(value, list | tuple):
        return isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))
    return bool(value) and not isinstance(value[0], int | float) and any(map(is_masked, value))


def to_array(value: Value, dtype: Any = None) -> Array:
    """A private, C-contiguous copy of a value, in a supported dtype."""
    if hasattr(value, "__cuda_array_interface__"):
        value = value.get()
    if is_masked(value):
        raise TypeError("the mask of this masked array would be lost: pass array.filled(np.nan)")
    array = np.asarray(value)
    if array.dtype.kind == "O" and hasattr(value, "advice"):
        raise TypeError(f"expected a variable, but {value.advice}")
    if array.dtype.kind not in "biuf" and (dtype is None or array.dtype.kind != "O" or value is None):
        what = type(value).__name__ if array.ndim == 0 else f"array of {array.dtype}"
        raise TypeError(f"expected a variable, a number or an array of real numbers, not this {what}")
    return np.array(array, dtype_name(array.dtype if dtype is None else dtype), order="C")


def frozen(array: Array, name: str | None = None, weak: bool = False) -> Constant:
    """A constant that takes over the array."""
    array.setflags(write=False)
    return Constant(array, name, weak)


def constant(value: Value, name: str | None = None, dtype: Any = None) -> Constant:
    """A fixed value. NumPy arrays keep their dtype, lists of floats become `floatX`, a float is weak."""
    array = to_array(value, dtype)
    if dtype is not None or array.dtype != "float64" or not is_python_data(value):
        return frozen(array, name)
    return frozen(array.astype(config.floatX), name) if array.ndim else frozen(array, name, weak=True)


def as_variable(value: Value) -> Variable:
    """The value as a variable. Python floats, alone or in lists, and `np.float64` scalars are weak."""
    if isinstance(value, Variable):
        return value
    if isinstance(value, list | tuple) and _holds_variable(value):
        from labgraph.tensor.joins import stack

        return stack(value)
    array = to_array(value)
    return frozen(array, weak=array.dtype == "float64" and is_python_data(value))


def _holds_variable(value: Value) -> bool:
    return (
        any(map(_holds_variable, value)) if isinstance(value, list | tuple) else isinstance(value, Variable)
    )


def settle(value: Value) -> Variable:
    """The value as a variable that is not weak: a weak float becomes `floatX`."""
    x = as_variable(value)
    return x.astype(config.floatX) if x.type.weak else x


def describe(x: Variable) -> str:
    """A variable's name, where it has one, and its shape, for an error message."""
    return f"{name} {format_shape(x.type.shape)}" if (name := x.name) else format_shape(x.type.shape)


def tensor(name: str | None = None, dtype: Any = None, shape: Sequence[int | None] = ()) -> Variable:
    """An input. `shape` has None for each length that may change from call to call."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"an input's name is text, not {name!r}: for a fixed value write T.constant(value)")
    lengths = tuple(None if length is None else operator.index(length) for length in shape)
    if any(length is not None and length < 0 for length in lengths):
        raise ValueError(f"shape {lengths} has a negative length: write None for one that is unknown")
    variable = Variable(TensorType(dtype_name(dtype), lengths), name)
    variable.dtype_is_default = dtype is None
    return variable


def _maker(label: str, layout: StaticShape, default: str | None = None) -> Callable[..., Variable]:
    def make(name: str | None = None, dtype: Any = default, *, shape: StaticShape = layout) -> Variable:
        if len(shape) != len(layout):
            raise ValueError(f"T.{label} has {len(layout)} axes, so it cannot have shape {tuple(shape)}")
        return tensor(name, dtype, shape)

    make.__name__ = make.__qualname__ = label
    make.__module__ = "labgraph.tensor"
    make.__doc__ = f"An input of shape {format_shape(layout)} and, by default, dtype {default or 'floatX'}."
    return make


def _plural(make: Callable[..., Variable]) -> Callable[..., list[Variable]]:
    def make_several(*names: Any) -> list[Variable]:
        if len(names) == 1:
            return [make(name) for name in ([None] * names[0] if isinstance(names[0], int) else names[0])]
        return [make(name) for name in names]

    make_several.__name__ = make_several.__qualname__ = f"{make.__name__}s"
    make_several.__doc__ = f"Several of `T.{make.__name__}`, from their names, letters or number."
    return make_several


_LAYOUTS: dict[str, StaticShape] = {
    "scalar": (),
    "vector": (None,),
    "matrix": (None, None),
    "row": (1, None),
    "col": (None, 1),
    **{f"tensor{rank}": (None,) * rank for rank in range(3, 8)},
}
_PREFIXES = {"": None, "b": "int8", "w": "int16", "i": "int32", "l": "int64", "f": "float32", "d": "float64"}

# T.fvector, T.dmatrices and the rest, by name.
INPUT_MAKERS: dict[str, Callable[..., Any]] = {
    prefix + kind: _maker(prefix + kind, layout, dtype)
    for prefix, dtype in _PREFIXES.items()
    for kind, layout in _LAYOUTS.items()
}
INPUT_MAKERS |= {
    f"{name}s".replace("matrixs", "matrices"): _plural(make) for name, make in INPUT_MAKERS.items()
}
scalar, vector, matrix, row, col, tensor3, tensor4, tensor5 = (
    INPUT_MAKERS[kind] for kind in list(_LAYOUTS)[:8]
)
