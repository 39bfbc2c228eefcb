"""Constructors of the values that compute. Each works on its fewest axes, and is viewed at full shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from labgraph.compile.affine import Affine, compose, selection
from labgraph.compile.lengths import Length, Shape, never_negative
from labgraph.compile.program import check
from labgraph.compile.values import Addressing, Reduction, Value, context, make
from labgraph.compile.views import (
    boundaries,
    concatenate,
    element_of,
    is_literal,
    keep_axes,
    literal,
    narrow,
    normalized,
    real_axes,
    spread,
    squeeze,
    varies,
    view,
)
from labgraph.graph import scalar
from labgraph.graph.scalar import Scalar
from labgraph.graph.types import FLOATS
from labgraph.tensor.elementwise import Elementwise

# The functions of a `map` that are not elementwise operations of the language.
INTERNAL_FORMULAS: dict[str, Callable[[str, Sequence[Scalar]], Scalar]] = {
    "copy": lambda dtype, operands: operands[0],
    "cast": lambda dtype, operands: operands[0].cast(dtype),
    "bitcast": lambda dtype, operands: operands[0].bitcast(dtype),
    "fma": lambda dtype, operands: scalar.fma(*operands),
    "check": lambda dtype, operands: check(*operands),
}


def formula(function: str, dtype: str, operands: Sequence[Scalar]) -> Scalar:
    """The scalar that a `map` computes."""
    if function in INTERNAL_FORMULAS:
        return INTERNAL_FORMULAS[function](dtype, operands)
    return Elementwise(function).definition.native(*operands)


def identity_of(combine: str, dtype: str) -> int | float:
    """The result of combining nothing."""
    if combine in ("sum", "prod"):
        return int(combine == "prod")
    if dtype == "bool":
        return int(combine == "min")
    if dtype in FLOATS:
        return np.inf if combine == "min" else -np.inf
    return int(np.iinfo(dtype).max if combine == "min" else np.iinfo(dtype).min)


def apply(function: str, *operands: Value, dtype: str | None = None) -> Value:
    """An elementwise function of operands of one shape. The result has the last one's dtype by default."""
    shape, dtype = operands[0].shape, dtype or operands[-1].dtype
    if 0 in shape:
        return literal(0, dtype, shape)
    if function == "cast" and operands[0].dtype == dtype:
        return operands[0]
    if function not in ("fma", "check") and all(operand.kind == "literal" for operand in operands):
        return literal(_folded(function, operands, dtype), dtype, shape)
    if function in ("multiply", "divide") and is_literal(operands[1], 1):
        return operands[0]
    if function == "multiply" and is_literal(operands[0], 1):
        return operands[1]
    if function == "switch" and operands[0].kind == "literal":
        return operands[1 if element_of(operands[0]) else 2]
    axes = [axis for axis in range(len(shape)) if any(varies(operand, axis) for operand in operands)]
    if len(axes) < len(shape):
        return spread(apply(function, *(keep_axes(o, axes) for o in operands), dtype=dtype), axes, shape)
    return make("map", operands, function, shape, dtype)


def _folded(function: str, operands: Sequence[Value], dtype: str) -> object:
    elements = [np.asarray(element_of(operand)) for operand in operands]
    with np.errstate(all="ignore"):
        if function in INTERNAL_FORMULAS:
            return elements[0].view(dtype) if function == "bitcast" else elements[0].astype(dtype)
        return Elementwise(function).definition.reference(*elements)


def is_gradient() -> bool:
    """Whether the value being made belongs to a gradient, whose sums have no order and no signed zeros."""
    node = context().node
    return node is not None and node.origin.phase == "backward"


def add(first: Value, second: Value) -> Value:
    """A sum that skips the zeros which gradients are padded with, and fuses a product into it.

    Fusing here, and nowhere later, makes a value round the same wherever it is recomputed.
    """
    are_sums = first.kind == second.kind == "reduce" and first.detail.combine == "sum"
    if is_gradient() and are_sums and (first.detail, first.domain) == (second.detail, second.domain):
        return reduce("sum", [add(first.arguments[0], second.arguments[0])], first.detail.axes)
    for one, other in ((first, second), (second, first)):
        if is_literal(one, 0) and is_gradient():
            return other
        if one.kind == "scatter" and one.detail.accumulate and is_literal(one.arguments[0], 0):
            return scatter(other, one.arguments[1], one.arguments[2:], one.detail)
    if (joined := _add_pieces(first, second)) is not None:
        return joined
    if first.dtype in FLOATS:
        for one, other in ((second, first), (first, second)):
            if _is_product(one):
                return apply("fma", *one.arguments, other)
    return apply("add", first, second)


def subtract(first: Value, second: Value) -> Value:
    if first.dtype in FLOATS and _is_product(second) and not _is_product(first):
        return apply("fma", apply("negative", second.arguments[0]), second.arguments[1], first)
    return apply("subtract", first, second)


