"""Theano's classes of types and variables, and its constructors, over labgraph's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from labgraph.graph import types
from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.traversal import leaves
from labgraph.graph.types import Array
from labgraph.tensor import inputs, shapes
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import normalize_axes
from labgraph.tensor.promotion import common_precision
from labgraph.tensor.shared import Shared
from labgraph.theano import bases
from labgraph.theano.bases import OBJECT, StandIn

float_dtypes = continuous_dtypes = list(types.FLOATS)
int_dtypes, uint_dtypes = list(types.SIGNED), list(types.UNSIGNED)
integer_dtypes = [*int_dtypes, *uint_dtypes]
discrete_dtypes = ["bool", *integer_dtypes]
all_dtypes = list(types.DTYPES)
complex_dtypes: list[str] = []
NoneConst = None
_DECLARED_ONLY = ("float16", "complex64", "complex128")


class NotScalarConstantError(Exception):
    """The graph does not settle a variable's value."""


class Pattern(types.TensorType):
    """A type as a program writes it. It equals any with its dtype and its axes of length 1, as in Theano.

    Variables get labgraph's own type, which also compares the other lengths.
    """

    def __call__(self, name: str | None = None) -> Any:
        return self._replace()(name)

    def _replace(self, **changes: Any) -> Any:
        return types.TensorType(*self)._replace(**changes)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, types.TensorType) and other.dtype == self.dtype
        return is_alike and getattr(other, "broadcastable", None) == self.broadcastable

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = types.TensorType.__hash__


class TensorType(metaclass=StandIn):
    """Makes labgraph's type from a dtype and the axes that have length 1. Call that for an input."""

    includes = staticmethod(lambda item: isinstance(item, types.TensorType) and item.dtype != OBJECT)

    def __new__(
        cls, dtype: Any = None, broadcastable: Sequence[bool] | None = None, *options: Any, **keywords: Any
    ) -> Any:
        if broadcastable is None:  # A pickle that Theano wrote fills in the two attributes.
            return super().__new__(cls)
        # Programs declare variables of these dtypes only to look at them. A function refuses one.
        name = str(dtype) if str(dtype) in _DECLARED_ONLY else inputs.dtype_name(dtype)
        return Pattern(name, tuple(1 if one else None for one in broadcastable))

    values_eq = staticmethod(lambda a, b: a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True))
    values_eq_approx = staticmethod(lambda *arguments, **keywords: values_eq_approx(*arguments, **keywords))


def values_eq_approx(
    a: Array,
    b: Array,
    allow_remove_inf: bool = False,
    allow_remove_nan: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
) -> bool:
    """Whether two arrays agree in shape, dtype and value, leaving aside an inf or a NaN of `a` if asked."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    absolute, relative = tolerances(a, b)
    close = np.isclose(a, b, relative if rtol is None else rtol, absolute if atol is None else atol, True)
    return bool(np.all(close | (allow_remove_inf & np.isinf(a)) | (allow_remove_nan & np.isnan(a))))


def tolerances(a: Any, b: Any) -> tuple[float, float]:
    """The absolute and the relative tolerance that suit two arrays' dtypes."""
    return 1e-5 if any(getattr(x, "dtype", None) == "float32" for x in (a, b)) else 1e-8, 1e-5


def allclose(a: Any, b: Any, rtol: float | None = None, atol: float | None = None) -> bool:
    """Whether two arrays agree, by default to `tolerances`."""
    absolute, relative = tolerances(a, b)
    return np.allclose(a, b, relative if rtol is None else rtol, absolute if atol is None else atol)


class TensorVariable(bases.Variable):
    """Every variable but a constant or a shared one is an instance of this class."""

    includes = staticmethod(
        lambda item: isinstance(item, Variable) and not isinstance(item, Constant | Shared)
    )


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
    return {name: Pattern(*type) for name, type in found.items()}


globals().update(_declared_types())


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
    if isinstance(x, Node):
        place = getattr(x.op, "default_output", None)
        if place is None and len(x.outputs) == 1:
            place = 0
        if not isinstance(place, int) or not 0 <= place < len(x.outputs):
            raise AttributeError(f"{x.op} has no default_output among its {len(x.outputs)} outputs")
        x = x.outputs[place]
    result = inputs.as_variable(x._as_TensorVariable() if hasattr(x, "_as_TensorVariable") else x)
    if result is not x and name is not None:
        result.name = name
    if ndim is None:
        return result
    extra = max(result.ndim - ndim, 0)
    if not all(result.broadcastable[:extra]):
        raise ValueError(f"{inputs.describe(result)} cannot have {ndim} axes")
    return shapes.with_rank(shapes.reorder(result, range(extra, result.ndim)), ndim)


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
    if x.known is None and not x.ndim and all(isinstance(leaf, Constant) for leaf in leaves([x])):
        return evaluate([x], {})[0]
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
    dtype, weak = common_precision([inputs.scalar(dtype=dtype) for dtype in dtypes])
    return inputs.dtype_name(None if weak else dtype)
