"""The short test that a card must pass before it is given anyone's numbers."""

from __future__ import annotations

import numpy as np

import labgraph.tensor as T
from labgraph.compile.backend import Backend
from labgraph.compile.staged import Staged
from labgraph.control import scan
from labgraph.cuda.errors import USE_THE_CPU, CudaError
from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Variable
from labgraph.graph.types import Array

STEPS, ROWS, UNITS = 9, 4, 32
# Tight enough to fail if products were rounded to TF32.
TOLERANCE = 2e-5


def _cases() -> tuple[dict[Variable, Array], dict[str, Variable]]:
    """Inputs with their values, and one result for each mechanism."""
    generator = np.random.default_rng(0)
    given = {
        "sequence": generator.normal(size=(STEPS, ROWS, UNITS)).astype("float32"),
        "weights": generator.normal(scale=UNITS**-0.5, size=(UNITS, UNITS)).astype("float32"),
        "doubles": generator.normal(size=5000),
        "indices": generator.integers(UNITS, size=40),
        "edges": np.array([1, np.nan, -np.inf, 1e-40], "float32"),
    }
    inputs = {
        T.tensor(name=name, dtype=value.dtype.name, shape=value.shape): value for name, value in given.items()
    }
    sequence, weights, doubles, indices, edges = inputs
    states, _ = scan(
        lambda row, state: T.tanh(row + state @ weights), sequences=[sequence], outputs_info=[sequence[0]]
    )
    return inputs, {
        "a whole-loop kernel": states,
        "a cuBLAS product": sequence.reshape((-1, UNITS)) @ weights.T,
        "a reduction": T.exp(doubles).mean(),
        "a scatter": T.inc_subtensor(weights[indices], weights[indices[::-1]]),
        "a maximum with NaN": edges.max(),
        "a subnormal number": edges * 2 > 0,
    }


def self_test(backend: Backend) -> None:
    """Raise `CudaError` unless the card agrees with NumPy on the CPU."""
    inputs, cases = _cases()
    outputs = list(cases.values())
    results = Staged(list(inputs), outputs, (), backend, lambda values: None)(list(inputs.values()))
    with np.errstate(all="ignore"):
        expected = evaluate(outputs, inputs)
    for name, result, wanted in zip(cases, results, expected, strict=True):
        # A result on the host means that the card reported a failed check, and NumPy stood in.
        ran = not isinstance(result, np.ndarray)
        if not ran or not np.allclose(backend.to_host(result), wanted, TOLERANCE, TOLERANCE, equal_nan=True):
            raise CudaError(
                f"the GPU failed its self-test, on {name}: update the NVIDIA driver and CuPy, {USE_THE_CPU}"
            )
