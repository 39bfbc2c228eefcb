"""The workloads on JAX: one jitted step around `lax.scan`, with its buffers donated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.namespace import History, Namespace
from benchmarks.workload import Problem, Tensor

VERSION = jax.__version__
VARIANTS = {device: [{"unroll": 1}, {"unroll": 4}] for device in ("cpu", "cuda")}

jax.config.update("jax_default_matmul_precision", "highest")  # IEEE float32, not TF32


class Jax(Namespace):
    """Traces a JAX computation."""

    libraries = (jnp, jax.nn)

    def __init__(self, dtype: str, unroll: int):
        super().__init__(dtype)
        self.unroll = unroll

    def scan(
        self,
        step: Callable[..., Sequence[Tensor]],
        sequences: Sequence[Tensor],
        initial: Sequence[Tensor | None],
        reverse: bool = False,
        n_steps: Tensor = None,
    ) -> list[History]:
        def body(states: list[Tensor], elements: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            results = list(step(*elements, *(state for state in states if state is not None)))
            return [None if old is None else new for old, new in zip(states, results, strict=True)], results

        # XLA drops the stacks that nothing reads.
        finals, stacks = jax.lax.scan(
            body, list(initial), list(sequences), n_steps, reverse=reverse, unroll=self.unroll
        )
        return [
            History(partial(stacks.__getitem__, index), partial(finals.__getitem__, index))
            for index in range(len(initial))
        ]

    def conv2d(self, images: Tensor, kernels: Tensor) -> Tensor:
        return jax.lax.conv(images, kernels, (1, 1), "SAME")

    def max_pool(self, images: Tensor) -> Tensor:
        return jax.lax.reduce_window(images, -np.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


def upload(array: np.ndarray, device: str) -> Tensor:
    """The array on the device. JAX keeps float64 only in a mode that is turned on here if it is needed."""
    if array.dtype == np.float64:
        jax.config.update("jax_enable_x64", True)
    return jax.device_put(array, jax.devices(device)[0])


def prepare(problem: Problem, arguments: list[Tensor], device: str, unroll: int) -> Callable[[], float]:
    """One step."""
    ns = Jax(problem.dtype, unroll)
    state = {
        name: (upload(array.copy(), device), upload(np.zeros_like(array), device))
        for name, array in problem.parameters.items()
    }

    def loss(parameters: dict[str, Tensor], *data: Tensor) -> Tensor:
        return problem.loss(ns, SimpleNamespace(**parameters), *data)

    @partial(jax.jit, donate_argnums=0)
    def advance(state: Any, *data: Tensor) -> tuple[Tensor, Any]:
        parameters = {name: pair[0] for name, pair in state.items()}
        if not problem.trains:
            return loss(parameters, *data), state
        value, gradients = jax.value_and_grad(loss)(parameters, *data)
        return value, {name: ns.rmsprop(*state[name], gradients[name]) for name in state}  # type: ignore[call-arg]

    def step() -> float:
        nonlocal state
        value, state = advance(state, *arguments)
        return float(value)

    return step


def elementwise_call(expression: Callable[[Tensor], Tensor], array: np.ndarray) -> Callable[[], Any]:
    """A call of the expression, from a NumPy array to a NumPy array."""
    function = jax.jit(expression)
    return lambda: np.asarray(function(array))
