"""Linear algebra, batched over leading axes. A matrix for which an operation fails gives NaN."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Op, Variable
from labgraph.tensor import reductions, statistics
from labgraph.tensor.arithmetic import maximum
from labgraph.tensor.creation import identity_like
from labgraph.tensor.diagonals import diagonal, tril, triu
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import Axes, as_integer, lengths_of, normalize_axes
from labgraph.tensor.linalg.decompositions import QR, SVD, Eig, Eigh
from labgraph.tensor.linalg.determinants import Determinant
from labgraph.tensor.linalg.functions import expm, generalized_eigvalsh, lstsq, tensorinv, tensorsolve
from labgraph.tensor.linalg.primitives import Cholesky, SignLogDet, Solve, SolveTriangular, inverse, order_of
from labgraph.tensor.logic import switch
from labgraph.tensor.products import cross, dot, kron, matmul, outer
from labgraph.tensor.promotion import as_float, promote_to_float
from labgraph.tensor.shapes import broadcast_like, expand_dims, moveaxis, squeeze

__all__ = [
    "Cholesky",
    "SignLogDet",
    "Solve",
    "SolveTriangular",
    "cho_solve",
    "cholesky",
    "cross",
    "det",
    "eig",
    "eigh",
    "eigvalsh",
    "expm",
    "generalized_eigvalsh",
    "inv",
    "kron",
    "lstsq",
    "matmul",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "trace",
]  # fmt: skip


class SlogdetResult(NamedTuple):
    """What `slogdet` returns."""

    sign: Variable
    logabsdet: Variable


class EighResult(NamedTuple):
    """What `eig` and `eigh` return."""

    eigenvalues: Variable
    eigenvectors: Variable


def _solved(op: Op, a: Value, b: Value) -> Variable:
    a, b = promote_to_float(a, b)
    if b.ndim == 0:
        raise GraphError(
            f"the right-hand side of {op.label} must be a vector or a matrix: divide by a scalar"
        )
    return squeeze(op(a, expand_dims(b, -1)), -1) if b.ndim == 1 else op(a, b)


def solve(a: Value, b: Value) -> Variable:
    """The `x` for which `a @ x` is `b`. As in NumPy, `b` is a vector only if it has one axis."""
    return _solved(Solve(), a, b)


def solve_triangular(
    a: Value, b: Value, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False
) -> Variable:
    """`solve` that reads only one triangle of `a`, or of which `trans` takes the transpose, as in SciPy."""
    a = as_float(a)
    if trans not in (0, 1, 2, "N", "T", "C") or isinstance(trans, bool):
        raise ValueError(f"trans must be 0, 1, 'N' or 'T', not {trans!r}: give lower= by name")
    if unit_diagonal:
        a = (tril(a, -1) if lower else triu(a, 1)) + identity_like(a)
    if trans not in (0, "N"):
        a, lower = a.mT, not lower
    return _solved(SolveTriangular(bool(lower)), a, b)


def cholesky(a: Value, lower: bool = True, *, upper: bool = False) -> Variable:
    """The triangular factor of a positive definite matrix. Only that triangle of `a` is read."""
    a = as_float(a)
    return Cholesky()(a) if lower and not upper else Cholesky()(a.mT).mT


def cho_solve(factor_and_lower: tuple[Value, bool], b: Value) -> Variable:
    """`solve`, given a Cholesky factor and whether it is the lower one."""
    factor, lower = factor_and_lower
    factor, b = promote_to_float(factor, b)
    if b.ndim == 1:
        return squeeze(cho_solve((factor, lower), expand_dims(b, -1)), -1)
    factor = factor if lower else factor.mT
    return solve_triangular(factor.mT, solve_triangular(factor, b, lower=True))


def inv(a: Value) -> Variable:
    """The inverse."""
    return inverse(as_float(a))


def slogdet(a: Value) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its size."""
    return SlogdetResult(*Node(SignLogDet(), [as_float(a)]).outputs)


