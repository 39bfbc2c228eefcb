"""The matrix exponential, and solvers that are composed from the basic ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor import linalg
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.inputs import Value
from labgraph.tensor.joins import concatenate
from labgraph.tensor.lengths import length_of, lengths_of, product
from labgraph.tensor.linalg.primitives import order_of
from labgraph.tensor.logic import switch
from labgraph.tensor.promotion import SingleResult, as_float, promote_to_float
from labgraph.tensor.shapes import moveaxis


@dataclass(frozen=True)
class MatrixExponential(SingleResult):
    """The exponential of each square matrix."""

    label = "expm"
    library: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> TensorType:
        order_of(inputs[0], self.label)
        return inputs[0].type

    def perform(self, *values: Array) -> Array:
        import scipy.linalg

        finite = np.isfinite(values[0]).all((-2, -1), keepdims=True)
        return np.where(finite, scipy.linalg.expm(np.where(finite, values[0], 0)), np.nan)

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        # The Fréchet derivative is a corner of the exponential of a block matrix.
        a, order = node.inputs[0].mT, length_of(g, -1)
        block = concatenate([concatenate([a, g], -1), concatenate([zeros_like(a), a], -1)], -2)
        return self(block)[..., :order, order:]


def expm(a: Value) -> Variable:
    """The matrix exponential."""
    return MatrixExponential()(as_float(a))


def lstsq(a: Value, b: Value, rcond: Value = None) -> tuple[Variable, Variable, Variable, Variable]:
    """The shortest least-squares solution of `a @ x = b`, its squared residuals, a's rank and spectrum."""
    a, b = promote_to_float(a, b)
    if rcond is not None:  # As in LAPACK, one that is out of range stands for the machine's precision.
        rcond = as_float(rcond)
        rcond = switch((rcond > 0) & (rcond < 1), rcond, float(np.finfo(a.dtype).eps))
    solution = linalg.pinv(a, rcond) @ b
    residuals = ((b - a @ solution) ** 2).sum(0 if b.ndim == 1 else -2)
    return solution, residuals, linalg.matrix_rank(a, rcond), linalg.svdvals(a)


def tensorinv(a: Value, ind: int = 2) -> Variable:
    """The inverse of a tensor, seen as a matrix whose rows are its first `ind` axes."""
    a = as_float(a)
    lengths = lengths_of(a)
    matrix = a.reshape(product(lengths[:ind]), product(lengths[ind:]))
    return linalg.inv(matrix).reshape([*lengths[ind:], *lengths[:ind]])


def tensorsolve(a: Value, b: Value, axes: Sequence[int] | None = None) -> Variable:
    """The `x` for which `tensordot(a, x, x.ndim)` is `b`, once `axes` of `a` are moved to the end."""
    a, b = promote_to_float(a, b)
    if axes is not None:
        a = moveaxis(a, axes, range(-len(axes), 0))
    lengths = lengths_of(a)[b.ndim :]
    return linalg.solve(a.reshape(b.size, product(lengths)), b.flatten()).reshape(lengths)


def generalized_eigvalsh(a: Value, b: Value, lower: bool = True) -> Variable:
    """The ascending solutions of `a @ v = w * b @ v`, from one triangle of each. `b` is positive definite."""
    a, b = (x if lower else x.mT for x in promote_to_float(a, b))
    a, b = (linalg.tril(x) + linalg.tril(x, -1).mT for x in (a, b))
    root = linalg.cholesky(b)
    half = linalg.solve_triangular(root, a, lower=True)
    return linalg.eigvalsh(linalg.solve_triangular(root, half.mT, lower=True))
