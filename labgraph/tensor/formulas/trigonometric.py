"""Circular functions and their inverses."""

from __future__ import annotations

import math
from fractions import Fraction

from labgraph.graph.scalar import Scalar, apply, fma, patch, select
from labgraph.tensor.formulas.floats import (
    PI,
    choose,
    fitted,
    format_of,
    nearest_multiple,
    sqrt,
    square,
    subtract_multiple,
    with_sign,
)

# Beyond these, three parts of pi / 2 no longer give every digit of the remainder.
_REDUCIBLE = {"float32": 1e5, "float64": 1e12}


def sin(x: Scalar) -> Scalar:
    """The sine."""
    return _patched(x, _sine(*_quadrant(x)), "sin")


def cos(x: Scalar) -> Scalar:
    """The cosine."""
    quadrant, r = _quadrant(x)
    return _patched(x, _sine(quadrant + 1, r), "cos")


def tan(x: Scalar) -> Scalar:
    """The tangent."""
    quadrant, r = _quadrant(x)
    even, r_cot_r = (quadrant & 1).equal(0), fitted("cot", square(r))
    return _patched(x, select(even, r, -r_cot_r) / select(even, r_cot_r, r), "tan")


def cot_pi(x: Scalar) -> Scalar:
    """cot(pi x), whose reduction is exact at every size."""
    whole = apply("rint", x + x)
    r = fma(whole, -0.5, x) * math.pi
    even, r_cot_r = apply("rint", 0.5 * whole).equal(0.5 * whole), fitted("cot", square(r))
    return select(even, r_cot_r, -r) / select(even, r, r_cot_r)


def arcsin(x: Scalar) -> Scalar:
    """The inverse sine."""
    outer, angle = _small_arcsin(x)
    return with_sign(select(outer, _subtract_from(PI / 2, angle + angle), angle), x)


def arccos(x: Scalar) -> Scalar:
    """The inverse cosine."""
    outer, angle = _small_arcsin(x)
    doubled = select(x < 0, _subtract_from(PI, angle + angle), angle + angle)
    return select(outer, doubled, _subtract_from(PI / 2, with_sign(angle, x)))


def arctan(x: Scalar) -> Scalar:
    """The inverse tangent."""
    size = abs(x)
    steep = size > 1
    return with_sign(_first_quadrant(steep, select(steep, 1 / size, size)), x)


def arctan2(y: Scalar, x: Scalar) -> Scalar:
    """The angle of the point (x, y)."""
    height, width = abs(y), abs(x)
    steep = width < height
    slope = select(steep, width, height) / select(steep, height, width)
    # Two zeros or two infinities have no quotient.
    angle = _first_quadrant(steep, select(width.equal(height), choose(width > 0, 1, 0, x), slope))
    return with_sign(select(with_sign(1, x) < 0, _subtract_from(PI, angle), angle), y)


def _quadrant(x: Scalar) -> tuple[Scalar, Scalar]:
    """The bits of the nearest count of quarter turns, and the remaining angle."""
    count, bits = nearest_multiple(x, PI / 2)
    return bits, subtract_multiple(x, count, PI / 2, parts=3)


def _sine(quadrant: Scalar, r: Scalar) -> Scalar:
    layout, z = format_of(r), square(r)
    value = select((quadrant & 1).equal(0), r * fitted("sin", z), fitted("cos", z))
    sign = (quadrant & 2) << (layout.bits(-0.0).bit_length() - 2)
    return (value.bitcast(layout.unsigned) ^ sign).bitcast(r.dtype)


def _patched(x: Scalar, fast: Scalar, function: str) -> Scalar:
    return patch(abs(x) > _REDUCIBLE[x.dtype], fast, function, x)


def _small_arcsin(x: Scalar) -> tuple[Scalar, Scalar]:
    """Whether |x| > 1/2; and arcsin of sqrt((1 - |x|) / 2) if so, else of |x|."""
    size = abs(x)
    outer = size > 0.5
    z = select(outer, fma(size, -0.5, 0.5), size * size)
    sine = select(outer, sqrt(z), size)
    return outer, fma(sine * z, fitted("arcsin", z), sine)


def _first_quadrant(steep: Scalar, slope: Scalar) -> Scalar:
    """The angle for a slope of at most 1, which is taken from the vertical where `steep`."""
    angle = slope * fitted("arctan", square(slope))
    return select(steep, _subtract_from(PI / 2, angle), angle)


def _subtract_from(value: Fraction, angle: Scalar) -> Scalar:
    high, low = format_of(angle).split(value)
    return high - (angle - low)
