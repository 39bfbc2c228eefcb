"""Turning what a caller passes into arrays of the inputs' types."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from labgraph.graph.limits import check_memory
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import UserError, hide_frames
from labgraph.graph.types import Array, format_shape
from labgraph.runtime.arrays import first_index
from labgraph.tensor.inputs import is_masked

EXACT_INTEGERS = np.float64(2**53)
RAGGED = "needs a rectangular array of numbers, but its argument is not one"


class ArgumentError(UserError, TypeError, ValueError):
    """An argument that does not fit its input."""


class _Refused(Exception):
    """Why an argument does not fit, to follow its input's name."""


class Signature:
    """The inputs of a function, and the rules by which arguments meet them."""

    def __init__(self, inputs: Sequence[Variable], may_round: bool, keeps_device_arrays: bool) -> None:
        self.inputs = inputs
        self.may_round = may_round
        self.keeps_device_arrays = keeps_device_arrays
        # An input with a declared length gets a rank that no array has, and so the full check.
        self.quick = [
            (np.dtype(v.type.dtype), v.type.ndim if all(n is None for n in v.type.shape) else -1)
            for v in inputs
        ]

    @cached_property
    def names(self) -> list[str]:
        """Each input's declared or Python name, or else its position."""
        return [variable.name or f"#{position + 1}" for position, variable in enumerate(self.inputs)]

    @hide_frames
    def convert(self, position: int, argument: Any) -> Array:
        """The argument as a C-contiguous, aligned array of its input's type."""
        dtype, ndim = self.quick[position]
        if (
            type(argument) is float
            and ndim == 0
            and dtype.kind == "f"
            and self.may_round
            and abs(argument) < 1e38
        ):
            return np.array(argument, dtype)
        try:
            return self._convert(argument, self.inputs[position], dtype)
        except _Refused as reason:
            raise ArgumentError(f"input '{self.names[position]}' {reason}") from None

    @hide_frames
    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """The arguments in the order of the inputs."""
        if not keywords and len(arguments) == len(self.inputs):
            return list(arguments)
        listed = ", ".join(self.names)
        if len(arguments) > len(self.inputs):
            raise ArgumentError(
                f"the function takes {len(self.inputs)} argument(s) ({listed}), but got {len(arguments)}"
            )
        bound = dict(enumerate(arguments))
        for name, value in keywords.items():
            if name not in self.names:
                raise ArgumentError(f"the function has no input named '{name}'; its inputs are ({listed})")
            if self.names.count(name) > 1:
                raise ArgumentError(f"several inputs are named '{name}', so pass them by position")
            position = self.names.index(name)
            if position in bound:
                raise ArgumentError(f"input '{name}' was given twice")
            bound[position] = value
        if missing := [f"'{name}'" for position, name in enumerate(self.names) if position not in bound]:
            raise ArgumentError(f"no argument was given for input {', '.join(missing)}")
        return [bound[position] for position in range(len(self.inputs))]

    def _convert(self, argument: Any, variable: Variable, dtype: np.dtype[Any]) -> Array:
        if hasattr(argument, "__cuda_array_interface__") and hasattr(argument, "get"):
            if self.keeps_device_arrays and argument.dtype == dtype:
                _check_shape(argument.shape, variable)
                return argument if argument.flags.c_contiguous else argument.copy(order="C")
            argument = argument.get()
        array = _numbers(argument, dtype)
        _check_shape(array.shape, variable)
        if array.dtype != dtype or not array.flags.c_contiguous:
            check_memory(array.size * dtype.itemsize)
        if array.dtype != dtype:
            array = self._cast(array, dtype, typed=hasattr(argument, "dtype"))
        flags = array.flags
        return array if flags.c_contiguous and flags.aligned else array.copy(order="C")

    def _cast(self, array: Array, dtype: np.dtype[Any], typed: bool) -> Array:
        if dtype.kind == "f" and self.may_round:
            try:
                with np.errstate(all="ignore", over="raise"):
                    return array.astype(dtype, order="C")
            except FloatingPointError:
                pass  # Find the element, below.
        with np.errstate(all="ignore"):
            result = array.astype(dtype, order="C")
            if dtype.kind != "f":
                _check_integers(array, result)
                return result
            _refuse(array, np.isinf(result) & np.isfinite(array), dtype, "overflows it")
            refusal = "would be rounded, and allow_input_downcast is False"
            if typed and array.dtype.kind == "f" and array.itemsize > dtype.itemsize:
                raise _Refused(f"is {dtype}, but its {array.dtype} argument {refusal}")
            _refuse(array, (result.astype(array.dtype) != array) & (array == array), dtype, refusal)
        return result


