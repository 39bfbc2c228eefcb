"""`theano.shared`, and the copies of a shared variable that keep one value between them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.graph.origin import PACKAGE_FOLDER
from labgraph.tensor import shared as core
from labgraph.tensor.inputs import Value


class Shared(core.Shared):
    """A shared variable that was made by `theano.shared`."""

    @property
    def name(self) -> str | None:
        """The declared name. Only labgraph's messages see the Python name: libraries name what has none."""
        is_ours = sys._getframe(1).f_code.co_filename.startswith(PACKAGE_FOLDER)
        return super().name if is_ours else self.declared_name

    @name.setter
    def name(self, name: str | None) -> None:
        self.declared_name = name

    def __str__(self) -> str:
        # Programs use this as a key, and to name what they derive.
        return self.declared_name or repr(self)

    def zero(self, borrow: bool = False) -> None:
        """Set every element to zero."""
        self.set_value(np.zeros(self.value.shape, self.type.dtype))

    def clone(self) -> Alias:
        """Another variable for the same value."""
        return Alias(self)


class Alias(Shared):
    """Reads and writes the value of another shared variable, but has a `default_update` of its own.

    Lasagne's batch normalisation keeps its running averages through one.
    """

    def __init__(self, original: core.Shared) -> None:
        Variable.__init__(self, original.type, original.declared_name)
        self.original, self.is_random_state = original, original.is_random_state

    @property
    def value(self) -> Any:
        """The original's value."""
        return self.original.value

    @value.setter
    def value(self, value: Any) -> None:
        self.original.value = value


class _RandomStateClass(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, core.Shared) and instance.is_random_state


class RandomStateSharedVariable(metaclass=_RandomStateClass):
    """The state of every draw is an instance of this class."""


def shared(
    value: Value,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Sequence[bool] | None = None,
    target: str | None = None,
) -> Shared:
    """A shared variable. It always holds a copy, whatever `borrow` says."""
    if isinstance(value, Variable):
        raise TypeError("a shared variable holds numbers, not a symbolic variable: pass value.eval()")
    # As with the complex types, one of float16 may be made and read, but a function refuses it.
    is_half = getattr(value, "dtype", None) == "float16"
    variable: Any = Shared(np.array(value, order="C"), name) if is_half else core.shared(value, name)
    variable.__class__ = Shared
    if broadcastable is not None:
        variable.type = variable.type.clone(broadcastable=broadcastable)
        variable.set_value(variable.get_value())
    return variable