def det(a: Value) -> Variable:
    """The determinant."""
    return Determinant()(as_float(a))


def eig(a: Value) -> EighResult:
    """The eigenvalues and the eigenvectors (columns) of a square matrix. A number that is complex is NaN."""
    return EighResult(*Node(Eig(), [as_float(a)]).outputs)


def eigh(a: Value, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues and the eigenvectors (columns) of a symmetric matrix, from one triangle."""
    if UPLO not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}")
    a = as_float(a)
    return EighResult(*Node(Eigh(), [a if UPLO == "L" else a.mT]).outputs)


def eigvalsh(a: Value, UPLO: str = "L") -> Variable:
    """The ascending eigenvalues of a symmetric matrix."""
    return eigh(a, UPLO).eigenvalues


def svd(a: Value, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`u, s, vh` with `a = (u * s) @ vh`, or without `compute_uv`, only the singular values."""
    results = Node(SVD(bool(full_matrices and compute_uv)), [as_float(a)]).outputs
    return results if compute_uv else results[1]


def svdvals(a: Value) -> Variable:
    """The singular values, largest first."""
    return svd(a, compute_uv=False)


def qr(a: Value, mode: str = "reduced") -> Any:
    """`q, r` with `a = q @ r`. `mode` is "reduced", "complete", or "r" for `r` alone."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    results = Node(QR(mode == "complete"), [as_float(a)]).outputs
    return results[1] if mode == "r" else results


def _significant(a: Variable, s: Variable, rtol: Value) -> Variable:
    if rtol is None:
        rtol = maximum(*lengths_of(a, (-2, -1))) * float(np.finfo(a.dtype).eps)
    return ~(s <= rtol * s[..., :1])


def pinv(a: Value, rtol: Value = None) -> Variable:
    """The pseudo-inverse, without the singular values below `rtol` times the largest."""
    a = as_float(a)
    u, s, vh = svd(a, full_matrices=False)
    kept = _significant(a, s, rtol)
    return (vh.mT * switch(kept, 1 / switch(kept, s, 1), 0)[..., None, :]) @ u.mT


def matrix_rank(a: Value, rtol: Value = None) -> Variable:
    """The number of singular values above `rtol` times the largest."""
    a = as_float(a)
    return reductions.sum(_significant(a, svdvals(a), rtol), -1)


def matrix_power(a: Value, n: int) -> Variable:
    """A square matrix multiplied by itself `n` times, or its inverse for negative `n`."""
    a, n = as_variable(a), as_integer(n, "the power of a matrix")
    order_of(a, "matrix_power")
    if n < 0:
        a, n = inv(a), -n
    if n < 2:
        return +a if n else broadcast_like(identity_like(a), a)
    result = a
    for bit in bin(n)[3:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result


def multi_dot(operands: Sequence[Value]) -> Variable:
    """The product of several matrices, from left to right."""
    return reduce(dot, operands)


def trace(a: Value, offset: Value = 0) -> Variable:
    """The sum along a diagonal of the last two axes."""
    return reductions.sum(diagonal(a, offset, -2, -1), -1)


def norm(x: Value, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Variable:
    """NumPy's vector norms over one axis, and its matrix norms over two."""
    x = as_float(x)
    axes = normalize_axes(axis, x)
    if ord is None or len(axes) == 1 or (len(axes) == 2 and ord == "fro"):
        return statistics.norm(x, ord, axes, keepdims)
    if len(axes) != 2 or ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"NumPy has no norm {ord!r} over {len(axes)} axes of {describe(x)}: use x.norm()")
    matrices = moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        lines = svdvals(matrices)
    else:
        lines = reductions.sum(abs(matrices), -2 if ord in (1, -1) else -1)
    result = (reductions.sum if ord == "nuc" else reductions.max if ord > 0 else reductions.min)(lines, -1)
    return expand_dims(result, axes) if keepdims else result
