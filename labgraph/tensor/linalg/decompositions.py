"""Eigenvalue, singular value and QR decompositions, which run as library calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.types import Array, StaticShape, TensorType
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.diagonals import diag_embed, tril, triu
from labgraph.tensor.inputs import describe
from labgraph.tensor.joins import concatenate
from labgraph.tensor.lengths import length_of
from labgraph.tensor.linalg.primitives import (
    Solve,
    SolveTriangular,
    lower_with_half_diagonal,
    or_nan,
    order_of,
    require_square,
)
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.promotion import Cotangents, typed
from labgraph.tensor.transcendental import nonzero_or_one


class _Decomposition(Op):
    library: ClassVar[bool] = True
    exact_cotangents = True

    def shapes(self, rows: int | None, columns: int | None, rank: int | None) -> list[StaticShape]:
        raise NotImplementedError

    def decompose(self, a: Array) -> Any:
        raise NotImplementedError

    def infer(self, *inputs: Variable) -> list[TensorType]:
        (a,) = inputs
        if a.ndim < 2:
            raise GraphError(f"{self.label} needs matrices, not {describe(a)}")
        *batch, rows, columns = a.type.shape
        rank = None if rows is None or columns is None else min(rows, columns)
        return [typed((*batch, *shape), a) for shape in self.shapes(rows, columns, rank)]

    def perform(self, *values: Array) -> list[Array]:
        (a,) = values
        # LAPACK may never return from a matrix that is not finite.
        bad = np.asarray(~np.isfinite(a).all((-2, -1)))
        shapes = self.shapes(a.shape[-2], a.shape[-1], min(a.shape[-2:]))
        results = or_nan(self.decompose, [np.where(bad[..., None, None], 0, a)], shapes)
        for result in results:
            result[bad] = np.nan
        return results


def _over_gaps(x: Variable, values: Variable) -> Variable:
    """`x[i, j] / (values[j] - values[i])`, and zero where those are equal."""
    gaps = values[..., None, :] - values[..., :, None]
    return switch(equal(gaps, 0), 0, x / nonzero_or_one(gaps))


@dataclass(frozen=True)
class Eig(_Decomposition):
    """The eigenvalues and the eigenvectors of a square matrix, or NaN where those are complex."""

    def infer(self, *inputs: Variable) -> list[TensorType]:
        order_of(inputs[0], self.label)
        return super().infer(*inputs)

    def shapes(self, rows: int | None, columns: int | None, rank: int | None) -> list[StaticShape]:
        return [(rows,), (rows, columns)]

    def decompose(self, a: Array) -> Any:
        require_square(a)
        return [np.where(result.imag == 0, result.real, np.nan) for result in np.linalg.eig(a)]

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        (values, vectors), (for_values, for_vectors) = node.outputs, cotangents
        if for_vectors is not None:
            # The vectors keep their unit length, so the part of a cotangent along its vector does nothing.
            for_vectors = for_vectors - vectors * (vectors * for_vectors).sum(-2, keepdims=True)
        return [Solve()(vectors.mT, _in_eigenbasis(values, vectors, for_values, for_vectors) @ vectors.mT)]


def _in_eigenbasis(
    values: Variable, vectors: Variable, for_values: Variable | None, for_vectors: Variable | None
) -> Variable:
    inner = diag_embed(zeros_like(values) if for_values is None else for_values)
    return inner if for_vectors is None else inner + _over_gaps(vectors.mT @ for_vectors, values)


@dataclass(frozen=True)
class Eigh(Eig):
    """The ascending eigenvalues and the eigenvectors of a symmetric matrix, given its lower triangle."""

    def decompose(self, a: Array) -> Any:
        require_square(a)
        return np.linalg.eigh(a)

    def perform(self, *values: Array) -> list[Array]:
        return super().perform(np.tril(values[0]))

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        values, vectors = node.outputs
        full = vectors @ _in_eigenbasis(values, vectors, *cotangents) @ vectors.mT
        return [lower_with_half_diagonal(full + full.mT)]


@dataclass(frozen=True)
class SVD(_Decomposition):
    """`u`, the descending singular values `s`, and `vh`."""

    full_matrices: bool

    def shapes(self, rows: int | None, columns: int | None, rank: int | None) -> list[StaticShape]:
        if self.full_matrices:
            return [(rows, rows), (rank,), (columns, columns)]
        return [(rows, rank), (rank,), (rank, columns)]

    def decompose(self, a: Array) -> Any:
        return np.linalg.svd(a, self.full_matrices)

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        (u, s, vh), (for_u, for_s, for_vh) = node.outputs, cotangents
        left, right = self._leading(u, s), self._leading(vh.mT, s)
        result = (left * (zeros_like(s) if for_s is None else for_s)[..., None, :]) @ right.mT
        if for_u is not None:
            result = result + self._through_vectors(u, for_u, s) @ right.mT
        if for_vh is not None:
            result = result + left @ self._through_vectors(vh.mT, for_vh.mT, s).mT
        return [result]

    def _leading(self, vectors: Variable, s: Variable) -> Variable:
        return vectors[..., : length_of(s, -1)] if self.full_matrices else vectors

    def _through_vectors(self, all_vectors: Variable, all_g: Variable, s: Variable) -> Variable:
        """One side's share of the gradient, before it is multiplied by the other side's vectors."""
        vectors, g, scale = self._leading(all_vectors, s), self._leading(all_g, s), s[..., None, :]
        projected = vectors.mT @ g
        outside = g - vectors @ projected
        if self.full_matrices:
            rest = slice(length_of(s, -1), None)
            outside = outside - all_vectors[..., rest] @ (all_g[..., rest].mT @ vectors)
        return vectors @ (_over_gaps(projected - projected.mT, s * s) * scale) + outside / scale


@dataclass(frozen=True)
class QR(_Decomposition):
    """`q` with orthonormal columns and upper triangular `r`. `q` is square if `complete`."""

    complete: bool

    def shapes(self, rows: int | None, columns: int | None, rank: int | None) -> list[StaticShape]:
        inner = rows if self.complete else rank
        return [(rows, inner), (inner, columns)]

    def decompose(self, a: Array) -> Any:
        return np.linalg.qr(a, "complete" if self.complete else "reduced")

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        if self.complete:
            raise NotImplementedError("a complete QR decomposition has no derivative: use mode='reduced'")
        (a,), (q, r) = node.inputs, node.outputs
        for_q, for_r = (
            zeros_like(y) if g is None else g for y, g in zip(node.outputs, cotangents, strict=True)
        )
        # The columns of a wide matrix beyond the first square are only projected on q.
        square, rest = slice(None, length_of(q, -1)), slice(length_of(q, -1), None)
        for_q = for_q + a[..., rest] @ for_r[..., rest].mT
        inner = r[..., square] @ triu(for_r[..., square]).mT - for_q.mT @ q
        total = for_q + q @ (tril(inner) + tril(inner, -1).mT)
        leading = SolveTriangular(lower=False)(r[..., square], total.mT).mT
        return [concatenate([leading, q @ for_r[..., rest]], -1)]
