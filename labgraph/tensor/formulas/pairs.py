"""Numbers held as the sum of two floats, for the few steps that need about twice the precision."""

from __future__ import annotations

from typing import NamedTuple

from labgraph.graph.scalar import Operand, Scalar, fma


class Pair(NamedTuple):
    """The number `high + low`, where `low` is far the smaller."""

    high: Scalar
    low: Scalar


def exact_sum(larger: Operand, smaller: Scalar) -> Pair:
    """A sum and its rounding error. The first term must be zero, or of no lesser exponent."""
    high = larger + smaller
    return Pair(high, (larger - high) + smaller)


def exact_product(first: Scalar, second: Operand) -> Pair:
    """A product and its rounding error."""
    high = first * second
    return Pair(high, fma(first, second, -high))


def times(pair: Pair, factor: Operand) -> Pair:
    """A pair times a float."""
    high, error = exact_product(pair.high, factor)
    return Pair(high, fma(pair.low, factor, error))
