"""Theano's spellings of the check of gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labgraph.graph.types import Array
from labgraph.runtime import gradient_check
from labgraph.theano.modes import core_mode


def verify_grad(
    fun: Callable[..., Any],
    pt: Sequence[Any],
    n_tests: int = 2,
    rng: Any = None,
    eps: float | None = None,
    out_type: Any = None,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: Any = None,
    cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
) -> None:
    """Raise `GradientError` unless the gradient of `fun` agrees with finite differences at `pt`."""
    gradient_check.verify_grad(
        fun, pt, tests=n_tests, rng=rng, step=eps, atol=abs_tol, rtol=rel_tol, mode=core_mode(mode)
    )


vars(verify_grad)["E_grad"] = gradient_check.GradientError


class numeric_grad:
    """`gf` holds the gradient of a Python function at a point, by finite differences."""

    def __init__(
        self, f: Callable[..., Any], pt: Any, eps: float | None = None, out_type: Any = None
    ) -> None:
        several = isinstance(pt, list | tuple)
        gradients = gradient_check.differences(f, pt if several else [pt], eps)
        self.gf: Any = gradients if several else gradients[0]

    @staticmethod
    def abs_rel_err(a: Array, b: Array) -> tuple[Array, Array]:
        """The absolute and the relative difference of each element."""
        return np.abs(a - b), np.abs(a - b) / np.maximum(np.abs(a) + np.abs(b), 1e-8)
