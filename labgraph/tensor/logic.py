"""Comparisons, logic, bits, and choosing between values."""

from __future__ import annotations

import math
import operator
from typing import Any, NoReturn

import numpy as np

from labgraph.graph import scalar
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.graph.scalar import Scalar, select
from labgraph.graph.types import SIGNED
from labgraph.tensor.elementwise import Domain, Function, define
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.promotion import promote_to_float


def width(x: Scalar) -> int:
    """The number of bits in a scalar's dtype."""
    return 8 * np.dtype(x.dtype).itemsize


def ordered(x: Scalar) -> Scalar:
    """A scalar that can be compared by size: booleans become integers."""
    return x.cast("uint8") if x.dtype == "bool" else x


def sign_bit(x: Scalar) -> Scalar:
    """Whether a float's sign bit is set."""
    return x.bitcast(f"int{width(x)}") < 0


def _test(name: str, summary: str, native: Any, domain: Domain = "any") -> Function:
    return define(name, summary, getattr(np, name), native, domain=domain, result="bool")


less = _test("less", "Whether `a < b`.", lambda a, b: ordered(a) < ordered(b))
less_equal = _test("less_equal", "Whether `a <= b`.", lambda a, b: ordered(a) <= ordered(b))
greater = _test("greater", "Whether `a > b`.", lambda a, b: ordered(a) > ordered(b))
greater_equal = _test("greater_equal", "Whether `a >= b`.", lambda a, b: ordered(a) >= ordered(b))
equal = _test("equal", "Whether `a == b`.", lambda a, b: ordered(a).equal(ordered(b)))
not_equal = _test("not_equal", "Whether `a != b`.", lambda a, b: ordered(a).not_equal(ordered(b)))
isnan = _test("isnan", "Whether `x` is NaN.", lambda x: x.not_equal(x), "float")
isinf = _test("isinf", "Whether `x` is inf or -inf.", lambda x: abs(x).equal(math.inf), "float")
isfinite = _test("isfinite", "Whether `x` is neither NaN nor infinite.", lambda x: abs(x) < math.inf, "float")
signbit = _test("signbit", "Whether the sign bit of `x` is set, as it is in -0.0.", sign_bit, "float")

logical_and = _test("logical_and", "Whether both are non-zero.", operator.and_, "bool")
logical_or = _test("logical_or", "Whether either is non-zero.", operator.or_, "bool")
logical_xor = _test("logical_xor", "Whether exactly one is non-zero.", operator.xor, "bool")
logical_not = _test("logical_not", "Whether `x` is zero.", operator.invert, "bool")

bitwise_and = define("bitwise_and", "`a & b`.", np.bitwise_and, operator.and_, domain="bits", variadic=True)
bitwise_or = define("bitwise_or", "`a | b`.", np.bitwise_or, operator.or_, domain="bits", variadic=True)
bitwise_xor = define("bitwise_xor", "`a ^ b`.", np.bitwise_xor, operator.xor, domain="bits", variadic=True)
invert = define("invert", "`~x`.", np.invert, operator.invert, domain="bits")


def _within_width(count: Scalar) -> Scalar:
    return count.bitcast(f"uint{width(count)}") < width(count)


def _shift_left(x: Scalar, count: Scalar) -> Scalar:
    return select(_within_width(count), x << (count & (width(x) - 1)), 0)


def _shift_right(x: Scalar, count: Scalar) -> Scalar:
    beyond = x >> (width(x) - 1) if x.dtype in SIGNED else scalar.constant(0, x.dtype)
    return select(_within_width(count), x >> (count & (width(x) - 1)), beyond)


left_shift = define("left_shift", "`x << count`.", np.left_shift, _shift_left, domain="integer")
right_shift = define("right_shift", "`x >> count`.", np.right_shift, _shift_right, domain="integer")

switch: Function = define(
    "switch",
    "`switch(condition, a, b)`: `a` where the condition is non-zero, else `b`. Both are computed.",
    np.where,
    select,
    None,
    lambda condition, a, b, y: lambda g: switch(condition, g, 0),
    lambda condition, a, b, y: lambda g: switch(condition, 0, g),
    domain="any",
    conditions=1,
)


def isposinf(x: Value) -> Variable:
    """Whether `x` is inf."""
    return equal(x, math.inf)


def isneginf(x: Value) -> Variable:
    """Whether `x` is -inf."""
    return equal(x, -math.inf)


def isclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, equal_nan: bool = False) -> Variable:
    """Whether `a` is within `atol + rtol * abs(b)` of `b`."""
    a, b = promote_to_float(a, b)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & isfinite(b)) | equal(a, b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def nan_to_num(x: Value, nan: Value = 0.0, posinf: Value = None, neginf: Value = None) -> Variable:
    """`x` with NaN and infinities replaced, by default with zero and the largest finite values."""
    x = as_variable(x)
    if not x.type.is_float:
        return +x
    largest = float(np.finfo(x.dtype).max)
    bounded = switch(isneginf(x), -largest if neginf is None else neginf, x)
    return switch(isnan(x), nan, switch(isposinf(x), largest if posinf is None else posinf, bounded))


class _Incomparable:
    """`a == b` for shapes that do not broadcast: it has a truth value, and any other use is the error."""

    def __init__(self, truth: bool, error: GraphError) -> None:
        self.truth, self.error = truth, error

    def __bool__(self) -> bool:
        return self.truth

    def __getattr__(self, name: str) -> NoReturn:
        self.fail()

    def fail(self, *arguments: Any) -> NoReturn:
        raise self.error

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __getitem__ = fail
    __and__ = __or__ = __xor__ = __invert__ = fail


def compare(x: Variable, other: Any, same: bool) -> Any:
    """`x == other` or `x != other`: elementwise in a graph, and about identity as a truth value."""
    function = equal if same else not_equal
    if not isinstance(other, Variable):
        try:
            as_variable(other)
        except (TypeError, ValueError):
            return NotImplemented
        result = function(x, other)
        result.identity_truth = not same
        return result
    truth = (x is other) == same
    try:
        result = function(x, other)
    except GraphError as error:
        return _Incomparable(truth, error)
    result.truth = truth
    return result
