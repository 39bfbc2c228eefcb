"""A draw's state as NumPy's `RandomState`, and the draws of `raw_random`, which pass a state along."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.graph.traversal import substitute
from labgraph.graph.types import Array
from labgraph.tensor.inputs import Value
from labgraph.theano.storage import Shared

# The 32-bit words in the state of NumPy's generator.
_WORDS = 624


class RandomState(Shared):
    """A state that a program reads, seeds and writes as a `RandomState`. Its first four words are ours."""

    is_random_state = True

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A new generator, from which `set_value` restores this state."""
        own = super().get_value().view("uint32")
        generator: Any = np.random.RandomState(own)
        generator.set_state(("MT19937", np.concatenate([own, generator.get_state()[1][4:]]), _WORDS))
        return generator

    def set_value(self, value: Value = None, borrow: bool = False, *, new_value: Value = None) -> None:
        """Go on from a generator, or from the two integers that labgraph keeps."""
        value = new_value if value is None else value
        super().set_value(_key_and_counter(value) if isinstance(value, np.random.RandomState) else value)


def _key_and_counter(generator: Any) -> Array:
    _, words, position, *_ = generator.get_state()
    return np.array(words[:4], "uint32").view("uint64") ^ np.array([_WORDS - position, 0], "uint64")


def randomstate_constructor(
    value: Any, name: str | None = None, *options: Any, **keywords: Any
) -> RandomState:
    """The shared variable for a `RandomState`."""
    return RandomState(_key_and_counter(value), name)


def passing_state(stream_class: type, name: str) -> Callable[..., tuple[Variable, ...]]:
    """A stream's method as a function of a state, which gives the next state and the draw."""

    def draw(random_state: Variable, *arguments: Any, **keywords: Any) -> tuple[Variable, ...]:
        stream = stream_class(0)
        result = getattr(stream, name)(*arguments, **keywords)
        return tuple(substitute([result.update[1], result], {result.rng: random_state}))

    return draw
