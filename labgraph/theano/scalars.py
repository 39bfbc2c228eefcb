"""`theano.scalar`. Its operations are those on tensors, and a `ScalarOp` of the user's takes tensors too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

import labgraph.tensor as T
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import FLOATS, SIGNED, UNSIGNED, Array, TensorType
from labgraph.tensor.inputs import dtype_name
from labgraph.theano.operation import operation_class
from labgraph.theano.protocol import Apply, MethodNotDefined, Op
from labgraph.theano.variables import Pattern, upcast

Preference = Callable[..., Sequence[TensorType]]

# Those classes whose function is not their name in lower case.
_FUNCTIONS = {"TrueDiv": "divide", "IntDiv": "floor_divide", "OR": "or_", "AND": "and_", "Identity": "copy"}


class ScalarType(Pattern):
    """The type of a scalar, which is a tensor with no axes. Its text is its dtype."""

    def __str__(self) -> str:
        return self.dtype


def Scalar(dtype: Any) -> TensorType:
    """The type of a scalar of that dtype."""
    return ScalarType(dtype_name(dtype), ())


int8, int16, int32, int64 = int_types = tuple(map(Scalar, SIGNED))
uint8, uint16, uint32, uint64 = uint_types = tuple(map(Scalar, UNSIGNED))
float32, float64 = float_types = tuple(map(Scalar, FLOATS))
integer_types = int_types + uint_types
discrete_types = (Scalar("bool"), *integer_types)
all_types = discrete_types + float_types
complex_types = ()


def upcast_out(*types: TensorType) -> list[TensorType]:
    """The result has the dtype that the operands are computed in."""
    return [Scalar(upcast(*(type.dtype for type in types)))]


def upgrade_to_float(*types: TensorType) -> list[TensorType]:
    """The same, but `floatX` in place of an integer dtype."""
    return [type if type.is_float else Scalar("floatX") for type in upcast_out(*types)]


def float_out(*types: TensorType) -> list[TensorType]:
    """The result is float64."""
    return [Scalar("float64")]


def int_out(*types: TensorType) -> list[TensorType]:
    """The result is int64."""
    return [Scalar("int64")]


class ScalarOp(Op):
    """An elementwise operation that is given by `impl`, a Python function of numbers, and `grad`."""

    def __init__(self, output_types_preference: Preference | None = None, name: str | None = None) -> None:
        self.output_types_preference, self.name = output_types_preference or upcast_out, name

    def output_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        """The types of the results, as scalars."""
        return self.output_types_preference(*types)

    def impl(self, *numbers: Any) -> Any:
        """The result for one element."""
        raise MethodNotDefined(f"{self} has no impl method, and labgraph does not run an Op's C code")

    def make_node(self, *inputs: Any) -> Any:
        operands = T.broadcast_arrays(*inputs) if len(inputs) > 1 else [T.as_variable(inputs[0])]
        types = self.output_types([Scalar(x.dtype) for x in operands])
        return Apply(self, operands, [operands[0].type.clone(type.dtype)() for type in types])

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        results = np.vectorize(self.impl, [output.dtype for output in node.outputs])(*inputs)
        for cell, result in zip(output_storage, results if len(node.outputs) > 1 else [results], strict=True):
            cell[0] = result

    def infer_shape(self, node: Node, shapes: Sequence[Sequence[Variable]]) -> list[Any]:
        """That of the operands."""
        return [shapes[0]] * len(node.outputs)


@cache
def __getattr__(name: str) -> Any:
    """The class of a built-in operation, such as `Exp`."""
    function = vars(T).get(_FUNCTIONS.get(name, name.lower())) if name[0].isupper() else None
    if function is None:
        raise AttributeError(name)
    cls = operation_class(function, output_types_preference=None, name=None)
    cls.__name__, cls.__qualname__, cls.__module__ = name, name, __name__
    return cls
