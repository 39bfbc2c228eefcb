"""Means, spreads, norms and counts, composed from reductions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from labgraph.graph.nodes import Variable
from labgraph.tensor import reductions
from labgraph.tensor.arithmetic import maximum, sqrt, square
from labgraph.tensor.checks import require
from labgraph.tensor.creation import zeros
from labgraph.tensor.indexing import inc_subtensor
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.lengths import Axes, length_of, normalize_axes, size
from labgraph.tensor.logic import equal, isclose, isnan, not_equal, switch
from labgraph.tensor.promotion import as_float, promote_to_float
from labgraph.tensor.reductions import Reduce
from labgraph.tensor.shapes import along, broadcast_like
from labgraph.tensor.sorting import searchsorted, sort

# Comparing with each of this many values is faster than a search, and fuses with other work.
_FEW_MEMBERS = 64


def mean(
    x: Value, axis: Axes = None, dtype: Any = None, keepdims: bool = False, acc_dtype: Any = None
) -> Variable:
    """The mean over some axes, or all. That of integers is a weak float."""
    x = as_float(x if dtype is None else as_variable(x).astype(dtype))
    result = reductions.sum(x, axis, None, keepdims, acc_dtype) / size(x, axis)
    return result if dtype is None or result.type.dtype == dtype else result.astype(dtype)


def average(x: Value, axis: Axes = None, weights: Value = None, keepdims: bool = False) -> Variable:
    """The weighted mean. The weights have the shape of `x`, or are a vector along the axis."""
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    x, weights = promote_to_float(x, weights)
    axes = normalize_axes(axis, x)
    if weights.ndim == 1 and len(axes) == 1:
        weights = along(weights, axes[0], x.ndim)
    total = reductions.sum(broadcast_like(weights, x), axis, keepdims=keepdims)
    return reductions.sum(x * weights, axis, keepdims=keepdims) / total


def var(
    x: Value, axis: Axes = None, ddof: Value = 0, keepdims: bool = False, *, dtype: Any = None
) -> Variable:
    """The variance: the sum of squared deviations from the mean, over the count less `ddof`."""
    x = as_float(x if dtype is None else as_variable(x).astype(dtype))
    count = size(x, axis) if isinstance(ddof, int) and ddof == 0 else maximum(size(x, axis) - ddof, 0)
    return reductions.sum(square(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims) / count


def _flat_at_zero(root: Callable[[Variable], Variable], x: Variable) -> Variable:
    """A root of `x`, with a gradient of zero at zero instead of inf."""
    is_zero = equal(x, 0)
    return switch(is_zero, 0, root(switch(is_zero, 1, x)))


def std(
    x: Value, axis: Axes = None, ddof: Value = 0, keepdims: bool = False, *, dtype: Any = None
) -> Variable:
    """The standard deviation. Where that is zero, so is its gradient."""
    return _flat_at_zero(sqrt, var(x, axis, ddof, keepdims, dtype=dtype))


def norm(x: Value, ord: Value = 2, axis: Axes = None, keepdims: bool = False, *, L: Value = None) -> Variable:
    """The `ord`-norm (Theano's `L`) of the elements along some axes, or all. Its gradient at zero is zero."""
    x, ord = as_float(x), ord if L is None else L
    order = ord if isinstance(ord, Variable) else float(2 if ord is None or ord == "fro" else ord)

    def total(terms: Variable) -> Variable:
        return reductions.sum(terms, axis, keepdims=keepdims)

    if not isinstance(order, Variable):
        if order == 2:
            return _flat_at_zero(sqrt, total(square(x)))
        if order == 1:
            return total(abs(x))
        if order == 0:
            return total(not_equal(x, 0).astype(x.dtype))
        if math.isinf(order):
            return (reductions.max if order > 0 else reductions.min)(abs(x), axis, keepdims)
    return _flat_at_zero(lambda powers: powers ** (1 / order), total(abs(x) ** order))


def ptp(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The largest element less the smallest."""
    return reductions.max(x, axis, keepdims) - reductions.min(x, axis, keepdims)


def max_and_argmax(x: Value, axis: Axes = None, keepdims: bool = False) -> list[Variable]:
    """`max` and `argmax`."""
    return [reductions.max(x, axis, keepdims), reductions.argmax(x, axis, keepdims)]


def nansum(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The sum of the elements that are not NaN."""
    return reductions.sum(switch(isnan(x), 0, x), axis, keepdims=keepdims)


def nanmean(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The mean of the elements that are not NaN."""
    return nansum(x, axis, keepdims) / reductions.sum(~isnan(x), axis, keepdims=keepdims)


def nanvar(x: Value, axis: Axes = None, ddof: Value = 0, keepdims: bool = False) -> Variable:
    """The variance of the elements that are not NaN."""
    deviations = switch(isnan(x), 0, x - nanmean(x, axis, keepdims=True))
    count = reductions.sum(~isnan(x), axis, keepdims=keepdims)
    total = reductions.sum(square(deviations), axis, keepdims=keepdims)
    return switch(count > ddof, total / (count - ddof), math.nan)


def nanstd(x: Value, axis: Axes = None, ddof: Value = 0, keepdims: bool = False) -> Variable:
    """The standard deviation of the elements that are not NaN."""
    return _flat_at_zero(sqrt, nanvar(x, axis, ddof, keepdims))


def _extreme_without_nan(kind: str, x: Value, axis: Axes, keepdims: bool) -> Variable:
    x = as_variable(x)
    extreme = getattr(reductions, kind)
    if not x.type.is_float:
        return extreme(x, axis, keepdims)
    result = extreme(switch(isnan(x), -math.inf if kind == "max" else math.inf, x), axis, keepdims)
    return switch(reductions.all(isnan(x), axis, keepdims), math.nan, result)


def nanmax(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The largest element that is not NaN."""
    return _extreme_without_nan("max", x, axis, keepdims)


def nanmin(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The smallest element that is not NaN."""
    return _extreme_without_nan("min", x, axis, keepdims)


def count_nonzero(x: Value, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The number of elements that are not zero."""
    return reductions.sum(not_equal(x, 0), axis, keepdims=keepdims)


def isin(x: Value, members: Value) -> Variable:
    """Whether each element of `x` equals any of `members`."""
    x, members = as_variable(x), as_variable(members).flatten()
    if (count := members.type.shape[0]) is not None and count <= _FEW_MEMBERS:
        return reductions.any(equal(x[..., None], members), -1)
    ranked = sort(members)
    return (searchsorted(ranked, x, "left") < searchsorted(ranked, x, "right")) & ~isnan(x)


def allclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, equal_nan: bool = False) -> Variable:
    """Whether `isclose` holds everywhere."""
    return reductions.all(isclose(a, b, rtol, atol, equal_nan))


def cov(x: Value, rowvar: bool = True, ddof: Value = 1) -> Variable:
    """The covariance matrix of the rows of `x`, or of its columns if `rowvar` is false."""
    x = as_float(x)
    if x.ndim == 1:
        return var(x, ddof=ddof)
    rows = x if rowvar else x.T
    centred = rows - mean(rows, 1, keepdims=True)
    return centred @ centred.T / (length_of(rows, 1) - ddof)


def bincount(x: Value, weights: Value = None, minlength: Value = 0) -> Variable:
    """How often each non-negative integer occurs in a vector, or the sum of its weights."""
    x = as_variable(x)
    if x.ndim != 1 or x.type.is_float:
        raise TypeError(f"bincount needs a vector of integers, not {x.type}")
    x = x.astype("int64")
    length = maximum(Reduce("max", (0,), may_be_empty=True)(x) + 1, minlength, 0)
    weights = as_variable(1) if weights is None else as_float(weights)
    places = require(x, x >= 0, "bincount cannot count a negative value")
    return inc_subtensor(zeros(length, weights.dtype)[places], weights)
