"""Logarithms.

All write their argument as 2 ** k (1 + f), with 1 + f within a factor sqrt(2) of 1, and use
log(1 + f) = 2 artanh(s), where s = f / (2 + f).
"""

from __future__ import annotations

import math
from fractions import Fraction

from labgraph.graph.scalar import Scalar, constant, fma, select
from labgraph.tensor.formulas.exponential import exp_factors
from labgraph.tensor.formulas.floats import LN2, at_least, choose, fitted, format_of, square
from labgraph.tensor.formulas.pairs import Pair, exact_product, exact_sum, times

_LOG10_OF_2 = Fraction("0.301029995663981195213738894724493026768189881462108541")


def log(x: Scalar) -> Scalar:
    """The natural logarithm."""
    exponent, fraction = _decompose(x)
    return _with_limits(x, fma(exponent, float(LN2), _log_near_one(fraction)))


def log2(x: Scalar) -> Scalar:
    """The logarithm to base 2, exact at powers of 2."""
    exponent, fraction = _decompose(x)
    return _with_limits(x, fma(_log_near_one(fraction), float(1 / LN2), exponent))


def log10(x: Scalar) -> Scalar:
    """The logarithm to base 10, exact at powers of 10."""
    exponent, fraction = _decompose(x)
    high, low = format_of(x).split(_LOG10_OF_2)
    rest = fma(_log_near_one(fraction), float(_LOG10_OF_2 / LN2), exponent * low)
    return _with_limits(x, fma(exponent, high, rest))


def log_as_pair(x: Scalar) -> Pair:
    """The natural logarithm to about ten more bits than a float holds."""
    layout = format_of(x)
    exponent, fraction = _decompose(x)
    divisor = exact_sum(2, fraction)
    inverse = 1 / divisor.high
    s = fraction * inverse
    s_low = fma(-s, divisor.low, fma(-s, divisor.high, fraction)) * inverse

    # 2 s + 2/3 s^3 + s^5 P(s^2). The first two terms are pairs, and s_low enters through the slope.
    z = exact_product(s, s)
    cube = times(z, s)
    two_thirds, two_thirds_low = layout.split(Fraction(2, 3))
    cubic = times(cube, two_thirds)
    slope = fma(z.high, fma(z.high, 2, 2), 2)
    small = fma(cube.high, fma(z.high, fitted("log_tail", z.high), two_thirds_low), cubic.low)
    series = exact_sum(s + s, cubic.high)

    ln2_high, ln2_low = layout.split(LN2)
    whole = exact_product(exponent, ln2_high)
    total = exact_sum(whole.high, series.high)
    rest = fma(exponent, ln2_low, whole.low) + (total.low + (series.low + fma(s_low, slope, small)))
    high, low = exact_sum(total.high, rest)
    return Pair(_with_limits(x, high), low)


def log1p(x: Scalar) -> Scalar:
    """log(1 + x). The rounded sum gives only k; f comes from x itself, as x / 2 ** k - (1 - 2 ** -k)."""
    layout = format_of(x)
    rounded = x + 1
    centred = _centred_bits(rounded)
    shift = (centred & (-1 << layout.digits)) - layout.bits(1)
    four_scales = (layout.bits(4) - shift).bitcast(x.dtype)  # 2 ** -k itself may be out of range
    fraction = (x.bitcast(layout.unsigned) - shift).bitcast(x.dtype) - fma(four_scales, -0.25, 1)
    # With k negated, the product for k = 0 is -0, which keeps the sign of a zero.
    minus_exponent = (2.0**layout.digits + layout.bias) - _exponent_field(centred, x)
    return _with_limits(rounded, fma(minus_exponent, -float(LN2), _log_near_one(fraction)))


def softplus(x: Scalar) -> Scalar:
    """log(1 + exp(x))."""
    return at_least(x, 0) + _softplus_of_negative(-abs(x))


def logaddexp(x: Scalar, y: Scalar) -> Scalar:
    """log(exp(x) + exp(y))."""
    gap = select(x.equal(y), 0, -abs(x - y))  # equal infinities have no difference
    return select(y < x, x, y) + _softplus_of_negative(gap)


def _softplus_of_negative(x: Scalar) -> Scalar:
    first, second = exp_factors(x)
    return _log_near_one(first * second, "log_wide")


def _log_near_one(fraction: Scalar, polynomial: str = "log") -> Scalar:
    """log(1 + f) as f - s (f - z P(z)), in which the rounding of s touches only the lesser term."""
    s = fraction / (2 + fraction)
    z = square(s)
    return fma(-s, fma(-z, fitted(polynomial, z), fraction), fraction)


def _centred_bits(x: Scalar) -> Scalar:
    """The bits of x, shifted so that the exponent field steps at sqrt(2) and not at 2."""
    layout = format_of(x)
    return x.bitcast(layout.unsigned) + (layout.bits(1) - layout.bits(math.sqrt(0.5)))


def _exponent_field(bits: Scalar, like: Scalar) -> Scalar:
    """The exponent field plus 2 ** digits, as a float."""
    layout = format_of(like)
    return ((bits >> layout.digits) | layout.bits(2.0**layout.digits)).bitcast(like.dtype)


def _decompose(x: Scalar) -> tuple[Scalar, Scalar]:
    """k and f, for a positive finite x."""
    layout = format_of(x)
    subnormal = x < layout.smallest
    centred = _centred_bits(select(subnormal, x * 2.0**layout.digits, x))
    offset = 2.0**layout.digits + layout.bias
    exponent = _exponent_field(centred, x) - choose(subnormal, offset + layout.digits, offset, x)
    mantissa = (centred & (2**layout.digits - 1)) + layout.bits(math.sqrt(0.5))
    return exponent, mantissa.bitcast(x.dtype) - 1


def _with_limits(x: Scalar, logarithm: Scalar) -> Scalar:
    """The logarithm where x is positive and finite, and IEEE's answers elsewhere."""
    outside = select(x.equal(0), constant(-math.inf, x.dtype), math.nan)
    return select(x > 0, select(x < math.inf, logarithm, x), outside)
