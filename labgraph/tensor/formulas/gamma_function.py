"""The gamma function and the derivatives of its logarithm.

A negative argument is reflected, which cancels digits near the roots. So float32 works in float64 there, and
float64 has an error that is small beside the terms of the reflection, as in SciPy. Also in float64, `gamma`
and a negative `gammaln` are the C library's (about 6 ulp), and the error of `polygamma` grows with its order.
"""

from __future__ import annotations

import math
from fractions import Fraction

from labgraph.graph.scalar import Scalar, apply, call, constant, fma, patch, select
from labgraph.tensor.formulas.floats import fitted, format_of, horner, square
from labgraph.tensor.formulas.logarithm import log
from labgraph.tensor.formulas.trigonometric import cot_pi

_DIGAMMA_ROOT = Fraction("1.461632144968362341262659542325721328468196204006446351")
_EVEN_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
# From this argument on, those terms of the asymptotic series give every digit at every order.
_ASYMPTOTIC = 9


def gamma(x: Scalar) -> Scalar:
    """The gamma function."""
    return call("tgamma", x.cast("float64")).cast(x.dtype)


def gammaln(x: Scalar) -> Scalar:
    """The logarithm of the magnitude of gamma. Like SciPy's, it leaves an infinity as it is.

    Up to 6, the recurrence brings x between 1 and 3, where both roots are factors of their own.
    """
    small, large = x < 1, x >= 6
    reduced, product = x, constant(1, x.dtype)
    for _ in range(3):
        beyond = reduced > 3
        reduced = select(beyond, reduced - 1, reduced)
        product = select(beyond, product * reduced, product)
    logarithm = log(select(small | large, x, product))
    from_one, from_two = select(small, x, reduced - 1), select(small, x - 1, reduced - 2)
    near = fma(from_one * from_two, fitted("gammaln_near", from_two), select(small, -logarithm, logarithm))
    inverse = 1 / x
    rest = fma(inverse, fitted("gammaln_far", square(inverse)), (math.log(2 * math.pi) - 1) / 2)
    value = select(abs(x) < math.inf, select(large, fma(x - 0.5, logarithm - 1, rest), near), x)
    return patch((x < 0) & (x > -math.inf), value.cast("float64"), "lgamma", x.cast("float64")).cast(x.dtype)


def digamma(x: Scalar) -> Scalar:
    """The derivative of gammaln."""
    wide = x.cast("float64")
    negative = wide < 0
    value = _digamma_of_positive(select(negative, 1 - wide, wide))
    reflected = select(_is_whole(wide), math.nan, fma(cot_pi(wide), -math.pi, value))
    return select(negative, reflected, value).cast(x.dtype)


def polygamma(n: int, x: Scalar) -> Scalar:
    """The nth derivative of digamma."""
    if n == 0:
        return digamma(x)
    wide = x.cast("float64")
    negative, sign = wide < 0, 1 if n % 2 else -1
    series = _hurwitz_zeta(n + 1, select(negative, 1 - wide, abs(wide))) * float(math.factorial(n))
    reflected = fma(horner(_cotangent_derivative(n), cot_pi(wide)), -(math.pi ** (n + 1)), -series)
    value = select(negative, select(_is_whole(wide), sign * math.inf, reflected), sign * series)
    return value.cast(x.dtype)


def _is_whole(x: Scalar) -> Scalar:
    return apply("trunc", x).equal(x)


def _digamma_of_positive(x: Scalar) -> Scalar:
    """Below 3 the root and the pole are factors of their own; below 1, digamma(x + 1) - 1 / x."""
    inverse, small = 1 / x, x < 1
    shifted = select(small, x + 1, x)
    root_high, root_low = format_of(x).split(_DIGAMMA_ROOT)
    near = (shifted - root_high - root_low) * fitted("digamma_near", shifted - 2) / shifted
    far = fma(-inverse, fma(inverse, fitted("digamma_far", square(inverse)), 0.5), log(x))
    return select(x < 3, select(small, near - inverse, near), far)


def _hurwitz_zeta(order: int, x: Scalar) -> Scalar:
    """The sum of (x + k) ** -order over k >= 0: the first terms as they are, the rest by Euler-Maclaurin."""
    inverse = 1 / (x + _ASYMPTOTIC)
    terms = [
        bernoulli * math.comb(order + 2 * k - 2, 2 * k) / (order - 1)
        for k, bernoulli in enumerate(_EVEN_BERNOULLI, start=1)
    ]
    tail = fma(inverse, fma(inverse, horner(terms, square(inverse)), 0.5), 1 / (order - 1))
    total = _inverse_power(x, _ASYMPTOTIC - 1, order)
    for k in reversed(range(_ASYMPTOTIC - 1)):
        total = total + _inverse_power(x, k, order)
    return fma(tail, _inverse_power(x, _ASYMPTOTIC, order - 1), total)


def _inverse_power(x: Scalar, shift: int, exponent: int) -> Scalar:
    """(x + shift) ** -exponent, corrected for the two roundings that the power would magnify."""
    base = x + shift
    total = inverse = 1 / base
    for digit in bin(exponent)[3:]:
        total = total * total * inverse if digit == "1" else total * total
    error = fma(inverse, (base - shift) - x, fma(-inverse, base, 1)) * exponent
    return select(abs(error) * total < math.inf, fma(total, error, total), total)


def _cotangent_derivative(n: int) -> list[float]:
    """The nth derivative of cot, as a polynomial in cot, whose own derivative is -(1 + cot ** 2)."""
    coefficients = [0.0, 1.0]
    for _ in range(n):
        slope = [power * coefficient for power, coefficient in enumerate(coefficients)][1:]
        coefficients = [-(low + high) for low, high in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    return coefficients