def _numbers(argument: Any, dtype: np.dtype[Any]) -> Array:
    if isinstance(argument, Variable):
        raise _Refused("needs numbers, but got a symbolic variable (for a shared one, pass get_value())")
    if is_masked(argument):
        raise _Refused("got a masked array, whose mask would be lost: pass argument.filled(np.nan)")
    if hasattr(argument, "toarray"):
        raise _Refused("got a sparse matrix: pass argument.toarray()")
    try:
        array = np.asarray(argument)
        if array.dtype.kind == "O" and array.ndim and hasattr(argument, "to_numpy"):
            array = argument.to_numpy(dtype=object, na_value=np.nan)
        elif array.dtype.kind == "O":
            array = np.array(array.tolist(), object)
        elif dtype.kind in "iu" and array.dtype.kind == "f" and (np.abs(array) >= EXACT_INTEGERS).any():
            # NumPy has rounded the integers of a list or a table that also holds floats.
            array = np.array(argument.astype(object) if hasattr(argument, "astype") else argument, object)
    except (ValueError, TypeError):
        raise _Refused(RAGGED) from None
    if array.dtype.kind == "O":
        return _from_objects(array, dtype)
    if array.dtype.kind not in "biuf":
        raise _Refused(
            f"needs real numbers, but got {f'{array.dtype} values' if array.ndim else _shown(argument)}"
        )
    return array


def _from_objects(array: Array, dtype: np.dtype[Any]) -> Array:
    """Numbers that NumPy has no dtype for: huge integers, fractions, decimals, and cells of tables."""
    result = np.empty(array.shape, dtype if dtype.kind in "iu" else np.float64)
    for index, item in np.ndenumerate(array):
        if isinstance(item, list | tuple | np.ndarray):
            raise _Refused(RAGGED)
        if not isinstance(item, Real | Decimal | np.bool_):
            raise _Refused(f"needs real numbers, but got {_shown(item)}{_place(index)}")
        try:
            result[index] = float(item) if result.dtype.kind == "f" else int(item)  # type: ignore[arg-type]
            reason = (
                "" if result.dtype.kind == "f" or result[index].item() == item else "is not a whole number"
            )
        except OverflowError:
            reason = "is out of its range"
        except ValueError:
            reason = "is not a whole number"
        if reason:
            raise _Refused(f"is {dtype}, but the value {_shown(item)}{_place(index)} {reason}")
    return result


def _shown(item: Any) -> str:
    return f"{Decimal(item):.20g}" if isinstance(item, int) else reprlib.repr(item)


def _place(index: tuple[int, ...]) -> str:
    return f" at {list(index)}" if index else ""


def _check_shape(shape: tuple[int, ...], variable: Variable) -> None:
    declared = variable.type.shape
    if len(shape) != len(declared):
        raise _Refused(
            f"has {len(declared)} dimension(s), but its argument has {len(shape)}: "
            f"shape {format_shape(shape)}"
        )
    for axis, length in enumerate(declared):
        if length is not None and length != shape[axis]:
            raise _Refused(
                f"has shape {format_shape(declared)}, but its argument has shape {format_shape(shape)}: "
                f"axis {axis} must have length {length}"
            )


def _check_integers(array: Array, result: Array) -> None:
    if np.can_cast(array.dtype, result.dtype):
        return
    if array.dtype.kind == "f":
        _refuse(array, array != np.trunc(array), result.dtype, "is not a whole number")
    low, high = (0, 1) if result.dtype == bool else (np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
    # The bound above is a power of two, which every float holds exactly.
    _refuse(array, (array < low) | (array >= high + 1), result.dtype, "is out of its range")


def _refuse(array: Array, wrong: Array, dtype: np.dtype[Any], reason: str) -> None:
    if wrong.any():
        index = first_index(wrong)
        raise _Refused(f"is {dtype}, but the value {array[index]!s}{_place(index)} {reason}")
