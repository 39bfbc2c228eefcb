"""Functions of a number's bits, exponent and factors."""

from __future__ import annotations

import math

import numpy as np

from labgraph.graph import scalar
from labgraph.graph.nodes import Variable
from labgraph.graph.scalar import Scalar, select
from labgraph.tensor.arithmetic import copysign, trunc
from labgraph.tensor.elementwise import DEFINITIONS, define
from labgraph.tensor.inputs import Value
from labgraph.tensor.logic import isinf, sign_bit, switch, width
from labgraph.tensor.promotion import as_float, promote, promote_to_float
from labgraph.tensor.transcendental import exp2


def _magnitude(x: Scalar) -> Scalar:
    """An integer's absolute value, unsigned so that the lowest one has it too."""
    return DEFINITIONS["absolute"].native(x).bitcast(f"uint{width(x)}")


def _count_bits(x: Scalar) -> Scalar:
    bits = _magnitude(x).cast("uint64")
    bits = bits - ((bits >> 1) & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return ((((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56).cast("uint8")


def _gcd(a: Scalar, b: Scalar) -> Scalar:
    first, second = _magnitude(a), _magnitude(b)
    # Euclid's algorithm is slowest on Fibonacci numbers, which grow by the golden ratio.
    for _ in range(math.ceil(width(a) / math.log2((1 + math.sqrt(5)) / 2)) + 1):
        done = second.equal(0)
        first, second = select(done, first, second), scalar.apply("remainder", first, select(done, 1, second))
    return first.bitcast(a.dtype)


def _next_after(a: Scalar, b: Scalar) -> Scalar:
    bits = a.bitcast(f"int{width(a)}")
    moved = select((a < b) ^ sign_bit(a), bits + 1, bits - 1).bitcast(a.dtype)
    smallest = scalar.apply("copysign", scalar.constant(1, bits.dtype).bitcast(a.dtype), b)
    return select((a < b) | (a > b), select(a.equal(0), smallest, moved), select(a.equal(b), b, a + b))


def _exponent(x: Scalar) -> Scalar:
    limits = np.finfo(x.dtype)
    is_subnormal = abs(x) < float(limits.smallest_normal)
    scaled = abs(select(is_subnormal, x * 2.0**limits.nmant, x))
    field = (scaled.bitcast(f"int{width(x)}") >> limits.nmant).cast("int32") + limits.minexp
    return select(x.not_equal(0) & (abs(x) < math.inf), select(is_subnormal, field - limits.nmant, field), 0)


bitwise_count = define(
    "bitwise_count",
    "The number of ones in `abs(x)`.",
    np.bitwise_count,
    _count_bits,
    domain="integer",
    result="uint8",
)
gcd = define("gcd", "The greatest common divisor.", np.gcd, _gcd, domain="integer")
nextafter = define(
    "nextafter",
    "The float next to `a` in the direction of `b`.",
    np.nextafter,
    _next_after,
    lambda a, b, y: 1,
    None,
)
_binary_exponent = define(
    "frexp", "The exponent of `frexp`.", lambda x: np.frexp(x)[1], _exponent, result="int32"
)


def lcm(a: Value, b: Value) -> Variable:
    """The least common multiple."""
    a, b = promote(a, b)
    return abs(a) // gcd(a, b) * abs(b)


def spacing(x: Value) -> Variable:
    """The distance from `x` to the next float away from zero."""
    x = as_float(x)
    return nextafter(x, switch(x < 0, -math.inf, math.inf)) - x


def modf(x: Value) -> tuple[Variable, Variable]:
    """The fractional and whole parts of `x`, both with its sign."""
    x = as_float(x)
    return copysign(switch(isinf(x), 0, x - trunc(x)), x), trunc(x)


def ldexp(x: Value, exponent: Value) -> Variable:
    """`x * 2 ** exponent`."""
    x, exponent = promote_to_float(x, exponent)
    half = exponent // 2
    return x * exp2(half) * exp2(exponent - half)


def frexp(x: Value) -> tuple[Variable, Variable]:
    """A mantissa of size from 0.5 up to 1, and the int32 exponent with which `ldexp` gives `x` back."""
    exponent = _binary_exponent(x)
    return ldexp(x, -exponent), exponent
