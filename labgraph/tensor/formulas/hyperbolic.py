"""Hyperbolic functions and their inverses. `tanh` is with the exponentials."""

from __future__ import annotations

import math

from labgraph.graph.scalar import Scalar, fma, select
from labgraph.tensor.formulas.exponential import exp_factors
from labgraph.tensor.formulas.floats import LN2, at_most, choose, fitted, format_of, sqrt, square, with_sign
from labgraph.tensor.formulas.logarithm import log1p


def sinh(x: Scalar) -> Scalar:
    """The hyperbolic sine."""
    half = _half_exp(abs(x))
    return select(abs(x) < 1, x * fitted("sinh", square(x)), with_sign(half - 0.25 / half, x))


def cosh(x: Scalar) -> Scalar:
    """The hyperbolic cosine."""
    half = _half_exp(abs(x))
    return half + 0.25 / half


def arcsinh(x: Scalar) -> Scalar:
    """The inverse of sinh."""
    size = abs(x)
    return with_sign(_log_of_root(size, fma(size, size / (1 + sqrt(fma(x, x, 1))), size)), x)


def arccosh(x: Scalar) -> Scalar:
    """The inverse of cosh."""
    return select(x < 1, math.nan, _log_of_root(x, (x - 1) + sqrt(fma(x, x, -1))))


def arctanh(x: Scalar) -> Scalar:
    """The inverse of tanh."""
    size = abs(x)
    return with_sign(0.5 * log1p((size + size) / (1 - size)), x)


def _half_exp(x: Scalar) -> Scalar:
    """exp(x) / 2, which overflows later than exp(x)."""
    first, second = exp_factors(at_most(x, format_of(x).bias))
    return first * (0.5 * second)


def _log_of_root(x: Scalar, excess: Scalar) -> Scalar:
    """log1p(excess), where the excess tends to 2 x and holds a square that overflows for a huge x."""
    huge = x > 2.0 ** (format_of(x).digits + 2)
    return log1p(select(huge, x, excess)) + choose(huge, float(LN2), 0, x)
