"""Factorisations, sorts and searches as values, where they are small enough to beat a library call."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.compile.inline import linear_algebra, sorting
from labgraph.compile.inline.vocabulary import TooLargeToInline
from labgraph.compile.lengths import Length
from labgraph.compile.shaping import facts
from labgraph.compile.translation.translator import Translator, rule
from labgraph.compile.values import Value
from labgraph.graph.nodes import Op
from labgraph.tensor.linalg.decompositions import QR
from labgraph.tensor.linalg.primitives import Cholesky, SignLogDet, Solve, SolveTriangular
from labgraph.tensor.sorting import ArgSort, SearchSorted, Sort

# Outside a scan, larger matrices go to LAPACK. Inside one, leaving the native loop costs more.
LARGEST_MATRIX = 48
LARGEST_MATRIX_IN_A_STEP = 192
LONGEST_SORT = 512


def _require_small(translator: Translator, op: Op, length: Length, limit: int) -> None:
    if not facts().at_least(limit, length):
        raise TooLargeToInline(type(op), translator.depth > 0)


def _square(translator: Translator, op: Op, a: Value) -> Value:
    _require_small(
        translator, op, a.shape[-1], LARGEST_MATRIX_IN_A_STEP if translator.depth else LARGEST_MATRIX
    )
    return linear_algebra.square(a)


@rule(Solve)
def _solve(translator: Translator, op: Solve, a: Value, b: Value) -> Value:
    return linear_algebra.solve(_square(translator, op, a), b)


@rule(SolveTriangular)
def _solve_triangular(translator: Translator, op: SolveTriangular, a: Value, b: Value) -> Value:
    return linear_algebra.solve_triangular(_square(translator, op, a), b, op.lower)


@rule(Cholesky)
def _cholesky(translator: Translator, op: Cholesky, a: Value) -> Value:
    return linear_algebra.cholesky(_square(translator, op, a))


@rule(SignLogDet)
def _sign_log_det(translator: Translator, op: SignLogDet, a: Value) -> Sequence[Value]:
    return linear_algebra.sign_log_determinant(_square(translator, op, a))


@rule(QR)
def _qr(translator: Translator, op: QR, a: Value) -> Sequence[Value]:
    _require_small(translator, op, a.shape[-2], LARGEST_MATRIX_IN_A_STEP)
    return linear_algebra.qr(a, op.complete)


@rule(Sort, ArgSort)
def _sort(translator: Translator, op: Sort | ArgSort, x: Value) -> Value:
    _require_small(translator, op, x.shape[op.axis], LONGEST_SORT)
    return (sorting.sort if isinstance(op, Sort) else sorting.argsort)(x, op.axis)


@rule(SearchSorted)
def _search_sorted(translator: Translator, op: SearchSorted, ranked: Value, values: Value) -> Value:
    return sorting.search_sorted(ranked, values, op.side)
