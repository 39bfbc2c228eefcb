"""Scalar expressions: the small instruction set in which every elementwise operation is written.

A device renders these primitives and nothing else, so a formula written here runs on all of them.
Arithmetic is IEEE and is never contracted or reordered; integers wrap. Operands share one dtype,
and a Python number takes the dtype of the other operand.

| primitive | meaning |
|---|---|
| `constant` | `detail` is the value |
| `add subtract multiply negative` | integers and floats |
| `divide fma sqrt abs floor ceil trunc rint copysign` | floats only |
| `quotient remainder` | integers, truncating; the formula must rule out 0 and MIN / -1 |
| `less less_equal equal not_equal` | give bool; with NaN only `not_equal` is true |
| `select` | condition, then, otherwise; both sides are computed |
| `and or xor` | bool and integers |
| `shift_left shift_right` | the count must be below the width; arithmetic if signed |
| `cast` | as NumPy's `astype`; a float that the integer cannot hold gives some integer |
| `bitcast` | the same bits as another dtype of that width |
| `call` | the C library function `detail`, by its float64 name (`erf`, `lgamma`) |
| `patch` | rare, fast, *arguments: `fast`, but where `rare` holds the C function `detail` of the arguments |
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from labgraph.graph.postorder import postorder
from labgraph.graph.types import FLOATS

Operand: TypeAlias = "Scalar | int | float"


class Scalar:
    """One primitive applied to other scalars. Compared and hashed by identity."""

    __slots__ = ("detail", "dtype", "operands", "primitive")

    def __init__(self, primitive: str, dtype: str, operands: tuple[Scalar, ...] = (), detail: Any = None):
        self.primitive = primitive
        self.dtype = dtype
        self.operands = operands
        self.detail = detail

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    def cast(self, dtype: str) -> Scalar:
        return self if dtype == self.dtype else Scalar("cast", dtype, (self,))

    def bitcast(self, dtype: str) -> Scalar:
        return self if dtype == self.dtype else Scalar("bitcast", dtype, (self,))

    def equal(self, other: Operand) -> Scalar:
        return _compare("equal", self, other)

    def not_equal(self, other: Operand) -> Scalar:
        return _compare("not_equal", self, other)

    def __add__(self, other: Operand) -> Scalar:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Scalar:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Scalar:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Scalar:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Scalar:
        return apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Scalar:
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Scalar:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Scalar:
        return apply("divide", other, self)

    def __neg__(self) -> Scalar:
        return apply("negative", self)

    def __abs__(self) -> Scalar:
        return apply("abs", self)

    def __and__(self, other: Operand) -> Scalar:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Scalar:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Scalar:
        return apply("xor", self, other)

    def __invert__(self) -> Scalar:
        return self ^ (True if self.dtype == "bool" else -1)

    def __lshift__(self, other: Operand) -> Scalar:
        return apply("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Scalar:
        return apply("shift_right", self, other)

    def __lt__(self, other: Operand) -> Scalar:
        return _compare("less", self, other)

    def __le__(self, other: Operand) -> Scalar:
        return _compare("less_equal", self, other)

    def __gt__(self, other: Operand) -> Scalar:
        return _compare("less", other, self)

    def __ge__(self, other: Operand) -> Scalar:
        return _compare("less_equal", other, self)

    def __bool__(self) -> bool:
        raise TypeError("a scalar expression has no truth value: use select()")


def constant(value: int | float, dtype: str) -> Scalar:
    """A literal. An integer is taken modulo the dtype's width."""
    return Scalar("constant", dtype, (), float(value) if dtype in FLOATS else int(value))


def apply(primitive: str, *operands: Operand) -> Scalar:
    """A primitive whose result has the dtype of its operands."""
    scalars = _unify(operands)
    return Scalar(primitive, scalars[0].dtype, scalars)


def select(condition: Scalar, then: Operand, otherwise: Operand) -> Scalar:
    """`then` where the condition holds, else `otherwise`."""
    sides = _unify((then, otherwise))
    return Scalar("select", sides[0].dtype, (condition, *sides))


def fma(first: Operand, second: Operand, addend: Operand) -> Scalar:
    """`first * second + addend`, rounded once."""
    return apply("fma", first, second, addend)


def call(function: str, *operands: Operand) -> Scalar:
    """A function of the C library, which runs a lane at a time."""
    scalars = _unify(operands)
    return Scalar("call", scalars[0].dtype, scalars, function)


def patch(rare: Scalar, fast: Scalar, function: str, *arguments: Scalar) -> Scalar:
    """`fast`, or the C library's answer in the lanes that are `rare`. Costs one branch when none is."""
    return Scalar("patch", fast.dtype, (rare, fast, *arguments), function)


def in_order(results: Iterable[Scalar]) -> list[Scalar]:
    """Every scalar that the results need, operands first."""
    return postorder(results, lambda scalar: scalar.operands)


def _compare(primitive: str, first: Operand, second: Operand) -> Scalar:
    return Scalar(primitive, "bool", _unify((first, second)))


def _unify(operands: tuple[Operand, ...]) -> tuple[Scalar, ...]:
    (dtype,) = {operand.dtype for operand in operands if isinstance(operand, Scalar)}
    return tuple(operand if isinstance(operand, Scalar) else constant(operand, dtype) for operand in operands)
