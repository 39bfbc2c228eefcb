"""Small solves and factorisations as loops of elementwise steps, which any device runs inline."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from labgraph.compile import loops, shaping, views
from labgraph.compile.affine import along
from labgraph.compile.arithmetic import apply, gather, reduce
from labgraph.compile.lengths import Atom, Length
from labgraph.compile.shaping import facts
from labgraph.compile.values import Addressing, Header, Value

# Outside a scan, larger matrices go to LAPACK. Inside one, leaving the native loop costs more.
LARGEST_INLINE = 48
LARGEST_INLINE_IN_A_STEP = 192

# These loops never nest, and with one counter for all of them, equal factorisations are one value.
PIVOT = Atom("counter", "pivot")


class TooLargeToInline(Exception):
    """A factorisation that a library does better."""


def square(a: Value, in_step: bool) -> Value:
    size = a.shape[-1]
    if not facts().at_least(LARGEST_INLINE_IN_A_STEP if in_step else LARGEST_INLINE, size):
        raise TooLargeToInline
    return shaping.with_shape(a, (*a.shape[:-2], size, size))


def system(a: Value, b: Value, in_step: bool) -> tuple[Value, Value]:
    """A square matrix and right-hand sides, with one batch shape."""
    a = square(a, in_step)
    facts().require(facts().equal(a.shape[-1], b.shape[-2]))
    batch = shaping.common_shape([views.keep_axes(m, range(m.rank - 2)) for m in (a, b)])
    size = a.shape[-1]
    return shaping.broadcast_to(a, (*batch, size, size)), shaping.broadcast_to(b, (*batch, size, b.shape[-1]))


def _iterate(
    count: Length, starts: Sequence[Value], step: Callable[..., Sequence[Value]], reverse: bool = False
) -> list[Value]:
    """The values after `step(k, *values)` for each k below the count."""
    counter = PIVOT
    initials = [views.squeeze(start) for start in starts]
    carries = [loops.carry(counter, position, v.shape, v.dtype) for position, v in enumerate(initials)]
    shaped = [views.unsqueeze(carry, start.shape) for carry, start in zip(carries, starts, strict=True)]
    nexts = [views.squeeze(value) for value in step(counter.length, *shaped)]
    loop = loops.loop(Header(counter, count, reverse=reverse), initials, nexts)
    return [views.unsqueeze(loops.final(loop, position), v.shape) for position, v in enumerate(starts)]


def _like(part: Value, whole: Value) -> Value:
    return shaping.broadcast_to(part, whole.shape)


def _filled(element: float, like: Value) -> Value:
    return views.literal(element, like.dtype, like.shape)


def _row(matrix: Value, k: Length) -> Value:
    return views.narrow(matrix, matrix.rank - 2, k, 1)


def _column(matrix: Value, k: Length) -> Value:
    return views.narrow(matrix, matrix.rank - 1, k, 1)


def _numbers(like: Value, axis: int = -2) -> Value:
    """Each element's row number, or with axis -1 its column number."""
    return views.ramp(along(like.rank + axis, like.rank), like.shape)


def _compare(function: str, like: Value, k: Length, axis: int = -2) -> Value:
    return apply(function, _numbers(like, axis), views.scalar_length(k, like.shape), dtype="bool")


def _over_rows(combine: str, matrix: Value) -> Value:
    shape = views.replaced(matrix.shape, matrix.rank - 2, 1)
    axes = [axis for axis in range(matrix.rank) if axis != matrix.rank - 2]
    return views.spread(reduce(combine, [matrix], [matrix.rank - 2]), axes, shape)


def _minus_outer(matrix: Value, column: Value, row: Value) -> Value:
    return apply("fma", _like(apply("negative", column), matrix), _like(row, matrix), matrix)


def _diagonal(matrix: Value) -> Value:
    """The diagonal, as a column."""
    rank = matrix.rank
    index = (*(along(axis, rank) for axis in range(rank - 1)), along(rank - 2, rank))
    return views.view(matrix, index, (*matrix.shape[:-1], 1))


