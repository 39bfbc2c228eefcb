"""The type rules: which dtype operands are computed in, and the casts that bring them to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from labgraph.graph.nodes import Constant, Node, Op, Variable
from labgraph.graph.types import DTYPES, FLOATS, Array, TensorType
from labgraph.tensor.inputs import Value, as_variable, dtype_name, frozen

Cotangents = Sequence[Variable | None]

_RANGES = {name: range(np.iinfo(name).min, np.iinfo(name).max + 1) for name in DTYPES if "int" in name}


class Precision(NamedTuple):
    """The part of a type that is not its shape."""

    dtype: str
    weak: bool = False


WEAK = Precision("float64", True)


class SingleResult(Op):
    """An operation with one result, whose derivative is written for that one cotangent."""

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        (cotangent,) = cotangents
        return [
            self.pull(node, cotangent, position)
            if cotangent is not None and want and x.type.is_float
            else None
            for position, (x, want) in enumerate(zip(node.inputs, wanted, strict=True))
        ]

    def pull(self, node: Node, g: Variable, position: int) -> Variable | None:
        """The cotangent of the float input at `position`, given `g`, that of the result."""
        return None


@dataclass(frozen=True)
class Cast(SingleResult):
    """The same values in another dtype."""

    dtype: str
    weak: bool = False

    def infer(self, *inputs: Variable) -> TensorType:
        return TensorType(self.dtype, inputs[0].type.shape, self.weak)

    def known(self, *inputs: Variable) -> int | float | None:
        (x,) = inputs
        return None if x.known is None else _cast_array(np.asarray(x.known, x.type.dtype), self.dtype).item()

    def perform(self, *values: Array) -> Array:
        return values[0].astype(self.dtype)

    def pull(self, node: Node, g: Variable, position: int) -> Variable | None:
        return g if self.dtype in FLOATS else None


@dataclass(frozen=True)
class Bitcast(SingleResult):
    """The same bits as another dtype of that width."""

    dtype: str

    def infer(self, *inputs: Variable) -> TensorType:
        (x,) = inputs
        if np.dtype(x.type.dtype).itemsize != np.dtype(self.dtype).itemsize:
            raise TypeError(f"cannot read {x.type.dtype} as {self.dtype}: their widths differ")
        return TensorType(self.dtype, x.type.shape)

    def perform(self, *values: Array) -> Array:
        return values[0].view(self.dtype)


def _cast_array(array: Array, dtype: str) -> Array:
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def precision_of(x: Variable) -> Precision:
    """A variable's dtype and weakness."""
    return Precision(x.type.dtype, x.type.weak)


def typed(shape: Sequence[int | None], *operands: Variable) -> TensorType:
    """The type of a result that is made of these operands, which share one dtype."""
    return TensorType(operands[0].type.dtype, tuple(shape), all(x.type.weak for x in operands))


def common_precision(operands: Sequence[Variable | int | float]) -> Precision:
    """What operands are computed in. A Python integer takes the dtype of the others, where that holds it."""
    floats = {
        x.type.dtype for x in operands if isinstance(x, Variable) and x.type.is_float and not x.type.weak
    }
    if floats:
        return Precision(max(floats))
    if any(x.type.weak if isinstance(x, Variable) else isinstance(x, float) for x in operands):
        return WEAK
    dtype = _common_integer(frozenset(x.type.dtype for x in operands if isinstance(x, Variable)))
    for x in operands:
        if type(x) is int and dtype != "float64" and x not in _RANGES.get(dtype, ()):
            fitting = next((name for name in ("int64", "uint64") if x in _RANGES[name]), "float64")
            dtype = _common_integer(frozenset((dtype, fitting)))
    return WEAK if dtype == "float64" else Precision(dtype)


@cache
def _common_integer(dtypes: frozenset[str]) -> str:
    return np.result_type("bool", *dtypes).name


def as_operand(value: Value) -> Variable | int | float:
    """A variable, except that a Python number stays as it is until the common dtype is known."""
    return value if isinstance(value, Variable | int | float) else as_variable(value)


def convert(value: Value, precision: Precision) -> Variable:
    """The value in that precision. A variable that already has the dtype is returned as it is."""
    dtype, weak = precision
    if isinstance(value, int | float):
        if type(value) is int and dtype in _RANGES and value not in _RANGES[dtype]:
            raise OverflowError(f"{dtype} cannot hold {value}")
        return frozen(_cast_array(np.asarray(value), dtype), weak=weak)
    x = as_variable(value)
    if x.type.dtype == dtype:
        return x
    if x is not value and isinstance(x, Constant):
        return frozen(_cast_array(x.value, dtype), weak=weak)
    return Cast(dtype, weak)(x)


def promote(*values: Value) -> list[Variable]:
    """The values as variables of one dtype."""
    operands = [as_operand(value) for value in values]
    precision = common_precision(operands)
    return [convert(operand, precision) for operand in operands]


def promote_to_float(*values: Value) -> list[Variable]:
    """The values as variables of one float dtype, which is weak if none of them is a real float."""
    return [x if x.type.is_float else convert(x, WEAK) for x in promote(*values)]


def as_float(value: Value) -> Variable:
    """The value as a float variable: integers become weak."""
    return promote_to_float(value)[0]


def convert_for(value: Value, target: Variable) -> Variable:
    """A value to be stored in `target`, which keeps its dtype as a NumPy array would."""
    return convert(value, precision_of(target))


def cast(x: Value, dtype: Any) -> Variable:
    """`x` in another dtype, as NumPy's `astype` gives it."""
    return Cast(dtype_name(dtype))(as_variable(x))


def bitcast(x: Value, dtype: Any) -> Variable:
    """The bits of `x` as another dtype of the same width."""
    return Bitcast(dtype_name(dtype))(as_variable(x))
