"""Numbers that a call reports about its own values, as one more output of its graph."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from labgraph.graph.nodes import Constant, Variable
from labgraph.tensor.elementwise import Bitcast, Cast, Elementwise
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.reductions import Reduce
from labgraph.tensor.shapes import DimShuffle

BITS_OF = {"float32": "uint32", "float64": "uint64"}
FLOAT_OF = {bits: dtype for dtype, bits in BITS_OF.items()}


class Tally(NamedTuple):
    """A scalar to combine with the others of its key: a magnitude's bits for "max", a float for "sum"."""

    key: Hashable
    kind: Literal["max", "sum"]
    value: Variable


def magnitude_bits(x: Variable) -> Variable:
    """Unsigned integers in the order of |x|, with inf above every number and NaN above inf."""
    bits = BITS_OF[x.type.dtype]
    without_sign = Constant(np.array(np.iinfo(bits).max >> 1, bits))
    return Elementwise("bitwise_and")(Bitcast(bits)(x), without_sign)


def tally(key: Hashable, kind: Literal["max", "sum"], x: Variable) -> Tally:
    """The maximum or the sum of all elements."""
    return Tally(key, kind, Reduce(kind, tuple(range(x.type.ndim)))(x) if x.type.ndim else x)


def peak(key: Hashable, x: Variable) -> Tally:
    """The largest magnitude in a float array."""
    return tally(key, "max", magnitude_bits(x))


def readings(tallies: Iterable[Tally]) -> tuple[list[Hashable], Variable]:
    """The keys, and a float64 vector with one number for each."""
    groups: dict[Hashable, list[Tally]] = {}
    for item in tallies:
        groups.setdefault(item.key, []).append(item)
    totals = [
        reduce(Elementwise("maximum" if group[0].kind == "max" else "add"), map(_as_float64, group))
        for group in groups.values()
    ]
    return list(groups), Concatenate(0)(*map(DimShuffle(("x",)), totals))


def _as_float64(item: Tally) -> Variable:
    value = Bitcast(FLOAT_OF[item.value.type.dtype])(item.value) if item.kind == "max" else item.value
    return value if value.type.dtype == "float64" else Cast("float64")(value)
