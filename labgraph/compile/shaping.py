"""NumPy's shape rules on values: reading lengths, broadcasting, reshaping and slicing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import mul

from labgraph.compile import views
from labgraph.compile.assumptions import Assumptions, Unfit
from labgraph.compile.lengths import Length, Shape, ceiling, product, quotient
from labgraph.compile.values import Value, context
from labgraph.graph.postorder import postorder
from labgraph.graph.types import FLOATS


def facts() -> Assumptions:
    return context().assumptions


def _floor_divide(dividend: Length, divisor: Length) -> Length:
    if facts().at_least(divisor, 1):
        return quotient(dividend, divisor)
    facts().require(not facts().equal(divisor, 0))
    return quotient(-dividend, -divisor)


# The elementwise functions that lengths may be computed with. A comparison becomes a condition of the build.
LENGTH_FUNCTIONS: dict[str, Callable[..., Length]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "negative": lambda a: -a,
    "positive": lambda a: a,
    "square": lambda a: a * a,
    "absolute": lambda a: a if facts().at_least(a, 0) else -a,
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: a - b * _floor_divide(a, b),
    "maximum": lambda a, b: a if facts().at_least(a, b) else b,
    "minimum": lambda a, b: b if facts().at_least(a, b) else a,
    "less": lambda a, b: int(not facts().at_least(a, b)),
    "less_equal": lambda a, b: int(facts().at_least(b, a)),
    "greater": lambda a, b: int(not facts().at_least(b, a)),
    "greater_equal": lambda a, b: int(facts().at_least(a, b)),
    "equal": lambda a, b: int(facts().equal(a, b)),
    "not_equal": lambda a, b: int(not facts().equal(a, b)),
    "switch": lambda condition, a, b: a if condition else b,
}


def keeps_value(source: str, target: str) -> bool:
    """Whether a cast is one that a length can be followed through."""
    return source not in FLOATS and target == "int64"


def static_length(scalar: Value, integers: dict[Value, Callable[[], Length]]) -> Length | None:
    """An integer scalar as a length, if it follows from constants, lengths and these arguments."""

    def is_arithmetic(value: Value) -> bool:
        if value.kind != "map" or value.dtype in FLOATS:
            return False
        if value.detail == "cast":
            return keeps_value(value.arguments[0].dtype, value.dtype)
        return value.detail in LENGTH_FUNCTIONS

    def is_static(value: Value) -> bool:
        if value.dtype in FLOATS or value.free:
            return False
        return value.kind in ("literal", "ramp") or value in integers or is_arithmetic(value)

    order = postorder([scalar], lambda value: value.arguments if is_arithmetic(value) else ())
    if not all(map(is_static, order)):
        return None
    lengths: dict[Value, Length] = {}
    for value in order:
        operands = [lengths[argument] for argument in value.arguments]
        if value.kind == "map":
            lengths[value] = (
                operands[0] if value.detail == "cast" else LENGTH_FUNCTIONS[value.detail](*operands)
            )
        elif value.kind == "array":
            lengths[value] = integers[value]()
        else:
            lengths[value] = value.detail.offset if value.kind == "ramp" else int(views.element_of(value))
    return lengths[scalar]


def common_length(first: Length, second: Length) -> Length:
    """The length that two broadcast to."""
    if first == 1 or second == 1:
        return second if first == 1 else first
    if facts().equal(first, second):
        return second if isinstance(second, int) else first
    if facts().value(first) == 1:
        first, second = second, first
    facts().require(facts().equal(second, 1))
    return first


def common_shape(values: Sequence[Value]) -> Shape:
    shape: list[Length] = [1] * max(value.rank for value in values)
    for value in values:
        for axis, length in enumerate(value.shape, len(shape) - value.rank):
            shape[axis] = common_length(shape[axis], length)
    return tuple(shape)


def align(value: Value, axes: Sequence[int], shape: Shape) -> Value:
    """The value with its axes at these positions of a shape, which they must match or broadcast to."""
    positions: list[int | None] = []
    for length, axis in zip(value.shape, axes, strict=True):
        matches = length != 1 and facts().equal(length, shape[axis])
        facts().require(matches or facts().equal(length, 1))
        positions.append(axis if matches else None)
    return views.spread(value, positions, shape)


def broadcast_to(value: Value, shape: Shape) -> Value:
    if value.shape == shape:
        return value
    facts().require(value.rank <= len(shape))
    return align(value, range(len(shape) - value.rank, len(shape)), shape)


def with_shape(value: Value, shape: Shape) -> Value:
    """The value, which must have this shape, with its lengths spelled that way."""
    facts().require(value.rank == len(shape) and all(map(facts().equal, value.shape, shape)))
    return views.spread(value, range(len(shape)), shape)


def valid_shape(lengths: Sequence[Length]) -> Shape:
    facts().require(all(facts().at_least(length, 0) for length in lengths))
    return tuple(lengths)


def reshape(value: Value, lengths: Sequence[Length]) -> Value:
    """NumPy's reshape, as a merge of axes and then a split, touching only the axes that change."""
    size = product(value.shape)
    given = [length for length in lengths if facts().at_least(length, 0)]
    if len(given) < len(lengths):
        facts().require(len(given) == len(lengths) - 1 and facts().at_least(product(given), 1))
        rest = quotient(size, product(given))
        lengths = [rest if facts().equal(length, -1) else length for length in lengths]
    shape = valid_shape(lengths)
    facts().require(facts().equal(product(shape), size))
    if 0 in shape or 0 in value.shape:
        return views.literal(0, value.dtype, shape)
    value = views.squeeze(value)
    if value.kind == "reshape":
        value = value.arguments[0]
    target = tuple(length for length in shape if length != 1)
    if not target or not value.shape:
        return views.spread(value, [None] * value.rank, shape)
    before, after = list(accumulate(value.shape[:-1], mul)), list(accumulate(target[:-1], mul))
    cuts = [(0, 0), *((i + 1, after.index(p) + 1) for i, p in enumerate(before) if p in after)]
    spans = list(zip(cuts, [*cuts[1:], (value.rank, len(target))], strict=True))
    merged = views.merge_axes(value, [end[0] - start[0] for start, end in spans])
    return views.unsqueeze(
        views.split_axes(merged, [target[start[1] : end[1]] for start, end in spans]), shape
    )


def clamp_slice(
    length: Length, start: Length | None, stop: Length | None, step: int
) -> tuple[Length, Length]:
    """The first index of a Python slice, and how many it takes."""
    lowest, highest = (0, length) if step > 0 else (-1, length - 1)

    def clamped(bound: Length) -> Length:
        if not facts().at_least(bound, 0):
            return bound + length if facts().at_least(bound + length, lowest) else lowest
        return bound if facts().at_least(highest, bound) else highest

    first = (lowest if step > 0 else highest) if start is None else clamped(start)
    last = (highest if step > 0 else lowest) if stop is None else clamped(stop)
    span = last - first if step > 0 else first - last
    return (first, ceiling(span, abs(step))) if facts().at_least(span, 0) else (0, 0)


def wrap_index(index: Length, length: Length) -> Length:
    """A static index made non-negative."""
    if not facts().at_least(index, 0):
        index = index + length
    if not (facts().at_least(index, 0) and facts().at_least(length - 1, index)):
        raise Unfit
    return index
