"""Theano's base classes. Programs construct and subclass them, and test labgraph's objects against them."""

from __future__ import annotations

import pickle
from typing import Any, Self

import numpy as np

from labgraph.graph import nodes
from labgraph.graph.types import Array, TensorType, boxed
from labgraph.theano.absent import DisconnectedType, NullType

OBJECT = "object"
_THEANO_ATTRIBUTES = ("type", "owner", "index", "name", "auto_name", "container")


class StandIn(type):
    """Makes a class whose instances also include whatever its own `includes` accepts."""

    def __instancecheck__(cls, instance: Any) -> bool:
        includes = vars(cls).get("includes")
        return super().__instancecheck__(instance) or (includes is not None and includes(instance))


class Type(TensorType, metaclass=StandIn):
    """The type of variables that hold Python objects. To labgraph, each is a scalar of dtype `object`."""

    includes = staticmethod(lambda item: isinstance(item, TensorType | DisconnectedType | NullType))

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        return super().__new__(cls, OBJECT, ())

    def filter(self, data: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        """The value that a variable of this type holds for some data. A subclass may check or convert it."""
        return data

    def _replace(self, **changes: Any) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return type(self).__name__


class Generic(Type):
    """The type that holds any object."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))


generic = Generic()


def unboxed(value: Array) -> Any:
    """The object in a variable's value, or the array itself if it is one of numbers."""
    return value[()] if value.dtype == OBJECT else value


def restore(variable: nodes.Variable, state: dict[str, Any]) -> None:
    """Finish loading a leaf from a pickle, which Theano itself may have written."""
    if "origin" not in vars(variable):
        if state["owner"] is not None:
            raise pickle.UnpicklingError(
                "of Theano's own pickles, labgraph reads only inputs and shared variables"
            )
        declared = vars(state["type"])
        type = TensorType(declared.get("dtype", "float32"), ()).clone(broadcastable=declared["broadcastable"])
        nodes.Variable.__init__(variable, type, state["name"])
        if "container" in state:
            vars(variable)["value"] = np.array(vars(state["container"])["storage"][0], type.dtype, order="C")
        state = {key: state[key] for key in state.keys() - _THEANO_ATTRIBUTES}
    vars(variable).update(state)


class Variable(nodes.Variable, metaclass=StandIn):
    """A variable, with Theano's order of arguments."""

    includes = staticmethod(lambda item: isinstance(item, nodes.Variable))

    def __init__(
        self, type: TensorType, owner: nodes.Node | None = None, index: int | None = None, name: Any = None
    ) -> None:
        super().__init__(type, name, owner, index or 0)

    __setstate__ = restore


class Constant(nodes.Constant, metaclass=StandIn):
    """A constant of a given type."""

    includes = staticmethod(lambda item: isinstance(item, nodes.Constant))

    def __init__(self, type: TensorType, data: Any, name: str | None = None) -> None:
        if type.dtype == OBJECT:
            nodes.Variable.__init__(self, type, name)
            self.value = boxed(type.filter(data))
        else:
            super().__init__(np.array(type.filter(data), order="C"), name)
        self.value.setflags(write=False)

    @property
    def data(self) -> Any:
        """The array, or the object."""
        return unboxed(self.value)
