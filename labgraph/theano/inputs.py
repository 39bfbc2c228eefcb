"""`In` and `Out`, and how an input of a function takes its argument."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labgraph.control.sequences import as_list
from labgraph.graph.nodes import Variable
from labgraph.graph.types import boxed
from labgraph.runtime.arguments import ArgumentError, Signature
from labgraph.tensor.shared import Shared
from labgraph.theano.bases import OBJECT
from labgraph.theano.storage import Container, SharedVariable


@dataclass(eq=False)
class In:
    """An input with a name or a default `value`. With `update`, each call gives the default a new value."""

    variable: Variable
    name: str | None = None
    value: Any = None
    update: Variable | None = None
    mutable: bool | None = None
    strict: bool = False
    allow_downcast: bool | None = None
    autoname: bool = True
    implicit: bool | None = None
    borrow: bool | None = None
    shared: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.variable, Variable):
            raise TypeError(
                f"inputs must be variables, such as T.matrix(), not {type(self.variable).__name__}"
            )
        if not isinstance(self.name, str | None):
            raise TypeError(f"an input's name is text, not {self.name!r}")
        if self.name is None and self.autoname:
            self.name = self.variable.declared_name
        if getattr(self.update, "ndim", self.variable.ndim) != self.variable.ndim:
            raise TypeError(f"{self.variable!r} cannot have the update {self.update!r}: their ranks differ")


def Param(variable: Variable, default: Any = None, name: str | None = None, **options: Any) -> In:
    """The older spelling of `In`."""
    return In(variable, name, default, **options)


@dataclass(eq=False)
class Out:
    """An output. Results are always fresh arrays, so `borrow` changes nothing."""

    variable: Variable
    borrow: bool = False


def listed_outputs(outputs: Any) -> list[Any]:
    """A function's outputs as a list, whether they were given as one, several, a dict or none."""
    return list(outputs.values()) if isinstance(outputs, Mapping) else as_list(outputs)


@dataclass(eq=False)
class Slot:
    """An input of one function. `store` holds its default, for which a graph that `updates` it reads that."""

    variable: Variable
    declared_name: str | None
    store: SharedVariable | Any
    has_default: bool
    updates: bool
    strict: bool
    allow_downcast: bool | None

    @classmethod
    def of(cls, entry: In, allow_downcast: bool | None) -> Slot:
        """The slot for an input, given the function's `allow_input_downcast`."""
        variable, value = entry.variable, entry.value
        if isinstance(variable, Shared):
            raise TypeError(
                f"Cannot use a shared variable ({variable}) as explicit input: replace it through givens="
            )
        store = value.variable if isinstance(value, Container) else value
        if not isinstance(store, Shared):
            store = None if value is None and entry.update is None else _store_for(variable, value)
        downcast = allow_downcast if entry.allow_downcast is None else entry.allow_downcast
        updates = entry.update is not None
        return cls(variable, entry.name, store, value is not None, updates, entry.strict, downcast)

    @property
    def name(self) -> str | None:
        """The keyword for this input."""
        return self.declared_name or self.variable.name

    @property
    def is_plain(self) -> bool:
        """Whether labgraph's own rules are all that an argument needs."""
        type = self.variable.type
        truncates = self.allow_downcast and not type.is_float
        return not (
            self.updates or self.strict or truncates or self.allow_downcast is False or type.dtype == OBJECT
        )

    @property
    def container(self) -> Any:
        """Where the default is kept, which another function's `In` may share."""
        if self.store is None:
            self.store = _store_for(self.variable, None)
        return self.store.container

    def copy(self) -> Slot:
        """A slot with a store of its own. A default that no call changes is not copied."""
        if self.store is None:
            return replace(self)
        return replace(self, store=_store_for(self.variable, self.store.get_value(not self.updates), True))

    def converted(self, value: Any) -> Any:
        """An argument, after Theano's options for this input."""
        type, dtype = self.variable.type, getattr(value, "dtype", None)
        if type.dtype == OBJECT:
            return boxed(type.filter(value, strict=self.strict, allow_downcast=self.allow_downcast))
        if self.strict and dtype != type.dtype:
            raise ArgumentError(f"input '{self.name}' is strict, so it needs an array of {type.dtype}")
        if self.allow_downcast is False:
            if dtype is not None and not np.can_cast(dtype, type.dtype):
                raise ArgumentError(
                    f"input '{self.name}' is {type.dtype}, and allows no downcast from {dtype}"
                )
            return Signature([self.variable], False, False).convert(0, value)
        truncates = self.allow_downcast and not type.is_float
        return np.asarray(value).astype(type.dtype, copy=False) if truncates else value


def _store_for(variable: Variable, value: Any, borrow: bool = False) -> SharedVariable:
    type = variable.type._replace(weak=False)
    if type.dtype != OBJECT and not borrow:
        value = np.array(np.zeros([n or 0 for n in type.shape]) if value is None else value, type.dtype)
    return SharedVariable(variable.name, type, value, False)
