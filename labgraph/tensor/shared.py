"""Shared variables: leaves that keep a value between calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.graph.settings import config
from labgraph.graph.traversal import leaves
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.commit import assign
from labgraph.tensor.inputs import Value, describe, dtype_name, is_python_data, to_array


class Container(NamedTuple):
    """Theano's three ways to a shared variable's array."""

    storage: tuple[Array]
    data: Array
    value: Array


class Shared(Variable):
    """A variable with a value, which functions read and update.

    `value` is a C-contiguous array that is replaced but never written to, or a device array with `get()`.
    """

    default_update: Variable | None = None
    is_random_state: bool = False
    # Gives a weight that is still empty its first value, from the shapes of a graph's inputs.
    deferred: Callable[[Mapping[Variable, Any]], None] | None = None

    def __init__(self, value: Array, name: str | None = None) -> None:
        super().__init__(TensorType(value.dtype.name, (None,) * value.ndim), name)
        self.value: Any = value

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Array:
        """A NumPy copy of the value. Theano's two flags are accepted, and change nothing."""
        value = self.value
        return value.copy() if isinstance(value, np.ndarray) else value.get()

    @property
    def container(self) -> Container:
        """The value where Theano kept it, for programs that look at it there. It cannot be written."""
        value = self.value if isinstance(self.value, np.ndarray) else self.get_value()
        return Container((value,), value, value)

    def set_value(self, value: Value, borrow: bool = False) -> None:
        """Replace the value with a copy of another of the same rank. The dtype stays."""
        array = to_array(value)
        if any(length not in (None, new) for length, new in zip(self.type.shape, array.shape, strict=False)):
            raise TypeError(f"{describe(self)} cannot take a value of shape {array.shape}")
        if array.ndim != self.ndim:
            raise TypeError(
                f"{describe(self)} has {self.ndim} axes, but its new value has shape {array.shape}"
            )
        assign([self], [_converted(array, self.type.dtype, f"the new value of {describe(self)}")])


# Called with each variable that `shared` makes. `%%labgraph --keep` gives it its forerunner's value.
creation_hooks: list[Callable[[Shared], None]] = []


def _converted(array: Array, dtype: str, subject: str) -> Array:
    """The array in another dtype, where that at most rounds it."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    lost = np.isinf(result) & np.isfinite(array) if result.dtype.kind == "f" else result != array
    if lost.any():
        raise ValueError(f"{subject} holds {array[lost][0]}, which {dtype} cannot hold")
    return result


def shared(value: Value, name: str | None = None, dtype: Any = None, *, borrow: bool = False) -> Shared:
    """A variable holding a copy of `value`. NumPy values keep their dtype; Python floats are `floatX`."""
    array = to_array(value)
    if dtype is None and array.dtype == "float64" and is_python_data(value) and type(value) is not np.float64:
        dtype = config.floatX
    if dtype is not None:
        array = _converted(array, dtype_name(dtype), f"the value of {name or 'this shared variable'}")
    variable = Shared(array, name)
    for hook in creation_hooks:
        hook(variable)
    return variable


def parameters(cost: Variable | Sequence[Variable]) -> list[Shared]:
    """The float shared variables that a cost depends on, in order of first use."""
    costs = [cost] if isinstance(cost, Variable) else list(cost)
    return [leaf for leaf in leaves(costs) if isinstance(leaf, Shared) and leaf.type.is_float]
