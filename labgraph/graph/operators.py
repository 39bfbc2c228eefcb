"""Python's operators and NumPy's methods on variables.

These conveniences point down the layers, so they import what they forward to when first used.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from numbers import Number
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

from labgraph.graph.settings import config
from labgraph.graph.types import Array, TensorType, boxed

if TYPE_CHECKING:
    from labgraph.graph.nodes import Variable


@cache
def _operation(name: str, module: str = "labgraph.tensor") -> Callable[..., Variable]:
    function: Callable[..., Variable] = getattr(import_module(module), name)
    return function


def _method(name: str) -> Callable[..., Variable]:
    def method(self: Variable, *arguments: Any, **keywords: Any) -> Variable:
        # np.sum(x), np.mean(x) and their kin call the method, with out=None.
        if keywords.pop("out", None) is not None:
            raise TypeError("variables never change, so there is no out=: use the result")
        return _operation(name)(self, *arguments, **keywords)

    method.__name__ = name
    method.__doc__ = f"`T.{name}` of this variable."
    return method


def _operator(name: str, reflection: str) -> tuple[Callable[..., Variable], Callable[..., Variable]]:
    """The two methods of a binary operator. An object that is no array may take over by its `reflection`."""

    def method(self: Variable, other: Any) -> Any:
        try:
            return _operation(name)(self, other)
        except TypeError:
            is_data = isinstance(other, Sequence | Number | dict) or hasattr(other, "__array__")
            if hasattr(other, reflection) and not is_data:
                return NotImplemented
            raise

    return method, lambda self, other: _operation(name)(other, self)


def _sequence(arguments: tuple[Any, ...]) -> Any:
    """Accept both `f(1, 2)` and `f((1, 2))`."""
    return arguments[0] if len(arguments) == 1 else arguments


class Operators:
    """The methods of a variable, which forward to `labgraph.tensor`."""

    type: TensorType
    name: str | None
    # What `bool` answers. Only `==` and `!=` between two variables set it, to a test of identity.
    truth: bool | None = None
    # What `x == 0` or `x != 0` would answer as a test of identity, which is how Theano reads them.
    identity_truth: bool | None = None

    @property
    def dtype(self) -> str:
        """The name of the element type. A weak float shows as `floatX`."""
        return config.floatX if self.type.weak else self.type.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.type.shape)

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        """Which axes are declared to have length 1."""
        return self.type.broadcastable

    @property
    def shape(self) -> Variable:
        """The lengths at run time, as a symbolic vector. `type.shape` has those that are declared."""
        return _operation("shape")(self)

    @property
    def size(self) -> Variable:
        """The number of elements at run time."""
        return _operation("size")(self)

    @property
    def T(self) -> Variable:
        """This variable with its axes reversed."""
        return _operation("transpose")(self)

    @property
    def mT(self) -> Variable:
        """This variable with its last two axes swapped."""
        return _operation("matrix_transpose")(self)

    @property
    def at(self) -> NoReturn:
        """Not supported: see `set_subtensor`."""
        raise AttributeError(
            "a variable has no .at: write T.set_subtensor(x[i], y) or T.inc_subtensor(x[i], y)"
        )

    __add__, __radd__ = _operator("add", "__radd__")
    __sub__, __rsub__ = _operator("subtract", "__rsub__")
    __mul__, __rmul__ = _operator("multiply", "__rmul__")
    __truediv__, __rtruediv__ = _operator("divide", "__rtruediv__")
    __floordiv__, __rfloordiv__ = _operator("floor_divide", "__rfloordiv__")
    __mod__, __rmod__ = _operator("remainder", "__rmod__")
    __divmod__, __rdivmod__ = _operator("divmod", "__rdivmod__")
    __pow__, __rpow__ = _operator("power", "__rpow__")
    __matmul__, __rmatmul__ = _operator("matmul", "__rmatmul__")
    __and__, __rand__ = _operator("bitwise_and", "__rand__")
    __or__, __ror__ = _operator("bitwise_or", "__ror__")
    __xor__, __rxor__ = _operator("bitwise_xor", "__rxor__")
    __lshift__, __rlshift__ = _operator("left_shift", "__rlshift__")
    __rshift__, __rrshift__ = _operator("right_shift", "__rrshift__")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __neg__, __pos__ = _method("negative"), _method("positive")
    __abs__, __invert__ = _method("absolute"), _method("invert")
    __floor__, __ceil__, __trunc__ = _method("floor"), _method("ceil"), _method("trunc")
    __round__ = round = _method("round")
    __getitem__ = _method("getitem")

    astype, clip, fill = _method("cast"), _method("clip"), _method("full_like")
    sum, prod, mean = _method("sum"), _method("prod"), _method("mean")
    var, std, norm = _method("var"), _method("std"), _method("norm")
    max, min, ptp = _method("max"), _method("min"), _method("ptp")
    any, all = _method("any"), _method("all")
    argmax, argmin = _method("argmax"), _method("argmin")
    cumsum, cumprod = _method("cumsum"), _method("cumprod")
    sort, argsort, searchsorted = _method("sort"), _method("argsort"), _method("searchsorted")
    flatten, ravel = _method("flatten"), _method("ravel")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    dot, diagonal, trace = _method("dot"), _method("diagonal"), _method("trace")
    take, repeat = _method("take"), _method("repeat")
    choose, nonzero = _method("choose"), _method("nonzero")
    zeros_like, ones_like = _method("zeros_like"), _method("ones_like")
    exp, log, sqrt, tanh = _method("exp"), _method("log"), _method("sqrt"), _method("tanh")
    exp2, expm1, log1p = _method("exp2"), _method("expm1"), _method("log1p")
    log2, log10 = _method("log2"), _method("log10")
    sin, cos, tan = _method("sin"), _method("cos"), _method("tan")
    sinh, cosh = _method("sinh"), _method("cosh")
    arcsin, arccos, arctan = _method("arcsin"), _method("arccos"), _method("arctan")
    arcsinh, arccosh, arctanh = _method("arcsinh"), _method("arccosh"), _method("arctanh")
    floor, ceil, trunc = _method("floor"), _method("ceil"), _method("trunc")
    deg2rad, rad2deg = _method("deg2rad"), _method("rad2deg")
    nonzero_values = _method("nonzero_values")
    conj = conjugate = _method("positive")
    real, imag = property(conj), property(zeros_like)
    set, inc = _method("set_subtensor"), _method("inc_subtensor")

    def copy(self, name: str | None = None) -> Variable:
        """Another variable with the same value."""
        result = _operation("positive")(self)
        result.name = name
        return result

    def transfer(self, target: str) -> Variable:
        """A copy. A function runs on one device, so Theano's transfers have nothing to do."""
        return self.copy()

    def reshape(self, *lengths: Any, shape: Any = None, ndim: int | None = None) -> Variable:
        """The same elements in another shape, given as one sequence or as separate lengths."""
        if len(lengths) == 2 and (isinstance(lengths[0], Sequence) or getattr(lengths[0], "ndim", 0) > 0):
            shape, ndim = lengths
        return _operation("reshape")(self, _sequence(lengths) if shape is None else shape, ndim)

    def transpose(self, *axes: Any) -> Variable:
        """The axes in the given order, or reversed."""
        return _operation("transpose")(self, _sequence(axes) if axes else None)

    def dimshuffle(self, *order: Any) -> Variable:
        """The axes in the given order, with a new axis of length 1 for each 'x'."""
        return _operation("dimshuffle")(self, _sequence(order))

    def compress(self, condition: Any, axis: int | None = None) -> Variable:
        """The slices along an axis for which the condition is non-zero."""
        return _operation("compress")(condition, self, axis)

    def eval(self, inputs_to_values: Mapping[Any, Any] | None = None) -> Array:
        """This variable's value, given those of its inputs (keyed by variable or by name)."""
        value: Any = _operation("evaluate_once", "labgraph.tensor.evaluation")(self, inputs_to_values or {})
        return value

    def __eq__(self, other: object) -> Variable:  # type: ignore[override]
        return _operation("compare", "labgraph.tensor.logic")(self, other, True)

    def __ne__(self, other: object) -> Variable:  # type: ignore[override]
        return _operation("compare", "labgraph.tensor.logic")(self, other, False)

    def __bool__(self) -> bool:
        if self.truth is None:
            raise TypeError(
                "a symbolic variable has no truth value until a function runs: choose with "
                "T.switch(condition, a, b) or lg.ifelse, and combine conditions with &, | and ~"
            )
        return self.truth

    def __iter__(self) -> Iterator[Variable]:
        if not self.type.shape or (length := self.type.shape[0]) is None:
            raise TypeError(
                f"cannot iterate over a variable of type {self.type}: loop over its first axis "
                "with lg.scan, or declare that length with T.specify_shape"
            )
        return (self[position] for position in range(length))

    def __len__(self) -> NoReturn:
        raise TypeError("a symbolic variable has no len(): write x.shape[0]")

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("variables never change: write x = T.set_subtensor(x[index], value)")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self._as_array(dtype, sys._getframe(1))

    def _as_array(self, dtype: Any, caller: FrameType) -> Array:
        # `np.prod([batch, steps])` only multiplies its items, which works on symbolic scalars too.
        if not self.type.shape and dtype is None and caller.f_code.co_name == "_wrapreduction":
            return boxed(self)
        raise TypeError(
            "a symbolic variable has no value for NumPy: use the function of that name in labgraph.tensor, "
            "index an array as T.constant(array)[i], wrap a function with lg.as_op, or call .eval()"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "a symbolic variable is no Python number: use T.exp, T.sqrt and so on in place of "
            "math's functions, and .astype() to change its dtype"
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "a symbolic variable is no Python integer: write T.arange or lg.scan for range, "
            "T.zeros for np.zeros, and T.stack(items)[i] for items[i]"
        )

    __int__ = __float__
    # Above a DataFrame's, so that `series * variable` is left to the variable.
    __pandas_priority__ = 5000

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Variable:
        if method != "__call__" or keywords or not hasattr(import_module("labgraph.tensor"), ufunc.__name__):
            raise TypeError(
                f"this use of np.{ufunc.__name__} needs values, not symbolic variables: use the "
                "functions of labgraph.tensor, and write a = a + x for a += x"
            )
        return _operation(ufunc.__name__)(*operands)

    def __repr__(self) -> str:
        owner = getattr(self, "owner", None)
        return f"<{self.name or (owner.op.label if owner else type(self).__name__.lower())}: {self.type}>"
