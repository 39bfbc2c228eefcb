"""`theano.tensor.nlinalg` and `slinalg`. Where a matrix does not allow an operation, the result is NaN."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.tensor import linalg
from labgraph.tensor.inputs import Value


def matrix_dot(*matrices: Value) -> Variable:
    """The product of several matrices."""
    return linalg.multi_dot(matrices) if len(matrices) > 1 else T.as_variable(matrices[0])


def norm(x: Value, ord: Any) -> Variable:
    """NumPy's norms of a vector or a matrix, with "inf" and "-inf" as text."""
    return linalg.norm(x, float(ord) if ord in ("inf", "-inf") else ord)


def cholesky(x: Value, lower: bool = True, on_error: str = "nan") -> Variable:
    """The Cholesky factor."""
    return linalg.cholesky(x, lower)


def eigvalsh(a: Value, b: Value = None, lower: bool = True) -> Variable:
    """The eigenvalues of a symmetric matrix or, with `b`, of the generalised problem."""
    return (
        linalg.eigvalsh(a, "L" if lower else "U") if b is None else linalg.generalized_eigvalsh(a, b, lower)
    )


@dataclass(frozen=True)
class Solve:
    """Solves `a @ x = b`, reading only one triangle of a matrix that is declared triangular."""

    A_structure: str = "general"
    lower: bool = False
    overwrite_A: bool = False
    overwrite_b: bool = False

    def __call__(self, a: Value, b: Value) -> Variable:
        if self.A_structure.endswith("_triangular"):
            return linalg.solve_triangular(a, b, lower=self.A_structure == "lower_triangular")
        return linalg.solve(a, b)


solve, solve_lower_triangular, solve_upper_triangular = map(
    Solve, ("general", "lower_triangular", "upper_triangular")
)
