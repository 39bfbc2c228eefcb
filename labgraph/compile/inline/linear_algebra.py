"""Solves and factorisations as loops that each change a matrix in place by an outer product."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from labgraph.compile import shaping, views
from labgraph.compile.affine import along
from labgraph.compile.inline.vocabulary import (
    cast,
    each,
    inverse_permutation,
    iterate,
    part,
    positions,
    reduced,
    take,
    transposed,
)
from labgraph.compile.lengths import Length
from labgraph.compile.shaping import facts
from labgraph.compile.values import Value

ROWS, COLUMNS = -2, -1


class Factors(NamedTuple):
    """`a[order]` is `lower @ inv(diagonal) @ upper`, for those parts of `packed`. `ranks` undoes `order`."""

    packed: Value
    order: Value
    ranks: Value


def square(a: Value) -> Value:
    return shaping.with_shape(a, (*a.shape[:-1], a.shape[ROWS]))


def _batched_like(x: Value, other: Value) -> Value:
    batch = shaping.common_shape([views.keep_axes(m, range(m.rank - 2)) for m in (x, other)])
    return shaping.broadcast_to(x, (*batch, *x.shape[ROWS:]))


def _right_sides(a: Value, b: Value) -> Value:
    return _batched_like(shaping.with_shape(b, (*b.shape[:ROWS], a.shape[ROWS], b.shape[COLUMNS])), a)


def _minus_outer(matrix: Value, column: Value, row: Value) -> Value:
    return each("fma", each("negative", column), row, matrix)


def _diagonal(matrix: Value) -> Value:
    """The diagonal, as a column."""
    rank = matrix.rank
    index = (*(along(axis, rank) for axis in range(rank - 1)), along(rank - 2, rank))
    return views.view(matrix, index, (*matrix.shape[:-1], 1))


def _unless_failed(result: Value, diagonal: Value) -> Value:
    """NaN throughout each matrix whose factor has a zero or a NaN on its diagonal."""
    fine = reduced("min", each("greater", each("absolute", diagonal), 0), ROWS)
    return each("switch", fine, result, np.nan)


def _factorize(a: Value) -> Factors:
    """Gaussian elimination with partial pivoting. Rows stay where they are until the end."""
    last, rows = a.shape[ROWS] - 1, positions(a, ROWS)

    def step(k: Length, matrix: Value, ranks: Value) -> list[Value]:
        column, used = part(matrix, COLUMNS, k), each("less", ranks, k)
        weight = each("switch", used, -1, each("absolute", column))
        # With a NaN in the column no weight is less, and any row that is not used will do.
        passed = each("logical_or", used, each("less", weight, reduced("max", weight, ROWS)))
        best = reduced("min", each("switch", passed, last, rows), ROWS)
        ranks = each("switch", each("equal", rows, best), k, ranks)
        row = take(matrix, best, ROWS)
        pivot = part(row, COLUMNS, k)
        changes = each("logical_and", each("greater", ranks, k), each("not_equal", pivot, 0))
        factors = each("switch", changes, each("divide", column, pivot), 0)
        rest = each("switch", each("greater", positions(a, COLUMNS), k), row, 0)
        return [_minus_outer(matrix, factors, rest), ranks]

    matrix, ranks = iterate(last, [a, views.scalar_length(last, (*a.shape[:-1], 1))], step)
    order = inverse_permutation(ranks, ROWS)
    return Factors(take(matrix, order, ROWS), order, ranks)


def _is_transposed(a: Value) -> bool:
    """Whether the rows run along memory. A gradient solves with the transpose, and shares its factors."""
    moving = [entry for entry in a.detail if entry.axes] if a.kind == "view" else []
    return bool(moving) and moving[-1].axes == [a.rank + ROWS] and views.varies(a, a.rank + COLUMNS)


def _substitute(a: Value, b: Value, lower: bool) -> Value:
    """The solution of a triangular system, with each row still to be divided by the diagonal."""
    rows, first = positions(a, ROWS), 0 if lower else 1

    def step(k: Length, x: Value) -> list[Value]:
        column = part(a, COLUMNS, k + first)
        solved = each("divide", part(x, ROWS, k + first), part(column, ROWS, k + first))
        pending = each("greater" if lower else "less", rows, k + first)
        return [each("switch", pending, _minus_outer(x, column, solved), x)]

    return iterate(a.shape[ROWS] - 1, [b], step, reverse=not lower)[0]


def solve_triangular(a: Value, b: Value, lower: bool) -> Value:
    diagonal = _diagonal(a)
    return _unless_failed(each("divide", _substitute(a, _right_sides(a, b), lower), diagonal), diagonal)


def solve(a: Value, b: Value) -> Value:
    b = _right_sides(a, b)
    if _is_transposed(a):
        packed, _, ranks = _factorize(transposed(a))
        return take(_solve_packed(transposed(packed), b), ranks, ROWS)
    packed, order, _ = _factorize(a)
    return _solve_packed(packed, take(b, order, ROWS))


def _solve_packed(packed: Value, b: Value) -> Value:
    return solve_triangular(packed, _substitute(packed, b, lower=True), lower=False)


def sign_log_determinant(a: Value) -> list[Value]:
    packed, order, _ = _factorize(transposed(a) if _is_transposed(a) else a)
    earlier = each("less", positions(a, ROWS), positions(a, COLUMNS))
    swapped = each("logical_and", earlier, each("greater", order, transposed(order)))
    swaps = reduced("prod", each("switch", swapped, -1, views.literal(1, a.dtype)), COLUMNS)
    sign = reduced("prod", each("multiply", swaps, each("sign", _diagonal(packed))), ROWS)
    logarithm = reduced("sum", each("log", each("absolute", _diagonal(packed))), ROWS)
    return [views.keep_axes(value, range(a.rank - 2)) for value in (sign, logarithm)]


def cholesky(a: Value) -> Value:
    rows, columns = positions(a, ROWS), positions(a, COLUMNS)

    def step(k: Length, matrix: Value) -> list[Value]:
        column = part(matrix, COLUMNS, k)
        below = each("switch", each("greater", rows, k), column, 0)
        return [_minus_outer(matrix, below, transposed(each("divide", below, part(column, ROWS, k))))]

    (matrix,) = iterate(a.shape[ROWS] - 1, [a], step)
    roots = each("sqrt", _diagonal(matrix))
    lower = each("switch", each("greater", rows, columns), each("divide", matrix, transposed(roots)), 0)
    return _unless_failed(each("switch", each("equal", rows, columns), roots, lower), roots)


def qr(a: Value, complete: bool) -> list[Value]:
    """Householder's reflections with LAPACK's signs, applied to the matrix and an identity beside it."""
    height, width = a.shape[ROWS:]
    rank, rows = width if facts().at_least(height, width) else height, positions(a, ROWS)

    def step(k: Length, matrix: Value) -> list[Value]:
        column = part(matrix, COLUMNS, k)
        top, below = part(column, ROWS, k), each("switch", each("greater", rows, k), column, 0)
        largest = reduced("max", each("absolute", below), ROWS)
        # The norm is taken in units of the largest element, whose square may be out of range.
        unit = each("maximum", largest, each("absolute", top))
        squares = each("square", each("divide", each("switch", each("less", rows, k), 0, column), unit))
        norm = each("copysign", each("multiply", each("sqrt", reduced("sum", squares, ROWS)), unit), top)
        head, is_done = each("add", top, norm), each("equal", largest, 0)
        mirror = each("switch", each("equal", rows, k), 1, each("divide", below, head))
        mirror, scale = (each("switch", is_done, 0, v) for v in (mirror, each("divide", head, norm)))
        projection = each("multiply", reduced("sum", each("multiply", mirror, matrix), ROWS), scale)
        return [_minus_outer(matrix, mirror, projection)]

    identity = _batched_like(cast(each("equal", rows, transposed(rows)), a.dtype), a)
    (both,) = iterate(rank, [views.concatenate([a, identity], a.rank + COLUMNS)], step)
    both = part(both, ROWS, 0, height if complete else rank)
    r = part(both, COLUMNS, 0, width)
    r = each("switch", each("greater", positions(r, ROWS), positions(r, COLUMNS)), 0, r)
    finite = reduced("min", reduced("min", each("isfinite", a), ROWS), COLUMNS)
    return [each("switch", finite, v, np.nan) for v in (transposed(part(both, COLUMNS, width, height)), r)]
