"""NumPy's habits for writing an algorithm in values: broadcasting, plain numbers and axes from the end."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from labgraph.compile import arithmetic, loops, shaping, views
from labgraph.compile.affine import Index, along
from labgraph.compile.lengths import Atom, Length, Polynomial
from labgraph.compile.values import Addressing, Header, Value
from labgraph.tensor.elementwise import DEFINITIONS

# These loops never nest, and with one counter for all of them, equal ones are one value.
INNERMOST = Atom("counter", "innermost")


class TooLargeToInline(Exception):
    """An operation that a library does better."""

    def __init__(self, kind: type, in_step: bool) -> None:
        self.kind, self.in_step = kind, in_step


def each(function: str, *operands: Value | Length | float) -> Value:
    """An elementwise function. A number takes the dtype of the last value among the operands."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    shape, dtype = shaping.common_shape(values), values[-1].dtype

    def whole(operand: Value | Length | float) -> Value:
        if isinstance(operand, Value):
            return shaping.broadcast_to(operand, shape)
        if isinstance(operand, Polynomial):
            return views.scalar_length(operand, shape)
        return views.literal(operand, dtype, shape)

    result = DEFINITIONS[function].result if function in DEFINITIONS else None
    return arithmetic.apply(function, *map(whole, operands), dtype=result)


def cast(value: Value, dtype: str) -> Value:
    return arithmetic.apply("cast", value, dtype=dtype)


def reduced(combine: str, value: Value, axis: int) -> Value:
    """The reduction of an axis, which keeps a length of 1."""
    axis += value.rank
    others = [other for other in range(value.rank) if other != axis]
    result = arithmetic.reduce(combine, [value], [axis])
    return views.spread(result, others, views.replaced(value.shape, axis, 1))


def positions(like: Value, axis: int) -> Value:
    """The indices along one of a value's axes, to broadcast against it."""
    return views.ramp(along(0, -axis), (like.shape[axis], *[1] * (-axis - 1)))


def part(value: Value, axis: int, start: Length, length: Length = 1) -> Value:
    return views.narrow(value, value.rank + axis, start, length)


def transposed(matrix: Value) -> Value:
    return views.keep_axes(matrix, [*range(matrix.rank - 2), matrix.rank - 1, matrix.rank - 2])


def _beside(axis: int, rank: int) -> Index:
    return tuple(along(None if other == axis else other, rank) for other in range(rank))


def take(source: Value, indices: Value, axis: int) -> Value:
    """`take_along_axis`, with indices that broadcast against the source on the other axes."""
    shape = views.replaced(source.shape, source.rank + axis, indices.shape[axis])
    addressing = Addressing(_beside(source.rank + axis, source.rank), (source.rank + axis,))
    return arithmetic.gather(source, [shaping.broadcast_to(indices, shape)], addressing, shape)


def inverse_permutation(order: Value, axis: int) -> Value:
    numbers = shaping.broadcast_to(positions(order, axis), order.shape)
    addressing = Addressing(_beside(order.rank + axis, order.rank), (order.rank + axis,))
    return arithmetic.scatter(views.literal(0, "int64", order.shape), numbers, [order], addressing)


def iterate(
    count: Length, starts: Sequence[Value], step: Callable[..., Sequence[Value]], reverse: bool = False
) -> list[Value]:
    """The values after `step(k, *values)` for each k below the count."""
    if not shaping.facts().at_least(count, 1):
        return list(starts)
    initials = [views.squeeze(start) for start in starts]
    carries = [loops.carry(INNERMOST, position, v.shape, v.dtype) for position, v in enumerate(initials)]
    shaped = [views.unsqueeze(carry, start.shape) for carry, start in zip(carries, starts, strict=True)]
    nexts = [views.squeeze(value) for value in step(INNERMOST.length, *shaped)]
    loop = loops.loop(Header(INNERMOST, count, reverse=reverse), initials, nexts)
    return [views.unsqueeze(loops.final(loop, position), v.shape) for position, v in enumerate(starts)]