def _eliminate(matrix: Value) -> list[Value]:
    """Gaussian elimination with partial pivoting: the upper triangle, and the sign of the row swaps."""
    size, rank = matrix.shape[-2], matrix.rank

    def step(k: Length, matrix: Value, sign: Value) -> list[Value]:
        column = _column(matrix, k)
        weight = apply("switch", _compare("less", column, k), _filled(-1, column), apply("absolute", column))
        smaller = apply("less", weight, _like(_over_rows("max", weight), weight), dtype="bool")
        # With a NaN in the column nothing is smaller, and the maximum with k keeps the rows above.
        numbers = apply("switch", smaller, views.scalar_length(size - 1, column.shape), _numbers(column))
        best = _over_rows("min", apply("maximum", numbers, views.scalar_length(k, column.shape)))
        own = _row(matrix, k)
        where = tuple(along(None if axis == rank - 2 else axis, rank) for axis in range(rank))
        pivot_row = gather(matrix, [_like(best, own)], Addressing(where, (rank - 2,)), own.shape)
        moved = apply("equal", _numbers(matrix), _like(best, matrix), dtype="bool")
        swapped = apply("switch", moved, _like(own, matrix), matrix)
        is_best = apply("equal", _numbers(column), _like(best, column), dtype="bool")
        below = apply("switch", is_best, _like(_column(own, k), column), column)
        pivot = _like(_column(pivot_row, k), column)
        singular = apply("equal", pivot, _filled(0, pivot), dtype="bool")
        factors = apply("switch", singular, _filled(0, pivot), apply("divide", below, pivot))
        rest = apply("switch", _compare("less", matrix, k), matrix, _minus_outer(swapped, factors, pivot_row))
        stayed = apply("equal", best, views.scalar_length(k, best.shape), dtype="bool")
        return [
            apply("switch", _compare("equal", matrix, k), _like(pivot_row, matrix), rest),
            apply("switch", stayed, sign, apply("negative", sign)),
        ]

    ones = views.literal(1, matrix.dtype, (*matrix.shape[:-2], 1, 1))
    return _iterate(size - 1, [matrix, ones], step) if facts().at_least(size, 2) else [matrix, ones]


def _unless_failed(result: Value, diagonal: Value) -> Value:
    """NaN throughout each matrix whose factor has a zero or a NaN on its diagonal."""
    fine = apply("less", _filled(0, diagonal), apply("absolute", diagonal), dtype="bool")
    return apply("switch", _like(_over_rows("min", fine), result), result, _filled(np.nan, result))


def solve_triangular(a: Value, b: Value, lower: bool) -> Value:
    def step(k: Length, x: Value) -> list[Value]:
        own = _row(x, k)
        solved = apply("divide", own, _like(_column(_row(a, k), k), own))
        pending = _compare("greater" if lower else "less", x, k)
        rest = apply("switch", pending, _minus_outer(x, _column(a, k), solved), x)
        return [apply("switch", _compare("equal", x, k), _like(solved, x), rest)]

    (x,) = _iterate(a.shape[-1], [b], step, reverse=not lower)
    return _unless_failed(x, _diagonal(a))


def solve(a: Value, b: Value) -> Value:
    size, last = a.shape[-1], a.rank - 1
    reduced, _ = _eliminate(views.concatenate([a, b], last))
    upper, sides = views.narrow(reduced, last, 0, size), views.narrow(reduced, last, size, b.shape[-1])
    return solve_triangular(upper, sides, lower=False)


def sign_log_determinant(a: Value) -> list[Value]:
    upper, swaps = _eliminate(a)
    diagonal = _diagonal(upper)
    sign = apply("multiply", swaps, _over_rows("prod", apply("sign", diagonal)))
    logarithm = _over_rows("sum", apply("log", apply("absolute", diagonal)))
    return [views.keep_axes(value, range(a.rank - 2)) for value in (sign, logarithm)]


def cholesky(a: Value) -> Value:
    swap = [*range(a.rank - 2), a.rank - 1, a.rank - 2]

    def step(k: Length, matrix: Value) -> list[Value]:
        column = _column(matrix, k)
        scaled = apply("divide", column, _like(apply("sqrt", _row(column, k)), column))
        updated = _minus_outer(matrix, scaled, views.keep_axes(scaled, swap))
        rest = apply("switch", _compare("less", matrix, k, -1), matrix, updated)
        return [apply("switch", _compare("equal", matrix, k, -1), _like(scaled, matrix), rest)]

    (factor,) = _iterate(a.shape[-1], [a], step)
    above = apply("less", _numbers(a), _numbers(a, -1), dtype="bool")
    return _unless_failed(apply("switch", above, _filled(0, a), factor), _diagonal(factor))
