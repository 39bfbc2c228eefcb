"""`theano.tensor.nlinalg`, `slinalg`, `blas` and `fft`."""

from __future__ import annotations

from typing import Any

from numpy.linalg import LinAlgError

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.tensor import linalg
from labgraph.tensor.inputs import Value


def matrix_dot(*matrices: Value) -> Variable:
    """The product of several matrices."""
    return linalg.multi_dot(matrices) if len(matrices) > 1 else T.as_variable(matrices[0])


def norm(x: Value, ord: Any) -> Variable:
    """NumPy's norms of a vector or a matrix, with "inf" and "-inf" as text."""
    if T.ndim(x) not in (1, 2):
        raise (NotImplementedError if T.ndim(x) else ValueError)(
            "norm takes a vector or a matrix: use x.norm()"
        )
    if T.ndim(x) == 1 and ord == "fro":
        raise ValueError("a vector has no Frobenius norm: use ord=2")
    return linalg.norm(x, float(ord) if ord in ("inf", "-inf") else ord)


def _or_error(result: Variable, message: str, *operands: Value) -> Variable:
    """Programs catch `LinAlgError` where labgraph gives NaN. NaN from an operand is left to the guards."""
    excused = [T.any(~T.isfinite(x)) for x in operands]
    return T.require(result, T.or_(~T.any(T.isnan(result)), *excused), message, LinAlgError)


def cholesky(x: Value, lower: bool = True, on_error: str = "raise") -> Variable:
    """The Cholesky factor. With `on_error="nan"`, that of an indefinite matrix is NaN."""
    factor = linalg.cholesky(x, lower)
    return factor if on_error == "nan" else _or_error(factor, "the matrix is not positive definite", x)


def matrix_inverse(x: Value) -> Variable:
    """The inverse."""
    return _or_error(linalg.inv(x), "the matrix is singular", x)


def eigvalsh(a: Value, b: Value = None, lower: bool = True) -> Variable:
    """The eigenvalues of a symmetric matrix or, with `b`, of the generalised problem."""
    return (
        linalg.eigvalsh(a, "L" if lower else "U") if b is None else linalg.generalized_eigvalsh(a, b, lower)
    )


def solve(a: Value, b: Value, A_structure: str = "general") -> Variable:
    """The `x` for which `a @ x` is `b`. Only one triangle is read of a matrix that is declared triangular."""
    if A_structure.endswith("_triangular"):
        return linalg.solve_triangular(a, b, lower=A_structure == "lower_triangular")
    return _or_error(linalg.solve(a, b), "the matrix is singular", a, b)


def alloc_diag(x: Value) -> Variable:
    """The matrix that has a vector on its diagonal."""
    if T.ndim(x) != 1:
        raise TypeError(f"alloc_diag takes a vector, not {T.ndim(x)} axes")
    return T.diag(x)


def gemm(z: Value, a: Value, x: Value, y: Value, b: Value) -> Variable:
    """`b * z + a * dot(x, y)`, for two matrices or for a matrix and a vector."""
    return T.multiply(b, z) + a * T.dot(x, y)


def ger(A: Value, alpha: Value, x: Value, y: Value) -> Variable:
    """`A + alpha * outer(x, y)`."""
    return A + alpha * T.outer(x, y)


def _scale(x: Variable, norm: str | None) -> Variable:
    """What a transform is divided by, so that it keeps the norm if asked."""
    if norm not in (None, "ortho", "no_norm"):
        raise ValueError(f"norm must be None, 'ortho' or 'no_norm', not {norm!r}")
    return T.sqrt(x.shape[1:].prod()) if norm == "ortho" else T.as_variable(1)


def rfft(inp: Value, norm: str | None = None) -> Variable:
    """The Fourier transform over all axes but the first, with its two parts on a new last axis."""
    x = T.as_variable(inp)
    return T.rfft(x, x.ndim - 1) / _scale(x, norm)


def irfft(inp: Value, norm: str | None = None, is_odd: bool = False) -> Variable:
    """The inverse of `rfft`."""
    if is_odd not in (True, False):
        raise ValueError(f"is_odd must be True or False, not {is_odd!r}")
    x = T.irfft(inp, T.ndim(inp) - 2, is_odd)
    return x * (x.shape[1:].prod() if norm == "no_norm" else _scale(x, norm))
