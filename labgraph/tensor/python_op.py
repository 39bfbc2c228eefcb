"""`lg.as_op`: a NumPy function as an operation."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import numpy as np

from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.types import Array, TensorType, format_shape
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.inputs import Value, as_variable, settle, tensor
from labgraph.tensor.lengths import differ
from labgraph.tensor.promotion import Cotangents, Precision, convert

Gradient = Callable[[list[Variable], list[Variable]], Any]


@dataclass(frozen=True)
class PythonOp(Op):
    """A call of a Python function, between two native regions."""

    function: Callable[..., Any]
    types: tuple[TensorType, ...]
    gradient: Gradient | None = None

    runs_python = True

    @property
    def label(self) -> str:
        return getattr(self.function, "__name__", "python")

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle saves a function by its name, which the decorator has given to the wrapper.
        import cloudpickle

        return _unpickled, (cloudpickle.dumps((self.function, self.types, self.gradient)),)

    def infer(self, *inputs: Variable) -> list[TensorType]:
        return list(self.types)

    def perform(self, *values: Array) -> list[Array]:
        # Copies both ways, since the function may write to its arguments or keep its results.
        results = self.function(*map(np.array, values))
        if len(self.types) == 1 and not (isinstance(results, tuple) and len(results) == 1):
            results = [results]
        if not isinstance(results, list | tuple) or len(results) != len(self.types):
            raise TypeError(
                f"{self.label} was declared with {len(self.types)} outputs, so it must return that many"
            )
        return [self._checked(result, type) for result, type in zip(results, self.types, strict=True)]

    def _checked(self, result: Any, type: TensorType) -> Array:
        array = np.asarray(result)
        fitting = array.ndim == type.ndim and not any(map(differ, array.shape, type.shape))
        if not fitting or array.dtype.kind not in ("biuf" if type.is_float else "biu"):
            raise TypeError(
                f"{self.label} returned {array.dtype} {format_shape(array.shape)}, not the declared {type}"
            )
        return np.array(array, type.dtype, order="C")

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        if self.gradient is None:
            raise NotImplementedError(
                f"{self.label} has no derivative: give lg.as_op grad=lambda inputs, output_gradients: [...], "
                "or wrap its arguments in lg.stop_gradient"
            )
        filled = [zeros_like(y) if g is None else g for y, g in zip(node.outputs, cotangents, strict=True)]
        results = self.gradient(list(node.inputs), filled)
        results = results if isinstance(results, list | tuple) else [results]
        if len(results) != len(node.inputs):
            raise TypeError(
                f"the grad of {self.label} gave {len(results)} gradients for {len(node.inputs)} inputs"
            )
        return [
            as_variable(g) if want and g is not None else None
            for g, want in zip(results, wanted, strict=True)
        ]


def _unpickled(fields: bytes) -> PythonOp:
    return PythonOp(*pickle.loads(fields))


def _as_type(spec: Any) -> TensorType:
    if isinstance(spec, tuple) and not isinstance(spec, TensorType):
        spec = tensor(dtype=spec[0], shape=spec[1])
    elif callable(spec):
        spec = spec()
    spec = settle(spec).type if isinstance(spec, Variable) else spec
    if not isinstance(spec, TensorType):
        raise TypeError(f"a type is given as T.dmatrix, a variable or (dtype, shape), not as {spec!r}")
    return spec


def _as_types(specs: Any) -> tuple[TensorType, ...]:
    is_one = not isinstance(specs, list | tuple) or (isinstance(specs, tuple) and isinstance(specs[0], str))
    return tuple(map(_as_type, [specs] if is_one else specs))


def as_op(function: Any = None, itypes: Any = None, otypes: Any = None, grad: Gradient | None = None) -> Any:
    """Wrap a function of NumPy arrays as an operation on variables, directly or as a decorator.

    `itypes` and `otypes` list the types of its arguments and results, each as `T.dmatrix`, a variable or
    `(dtype, shape)`. Without `itypes` any arguments are taken; without `otypes` there is one result, with
    the dtype and rank of the first argument. `grad(inputs, output_gradients)` returns a symbolic gradient,
    or None, for each input. The function must be pure: equal calls may be merged, or left out if unused.
    """
    if isinstance(function, list | tuple):
        return partial(as_op, itypes=function, otypes=itypes if otypes is None else otypes, grad=grad)
    if function is None:
        return partial(as_op, itypes=itypes, otypes=otypes, grad=grad)
    expected, declared = (None if specs is None else _as_types(specs) for specs in (itypes, otypes))

    @wraps(function)
    def apply(*arguments: Value) -> Variable | list[Variable]:
        if expected is None:
            inputs = [settle(x) for x in arguments]
        else:
            inputs = _arguments(apply.__name__, [as_variable(x) for x in arguments], expected)
        if declared is None and not inputs:
            raise TypeError(f"{apply.__name__} has no argument to take its type from: give lg.as_op otypes=")
        types = declared or (TensorType(inputs[0].type.dtype, (None,) * inputs[0].ndim),)
        outputs = Node(PythonOp(function, types, grad), inputs).outputs
        return outputs[0] if len(outputs) == 1 else list(outputs)

    return apply


def _arguments(name: str, arguments: Sequence[Variable], expected: Sequence[TensorType]) -> list[Variable]:
    if len(arguments) != len(expected):
        raise TypeError(f"{name} takes {len(expected)} arguments, not {len(arguments)}")
    for number, (x, type) in enumerate(zip(arguments, expected, strict=True), 1):
        adapts = (type.is_float and (x.type.weak or not x.type.is_float)) or (
            x.known is not None and not x.type.is_float
        )
        fitting = x.ndim == type.ndim and not any(map(differ, x.type.shape, type.shape))
        if not fitting or not (adapts or np.can_cast(x.type.dtype, type.dtype)):
            raise TypeError(f"argument {number} of {name} must be {type}, not {x.type}")
    return [convert(x, Precision(type.dtype)) for x, type in zip(arguments, expected, strict=True)]
