"""Arithmetic, rounding and extremes, exact to NumPy for floats, integers and booleans."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labgraph.graph import scalar
from labgraph.graph.nodes import Variable
from labgraph.graph.scalar import Scalar, select
from labgraph.graph.types import SIGNED, Array
from labgraph.tensor.elementwise import DEFINITIONS, Function, Over, define, formula
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.logic import equal, isnan, ordered, signbit, switch, width
from labgraph.tensor.promotion import as_float, as_operand, promote

positive = define(
    "positive", "A new variable with the value of `x`.", np.asarray, lambda x: x, lambda x, y: 1, domain="any"
)
negative = define("negative", "`-x`.", np.negative, operator.neg, lambda x, y: -1, domain="number")
add = define(
    "add",
    "`a + b`, of any number of operands.",
    np.add,
    lambda a, b: a | b if a.dtype == "bool" else a + b,
    lambda a, b, y: 1,
    lambda a, b, y: 1,
    domain="any",
    variadic=True,
)
subtract = define(
    "subtract", "`a - b`.", np.subtract, operator.sub, lambda a, b, y: 1, lambda a, b, y: -1, domain="number"
)
multiply = define(
    "multiply",
    "`a * b`, of any number of operands.",
    np.multiply,
    lambda a, b: a & b if a.dtype == "bool" else a * b,
    lambda a, b, y: b,
    lambda a, b, y: a,
    domain="any",
    variadic=True,
)
absorbing_multiply: Function = define(
    "absorbing_multiply",
    "`a * b`, but zero wherever `a` is zero, even where `b` is NaN or inf.",
    lambda a, b: np.where(a == 0, 0, a * b),
    lambda a, b: select(a.equal(0), 0, a * b),
    lambda a, b, y: b,
    lambda a, b, y: lambda g: absorbing_multiply(a, g),
)
divide = define(
    "divide", "`a / b`.", np.divide, operator.truediv, lambda a, b, y: Over(b), lambda a, b, y: -y / b
)
reciprocal = define("reciprocal", "`1 / x`.", np.reciprocal, lambda x: 1 / x, lambda x, y: -square(y))
square: Function = define(
    "square", "`x * x`.", np.square, lambda x: x * x, lambda x, y: 2 * x, domain="number"
)
sqrt = define("sqrt", "The square root.", np.sqrt, partial(scalar.apply, "sqrt"), lambda x, y: Over(2 * y))
rsqrt = define(
    "rsqrt",
    "`1 / sqrt(x)`.",
    lambda x: 1 / np.sqrt(x),
    lambda x: 1 / scalar.apply("sqrt", x),
    lambda x, y: -0.5 * y * square(y),
)


def _absolute(x: Scalar) -> Scalar:
    return abs(x) if x.is_float else select(x < 0, -x, x) if x.dtype in SIGNED else x


def _sign(x: Scalar) -> Scalar:
    unsigned = select(x.equal(0), 0, select(x > 0, 1, x))
    return select(x < 0, -1, unsigned) if x.is_float or x.dtype in SIGNED else unsigned


absolute = define(
    "absolute", "The absolute value.", np.absolute, _absolute, lambda x, y: sign(x), domain="any"
)
sign: Function = define("sign", "-1, 0 or 1, by the sign of `x`.", np.sign, _sign, domain="number")
copysign = define(
    "copysign",
    "The size of `a` with the sign of `b`.",
    np.copysign,
    partial(scalar.apply, "copysign"),
    lambda a, b, y: switch(signbit(b), -sign(a), sign(a)),
    None,
)
heaviside = define(
    "heaviside",
    "`heaviside(x, middle)`: 0 for negative `x`, `middle` at zero, and 1 for positive `x`.",
    np.heaviside,
    lambda x, middle: select(x < 0, 0, select(x > 0, 1, select(x.equal(0), middle, x))),
    None,
    lambda x, middle, y: lambda g: switch(equal(x, 0), g, 0),
)


def _rounding(name: str, summary: str) -> Function:
    function = getattr(np, name)
    return define(
        name,
        summary,
        lambda x: function(x) if x.dtype.kind == "f" else x,
        lambda x: scalar.apply(name, x) if x.is_float else x,
        None,
        domain="any",
    )


floor = _rounding("floor", "The largest whole number that is not above `x`.")
ceil = _rounding("ceil", "The smallest whole number that is not below `x`.")
trunc = _rounding("trunc", "`x` without its fraction.")
rint = _rounding("rint", "The nearest whole number, with halves going to the even one.")


def round(x: Value, decimals: int | str = 0, mode: str = "half_to_even") -> Variable:
    """`x` rounded to some decimals. `mode` is "half_to_even", as in NumPy, or "half_away_from_zero"."""
    if isinstance(decimals, str):  # Theano's round(x, mode)
        return round(x, 0, decimals)
    if mode not in ("half_to_even", "half_away_from_zero"):
        raise ValueError(f"mode must be 'half_to_even' or 'half_away_from_zero', not {mode!r}")
    x = as_variable(x)
    if not x.type.is_float:
        return +x if decimals >= 0 else round(as_float(x), decimals, mode).astype(x.dtype)
    if decimals:
        scale = 10.0 ** abs(decimals)
        return round(x * scale, 0, mode) / scale if decimals > 0 else round(x / scale, 0, mode) * scale
    if mode == "half_to_even":
        return rint(x)
    return switch(equal(abs(x - trunc(x)), 0.5), trunc(x) + sign(x), rint(x))


def _truncating_division(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """C's quotient and remainder, with NumPy's answers where the instruction would trap."""
    if b.primitive == "constant" and b.detail > 0:
        # Left in plain sight, a constant divisor becomes a multiplication.
        quotient = scalar.apply("quotient", a, b)
        return quotient, a - quotient * b
    traps = b.equal(0) | b.equal(-1) if a.dtype in SIGNED else b.equal(0)
    divisor = select(traps, 1, b)
    quotient = scalar.apply("quotient", a, divisor)
    return select(traps, a * b, quotient), a - quotient * divisor


def _fmod(a: Scalar, b: Scalar) -> Scalar:
    return formula("fmod")(a, b) if a.is_float else _truncating_division(a, b)[1]


def _overshoots(rest: Scalar, b: Scalar) -> Scalar:
    """Whether truncation rounded the quotient up, so that the remainder has the wrong sign."""
    return rest.not_equal(0) & ((rest < 0) ^ (b < 0))


def _remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = _fmod(a, b)
    floored = select(_overshoots(rest, b), rest + b, rest)
    return select(rest.equal(0), scalar.apply("copysign", 0, b), floored) if a.is_float else floored


def _floor_divide(a: Scalar, b: Scalar) -> Scalar:
    if not a.is_float:
        quotient, rest = _truncating_division(a, b)
        return select(_overshoots(rest, b), quotient - 1, quotient)
    rest = _fmod(a, b)
    quotient = (a - rest) / b
    quotient = select(_overshoots(rest, b), quotient - 1, quotient)
    whole = scalar.apply("floor", quotient)
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    return select(b.equal(0), a / b, select(quotient.equal(0), scalar.apply("copysign", 0, a / b), whole))


floor_divide = define("floor_divide", "`a // b`.", np.floor_divide, _floor_divide, domain="number")
remainder = define(
    "remainder",
    "`a % b`, which has the sign of `b`.",
    np.remainder,
    _remainder,
    lambda a, b, y: 1,
    lambda a, b, y: -(a // b),
    domain="number",
)
fmod = define(
    "fmod",
    "The remainder of `a / b` that has the sign of `a`.",
    np.fmod,
    _fmod,
    lambda a, b, y: 1,
    lambda a, b, y: rint((y - a) / b),
    domain="number",
)


def divmod(a: Value, b: Value) -> tuple[Variable, Variable]:
    """`a // b` and `a % b`."""
    return floor_divide(a, b), remainder(a, b)


def _power_reference(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    # NumPy refuses negative powers of integers. Here they are truncated, as integer division is in C.
    whole = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, whole)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if exponent.primitive == "constant" and exponent.detail in (3, 4):
        squared = base * base
        return squared * (base if exponent.detail == 3 else squared)
    if exponent.primitive == "constant" and exponent.detail in (1.5, -0.5, -1.5):
        size = select(base.equal(0) | base.equal(-math.inf), abs(base), base)  # Their powers have no sign.
        root = scalar.apply("sqrt", size)
        return (
            size * root if exponent.detail > 0 else 1 / root if exponent.detail == -0.5 else 1 / root / size
        )
    if base.is_float:
        return formula("power")(base, exponent)
    result, factor = scalar.constant(1, base.dtype), base
    for bit in range(exponent.detail.bit_length() if exponent.primitive == "constant" else width(base)):
        result = select(((exponent >> bit) & 1).equal(1), result * factor, result)
        factor = factor * factor
    return select((exponent < 0) & _absolute(base).not_equal(1), 0, result)


def _power_by_base(base: Variable, exponent: Variable, y: Variable) -> Any:
    if exponent.known is None:
        return absorbing_multiply(exponent, power(base, exponent - 1))
    return exponent * power(base, exponent.known - 1) if exponent.known else lambda g: switch(False, g, 0)


_general_power = define(
    "power",
    "`base ** exponent`.",
    _power_reference,
    _power,
    _power_by_base,
    lambda base, exponent, y: y * switch(equal(base, 0), 1, base).log(),
    domain="number",
)
_FIXED_POWERS: dict[float, Callable[[Variable], Variable]] = {
    1: positive,
    2: square,
    0.5: sqrt,
    -1: reciprocal,
}


def power(base: Value, exponent: Value) -> Variable:
    """`base ** exponent`. An integer to the power of a negative Python number is a float."""
    exponent = as_operand(exponent)
    if isinstance(exponent, Variable):
        return _general_power(base, exponent)
    base, _ = promote(base, float(exponent) if exponent < 0 else exponent)
    return _FIXED_POWERS[exponent](base) if exponent in _FIXED_POWERS else _general_power(base, exponent)


def float_power(base: Value, exponent: Value) -> Variable:
    """`base ** exponent`, as a float also for integers."""
    return power(as_float(base), exponent)


def _extreme(name: str, summary: str, beats: Callable[[Any, Any], Any], keeps_nan: bool) -> Function:
    def native(a: Scalar, b: Scalar) -> Scalar:
        wins = beats(ordered(a), ordered(b))
        tested = a if keeps_nan else b
        return select(wins | tested.not_equal(tested) if a.is_float else wins, a, b)

    def share(own: Variable, rival: Variable) -> Callable[[Variable], Variable]:
        loses = beats(rival, own) if keeps_nan else beats(rival, own) | isnan(own)
        return lambda g: switch(loses, 0, switch(equal(own, rival), 0.5 * g, g))

    partials = (lambda a, b, y: share(a, b)), (lambda a, b, y: share(b, a))
    return define(name, summary, getattr(np, name), native, *partials, domain="any", variadic=True)


maximum = _extreme(
    "maximum", "The larger operand, or NaN if either is. Ties share the gradient.", operator.gt, True
)
minimum = _extreme(
    "minimum", "The smaller operand, or NaN if either is. Ties share the gradient.", operator.lt, True
)
fmax = _extreme("fmax", "The larger operand, passing over NaN.", operator.gt, False)
fmin = _extreme("fmin", "The smaller operand, passing over NaN.", operator.lt, False)

_clip = define(
    "clip",
    "`x` within two bounds.",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda x, low, high: DEFINITIONS["minimum"].native(DEFINITIONS["maximum"].native(x, low), high),
    lambda x, low, high, y: lambda g: switch((x < low) | (x > high), 0, g),
    lambda x, low, high, y: lambda g: switch((x < low) & (low <= high), g, 0),
    lambda x, low, high, y: lambda g: switch((x > high) | ((x < low) & (low > high)), g, 0),
    domain="any",
)


def clip(
    x: Value, min: Value = None, max: Value = None, *, a_min: Value = None, a_max: Value = None
) -> Variable:
    """`x` within bounds, either of which may be None. On a bound, the gradient goes to `x`."""
    min, max = a_min if min is None else min, a_max if max is None else max
    if min is not None and max is not None:
        return _clip(x, min, max)
    x = as_variable(x)
    if min is not None:
        return switch((x >= min) | isnan(x), x, min)
    return +x if max is None else switch((x <= max) | isnan(x), x, max)


def deg2rad(x: Value) -> Variable:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


def rad2deg(x: Value) -> Variable:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)
