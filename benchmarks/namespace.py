"""The vocabulary in which every model is written, and the optimiser that trains them all."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workload import Tensor

LEARNING_RATE, DECAY, EPSILON = 1e-3, 0.9, 1e-6


class History(NamedTuple):
    """One result of a scan. Both are thunks, so that no engine pays for what the model does not read."""

    every: Callable[[], Tensor]
    last: Callable[[], Tensor]


class Namespace(ABC):
    """An engine's operations under NumPy's names: the first of `libraries` that has a name supplies it."""

    libraries: tuple[Any, ...]

    def __init__(self, dtype: str):
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        for library in self.libraries:
            if hasattr(library, name):
                # Kept, so that an eager engine does not pay for the search at every step.
                setattr(self, name, getattr(library, name))
                return getattr(library, name)
        raise AttributeError(name)

    @abstractmethod
    def scan(
        self,
        step: Callable[..., Sequence[Tensor]],
        sequences: Sequence[Tensor],
        initial: Sequence[Tensor | None],
        reverse: bool = False,
        n_steps: Tensor = None,
    ) -> list[History]:
        """Run `step(*elements, *states)`. A `None` in `initial` marks a result that is no state."""

    @abstractmethod
    def conv2d(self, images: Tensor, kernels: Tensor) -> Tensor:
        """NCHW by OIHW, not flipped, with the padding that keeps the size."""

    @abstractmethod
    def max_pool(self, images: Tensor) -> Tensor:
        """The maximum of each 2 by 2 block."""

    def upsample(self, images: Tensor) -> Tensor:
        """Each pixel as a 2 by 2 block."""
        return self.repeat(self.repeat(images, 2, axis=2), 2, axis=3)

    def zeros(self, *shape: Tensor) -> Tensor:
        """Zeros in the model's dtype."""
        return self.libraries[0].zeros(shape, dtype=self.dtype)

    def constant(self, array: np.ndarray) -> Tensor:
        """A fixed array in the model's dtype."""
        return array.astype(self.dtype)

    def lstm(self, x: Tensor, W: Tensor, U: Tensor, b: Tensor, units: int) -> Tensor:
        """An LSTM layer's output at every step. An engine with a fused layer overrides this."""

        def step(x_t: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
            return self.lstm_cell(x_t @ W + h @ U + b, c, units)

        return self.scan(step, [x], [self.zeros(x.shape[1], units), self.zeros(x.shape[1], units)])[0].every()

    def lstm_cell(self, gates: Tensor, c: Tensor, units: int) -> tuple[Tensor, Tensor]:
        """The next output and cell, from the input, forget, candidate and output gates side by side."""
        i, f, g, o = self.columns(gates, 4, units)
        c = self.sigmoid(f) * c + self.sigmoid(i) * self.tanh(g)
        return self.sigmoid(o) * self.tanh(c), c

    def gru_cell(self, from_input: Tensor, from_state: Tensor, h: Tensor, units: int) -> Tensor:
        """The next state, from two sets of reset, update and candidate gates side by side."""
        input_reset, input_update, input_candidate = self.columns(from_input, 3, units)
        state_reset, state_update, state_candidate = self.columns(from_state, 3, units)
        reset, update = self.sigmoid(input_reset + state_reset), self.sigmoid(input_update + state_update)
        return update * h + (1 - update) * self.tanh(input_candidate + reset * state_candidate)

    def columns(self, matrix: Tensor, count: int, width: int) -> Sequence[Tensor]:
        """A matrix cut into `count` blocks of columns."""
        return [matrix[:, block * width : (block + 1) * width] for block in range(count)]

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over rows, for integer labels."""
        return -self.log_softmax(logits, axis=-1)[self.arange(labels.shape[0]), labels].mean()

    def rmsprop(self, parameter: Tensor, mean_square: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """The next parameter and mean square."""
        mean_square = DECAY * mean_square + (1 - DECAY) * gradient**2
        return parameter - LEARNING_RATE * gradient / (self.sqrt(mean_square) + EPSILON), mean_square
