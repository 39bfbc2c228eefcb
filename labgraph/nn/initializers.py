"""First values of weights. An initialiser takes a shape and a NumPy generator, and gives an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from labgraph.graph.limits import check_memory
from labgraph.graph.performing import interruptibly
from labgraph.graph.types import Array
from labgraph.nn.choices import chosen

Shape = tuple[int, ...]
Initializer = Callable[[Shape, np.random.Generator], Array]

# The standard deviation of a standard normal that is cut off at two.
TRUNCATED_DEVIATION = 0.8796256610342398
# For each element: the draw and its copy in float64, and the weight.
BYTES_WHILE_DRAWN = 24


def fans(shape: Shape) -> tuple[int, int]:
    """How many inputs and outputs a unit has. Matrices are (in, out), and kernels (out, in, ...)."""
    if len(shape) > 2:
        return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])
    return (shape[0], shape[-1]) if shape else (1, 1)


def orthogonal(shape: Shape, generator: np.random.Generator) -> Array:
    """A matrix whose rows or columns, whichever are fewer, are orthonormal."""
    rows, columns = shape[0], math.prod(shape[1:])
    draws = generator.standard_normal((max(rows, columns), min(rows, columns)))
    q, r = interruptibly(lambda: np.linalg.qr(draws))
    q *= np.sign(np.diagonal(r))
    return (q.T if rows < columns else q).reshape(shape)


def _scaled(variance: Callable[[int, int], float], uniform: bool) -> Initializer:
    def initializer(shape: Shape, generator: np.random.Generator) -> Array:
        deviation = math.sqrt(variance(*fans(shape)))
        if uniform:
            return generator.uniform(-math.sqrt(3), math.sqrt(3), shape) * deviation
        values = generator.standard_normal(shape)
        while (outside := np.abs(values) > 2).any():
            values[outside] = generator.standard_normal(outside.sum())
        return values * (deviation / TRUNCATED_DEVIATION)

    return initializer


_VARIANCES: dict[str, Callable[[int, int], float]] = {
    "glorot": lambda inputs, outputs: 2 / (inputs + outputs),
    "he": lambda inputs, _: 2 / inputs,
    "lecun": lambda inputs, _: 1 / inputs,
}
INITIALIZERS: dict[str, Initializer] = {
    "zeros": lambda shape, _: np.zeros(shape),
    "ones": lambda shape, _: np.ones(shape),
    "identity": lambda shape, _: np.eye(shape[0], shape[1]),
    "uniform": lambda shape, generator: generator.uniform(-0.05, 0.05, shape),
    "normal": lambda shape, generator: generator.normal(0, 0.05, shape),
    "orthogonal": orthogonal,
    **{f"{name}_uniform": _scaled(variance, True) for name, variance in _VARIANCES.items()},
    **{f"{name}_normal": _scaled(variance, False) for name, variance in _VARIANCES.items()},
}


def initial_value(initializer: Any, shape: Shape, seed: np.random.SeedSequence, subject: str) -> Array:
    """What a name or a function gives for this shape. A number fills it, and an array stands for itself."""
    try:
        check_memory(BYTES_WHILE_DRAWN * math.prod(shape))
    except MemoryError:
        raise MemoryError(f"there is too little memory for {subject}, whose shape is {shape}") from None
    if isinstance(initializer, str) or callable(initializer):
        initializer = chosen(initializer, INITIALIZERS, f"the initializer of {subject}")
        initializer = initializer(shape, np.random.default_rng(seed))
    if np.shape(initializer) not in ((), shape):
        raise ValueError(f"{subject} has shape {shape}, but its initializer gives {np.shape(initializer)}")
    return np.broadcast_to(initializer, shape)
