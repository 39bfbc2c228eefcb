"""Powers, roots and the remainder."""

from __future__ import annotations

import math

from labgraph.graph.scalar import Scalar, apply, call, fma, patch, select
from labgraph.tensor.formulas.exponential import exp_of_pair
from labgraph.tensor.formulas.floats import choose, format_of, sqrt, with_sign
from labgraph.tensor.formulas.logarithm import log_as_pair
from labgraph.tensor.formulas.pairs import times


def power(x: Scalar, y: Scalar) -> Scalar:
    """x ** y, with C's special cases. A result that a float holds exactly is exact."""
    size = abs(x)
    magnitude = select(y.equal(0) | size.equal(1), 1, exp_of_pair(times(log_as_pair(size), y)))
    whole, half = apply("trunc", y).equal(y), 0.5 * y
    signed = select(apply("trunc", half).equal(half), magnitude, with_sign(magnitude, x))
    return select(whole, signed, select((x < 0) & (size < math.inf), math.nan, magnitude))


def hypot(x: Scalar, y: Scalar) -> Scalar:
    """sqrt(x ** 2 + y ** 2), scaled by a power of two where the squares would leave the range."""
    bias = format_of(x).bias
    limit, step = 2.0 ** int(0.4 * bias), 2.0 ** int(0.7 * bias)
    size = abs(x) + abs(y)
    large, small = size > limit, size < 1 / limit
    scale = select(large, 1 / step, choose(small, step, 1, x))
    first, second = x * scale, y * scale
    length = sqrt(fma(first, first, second * second)) * select(large, step, choose(small, 1 / step, 1, x))
    return select(abs(x).equal(math.inf) | abs(y).equal(math.inf), math.inf, length)


def cbrt(x: Scalar) -> Scalar:
    """The real cube root."""
    return call("cbrt", x)


def fmod(x: Scalar, y: Scalar) -> Scalar:
    """The exact remainder, with the sign of x."""
    dividend, divisor = abs(x), abs(y)
    quotient = apply("trunc", dividend / divisor)
    remainder = fma(-quotient, divisor, dividend)
    # The division may have rounded up to a whole number.
    remainder = select(remainder < 0, remainder + divisor, remainder)
    rare = (quotient >= 2.0 ** format_of(x).digits) | divisor.equal(math.inf)
    return patch(rare, with_sign(remainder, x), "fmod", x, y)
