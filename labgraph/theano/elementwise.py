"""The elementwise functions, such as `tanh`, as the objects that they are in Theano."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.tensor.elementwise import Elementwise
from labgraph.tensor.inputs import Value


class ElementwiseFunction:
    """Unlike a Python function, it is no method when a class holds it, and it equals its nodes' operation."""

    def __init__(self, function: Callable[..., Variable]) -> None:
        update_wrapper(self, function)
        self.function, self.name = function, function.__name__

    def __call__(self, *operands: Value) -> Variable:
        return self.function(*operands)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Elementwise):
            return other.function == self.name
        return bool(getattr(other, "function", other) is self.function)

    def __hash__(self) -> int:
        return hash(self.function)

    def __repr__(self) -> str:
        return self.name


@cache
def __getattr__(name: str) -> Any:
    """The function of that name in `labgraph.tensor` or in its `nnet`."""
    if name.startswith("_"):
        raise AttributeError(name)
    return ElementwiseFunction(vars(T).get(name) or getattr(T.nnet, name))
