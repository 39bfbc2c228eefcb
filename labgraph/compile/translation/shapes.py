"""Shapes, joins and windows as values."""

from __future__ import annotations

from labgraph.compile import arithmetic, shaping, views
from labgraph.compile.affine import Affine, along
from labgraph.compile.lengths import Shape, quotient
from labgraph.compile.shaping import broadcast_to, facts, with_shape
from labgraph.compile.translation.translator import Translator, rule
from labgraph.compile.values import Addressing, Value
from labgraph.tensor import joins, shapes, windows
from labgraph.tensor.lengths import Length as LengthOp
from labgraph.tensor.lengths import MakeVector


@rule(LengthOp)
def _length(translator: Translator, op: LengthOp, x: Value) -> Value:
    return views.scalar_length(x.shape[op.axis])


@rule(MakeVector)
def _make_vector(translator: Translator, op: MakeVector, *scalars: Value) -> Value:
    pieces = [views.spread(scalar, (), (1,)) for scalar in scalars]
    return views.concatenate(pieces, 0) if pieces else views.literal(0, "int64", (0,))


@rule(shapes.DimShuffle)
def _dimshuffle(translator: Translator, op: shapes.DimShuffle, x: Value) -> Value:
    axes = [op.order.index(axis) if axis in op.order else None for axis in range(x.rank)]
    facts().require(all(facts().equal(x.shape[axis], 1) for axis in range(x.rank) if axes[axis] is None))
    return views.spread(x, axes, tuple(x.shape[axis] if isinstance(axis, int) else 1 for axis in op.order))


@rule(shapes.Reshape)
def _reshape(translator: Translator, op: shapes.Reshape, x: Value, *lengths: Value) -> Value:
    return shaping.reshape(x, [translator.length(length) for length in lengths])


@rule(shapes.BroadcastTo)
def _broadcast(translator: Translator, op: shapes.BroadcastTo, x: Value, *lengths: Value) -> Value:
    return broadcast_to(x, translator.shape(lengths))


@rule(shapes.SumToShape)
def _sum_to_shape(translator: Translator, op: shapes.SumToShape, x: Value, *lengths: Value) -> Value:
    shape = translator.shape(lengths)
    padded = (1,) * (x.rank - len(shape)) + shape
    summed = [axis for axis, n in enumerate(padded) if n == 1 or not facts().equal(n, x.shape[axis])]
    facts().require(all(facts().equal(padded[axis], 1) for axis in summed))
    kept = [axis - x.rank + len(shape) for axis in range(x.rank) if axis not in summed]
    return views.spread(arithmetic.reduce("sum", [x], summed), kept, shape)


@rule(shapes.SpecifyShape)
def _specify_shape(translator: Translator, op: shapes.SpecifyShape, x: Value, *lengths: Value) -> Value:
    asked = map(translator.length, lengths)
    return with_shape(x, tuple(own if n == -1 else n for own, n in zip(x.shape, asked, strict=True)))


@rule(shapes.Iota)
def _iota(translator: Translator, op: shapes.Iota, count: Value) -> Value:
    return views.ramp(along(0, 1), translator.shape([count]))


@rule(joins.Concatenate)
def _concatenate(translator: Translator, op: joins.Concatenate, *pieces: Value) -> Value:
    shape = pieces[0].shape
    fitted = [with_shape(piece, views.replaced(shape, op.axis, piece.shape[op.axis])) for piece in pieces]
    return views.concatenate(fitted, op.axis)


def _window_index(op: windows.Windows | windows.OverlapAdd, leading: int) -> tuple[Affine, ...]:
    count = len(op.strides)
    rank = leading + 2 * count
    index = [along(axis, rank) for axis in range(leading)]
    for axis, (stride, dilation) in enumerate(zip(op.strides, op.dilations, strict=True), leading):
        steps = {axis: stride, axis + count: dilation}
        index.append(Affine(0, tuple(steps.get(other, 0) for other in range(rank))))
    return tuple(index)


def _window_positions(op: windows.Windows | windows.OverlapAdd, lengths: Shape, sizes: Shape) -> Shape:
    positions = []
    for length, size, stride, dilation in zip(lengths, sizes, op.strides, op.dilations, strict=True):
        room = length - dilation * (size - 1) - 1
        facts().require(facts().at_least(size, 1) and facts().at_least(room, 0))
        positions.append(quotient(room, stride) + 1)
    return tuple(positions)


@rule(windows.Windows)
def _windows(translator: Translator, op: windows.Windows, x: Value, *lengths: Value) -> Value:
    sizes, leading = translator.shape(lengths), x.rank - len(lengths)
    shape = x.shape[:leading] + _window_positions(op, x.shape[leading:], sizes) + sizes
    return views.view(x, _window_index(op, leading), shape)


@rule(windows.OverlapAdd)
def _overlap_add(translator: Translator, op: windows.OverlapAdd, x: Value, *lengths: Value) -> Value:
    spatial, leading = translator.shape(lengths), x.rank - 2 * len(lengths)
    sizes = x.shape[-len(lengths) :]
    x = with_shape(x, x.shape[:leading] + _window_positions(op, spatial, sizes) + sizes)
    zeros = views.literal(0, x.dtype, x.shape[:leading] + spatial)
    return arithmetic.scatter(zeros, x, [], Addressing(_window_index(op, leading), (), accumulate=True))