def _is_product(value: Value) -> bool:
    return value.kind == "map" and value.detail == "multiply"


def is_outer_product(value: Value) -> bool:
    """Whether each of two factors lacks an axis, so that a sum of such values is a contraction."""
    return (
        _is_product(value)
        and value.dtype in FLOATS
        and all(0 < sum(varies(a, axis) for axis in range(a.rank)) < a.rank for a in value.arguments)
    )


def summands(value: Value) -> Sequence[Value]:
    """The two terms of an addition, fused or not. Any other value has none."""
    if value.kind == "map" and value.detail == "fma":
        return value.arguments[2], apply("multiply", *value.arguments[:2])
    return value.arguments if value.kind == "map" and value.detail == "add" else ()


def _add_pieces(first: Value, second: Value) -> Value | None:
    """The sum of two concatenations, piece by piece, if their boundaries can be put in order."""
    if not (first.kind == second.kind == "concatenate" and first.detail == second.detail):
        return None
    axis = first.detail
    if not any(is_literal(piece, 0) for piece in first.arguments + second.arguments):
        return None
    cuts = list({*boundaries(first.arguments, axis), *boundaries(second.arguments, axis)})
    if not all(isinstance(cut, int) for cut in cuts):
        return None
    cuts.sort(key=context().assumptions.value)
    pieces = []
    for start, end in pairwise(cuts):
        left, right = (narrow(side, axis, start, end - start) for side in (first, second))
        pieces.append(left if is_literal(right, 0) else right if is_literal(left, 0) else add(left, right))
    return concatenate(pieces, axis)


def reduce(combine: str, operands: Sequence[Value], axes: Sequence[int]) -> Value:
    """The reduction of one operand, or the sum of the product of two."""
    shape, dtype = operands[0].shape, operands[0].dtype
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    result_shape = tuple(shape[axis] for axis in kept)
    if 0 in shape:
        return literal(identity_of(combine, dtype), dtype, result_shape)
    if 1 in shape:
        real = real_axes(shape)
        inner = reduce(combine, [squeeze(o) for o in operands], [real.index(a) for a in axes if a in real])
        return spread(inner, real_axes(result_shape), result_shape)
    if len(operands) == 2:
        reused = any(not varies(operand, axis) for operand in operands for axis in kept)
        if axes and reused and dtype in FLOATS:
            return make("contract", tuple(operands), Reduction("sum", tuple(axes)), result_shape, dtype)
        operands = [apply("multiply", *operands)]
    if not axes:
        return operands[0]
    return make("reduce", (operands[0],), Reduction(combine, tuple(axes)), result_shape, dtype)


def gather(source: Value, indices: Sequence[Value], addressing: Addressing, shape: Shape) -> Value:
    """Elements of the source at positions that are partly data. They are checked as they are read."""
    addressing, indices = _direct(source.shape, addressing, indices, shape)
    if not indices or 0 in shape:
        return view(source, addressing.where, shape)
    axes = [
        axis
        for axis in real_axes(shape)
        if any(varies(index, axis) for index in indices)
        or any(axis in entry.axes for entry in addressing.where)
    ]
    where = compose(addressing.where, selection(len(shape), axes), len(axes))
    arguments = (source, *(keep_axes(index, axes) for index in indices))
    inner = make("gather", arguments, addressing._replace(where=where), arguments[1].shape, source.dtype)
    return spread(inner, axes, shape)


def scatter(base: Value, value: Value, indices: Sequence[Value], addressing: Addressing) -> Value:
    """The base with the value written, or added, at the addressed elements."""
    if 0 in value.shape:
        return base
    addressing, indices = _direct(base.shape, addressing, indices, value.shape)
    return make("scatter", (base, value, *indices), addressing, base.shape, base.dtype)


def _direct(
    source: Shape, addressing: Addressing, indices: Sequence[Value], shape: Shape
) -> tuple[Addressing, list[Value]]:
    """Turn each index that is a range within bounds, as in `x[arange(n), labels]`, into an affine one."""
    where, indirect, remaining = list(addressing.where), [], []
    for axis, index in zip(addressing.indirect, indices, strict=True):
        if index.kind == "ramp" and _within(index.detail, shape, source[axis]):
            where[axis] = index.detail
        else:
            indirect.append(axis)
            remaining.append(index)
    return addressing._replace(where=normalized(tuple(where), shape), indirect=tuple(indirect)), remaining


def _within(entry: Affine, shape: Shape, length: Length) -> bool:
    if len(entry.axes) != 1 or not all(map(never_negative, (entry.offset, *entry.steps))):
        return False
    (axis,) = entry.axes
    return entry.steps[axis] == 1 and never_negative(length - entry.offset - shape[axis])
