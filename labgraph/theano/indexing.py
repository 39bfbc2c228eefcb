"""`theano.tensor.subtensor`, and the symbolic slices of `type_other`."""

from __future__ import annotations

from typing import Any

import numpy as np

import labgraph.tensor as T
from labgraph.graph.nodes import Node, Variable
from labgraph.tensor.inputs import Value, describe
from labgraph.theano.bases import Generic
from labgraph.theano.protocol import Apply, Op

_FAR = 2**62


def set_subtensor(
    x: Variable, y: Value, inplace: bool = False, tolerate_inplace_aliasing: bool = False
) -> Variable:
    """Given `source[index]`, a copy of the source with `y` there."""
    return inc_subtensor(x, y, set_instead_of_inc=True)


def inc_subtensor(
    x: Variable,
    y: Value,
    inplace: bool = False,
    set_instead_of_inc: bool = False,
    tolerate_inplace_aliasing: bool = False,
) -> Variable:
    """Given `source[index]`, a copy of the source with `y` added there."""
    if isinstance(y, Variable) and y.ndim > T.ndim(x):
        raise TypeError(f"cannot write {describe(y)} to a part that has {x.ndim} axes")
    return (T.set_subtensor if set_instead_of_inc else T.inc_subtensor)(x, y)


def advanced_subtensor(x: Value, *key: Any) -> Variable:
    """`x[key]`."""
    return T.getitem(x, key)


def advanced_inc_subtensor(x: Value, y: Value, *key: Any) -> Variable:
    """`x` with `y` added at `key`."""
    return T.inc_subtensor(T.getitem(x, key), y)


def advanced_set_subtensor(x: Value, y: Value, *key: Any) -> Variable:
    """`x` with `y` at `key`."""
    return T.set_subtensor(T.getitem(x, key), y)


def get_canonical_form_slice(theslice: Any, length: Value) -> tuple[Any, Any]:
    """An ascending slice within the length, and 1 or -1, the direction in which to read what it selects."""
    if not isinstance(theslice, slice):
        return T.arange(length)[theslice], 1
    places, step = T.arange(length)[theslice], T.as_variable(1 if theslice.step is None else theslice.step)
    first = T.minimum(places[:1].sum(), places[-1:].sum())
    return slice(first, first + places.size * abs(step), abs(step)), T.sign(step)


def make_slice(slc: Any, stop: Value = None, step: Value = None) -> slice:
    """A slice with these bounds, which may be symbolic. Indexing takes it as it is."""
    return slc if isinstance(slc, slice) else slice(slc, stop, step)


class _Bounds(Op):
    """The start, stop and step of a Python slice, with a number beyond either end for each None."""

    __props__ = ()

    def make_node(self, *inputs: Variable) -> Any:
        return Apply(self, inputs, [T.scalar(dtype="int64") for _ in range(3)])

    def perform(self, node: Node, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        part = inputs[0]
        far = _FAR if part.step is None or part.step > 0 else -_FAR
        bounds = part.start, part.stop, part.step
        for cell, given, default in zip(output_storage, bounds, (-far, far, 1), strict=True):
            cell[0] = np.int64(default if given is None else given)


class SliceType(Generic):
    """The type of an input that takes a Python slice."""

    def __call__(self, name: str | None = None) -> Any:
        variable = super().__call__(name)
        variable.as_index = slice(*_Bounds()(variable))
        return variable

    def filter(self, data: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        if not isinstance(data, slice):
            raise TypeError(f"expected a slice, not {data!r}")
        return data


slicetype = SliceType()
