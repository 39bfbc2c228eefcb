"""The error function and its kin."""

from __future__ import annotations

import math

from labgraph.graph.scalar import Scalar, fma, select
from labgraph.tensor.formulas.exponential import exp_factors, exp_of_pair
from labgraph.tensor.formulas.floats import at_most, fitted, sqrt, square, with_sign
from labgraph.tensor.formulas.logarithm import log
from labgraph.tensor.formulas.pairs import exact_product

# From here on, erf rounds to 1.
_SATURATED = {"float32": 4, "float64": 6}


def erf(x: Scalar) -> Scalar:
    """The error function. Beyond 1, the polynomial gives log(erfc)."""
    size = abs(x)
    first, second = exp_factors(fitted("erf_far", at_most(size, _SATURATED[x.dtype]) - 1))
    near = fma(size, fitted("erf_near", square(x)), size)
    return with_sign(select(size < 1, near, fma(-first, second, 1)), x)


def erfc(x: Scalar) -> Scalar:
    """1 - erf(x)."""
    tail = exp_of_pair(exact_product(-x, x), _erfcx_of_positive(abs(x)))
    return select(x < 0, 2 - tail, tail)


def erfcx(x: Scalar) -> Scalar:
    """exp(x ** 2) erfc(x)."""
    scaled = _erfcx_of_positive(abs(x))
    return select(x < 0, fma(exp_of_pair(exact_product(x, x)), 2, -scaled), scaled)


def erfinv(x: Scalar) -> Scalar:
    """The inverse of erf. erfinv(x) / x is smooth in w = -log(1 - x ** 2), and in its root further out."""
    w = -log(fma(-x, x, 1))
    root = sqrt(w)
    far = fitted("erfinv_far", root - 3)
    if x.dtype == "float64":  # no float32 comes near enough to 1
        far = select(w < 16, far, fitted("erfinv_farthest", root - 5))
    return x * select(w < 5, fitted("erfinv_near", w - 2), select(w < math.inf, far, w))


def _erfcx_of_positive(x: Scalar) -> Scalar:
    """(x + 1/2) erfcx(x) is nearly constant, and smooth in q = (x - 3) / (x + 3).

    Each quotient is corrected by its residual, which takes out the rounding of its operands too.
    """
    near = at_most(x, 2.0**60)
    inverse = 1 / (near + 3)
    q = (near - 3) * inverse
    q = fma(fma(-q, near, fma(q + 1, -3, near)), inverse, q)
    excess = fitted("erfcx", q)

    inverse = 1 / (x + 0.5)
    value = (excess + 0.5) * inverse
    residual = fma(value, -0.5, fma(-value, x, 0.5)) + excess
    return select(x.equal(math.inf), 0, select(x.equal(0), 1, fma(residual, inverse, value)))
