"""`lg.verify_grad`: a symbolic gradient against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labgraph.autodiff import grad
from labgraph.graph.types import Array
from labgraph.runtime.arrays import first_index
from labgraph.runtime.functions import function
from labgraph.tensor.inputs import as_variable, tensor

# For each dtype, the step of a central difference, and the error that it may show.
_STEPS = {"float32": 3e-4, "float64": 1e-6}
_TOLERANCES = {"float32": 1e-2, "float64": 1e-4}


class GradientError(AssertionError):
    """A symbolic gradient disagrees with finite differences."""


def differences(cost: Callable[..., Any], point: Sequence[Array], step: float | None = None) -> list[Array]:
    """The gradient of a scalar Python function of float arrays, by central differences."""
    point = [np.array(value) for value in point]
    step = step or max(_STEPS[value.dtype.name] for value in point)
    gradients = [np.empty(value.shape) for value in point]
    for value, gradient in zip(point, gradients, strict=True):
        for index in np.ndindex(value.shape):
            middle, places, costs = value[index], [], []
            for shift in (step, -step):
                value[index] = middle + shift
                places.append(float(value[index]))
                costs.append(float(cost(*point)))
            value[index] = middle
            gradient[index] = (costs[0] - costs[1]) / ((places[0] - places[1]) or np.nan)
    return gradients


def verify_grad(
    build: Callable[..., Any],
    point: Sequence[Any],
    *,
    tests: int = 2,
    rng: Any = None,
    step: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    mode: object = None,
) -> None:
    """Raise `GradientError` unless the gradient of `build(*variables)` agrees with differences at a point.

    The result is projected on a random direction, `tests` times. An element is wrong if it is beyond
    both tolerances, whose defaults suit the narrowest dtype.
    """
    values = [np.array(value) for value in point]
    if any(value.dtype.name not in _STEPS for value in values):
        raise TypeError(f"verify_grad needs floats, not {', '.join(value.dtype.name for value in values)}")
    inputs = [
        tensor(f"input {n}", v.dtype, [1 if k == 1 else None for k in v.shape]) for n, v in enumerate(values)
    ]
    output = build(*inputs)
    if isinstance(output, list | tuple):
        raise NotImplementedError("verify_grad checks one result at a time")
    output = as_variable(output)
    direction = tensor("direction", output.dtype if output.type.is_float else None, [None] * output.ndim)
    gradients = grad((output * direction).sum(), inputs, disconnected_inputs="ignore")
    # Draws must be the same in every call.
    forward = function(inputs, output, mode=mode, no_default_updates=True)
    backward = function([*inputs, direction], gradients, mode=mode, no_default_updates=True)
    tolerance = max(_TOLERANCES.get(x.dtype, 0) for x in (*inputs, output))
    step = step or max(_STEPS.get(x.dtype, 0) for x in (*inputs, output))
    rng = np.random.default_rng(0) if rng is None else rng
    for _ in range(tests):
        weights = np.asarray(rng.uniform(0.5, 1.5, forward(*values).shape), direction.dtype)
        expected = differences(lambda *x, w=weights: np.sum(forward(*x) * w, dtype="float64"), values, step)
        for number, pair in enumerate(zip(backward(*values, weights), expected, strict=True)):
            _compare(number, *pair, *(tolerance if given is None else given for given in (atol, rtol)))


def _compare(number: int, symbolic: Array, numeric: Array, atol: float, rtol: float) -> None:
    if symbolic.shape != numeric.shape:
        raise GradientError(f"the gradient of input {number} has shape {symbolic.shape}, not {numeric.shape}")
    error = abs(symbolic - numeric)
    wrong = ~((error <= atol) | (error <= rtol * (abs(symbolic) + abs(numeric))))
    if wrong.any():
        index = first_index(np.where(wrong, error, 0))
        raise GradientError(
            f"the gradient of input {number} at {list(index)} is {symbolic[index]:.6g}, "
            f"but finite differences give {numeric[index]:.6g}"
        )
