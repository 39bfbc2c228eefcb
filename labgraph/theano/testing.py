"""`theano.tests.unittest_tools`, with which Theano's manual has users test their own operations."""

from __future__ import annotations

import unittest
from collections.abc import Sequence
from typing import Any

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.theano import differences
from labgraph.theano.functions import function
from labgraph.theano.modes import get_default_mode
from labgraph.theano.variables import allclose

_DEFAULT_SEED = 666


class WrongValue(AssertionError):
    """Two arrays disagree."""


def fetch_seed(pseed: int | None = None) -> int:
    """The seed for a test."""
    return pseed or _DEFAULT_SEED


def seed_rng(pseed: int | None = None) -> int:
    """Seed NumPy's global generator."""
    np.random.seed(fetch_seed(pseed))
    return fetch_seed(pseed)


def verify_grad(op: Any, pt: Any, n_tests: int = 2, rng: Any = None, *options: Any, **keywords: Any) -> None:
    """`theano.gradient.verify_grad`, with a seeded generator by default."""
    rng = np.random.RandomState(fetch_seed()) if rng is None else rng
    differences.verify_grad(op, pt, n_tests, rng, *options, **keywords)


vars(verify_grad).update(vars(differences.verify_grad))


def assert_allclose(expected: Any, value: Any, rtol: float | None = None, atol: float | None = None) -> None:
    """Raise `WrongValue` unless two arrays agree."""
    if not allclose(expected, value, rtol, atol):
        error = np.abs(np.subtract(expected, value, dtype="float64"))
        raise WrongValue(f"shapes {np.shape(expected)} and {np.shape(value)} differ by up to {error.max()}")


class InferShapeTester(unittest.TestCase):
    """Checks that the symbolic shapes of some outputs are those of their values."""

    mode: Any = None

    def setUp(self) -> None:
        seed_rng()
        self.mode = get_default_mode() if self.mode is None else self.mode

    def _compile_and_check(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        numeric_inputs: Sequence[Any],
        cls: Any,
        *options: Any,
        **keywords: Any,
    ) -> None:
        values, shapes = (
            function(inputs, results, self.mode, on_unused_input="ignore")(*numeric_inputs)
            for results in (list(outputs), [output.shape for output in outputs])
        )
        self.assertEqual([value.shape for value in values], [tuple(shape) for shape in shapes])
