"""Recognising the products that cuBLAS can take as they lie in memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from labgraph.compile.lengths import Length, never_negative, upper_bound
from labgraph.compile.program import Contract, Statement, View
from labgraph.compile.values import estimate
from labgraph.cuda.statements import assume_at_least, elements, never_above

SMALLEST = 1 << 15
# cuBLAS's tiles are wasted on a batch of products of no more multiplications than this.
LARGEST_TINY_MATRIX = 1 << 11
LARGEST_INT = (1 << 31) - 1


class Matrix(NamedTuple):
    """Column-major matrices, `stride` elements apart, whose columns are `leading` elements apart."""

    view: View
    transposed: bool
    leading: Length
    stride: Length


@dataclass(eq=False)
class Gemm(Statement):
    """`c (+)= a @ b` for each of `batch` matrices, where c is m by n and k is summed."""

    sizes: tuple[Length, Length, Length, Length]  # m, n, k, batch
    a: Matrix
    b: Matrix
    c: Matrix
    accumulate: bool

    @property
    def label(self) -> str:
        return "cuBLAS product"

    def reads(self) -> Iterable[View]:
        return (self.a.view, self.b.view)

    def writes(self) -> Iterable[View]:
        return (self.c.view,)


def as_gemm(contract: Contract, stepping: bool) -> Gemm | None:
    """A simplified product as one strided batched call, if its strides allow and it is large.

    One that runs only once, not `stepping`, counts as large if it could be in some call.
    """
    size = elements(contract)
    if len(contract.reduced) != 1 or (
        estimate(size) < SMALLEST if stepping else never_above(size, SMALLEST - 1)
    ):
        return None
    kept = [axis for axis in range(len(contract.domain)) if axis not in contract.reduced]
    kept.sort(key=lambda axis: (contract.output.strides[axis] != 1, -estimate(contract.domain[axis])))
    for first, second in ((contract.left, contract.right), (contract.right, contract.left)):
        m = next((axis for axis in kept if second.strides[axis] == 0), None)
        n = next((axis for axis in kept if first.strides[axis] == 0 and axis != m), None)
        others = [axis for axis in kept if axis not in (m, n)]
        batch = others[0] if others else None
        if len(others) > 1 or (m, n) == (None, None):
            continue
        (k,) = contract.reduced
        a = _matrix(contract, first, m, k, batch)
        b = _matrix(contract, second, k, n, batch)
        c = _matrix(contract, contract.output, m, n, batch)
        if a is None or b is None or c is None or c.transposed:
            continue
        rows, columns, depth, count = (_length(contract, axis) for axis in (m, n, k, batch))
        if never_above(rows * columns * depth, LARGEST_TINY_MATRIX):
            return None
        numbers = (rows, columns, depth, count, a.leading, b.leading, c.leading)
        fits = all(assume_at_least(LARGEST_INT, upper_bound(number)) for number in numbers)
        if fits and assume_at_least(size, 1):
            return Gemm((rows, columns, depth, count), a, b, c, contract.accumulate, nodes=contract.nodes)
    return None


def _length(contract: Contract, axis: int | None) -> Length:
    return 1 if axis is None else contract.domain[axis]


def _matrix(
    contract: Contract, view: View, rows: int | None, columns: int | None, batch: int | None
) -> Matrix | None:
    stride = 0 if batch is None else view.strides[batch]
    if not _at_least(stride, 0):
        return None
    for transposed, (fast, slow) in enumerate(((rows, columns), (columns, rows))):
        length = _length(contract, fast)
        leading = length if slow is None else view.strides[slow]
        if (fast is None or view.strides[fast] == 1) and _at_least(leading, length):
            return Matrix(view, bool(transposed), leading, stride)
    return None


def _at_least(first: Length, second: Length) -> bool:
    return never_negative(first - second) or assume_at_least(first, upper_bound(second))
