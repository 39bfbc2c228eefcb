"""What every formula needs: the layout of floats, polynomials, clamps and rounding by addition."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from labgraph.graph.scalar import Operand, Scalar, apply, constant, fma, select
from labgraph.tensor.formulas.coefficients import COEFFICIENTS

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
PI = Fraction("3.141592653589793238462643383279502884197169399375105820974945")


class Format(NamedTuple):
    """A float dtype, the unsigned dtype of its bits, its count of stored digits and its exponent's bias."""

    dtype: str
    unsigned: str
    digits: int
    bias: int

    @property
    def smallest(self) -> float:
        """The least normal number."""
        return math.ldexp(1, 1 - self.bias)

    def bits(self, value: float) -> int:
        """A number's representation."""
        return int(np.array(value, self.dtype).view(self.unsigned))

    def split(self, value: Fraction, count: int = 2) -> list[float]:
        """Numbers of this dtype whose sum is nearly `value`. All have its sign, so a -0 survives them."""
        parts = []
        for _ in range(count):
            last_place = Fraction(2) ** (math.frexp(value)[1] - 1 - self.digits)
            parts.append(math.trunc(value / last_place) * last_place)
            value -= parts[-1]
        return [float(part) for part in parts]


_FORMATS = {"float32": Format("float32", "uint32", 23, 127), "float64": Format("float64", "uint64", 52, 1023)}


def format_of(x: Scalar) -> Format:
    """The layout of a float."""
    return _FORMATS[x.dtype]


def horner(coefficients: Sequence[float], x: Scalar) -> Scalar:
    """A polynomial, given from its constant term up."""
    total = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def fitted(name: str, x: Scalar) -> Scalar:
    """One of the polynomials in `coefficients.py`."""
    return horner(COEFFICIENTS[x.dtype][name], x)


def square(x: Scalar) -> Scalar:
    """The argument of an even polynomial. It is never subnormal, which is slow on many processors."""
    return fma(x, x, format_of(x).smallest)


def at_most(x: Scalar, limit: float) -> Scalar:
    """One min instruction, which keeps a NaN."""
    bound = constant(limit, x.dtype)
    return select(bound < x, bound, x)


def at_least(x: Scalar, limit: float) -> Scalar:
    """One max instruction, which keeps a NaN."""
    bound = constant(limit, x.dtype)
    return select(x < bound, bound, x)


def choose(condition: Scalar, then: float, otherwise: float, like: Scalar) -> Scalar:
    """One of two numbers, in the dtype of `like`."""
    return select(condition, constant(then, like.dtype), otherwise)


def with_sign(magnitude: Operand, sign: Scalar) -> Scalar:
    """`magnitude` with the sign of `sign`."""
    return apply("copysign", magnitude, sign)


def sqrt(x: Scalar) -> Scalar:
    """The correctly rounded root."""
    return apply("sqrt", x)


def nearest_multiple(x: Scalar, period: Fraction, offset: int = 0) -> tuple[Scalar, Scalar]:
    """The integer k nearest to x / period: as a float, and as bits whose low ones are those of k + offset.

    Adding a number whose last place is 1 rounds and converts at once, with no instruction that AVX2 lacks.
    """
    layout = format_of(x)
    magic = 1.5 * 2.0**layout.digits + offset
    shifted = fma(x, float(1 / period), magic)
    return shifted - magic, shifted.bitcast(layout.unsigned)


def subtract_multiple(x: Scalar, count: Scalar, period: Fraction, parts: int = 2) -> Scalar:
    """x - count * period, with the period held in several parts so that cancellation loses nothing."""
    for part in format_of(x).split(period, parts):
        x = fma(count, -part, x)
    return x


def power_of_two(biased: Scalar, like: Scalar) -> Scalar:
    """The float whose exponent field is the low bits of `biased`. A field of 0 gives exactly 0."""
    return (biased << format_of(like).digits).bitcast(like.dtype)
