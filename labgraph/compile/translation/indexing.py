"""Slices, gathers and scatters as values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from labgraph.compile import arithmetic, shaping, views
from labgraph.compile.affine import along
from labgraph.compile.lengths import Length, Shape
from labgraph.compile.shaping import broadcast_to, facts
from labgraph.compile.translation.translator import Translator, rule
from labgraph.compile.values import Addressing, Value
from labgraph.compile.windowed import Windowed, key_of
from labgraph.tensor import gathering, slicing


def _block(
    translator: Translator, x: Value, key: Sequence[Any], widths: Mapping[int, Value]
) -> tuple[Addressing, list[Value], Shape]:
    """Where a slice lies in `x`, the indices of it that are data, and its shape. Windows have `widths`."""
    rank = sum(isinstance(part, slice) for part in key)
    where, shape, indices, windows = [], list[Length](), {}, {}
    for axis, (part, length) in enumerate(zip(key, x.shape, strict=True)):
        if axis in widths:
            facts().require(facts().at_least(length, 1))
            # A start below zero counts from the end and may be clipped, so it is made to fail the check.
            negative = arithmetic.apply("less", part.start, views.literal(0, "int64"), dtype="bool")
            indices[axis] = arithmetic.apply("switch", negative, views.scalar_length(length), part.start)
            windows[axis] = along(len(shape), rank)
            where.append(along(None, rank))
            shape += translator.shape([widths[axis]])
        elif isinstance(part, slice):
            start, stop = (
                None if bound is None else translator.length(bound) for bound in (part.start, part.stop)
            )
            first, count = shaping.clamp_slice(length, start, stop, part.step)
            where.append(along(len(shape), rank, first, part.step))
            shape.append(count)
        elif (index := shaping.static_length(part, {})) is not None:
            where.append(along(None, rank, shaping.wrap_index(index, length)))
        else:
            facts().require(facts().at_least(length, 1))
            where.append(along(None, rank))
            indices[axis] = part
    spread = {axis: views.spread(index, (), tuple(shape)) for axis, index in indices.items()}
    for axis, positions in windows.items():
        spread[axis] = arithmetic.apply("add", spread[axis], views.ramp(positions, tuple(shape)))
    return Addressing(tuple(where), tuple(spread)), list(spread.values()), tuple(shape)


@rule(slicing.Slice, slicing.SetSlice, Windowed)
def _slice(translator: Translator, op: slicing.Slice | slicing.SetSlice | Windowed, *inputs: Value) -> Value:
    widths: dict[int, Value] = {}
    if isinstance(op, Windowed):
        widths = dict(zip(op.axes, inputs[-len(op.axes) :], strict=True))
        op = op.slicing
    addressing, indices, shape = _block(translator, inputs[0], key_of(op, inputs), widths)
    if isinstance(op, slicing.Slice):
        return arithmetic.gather(inputs[0], indices, addressing, shape)
    return _set_slice(op, inputs[0], broadcast_to(inputs[1], shape), addressing, indices)


def _set_slice(
    op: slicing.SetSlice, x: Value, y: Value, addressing: Addressing, indices: list[Value]
) -> Value:
    shape = y.shape
    dense = not indices and all(step in (0, 1) for entry in addressing.where for step in entry.steps)
    if not (dense and views.is_literal(x, 0)):
        return arithmetic.scatter(x, y, indices, addressing._replace(accumulate=op.accumulate))
    # A block among zeros is a concatenation, which later slices and sums can see through.
    sliced = [axis for axis, entry in enumerate(op.pattern) if entry != "index"]
    y = views.spread(y, sliced, tuple(shape[sliced.index(a)] if a in sliced else 1 for a in range(x.rank)))
    for axis in reversed(range(x.rank)):
        start = addressing.where[axis].offset
        before, after = (
            views.spread(x, [None] * x.rank, views.replaced(y.shape, axis, length))
            for length in (start, x.shape[axis] - start - y.shape[axis])
        )
        y = views.concatenate([before, y, after], axis)
    return y


def _rows(x: Value, indices: Sequence[Value]) -> tuple[Addressing, list[Value], Shape]:
    """Where index arrays point on the leading axes of `x`, the arrays at full shape, and that shape."""
    facts().require(all(facts().at_least(length, 1) for length in x.shape[: len(indices)]))
    leading = shaping.common_shape(indices)
    shape = leading + x.shape[len(indices) :]
    where = [along(None, len(shape))] * len(indices) + [
        along(a, len(shape)) for a in range(len(leading), len(shape))
    ]
    spread = [views.spread(broadcast_to(index, leading), range(len(leading)), shape) for index in indices]
    return Addressing(tuple(where), tuple(range(len(indices)))), spread, shape


@rule(gathering.Gather)
def _gather(translator: Translator, op: gathering.Gather, x: Value, *indices: Value) -> Value:
    addressing, spread, shape = _rows(x, indices)
    return arithmetic.gather(x, spread, addressing, shape)


@rule(gathering.Scatter)
def _scatter(translator: Translator, op: gathering.Scatter, x: Value, y: Value, *indices: Value) -> Value:
    addressing, spread, shape = _rows(x, indices)
    return arithmetic.scatter(
        x, broadcast_to(y, shape), spread, addressing._replace(accumulate=op.accumulate)
    )
