"""What labgraph and PyTensor have in common: Theano's `shared`, `scan`, `grad` and `function`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.namespace import History, Namespace
from benchmarks.workload import Problem, Tensor


class SymbolicNamespace(Namespace):
    """A namespace that builds a graph with `package`, whose tensor module is the first library."""

    package: Any

    @staticmethod
    def histories(stacks: Any, reverse: bool = False) -> list[History]:
        """Wrap what `scan` returned, which is in input order."""

        def history(stack: Tensor) -> History:
            return History(lambda: stack, partial(getitem, stack, 0 if reverse else -1))

        return [history(stack) for stack in (stacks if isinstance(stacks, (list, tuple)) else [stacks])]

    def constant(self, array: np.ndarray) -> Tensor:
        return self.libraries[0].constant(array.astype(self.dtype))

    def graph(self, problem: Problem) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """The inputs, whose lengths are left open, the parameters and the loss."""
        inputs = [
            self.libraries[0].tensor(name=name, dtype=array.dtype.name, shape=(None,) * array.ndim)
            for name, array in problem.data.items()
        ]
        parameters = {
            name: self.package.shared(array, name=name) for name, array in problem.parameters.items()
        }
        return inputs, list(parameters.values()), problem.loss(self, SimpleNamespace(**parameters), *inputs)

    def updates(self, loss: Tensor, parameters: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """One step of RMSprop."""
        pairs: list[tuple[Tensor, Tensor]] = []
        for parameter, gradient in zip(parameters, self.package.grad(loss, parameters), strict=True):
            mean_square = self.package.shared(np.zeros_like(parameter.get_value()))
            pairs += zip(
                (parameter, mean_square), self.rmsprop(parameter, mean_square, gradient), strict=True
            )
        return pairs

    def function(self, problem: Problem, **options: Any) -> Callable[..., Any]:
        """The compiled step, which takes the problem's data."""
        inputs, parameters, loss = self.graph(problem)
        updates = self.updates(loss, parameters) if problem.trains else []
        return self.package.function(inputs, loss, updates=updates, **options)

    def elementwise_call(
        self, expression: Callable[[Tensor], Tensor], array: np.ndarray
    ) -> Callable[[], Any]:
        """A call of the expression, from a NumPy array to a NumPy array."""
        x = self.libraries[0].vector(dtype=self.dtype)
        return partial(self.package.function([x], expression(x)), array)
