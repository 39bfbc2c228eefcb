"""Solving and factorising square matrices, batched over leading axes. A matrix that fails gives NaN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.types import Array, StaticShape, TensorType
from labgraph.tensor.creation import diagonal_offsets, identity_like
from labgraph.tensor.diagonals import tril, triu
from labgraph.tensor.inputs import describe
from labgraph.tensor.lengths import broadcast_operands, differ, either, length_of
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.promotion import Cotangents, SingleResult, typed
from labgraph.tensor.shapes import shape_padright, with_rank


def order_of(a: Variable, label: str) -> int | None:
    """The number of rows of square matrices, if known."""
    if a.ndim < 2 or differ(*a.type.shape[-2:]):
        raise GraphError(f"{label} needs square matrices on the last two axes, not {describe(a)}")
    return either(*a.type.shape[-2:])


def or_nan(
    function: Callable[..., Sequence[Array]], matrices: Sequence[Array], shapes: Sequence[StaticShape]
) -> list[Array]:
    """A NumPy function's results on stacks of matrices, with NaN of those shapes for each that it refuses."""
    try:
        return list(function(*matrices))
    except np.linalg.LinAlgError:
        batch = np.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    cores: Any = shapes
    results = [np.full(batch + core, np.nan, matrices[0].dtype) for core in cores]
    stacks = [np.broadcast_to(x, batch + x.shape[-2:]) for x in matrices]
    for place in np.ndindex(batch):
        try:
            values = function(*(x[place] for x in stacks))
        except np.linalg.LinAlgError:
            continue
        for result, value in zip(results, values, strict=True):
            result[place] = value
    return results


def require_square(a: Array, b: Array | None = None) -> None:
    """Refuse shapes that do not fit. NumPy would report them as it reports a singular matrix."""
    if a.shape[-2] != a.shape[-1] or (b is not None and b.shape[-2] != a.shape[-1]):
        raise ValueError(
            f"expected square matrices, not {a.shape}" + ("" if b is None else f" for {b.shape}")
        )


class _Solver(Op):
    def infer(self, *inputs: Variable) -> TensorType:
        a, b = inputs
        order = order_of(a, self.label)
        if differ(order, b.type.shape[-2]):
            raise GraphError(
                f"cannot solve with {describe(a)} for {describe(b)}: their numbers of rows differ"
            )
        batch = broadcast_operands(self.label, inputs, core=2)
        return typed((*batch, either(order, b.type.shape[-2]), b.type.shape[-1]), a, b)

    def perform(self, *values: Array) -> Array:
        require_square(*values)
        return or_nan(lambda a, b: [self.solve(a, b)], values, [values[1].shape[-2:]])[0]

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        (g,), (x,) = cotangents, node.outputs
        if g is None:
            return None, None
        for_b = self.transposed()(node.inputs[0].mT, g)
        return self.part_read(-(for_b @ x.mT)) if wanted[0] else None, for_b if wanted[1] else None

    def solve(self, a: Array, b: Array) -> Array:
        return np.linalg.solve(a, b)

    def transposed(self) -> _Solver:
        return self

    def part_read(self, a: Variable) -> Variable:
        return a


@dataclass(frozen=True)
class Solve(_Solver):
    """The matrix `x` for which `a @ x` is `b`."""


@dataclass(frozen=True)
class SolveTriangular(_Solver):
    """`Solve` that reads only one triangle of `a`."""

    lower: bool

    label = "solve_triangular"

    def solve(self, a: Array, b: Array) -> Array:
        if a.ndim == b.ndim == 2 and b.size:
            from scipy.linalg import solve_triangular

            return solve_triangular(a, b, lower=self.lower, check_finite=False)
        # SciPy takes a stack a matrix at a time. On an upper triangle, LU is back substitution.
        if self.lower:
            return np.linalg.solve(np.triu(a[..., ::-1, ::-1]), b[..., ::-1, :])[..., ::-1, :]
        return np.linalg.solve(np.triu(a), b)

    def transposed(self) -> _Solver:
        return SolveTriangular(not self.lower)

    def part_read(self, a: Variable) -> Variable:
        return tril(a) if self.lower else triu(a)


def lower_with_half_diagonal(a: Variable) -> Variable:
    """The lower triangle with its diagonal halved: adding its transpose gives a symmetric `a` back."""
    offsets = diagonal_offsets(length_of(a, -1))
    return switch(offsets < 0, a, switch(equal(offsets, 0), 0.5 * a, 0))


@dataclass(frozen=True)
class Cholesky(SingleResult):
    """The lower triangular factor of a positive definite matrix, of which only the lower triangle is read."""

    exact_cotangents = True

    def infer(self, *inputs: Variable) -> TensorType:
        (a,) = inputs
        order = order_of(a, self.label)
        return typed((*a.type.shape[:-2], order, order), a)

    def perform(self, *values: Array) -> Array:
        require_square(*values)
        (factor,) = or_nan(lambda a: [np.linalg.cholesky(a)], values, [values[0].shape[-2:]])
        return np.where(np.isnan(factor).any((-2, -1), keepdims=True), np.nan, factor)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        upper, solve = node.outputs[0].mT, SolveTriangular(lower=False)
        inner = lower_with_half_diagonal(upper @ tril(g))
        full = solve(upper, solve(upper, inner).mT)
        return lower_with_half_diagonal(full + full.mT)


@dataclass(frozen=True)
class SignLogDet(Op):
    """The sign of the determinant, and the logarithm of its size. A singular matrix gives 0 and -inf."""

    label = "slogdet"
    exact_cotangents = True

    def infer(self, *inputs: Variable) -> list[TensorType]:
        (a,) = inputs
        order_of(a, self.label)
        return [typed(a.type.shape[:-2], a)] * 2

    def perform(self, *values: Array) -> list[Array]:
        require_square(*values)
        sign, logarithm = np.linalg.slogdet(values[0])
        return [np.where(np.isnan(logarithm), np.nan, sign), logarithm]

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        g = cotangents[1]
        return [None if g is None else shape_padright(g, 2) * inverse(node.inputs[0]).mT]


def inverse(a: Variable) -> Variable:
    """The inverse of float matrices."""
    order_of(a, "inv")
    return Solve()(a, with_rank(identity_like(a), a.ndim))
