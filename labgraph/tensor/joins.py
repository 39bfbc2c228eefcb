"""Joining tensors, and splitting them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.checks import require
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import (
    MakeVector,
    as_length,
    as_lengths,
    differ,
    either,
    entries,
    length_of,
    normalize_axis,
)
from labgraph.tensor.promotion import Cotangents, promote, typed
from labgraph.tensor.shapes import SpecifyShape, atleast_1d, atleast_2d, atleast_3d, expand_dims, flatten
from labgraph.tensor.slicing import on_axis, slice_axis, take_block


@dataclass(frozen=True)
class Concatenate(Op):
    """Tensors laid end to end along an axis."""

    axis: int

    def infer(self, *inputs: Variable) -> TensorType:
        shape = list(inputs[0].type.shape)
        for x in inputs[1:]:
            others = [axis for axis in range(x.ndim) if axis != self.axis]
            if x.ndim != len(shape) or any(differ(shape[axis], x.type.shape[axis]) for axis in others):
                raise GraphError(
                    f"cannot join {describe(inputs[0])} and {describe(x)} along axis {self.axis}: "
                    "their other axes must match"
                )
            total, length = shape[self.axis], x.type.shape[self.axis]
            shape = list(map(either, shape, x.type.shape))
            shape[self.axis] = None if total is None or length is None else total + length
        return typed(shape, *inputs)

    def perform(self, *values: Array) -> Array:
        return np.concatenate(values, self.axis)

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        (g,) = cotangents
        if g is None:
            return [None] * len(wanted)
        pieces = _pieces(g, self.axis, [length_of(x, self.axis) for x in node.inputs])
        return [piece if want else None for piece, want in zip(pieces, wanted, strict=True)]


def _sum_of(first: Variable, second: Variable) -> Variable:
    total = first + second
    return as_length(total.known) if first.owner is None and second.owner is None and total.known else total


def _pieces(x: Variable, axis: int, lengths: Sequence[Variable]) -> list[Variable]:
    return [slice_axis(x, axis, *bounds) for bounds in pairwise([None, *accumulate(lengths, _sum_of)])]


def _operands(tensors: Any, label: str) -> list[Variable]:
    if not isinstance(tensors, Sequence) or not tensors:
        raise TypeError(f"{label} needs a list of at least one tensor, as in T.{label}([a, b])")
    return promote(*tensors)


def concatenate(tensors: Sequence[Value], axis: int | None = 0) -> Variable:
    """Tensors laid end to end along an axis that they have."""
    parts = _operands(tensors, "concatenate")
    if axis is None:
        parts, axis = [flatten(x) for x in parts], 0
    if any(x.ndim == 0 for x in parts):
        raise TypeError("scalars have no axis to concatenate along: use T.stack")
    axis = normalize_axis(axis, parts[0])
    if all(entries(x) is not None and x.type.dtype == "int64" for x in parts):
        return MakeVector()(*(scalar for x in parts for scalar in entries(x) or ()))
    return Concatenate(axis)(*parts)


def join(axis: int, *tensors: Value) -> Variable:
    """`concatenate`, with the axis first."""
    return concatenate(tensors, axis)


def stack(tensors: Sequence[Value], axis: int = 0) -> Variable:
    """Tensors of one shape, laid along a new axis."""
    parts = _operands(tensors, "stack")
    axis = normalize_axis(axis, parts[0].ndim + 1)
    if all(x.ndim == 0 and x.type.dtype == "int64" for x in parts):
        return MakeVector()(*parts)
    if odd := [x for x in parts if x.ndim != parts[0].ndim]:
        raise GraphError(f"cannot stack {describe(parts[0])} and {describe(odd[0])}: their shapes must match")
    return Concatenate(axis)(*(expand_dims(x, axis) for x in parts))


def hstack(tensors: Sequence[Value]) -> Variable:
    """Tensors joined along their second axis, or vectors along their only one."""
    parts = [atleast_1d(x) for x in tensors]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1))


def vstack(tensors: Sequence[Value]) -> Variable:
    """Tensors joined along their first axis, with vectors as rows."""
    return concatenate([atleast_2d(x) for x in tensors], 0)


def dstack(tensors: Sequence[Value]) -> Variable:
    """Tensors joined along their third axis."""
    return concatenate([atleast_3d(x) for x in tensors], 2)


def column_stack(tensors: Sequence[Value]) -> Variable:
    """Matrices joined side by side, with vectors as columns."""
    return concatenate([expand_dims(x, 1) if x.ndim == 1 else x for x in map(atleast_1d, tensors)], 1)


def append(x: Value, values: Value, axis: int | None = None) -> Variable:
    """`values` joined to the end of `x`."""
    return concatenate([x, values], axis)


def unstack(x: Value, axis: int = 0) -> list[Variable]:
    """The slices of `x` along an axis whose length is declared."""
    x = as_variable(x)
    axis = normalize_axis(axis, x)
    if (length := x.type.shape[axis]) is None:
        raise TypeError(
            f"the length of axis {axis} of {describe(x)} is unknown: declare it with T.specify_shape"
        )
    return [take_block(x, on_axis(x, axis, position)) for position in range(length)]


def split(x: Value, sections: Value, n_splits: int | None = None, axis: int = 0) -> list[Variable]:
    """Pieces of `x` along an axis.

    As in NumPy, `sections` is the number of equal pieces, or the positions of the cuts. As in Theano,
    with `n_splits` it holds the lengths of that many pieces.
    """
    x = as_variable(x)
    if isinstance(sections, int | np.integer) and n_splits is not None:
        axis, n_splits = n_splits, None  # NumPy's split(x, count, axis)
    axis = normalize_axis(axis, x)
    if isinstance(sections, int | np.integer):
        if sections < 1:
            raise ValueError(f"cannot split into {sections} pieces")
        if (x.type.shape[axis] or 0) % sections:
            raise GraphError(f"axis {axis} of {describe(x)} does not split into {sections} equal pieces")
        lengths = [length_of(x, axis) // int(sections)] * sections
    elif n_splits is None:
        return [slice_axis(x, axis, *bounds) for bounds in pairwise([None, *as_lengths(sections), None])]
    elif len(lengths := as_lengths(sections, n_splits)) != n_splits:
        raise ValueError(f"n_splits is {n_splits}, but there are {len(lengths)} lengths: write axis= by name")
    else:
        x = require(x, as_variable(lengths) >= 0, "a piece cannot have a negative length")
    total = sum(lengths[1:], lengths[0])
    whole = SpecifyShape()(x, *(total if place == axis else as_length(-1) for place in range(x.ndim)))
    return _pieces(whole, axis, lengths)


def array_split(x: Value, sections: int, axis: int = 0) -> list[Variable]:
    """That many pieces of `x` along an axis, whose lengths differ by at most one."""
    x = as_variable(x)
    axis = normalize_axis(axis, x)
    length = length_of(x, axis)
    return _pieces(x, axis, [(length + (sections - 1 - piece)) // sections for piece in range(sections)])
