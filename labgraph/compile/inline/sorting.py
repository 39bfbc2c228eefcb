"""Sorting by comparing all pairs, and searching by bisection. Neither branches, so both fill the lanes."""

from __future__ import annotations

import numpy as np

from labgraph.compile import arithmetic, views
from labgraph.compile.affine import along
from labgraph.compile.inline.vocabulary import cast, each, inverse_permutation, positions, reduced, take
from labgraph.compile.shaping import facts
from labgraph.compile.values import Addressing, Value
from labgraph.graph.types import FLOATS

# Builds serve every length up to a power of this.
SEARCH_GROWTH = 16


def _keys(x: Value) -> Value:
    """Integers in the order of the elements, with the two zeros equal and NaN last."""
    if x.dtype not in FLOATS:
        return cast(x, "int32") if x.dtype == "bool" else x
    dtype = x.dtype.replace("float", "int")
    size = arithmetic.apply("bitcast", each("absolute", x), dtype=dtype)
    signed = each("switch", each("less", x, 0), each("negative", size), size)
    return each("switch", each("isnan", x), np.iinfo(dtype).max, signed)


def argsort(x: Value, axis: int) -> Value:
    """Each element's place is the number of those that go before it."""
    order = [*(other for other in range(x.rank) if other != axis), axis]
    keys = views.keep_axes(_keys(x), order)
    pairs = (*keys.shape, x.shape[axis])
    numbers = cast(positions(keys, -1), "int32")
    other, own = (views.spread(keys, [*range(x.rank - 1), last], pairs) for last in (x.rank - 1, x.rank))
    is_earlier = each("less", views.spread(numbers, [0], (x.shape[axis], 1)), numbers)
    before = each("switch", is_earlier, each("less_equal", other, own), each("less", other, own))
    places = views.element(reduced("sum", cast(before, "int32"), -2), 0, x.rank - 1)
    return views.spread(inverse_permutation(cast(places, "int64"), -1), order, x.shape)


def sort(x: Value, axis: int) -> Value:
    return take(x, argsort(x, axis), axis - x.rank)


def search_sorted(ranked: Value, values: Value, side: str) -> Value:
    """The answer grows by each power of two, largest first, that does not take it past the value."""
    (length,), keys, targets = ranked.shape, _keys(ranked), _keys(values)
    found, reach = views.literal(0, "int64", values.shape), 1
    while facts().at_least(length, reach):
        reach = 2 * reach if isinstance(length, int) else SEARCH_GROWTH * reach
    addressing = Addressing((along(None, values.rank),), (0,))
    while reach := reach // 2:
        trial = each("minimum", each("add", found, reach), length)
        key = arithmetic.gather(keys, [each("subtract", trial, 1)], addressing, values.shape)
        found = each("switch", each("less" if side == "left" else "less_equal", key, targets), trial, found)
    return found
