"""`theano.shared`: variables whose arrays a program may borrow, and the containers that hold their values."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from numbers import Number
from typing import Any

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.graph.origin import PACKAGE_FOLDER
from labgraph.graph.types import Array, TensorType, boxed
from labgraph.tensor import shared as core
from labgraph.tensor.commit import assign, writers_of
from labgraph.tensor.inputs import Value, describe
from labgraph.theano.bases import OBJECT, StandIn, generic, restore, unboxed


class Shared(core.Shared):
    """A shared variable that was made by `theano.shared`."""

    strict = False
    allow_downcast: bool | None = None

    @property
    def name(self) -> str | None:
        """The declared name. Only labgraph's messages see the Python name: libraries name what has none."""
        is_ours = sys._getframe(1).f_code.co_filename.startswith(PACKAGE_FOLDER)
        return super().name if is_ours else self.declared_name

    @name.setter
    def name(self, name: str | None) -> None:
        self.declared_name = name

    @cached_property
    def container(self) -> Container:  # type: ignore[override]
        """Where Theano kept the value."""
        return Container(self)

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value or, with `borrow`, the array itself: functions see a write to that."""
        if self.type.dtype == OBJECT:
            return unboxed(self.value)
        return writers_of([self]).exclusively(self._lend) if borrow else super().get_value()

    def _lend(self) -> Array:
        if not (isinstance(self.value, np.ndarray) and self.value.flags.writeable):
            self.value = super().get_value()
        # labgraph reuses the arrays that it owns, and trusts them not to change. It does neither with a view.
        if self.value.flags.owndata:
            self.value = self.value.view()
        value: Any = self.value
        base = value.base
        is_whole = type(base) is np.ndarray and (base.shape, base.dtype) == (value.shape, value.dtype)
        return base if is_whole and base.flags.carray else value

    def set_value(self, value: Value = None, borrow: bool = False, *, new_value: Value = None) -> None:
        """Replace the value with a copy of another or, with `borrow`, with that very array."""
        value = new_value if value is None else value
        dtype = self.type.dtype
        if dtype == OBJECT:
            assign([self], [boxed(self.type.filter(value))])
        elif self.strict and getattr(value, "dtype", "float64" if type(value) is float else None) != dtype:
            raise TypeError(f"{describe(self)} is strict, so its value must be {dtype} already")
        elif borrow and _can_hold(self.type, value):
            assign([self], [value.view()])
        else:
            converts = self.allow_downcast or isinstance(value, str)
            super().set_value(np.asarray(value).astype(dtype) if converts else value)

    def zero(self, borrow: bool = False) -> None:
        """Set every element to zero."""
        self.set_value(np.zeros(self.value.shape, self.type.dtype))

    def clone(self) -> Alias:
        """Another variable for the same value."""
        return Alias(self)

    __copy__ = clone

    def __reduce__(self) -> tuple[Any, ...]:
        # Picklers that name arrays know each by the identity of `container.storage[0]`.
        *construction, state = super().__reduce__()
        is_own = "value" in state and self.type.dtype != OBJECT
        return *construction, state | {"value": self.get_value(borrow=True)} if is_own else state


def _can_hold(type: TensorType, value: Any) -> bool:
    """Whether a variable of this type can use the array as it is."""
    if value.__class__ is not np.ndarray or (value.dtype, value.ndim) != (type.dtype, type.ndim):
        return False
    fits = all(length in (None, actual) for length, actual in zip(type.shape, value.shape, strict=True))
    return fits and bool(value.flags.carray)


class Alias(Shared):
    """Reads and writes the value of another shared variable, but has a `default_update` of its own.

    Lasagne's batch normalisation keeps its running averages through one.
    """

    def __init__(self, original: core.Shared) -> None:
        Variable.__init__(self, original.type, original.declared_name)
        self.original, self.is_random_state = original, original.is_random_state
        self.tag = original.tag.inherited()

    @property
    def value(self) -> Any:
        """The original's value."""
        return self.original.value

    @value.setter
    def value(self, value: Any) -> None:
        self.original.value = value


class Container:
    """A shared variable's own array, as `data`, `value` and `storage[0]`, each of which can be assigned."""

    def __init__(self, variable: core.Shared) -> None:
        self.variable, self.type, self.storage = variable, variable.type, _Storage()
        self.storage.container = self

    @property
    def data(self) -> Any:
        """The array itself."""
        return self.variable.get_value(borrow=True)

    @data.setter
    def data(self, value: Any) -> None:
        self.variable.set_value(value, borrow=True)

    value = data


class _Storage(list[Any]):
    container: Container

    def __getitem__(self, index: Any) -> Any:
        return [self.container.data][index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.container.data = value


class SharedVariable(Shared, metaclass=StandIn):
    """A shared variable of a given type."""

    includes = staticmethod(lambda item: isinstance(item, core.Shared))

    def __init__(
        self, name: str | None, type: TensorType, value: Any, strict: bool, allow_downcast: bool | None = None
    ) -> None:
        Variable.__init__(self, type, name)
        self.strict, self.allow_downcast = strict, allow_downcast
        self.set_value(value, borrow=True)

    __setstate__ = restore


class RandomStateSharedVariable(metaclass=StandIn):
    """The state of every draw is an instance of this class."""

    includes = staticmethod(lambda item: isinstance(item, core.Shared) and item.is_random_state)


_constructors: list[Callable[..., Shared]] = []


def shared_constructor(ctor: Callable[..., Shared], remove: bool = False) -> Callable[..., Shared]:
    """Have `shared` try this function first. It raises `TypeError` for a value that is not its kind."""
    (_constructors.remove if remove else _constructors.append)(ctor)
    return ctor


def shared(
    value: Value, name: str | None = None, strict: bool = False, allow_downcast: Any = None, **options: Any
) -> Any:
    """A shared variable, of the type `generic` if the value is not made of numbers."""
    if isinstance(value, Variable):
        raise TypeError("a shared variable holds numbers, not a symbolic variable: pass value.eval()")
    for construct in reversed(_constructors):
        try:
            return construct(value, name=name, strict=strict, allow_downcast=allow_downcast, **options)
        except TypeError:
            continue
    if hasattr(value, "tocsr"):
        return import_module("labgraph.theano.sparse").SparseTensorSharedVariable(value, name)
    if isinstance(value, np.random.RandomState):
        return import_module("labgraph.theano.random_states").randomstate_constructor(value, name)
    if not _is_numeric(value):
        return SharedVariable(name, generic, value, strict)
    return tensor_constructor(value, name, strict, allow_downcast, **options)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_numeric, value))
    return isinstance(value, Number | range) or hasattr(value, "__array__")


def tensor_constructor(
    value: Value,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Sequence[bool] | None = None,
    target: str | None = None,
) -> Shared:
    """A shared variable of numbers. With `borrow`, it holds the very array."""
    # As with the complex types, one of float16 may be made and read, but a function refuses it.
    is_half = getattr(value, "dtype", None) == "float16"
    variable: Any = Shared(np.array(value, order="C"), name) if is_half else core.shared(value, name)
    variable.__class__ = Shared
    if broadcastable is not None:
        variable.type = variable.type.clone(broadcastable=broadcastable)
        variable.set_value(variable.get_value())
    # A notebook cell with --keep may have given the variable another value.
    if borrow and _can_hold(variable.type, value) and not core.creation_hooks:
        variable.set_value(value, borrow=True)
    variable.strict, variable.allow_downcast = strict, allow_downcast
    return variable
