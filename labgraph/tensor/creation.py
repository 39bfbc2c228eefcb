"""Tensors made from nothing but a shape or a range."""

from __future__ import annotations

from typing import Any

from labgraph.graph.nodes import Variable
from labgraph.tensor.arithmetic import ceil, maximum, power
from labgraph.tensor.inputs import Value, as_variable, dtype_name, settle
from labgraph.tensor.lengths import INDEX, as_length, length_of
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.promotion import Precision, as_float, convert, convert_for, promote, promote_to_float
from labgraph.tensor.shapes import Iota, along, broadcast_like, broadcast_to, expand_dims


def _in_dtype(x: Value, dtype: Any) -> Variable:
    x = convert(x, Precision(dtype_name(dtype)))
    return x.astype(x.type.dtype) if x.type.weak else x


def _optionally_in(x: Variable, dtype: Any) -> Variable:
    return x if dtype is None else _in_dtype(x, dtype)


def full(shape: Value, fill_value: Value, dtype: Any = None) -> Variable:
    """A tensor of that shape, filled with a value."""
    return broadcast_to(settle(fill_value) if dtype is None else _in_dtype(fill_value, dtype), shape)


def zeros(shape: Value, dtype: Any = None) -> Variable:
    """A tensor of zeros, by default `floatX`."""
    return full(shape, 0, dtype_name(dtype))


def ones(shape: Value, dtype: Any = None) -> Variable:
    """A tensor of ones, by default `floatX`."""
    return full(shape, 1, dtype_name(dtype))


def alloc(value: Value, *shape: Value) -> Variable:
    """A tensor with these lengths, filled with a value."""
    return full(shape, value)


def full_like(x: Value, fill_value: Value, dtype: Any = None) -> Variable:
    """A tensor with the shape and, by default, the dtype of `x`, filled with a value."""
    x = as_variable(x)
    return broadcast_like(convert_for(fill_value, x) if dtype is None else _in_dtype(fill_value, dtype), x)


def zeros_like(x: Value, dtype: Any = None) -> Variable:
    """Zeros with the shape and, by default, the dtype of `x`."""
    return full_like(x, 0, dtype)


def ones_like(x: Value, dtype: Any = None) -> Variable:
    """Ones with the shape and, by default, the dtype of `x`."""
    return full_like(x, 1, dtype)


def positions_for_step(count: Variable, step: Variable) -> Variable:
    """0, 1, ..., count - 1, or an error if the step turns out to be zero."""
    return Iota()(count if step.known is not None else switch(equal(step, 0), Iota.ZERO_STEP, count))


def arange(start: Value, stop: Value = None, step: Value = 1, dtype: Any = None) -> Variable:
    """Evenly spaced values from `start` up to, but without, `stop`. Integer bounds give int64."""
    if stop is None:
        start, stop = 0, start
    start, stop, step = bounds = promote(start, stop, step)
    if any(bound.ndim for bound in bounds):
        raise TypeError("the bounds and step of arange must be scalars")
    if step.known == 0:
        raise ValueError("the step of arange cannot be zero")
    if not start.type.is_float:
        start, stop, step = (convert(bound, INDEX) for bound in bounds)
    span = stop if start.known == 0 and start.owner is None else stop - start
    if start.type.is_float:
        count = convert(ceil(span / step), INDEX)
    else:
        count = span if step.known == 1 else -(-span // step)
    from_length = count.owner is not None and count.owner.op.label == "length"
    values = positions_for_step(count if from_length else maximum(count, 0), step)
    if start.type.is_float and span is not stop:
        values = values * (start + step - start)  # NumPy's step is the distance between its first two values.
    elif start.type.is_float or step.known != 1:
        values = values * step
    return _optionally_in(values if span is stop else values + start, dtype)


def linspace(
    start: Value, stop: Value, num: Value = 50, endpoint: bool = True, dtype: Any = None
) -> Variable:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis."""
    start, stop = promote_to_float(start, stop)
    num = as_length(num)
    span = stop - start
    steps, intervals = along(Iota()(num), 0, span.ndim + 1), maximum(num - 1 if endpoint else num, 1)
    values = steps * (expand_dims(span, 0) / intervals) + start
    return _optionally_in(switch(equal(steps, intervals), stop, values) if endpoint else values, dtype)


def logspace(
    start: Value, stop: Value, num: Value = 50, endpoint: bool = True, base: Value = 10.0, dtype: Any = None
) -> Variable:
    """`base` to the power of evenly spaced values."""
    return _optionally_in(power(as_float(base), linspace(start, stop, num, endpoint)), dtype)


def bartlett(length: Value) -> Variable:
    """A triangular window, which is zero at both ends."""
    length = as_length(length)
    return 1 - abs(2 * arange(length) + 1 - length) / maximum(length - 1, 1)


def diagonal_offsets(rows: Value, columns: Value = None) -> Variable:
    """A matrix that holds the number of each element's diagonal: its column less its row."""
    columns = rows if columns is None else columns
    return along(Iota()(as_length(columns)), 1, 2) - along(Iota()(as_length(rows)), 0, 2)


def eye(n: Value, m: Value = None, k: Value = 0, dtype: Any = None) -> Variable:
    """An `n` by `m` matrix with ones on diagonal `k`."""
    return equal(diagonal_offsets(n, m), k).astype(dtype)


def identity(n: Value, dtype: Any = None) -> Variable:
    """The identity matrix of order `n`."""
    return eye(n, dtype=dtype)


def identity_like(x: Value) -> Variable:
    """An identity matrix with the dtype and the last two lengths of `x`."""
    x = as_variable(x)
    return convert_for(equal(diagonal_offsets(length_of(x, -2), length_of(x, -1)), 0), x)


def tri(n: Value, m: Value = None, k: Value = 0, dtype: Any = None) -> Variable:
    """An `n` by `m` matrix with ones on and below diagonal `k`."""
    return (diagonal_offsets(n, m) <= k).astype(dtype)


def one_hot(indices: Value, depth: Value, dtype: Any = None) -> Variable:
    """A new last axis of length `depth`, with a one at each index. An index outside it gives only zeros."""
    indices = expand_dims(indices, -1)
    return equal(indices, along(Iota()(as_length(depth)), indices.ndim - 1, indices.ndim)).astype(dtype)
