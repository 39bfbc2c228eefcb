"""Exponentials, and the two activations made from them.

All write x as k log(2) + r, approximate on the small r, and build 2 ** k in the exponent field.
"""

from __future__ import annotations

import math
from fractions import Fraction

from labgraph.graph.scalar import Scalar, fma, select
from labgraph.tensor.formulas.floats import (
    LN2,
    at_least,
    at_most,
    fitted,
    format_of,
    nearest_multiple,
    power_of_two,
    square,
    subtract_multiple,
    with_sign,
)
from labgraph.tensor.formulas.pairs import Pair, exact_sum

_LN2 = float(LN2)


def exp_factors(x: Scalar) -> tuple[Scalar, Scalar]:
    """Two numbers whose product is exp(x), and which stay in range where it does not. x must not be huge.

    Reducing by 2 log(2) makes the power of two a square, so that subnormal and overflowing results need
    no case of their own. The lower clamp lands on a scale of exactly zero.
    """
    bias = format_of(x).bias
    x = at_least(x, -2 * bias * _LN2)
    count, biased = nearest_multiple(x, 2 * LN2, bias)
    root = power_of_two(biased, x)
    return fitted("exp", subtract_multiple(x, count, 2 * LN2)) * root, root


def exp(x: Scalar) -> Scalar:
    """e ** x."""
    first, second = exp_factors(at_most(x, format_of(x).bias))
    return first * second


def exp_of_pair(x: Pair, factor: Scalar | None = None) -> Scalar:
    """`factor * exp(x)`, with an exponential so near that an exact result comes out exactly."""
    layout = format_of(x.high)
    high = at_least(at_most(x.high, layout.bias), -layout.bias)
    low = select(abs(x.high) < layout.bias, x.low, 0)
    count, biased = nearest_multiple(high, LN2, 2 * layout.bias)
    ln2_high, ln2_low = layout.split(LN2)
    reduced = exact_sum(fma(count, -ln2_high, high), fma(count, -ln2_low, low))
    return _scaled_exp(reduced, biased, factor)


def exp2(x: Scalar) -> Scalar:
    """2 ** x, exact at integers."""
    bias = format_of(x).bias
    x = at_least(at_most(x, 1.5 * bias), -1.5 * bias)
    count, biased = nearest_multiple(x, Fraction(1), 2 * bias)
    return _scale(fitted("exp", (x - count) * _LN2), biased)


def _scaled_exp(reduced: Pair, biased: Scalar, factor: Scalar | None) -> Scalar:
    r = reduced.high
    linear = exact_sum(1, r)
    rest = fma(square(r), fitted("exp_tail", r), fma(reduced.low, linear.high, linear.low))
    return _scale(linear.high + rest if factor is None else fma(linear.high, factor, rest * factor), biased)


def _scale(x: Scalar, biased: Scalar) -> Scalar:
    """x * 2 ** k, from k plus twice the bias, in two halves that are each in range."""
    half = biased >> 1
    return x * power_of_two(half, x) * power_of_two(biased - half, x)


def expm1(x: Scalar) -> Scalar:
    """exp(x) - 1."""
    layout = format_of(x)
    x = at_least(at_most(x, (layout.bias + 1.25) * _LN2), -layout.digits)
    # 2 ** k must be finite, so the polynomial's range stretches over the last half step before overflow.
    count, biased = nearest_multiple(at_most(x, layout.bias * _LN2), LN2, layout.bias)
    r, scale = subtract_multiple(x, count, LN2), power_of_two(biased, x)
    return fma(scale * r, fitted("expm1", r), -(1 - scale))  # unlike scale - 1, this keeps a -0


def tanh(x: Scalar) -> Scalar:
    """The hyperbolic tangent, exactly odd and never beyond 1 in magnitude.

    exp(2 r) is 1 + r / u, where u = (r coth(r) - r) / 2. That needs only a short even polynomial,
    and its division merges with the one in (exp(2 x) - 1) / (exp(2 x) + 1).
    """
    layout, sign = format_of(x), x
    x = at_most(abs(x), layout.digits / 2)
    count, biased = nearest_multiple(x, LN2 / 2, layout.bias)
    # One part of log(2) is enough: its error grows with k, and the slope of tanh falls far faster.
    r, scale = fma(count, -_LN2 / 2, x), power_of_two(biased, x)
    u = fma(r, -0.5, fitted("tanh", square(r)))
    numerator = fma(-(1 - scale), u, scale * r)
    return with_sign(numerator / fma(u, 2, numerator), sign)


def sigmoid(x: Scalar) -> Scalar:
    """1 / (1 + exp(-x)), with exp(r) as the ratio (g + r / 2) / (g - r / 2), where g is even."""
    layout = format_of(x)
    # Both sides of the division are 2 ** lift too large, so that only its result can be subnormal.
    lift = 64
    x = at_least(at_most(x, layout.digits), -(layout.bias + lift) * _LN2)
    count, biased = nearest_multiple(x, LN2, layout.bias + lift)
    r = subtract_multiple(x, count, LN2)
    even = fitted("sigmoid", square(r))
    numerator = fma(r, 0.5, even) * power_of_two(biased, x)
    return numerator / fma(fma(r, -0.5, even), math.ldexp(1, lift), numerator)
