"""The functions of `theano.tensor` whose arguments differ from labgraph's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import labgraph.tensor as T
from labgraph.control.ifelse import ifelse
from labgraph.graph.nodes import Variable
from labgraph.tensor import python_op
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import normalize_axes
from labgraph.theano.indexing import advanced_set_subtensor


class Respelled:
    """A function that also takes Theano's keywords: some renamed, and some that mean nothing here.

    Unlike a closure it pickles, as it must when a model holds it as its loss.
    """

    def __init__(self, function: Callable[..., Any], renamed: dict[str, str], *dropped: str) -> None:
        update_wrapper(self, function)
        self.function, self.renamed, self.dropped = function, renamed, dropped

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        kept = {
            self.renamed.get(name, name): value
            for name, value in keywords.items()
            if name not in self.dropped
        }
        return self.function(*arguments, **kept)


sum = Respelled(T.sum, {"input": "x"})
prod = Respelled(T.prod, {"input": "x"}, "no_zeros_in_input")
var = Respelled(T.var, {"input": "x"}, "corrected")
std = Respelled(T.std, {"input": "x"}, "corrected")
zeros_like = Respelled(T.zeros_like, {"model": "x"}, "opt")
ones_like = Respelled(T.ones_like, {"model": "x"}, "opt")
reshape = Respelled(T.reshape, {"newshape": "shape"})
split = Respelled(T.split, {"splits_size": "sections"})
tri = Respelled(T.tri, {"N": "n", "M": "m"})
shape_padleft = Respelled(T.shape_padleft, {"t": "x"})
shape_padright = Respelled(T.shape_padright, {"t": "x"})
shape_padaxis = Respelled(T.expand_dims, {"t": "x"})
swapaxes = Respelled(T.swapaxes, {"y": "x"})
diag = Respelled(T.diag, {"v": "x"})
power = Respelled(T.power, {"x": "base", "y": "exponent"})
permute_row_elements = Respelled(T.permute_row_elements, {"y": "permutation"})
tril, triu = (Respelled(function, {"m": "x"}) for function in (T.tril, T.triu))
outer, batched_tensordot = (Respelled(f, {"x": "a", "y": "b"}) for f in (T.outer, T.batched_tensordot))
take, diagonal, ptp, nonzero, max_and_argmax = (
    Respelled(function, {"a": "x"}) for function in (T.take, T.diagonal, T.ptp, T.nonzero, T.max_and_argmax)
)
unravel_index = Respelled(T.unravel_index, {"dims": "shape"})
fill_diagonal_offset = Respelled(T.fill_diagonal, {"a": "x", "val": "value"})
searchsorted = Respelled(T.searchsorted, {"v": "values"})


def _along(axis: Value, rank: int, build: Callable[[Any], Variable]) -> Variable:
    """A result for an axis that may be symbolic. Only the one that is chosen is computed."""
    if not isinstance(axis, Variable) or axis.known is not None:
        return build(axis)
    place = T.require(axis, (axis >= -rank) & (axis < rank), "an axis is out of range", IndexError) % rank
    result = build(0)
    for candidate in range(1, rank):
        result = ifelse(T.equal(place, candidate), build(candidate), result)
    return result


def concatenate(tensor_list: Any, axis: Value = 0) -> Variable:
    """Tensors laid end to end along an axis."""
    rank = T.ndim(tensor_list[0]) if isinstance(axis, Variable) else 0
    return _along(axis, rank, partial(T.concatenate, tensor_list))


def join(axis: Value, *tensors_list: Value) -> Variable:
    """`concatenate`, with the axis first."""
    return T.as_variable(tensors_list[0]) if len(tensors_list) == 1 else concatenate(tensors_list, axis)


def sort(a: Value, axis: Value = -1, kind: str = "quicksort", order: None = None) -> Variable:
    """`a` sorted along an axis."""
    return _along(axis, T.ndim(a), partial(T.sort, a))


def argsort(a: Value, axis: Value = -1, kind: str = "quicksort", order: None = None) -> Variable:
    """The positions that sort `a` along an axis."""
    return _along(axis, T.ndim(a), partial(T.argsort, a))


def clip(x: Value, min: Value, max: Value) -> Variable:
    """`x` within bounds. Where those cross, what is below `min` becomes `min`, and not `max` as in NumPy."""
    result = T.clip(x, min, max)
    if min is None or max is None or T.less_equal(min, max).known:
        return result
    return T.switch(T.less(x, min), min, result)


def choose(a: Value, choices: Value, out: None = None, mode: str = "raise") -> Variable:
    """For each element, that of the choice which `a` names there."""
    return T.choose(a, choices, mode=mode)


def to_one_hot(y: Value, nb_class: Value, dtype: Any = None) -> Variable:
    """A row for each label, with a one there. Labels are indices: one out of range is an `IndexError`."""
    y = T.as_variable(y)
    labels = T.require(y, (y >= -nb_class) & (y < nb_class), "a label is out of range", IndexError)
    return T.one_hot(T.switch(labels < 0, labels + T.cast(nb_class, "int64"), labels), nb_class, dtype)


def makeKeepDims(x: Value, y: Value, axis: Any) -> Variable:
    """`y`, a reduction of `x`, with the reduced axes back at length 1."""
    return T.expand_dims(y, normalize_axes(axis, T.ndim(x)))


def mean(
    input: Value,
    axis: Any = None,
    dtype: Any = None,
    op: bool = False,
    keepdims: bool = False,
    acc_dtype: Any = None,
) -> Variable:
    """The mean over some axes, or all. An integer `dtype` is only that of the terms."""
    if dtype is not None and not (terms := T.cast(input, dtype)).type.is_float:
        input, dtype = terms, None
    return T.mean(input, axis, dtype, keepdims, acc_dtype)


def flatten(x: Value, ndim: int | None = None, outdim: int | None = None) -> Variable:
    """`x` with its trailing axes merged, so that `ndim` remain."""
    return T.flatten(x, next((given for given in (ndim, outdim) if given is not None), 1))


def round(a: Value, mode: str | None = None) -> Variable:
    """`a` rounded "half_to_even" or "half_away_from_zero"."""
    return T.round(a, 0, mode or "half_to_even")


def iround(a: Value, mode: str | None = None) -> Variable:
    """`round`, as int64."""
    return round(a, mode).astype("int64")


def round_half_away_from_zero(a: Value) -> Variable:
    """`a` rounded, with halves away from zero."""
    return round(a, "half_away_from_zero")


def stack(*tensors: Any, **keywords: Any) -> Variable:
    """`stack(tensors, axis=0)`, or the older `stack(*tensors)`."""
    is_listed = not tensors or keywords or isinstance(tensors[0], list | tuple)
    return T.stack(*tensors, **keywords) if is_listed else T.stack(tensors)


def horizontal_stack(*matrices: Value) -> Variable:
    """Matrices side by side."""
    return T.concatenate(matrices, 1)


def vertical_stack(*matrices: Value) -> Variable:
    """Matrices one below another."""
    return T.concatenate(matrices, 0)


def fill_diagonal(a: Value, val: Value) -> Variable:
    """`a` with a value wherever all its indices are equal."""
    x = T.as_variable(a)
    return (
        T.fill_diagonal(x, val)
        if x.ndim < 3
        else advanced_set_subtensor(x, val, *[T.arange(x.shape[0])] * x.ndim)
    )


def second(a: Value, b: Value) -> Variable:
    """`b`, broadcast against `a`."""
    return T.broadcast_arrays(a, b)[1]


def ceil_intdiv(a: Value, b: Value) -> Variable:
    """`a / b`, rounded up."""
    whole, rest = T.divmod(a, b)
    return whole + T.not_equal(rest, 0)


def gammau(k: Value, x: Value) -> Variable:
    """The upper incomplete gamma function."""
    return T.gammaincc(k, x) * T.gamma(k)


def gammal(k: Value, x: Value) -> Variable:
    """The lower incomplete gamma function."""
    return T.gammainc(k, x) * T.gamma(k)


def tri_gamma(x: Value) -> Variable:
    """The second derivative of `gammaln`."""
    return T.polygamma(1, x)


def xlogx(x: Value) -> Variable:
    """`x * log(x)`, and zero at zero."""
    return T.xlogy(x, x)


def is_flat(var: Variable, ndim: int | None = None, outdim: int | None = None) -> bool:
    """Whether a variable has `ndim` axes, by default one."""
    return var.ndim == (ndim or outdim or 1)


def cov(m: Value, y: Value = None, rowvar: bool = True, bias: bool = False, ddof: Value = None) -> Variable:
    """The covariance matrix of the rows of `m` and `y`, or of their columns."""
    rows = [T.atleast_2d(x if rowvar else T.transpose(x)) for x in ((m,) if y is None else (m, y))]
    return T.squeeze(T.cov(T.concatenate(rows), ddof=int(not bias) if ddof is None else ddof))


def bincount(
    x: Value, weights: Value = None, minlength: Value = None, assert_nonneg: bool = False
) -> Variable:
    """How often each non-negative integer occurs in a vector, or the sum of its weights."""
    if assert_nonneg:
        x = T.require(x, T.greater_equal(x, 0), "bincount was given a negative value", AssertionError)
    return T.bincount(x, weights, 0 if minlength is None else minlength)


def topk_and_argtopk(
    x: Value, kth: Value, axis: int | None = -1, sorted: bool = True, idx_dtype: str = "int64"
) -> tuple[Variable, Variable]:
    """The `kth` largest elements along an axis, or the smallest for a negative `kth`, and their positions."""
    x, axis = (T.flatten(x), 0) if axis is None else (T.as_variable(x), axis)
    count = T.as_variable(kth)
    places = T.switch(count < 0, T.arange(abs(count)), x.shape[axis] - 1 - T.arange(abs(count)))
    order = T.take(T.argsort(x, axis), places, axis)
    return T.take_along_axis(x, order, axis), order.astype(idx_dtype)


def topk(*arguments: Any, **keywords: Any) -> Variable:
    """The values of `topk_and_argtopk`."""
    return topk_and_argtopk(*arguments, **keywords)[0]


def argtopk(*arguments: Any, **keywords: Any) -> Variable:
    """The positions of `topk_and_argtopk`."""
    return topk_and_argtopk(*arguments, **keywords)[1]


def as_op(itypes: Any, otypes: Any, infer_shape: Any = None) -> Any:
    """`lg.as_op`, whose third argument is no gradient here. Shapes are found when the function runs."""
    return python_op.as_op(itypes=itypes, otypes=otypes)
