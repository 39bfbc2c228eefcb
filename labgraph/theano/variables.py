"""Theano's classes of types and variables, and its constructors, over labgraph's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from labgraph.graph import types
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.types import Array
from labgraph.tensor import inputs, shapes
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import normalize_axes
from labgraph.tensor.shared import Shared

float_dtypes = continuous_dtypes = list(types.FLOATS)
int_dtypes, uint_dtypes = list(types.SIGNED), list(types.UNSIGNED)
integer_dtypes = [*int_dtypes, *uint_dtypes]
discrete_dtypes = ["bool", *integer_dtypes]
all_dtypes = list(types.DTYPES)
complex_dtypes: list[str] = []
NoneConst = None


class NotScalarConstantError(Exception):
    """The graph does not settle a variable's value."""


class _TypeClass(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, types.TensorType)


class TensorType(metaclass=_TypeClass):
    """Makes labgraph's type from a dtype and the axes that have length 1. Call that for an input."""

    def __new__(  # type: ignore[misc]
        cls, dtype: Any, broadcastable: Sequence[bool], name: str | None = None, sparse_grad: bool = False
    ) -> types.TensorType:
        return types.TensorType(inputs.dtype_name(dtype), ()).clone(broadcastable=broadcastable)

    values_eq_approx = staticmethod(lambda a, b, rtol=1e-5, atol=1e-8: np.allclose(a, b, rtol, atol))


class _VariableClass(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        if cls is not TensorVariable:
            return super().__instancecheck__(instance)
        return isinstance(instance, Variable) and not isinstance(instance, Constant | Shared)


class TensorVariable(Variable, metaclass=_VariableClass):
    """Every variable but a constant or a shared one is an instance of this class."""

    def __init__(
        self,
        type: types.TensorType,
        owner: Node | None = None,
        index: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(type, name, owner, index or 0)


def tensor(dtype: Any, broadcastable: Sequence[bool], name: str | None = None) -> Variable:
    """An input with these axes of length 1."""
    return inputs.tensor(name, dtype, [1 if one else None for one in broadcastable])


def _declared_types() -> dict[str, types.TensorType]:
    """`fvector` and the like are types in Theano, which programs also compare with and pass around."""
    examples = {name: make() for name, make in inputs.INPUT_MAKERS.items() if not name.endswith("s")}
    found = {name: x.type for name, x in examples.items() if not x.dtype_is_default}
    # Programs list the complex types among the others. A function refuses an input of one.
    for prefix, dtype in (("c", "complex64"), ("z", "complex128")):
        found |= {prefix + name: x.type.clone(dtype) for name, x in examples.items() if x.dtype_is_default}
    return found


globals().update(_declared_types())
globals().update({dtype: types.TensorType(dtype, ()) for dtype in all_dtypes if dtype != "bool"})


def constant(x: Value, name: str | None = None, ndim: int | None = None, dtype: Any = None) -> Variable:
    """A fixed value, with leading axes of length 1 to make up `ndim`."""
    result = inputs.constant(x.value if isinstance(x, Constant) else x, name, dtype)
    if ndim is None or ndim == result.ndim:
        return result
    if ndim < result.ndim:
        raise ValueError(f"a constant of shape {result.value.shape} cannot have {ndim} axes")
    return inputs.frozen(np.array(result.value, ndmin=ndim), name, result.type.weak)


def as_tensor_variable(x: Value, name: str | None = None, ndim: int | None = None) -> Variable:
    """The value as a variable, with leading axes of length 1 added or dropped to make `ndim`."""
    result = inputs.as_variable(x.out if isinstance(x, Node) else x)
    if result is not x and name is not None:
        result.name = name
    if ndim is None:
        return result
    return shapes.with_rank(shapes.reorder(result, range(max(result.ndim - ndim, 0), result.ndim)), ndim)


def cast(x: Value, dtype: Any) -> Variable:
    """`x` in another dtype. As in Theano, it is `x` itself, with its attributes, if that has the dtype."""
    x = inputs.as_variable(x)
    return x if not x.type.weak and x.type.dtype == inputs.dtype_name(dtype) else x.astype(dtype)


def addbroadcast(x: Value, *axes: int) -> Variable:
    """`x`, declared to have length 1 on these axes, or `x` itself if it is already."""
    x = inputs.as_variable(x)
    return (
        x if all(x.broadcastable[axis] for axis in normalize_axes(axes, x)) else shapes.addbroadcast(x, *axes)
    )


def unbroadcast(x: Value, *axes: int) -> Variable:
    """`x`, no longer declared to have length 1 on these axes, or `x` itself if it was not."""
    x = inputs.as_variable(x)
    forgotten = {axis % x.ndim for axis in axes if axis < x.ndim and x.broadcastable[axis]}
    if not forgotten:
        return x
    result = x.copy()
    result.type = x.type._replace(
        shape=tuple(None if axis in forgotten else n for axis, n in enumerate(x.type.shape))
    )
    return result


def patternbroadcast(x: Value, broadcastable: Sequence[bool]) -> Variable:
    """`x`, declared to have length 1 on just these axes."""
    x = inputs.as_variable(x)
    if len(broadcastable) > x.ndim:
        raise ValueError(f"{inputs.describe(x)} has fewer axes than the pattern {tuple(broadcastable)}")
    ones = [axis for axis, one in enumerate(broadcastable) if one]
    others = [axis for axis, one in enumerate(broadcastable) if not one]
    return unbroadcast(addbroadcast(x, *ones), *others)


def get_scalar_constant_value(v: Value, *options: Any, **keywords: Any) -> Array:
    """The number that fills a variable, where constants and declared lengths settle it."""
    x = inputs.as_variable(v)
    while x.known is None and x.owner and isinstance(x.owner.op, shapes.BroadcastTo | shapes.DimShuffle):
        x = x.owner.inputs[0]
    if isinstance(x, Constant) and len(np.unique(x.value)) == 1:
        return np.asarray(x.value.flat[0])
    if x.known is None:
        raise NotScalarConstantError(v)
    return np.asarray(x.known, x.dtype)


def extract_constant(x: Value, *options: Any, **keywords: Any) -> Value:
    """The number that a scalar is known to be, or else the variable."""
    return x.known if isinstance(x, Variable) and x.known is not None else x


def get_vector_length(v: Value) -> int:
    """The declared length of a vector."""
    x = inputs.as_variable(v)
    if x.ndim != 1:
        raise TypeError(f"expected a vector, not {inputs.describe(x)}")
    if x.type.shape[0] is None:
        raise ValueError(f"the length of {inputs.describe(x)} is not known before a call")
    return x.type.shape[0]


def asarray(a: Any, dtype: Any, order: Any = None) -> Array:
    """`np.asarray`, which also takes "floatX"."""
    return np.asarray(
        a, inputs.dtype_name(dtype) if isinstance(dtype, str) and dtype == "floatX" else dtype, order
    )


def upcast(*dtypes: str) -> str:
    """The dtype in which labgraph computes with variables of these."""
    return inputs.as_variable([inputs.scalar(dtype=dtype) for dtype in dtypes]).dtype
