"""Theano's `Op` protocol: `make_node`, `perform`, `grad` and `infer_shape`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from labgraph.graph import nodes
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Tag, Variable, next_serial, node_hooks
from labgraph.graph.origin import current_origin
from labgraph.graph.types import Array, TensorType, boxed
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.elementwise import Elementwise
from labgraph.tensor.inputs import as_variable, settle
from labgraph.tensor.lengths import known_length, lengths_of
from labgraph.tensor.promotion import Cotangents
from labgraph.tensor.python_op import PythonOp
from labgraph.theano.absent import DisconnectedType, NullType, NullTypeGradError
from labgraph.theano.bases import OBJECT, StandIn, unboxed
from labgraph.theano.eager import get_test_value

Storage = dict[Variable, list[Any]]

# True while `Rop` builds its graph.
moving_forwards = ContextVar("moving_forwards", default=False)


class MethodNotDefined(NotImplementedError):
    """An `Op` lacks a method that is needed."""


class _OpClass(StandIn):
    def __instancecheck__(cls, instance: Any) -> bool:
        """A node holds an adapter, which counts as the user's operation."""
        return super().__instancecheck__(instance.op if type(instance) is Adapter else instance)


class PureOp(metaclass=_OpClass):
    """An operation in Theano's protocol. Its `perform` runs in Python, between two native regions."""

    includes = staticmethod(lambda item: isinstance(item, nodes.Op))
    default_output: ClassVar[int | None] = None
    itypes: Any = None
    otypes: Any = None

    def make_node(self, *inputs: Any) -> Any:
        """The `Apply` of this operation to the inputs. The default follows `itypes` and `otypes`."""
        if self.itypes is None or self.otypes is None:
            raise MethodNotDefined(f"{self} needs a make_node method, or itypes and otypes")
        variables = [settle(x) for x in inputs]
        given = [(x.dtype, x.ndim) for x in variables]
        if given != [(type().dtype, type().ndim) for type in self.itypes]:
            expected, got = (
                ", ".join(map(str, types)) for types in (self.itypes, [x.type for x in variables])
            )
            raise (TypeError if len(given) == len(self.itypes) else ValueError)(
                f"{self} takes {expected}, not {got}"
            )
        return Apply(self, variables, [type() for type in self.otypes])

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        """Put each result in the first item of its list in `output_storage`."""
        raise MethodNotDefined(f"{self} has no perform method, and labgraph does not run an Op's C code")

    def c_code(self, *arguments: Any) -> str:
        """Never called: `perform` is what runs."""
        raise MethodNotDefined(f"{self} has no C code")

    def prepare_node(self, node: Node, storage_map: Any, compute_map: Any, impl: str | None) -> None:
        """Called before `perform`, for an operation that has something to set up."""

    def make_thunk(
        self, node: Node, storage_map: Storage, compute_map: Storage, no_recycling: Any, impl: Any = None
    ) -> Callable[[], Any]:
        """A function that computes the node's outputs in the storage from its inputs there."""
        self.prepare_node(node, storage_map, compute_map, "py")

        def thunk() -> None:
            inputs = [storage_map[x][0] for x in node.inputs]
            parameters = [self.get_params(node)] if hasattr(self, "get_params") else []
            self.perform(node, inputs, [storage_map[y] for y in node.outputs], *parameters)
            for output in node.outputs:
                compute_map[output][0] = True

        return thunk

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> Any:
        """A symbolic gradient for each input."""
        raise MethodNotDefined(f"{self} has no grad method")

    def L_op(self, inputs: list[Variable], outputs: list[Variable], output_gradients: list[Variable]) -> Any:
        """`grad`, for an operation that also wants its outputs."""
        return self.grad(inputs, output_gradients)

    def __call__(self, *inputs: Any, return_list: bool = False, **keywords: Any) -> Any:
        outputs = list(self.make_node(*inputs, **keywords).outputs)
        outputs = outputs if self.default_output is None else [outputs[self.default_output]]
        return outputs[0] if len(outputs) == 1 and not return_list else outputs

    _get_test_value = staticmethod(get_test_value)

    def _props_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in getattr(self, "__props__", ())}

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self is other or (hasattr(self, "__props__") and self._props_dict() == other._props_dict())

    def __hash__(self) -> int:
        return hash(type(self)) if hasattr(self, "__props__") else object.__hash__(self)

    def __str__(self) -> str:
        properties = ", ".join(f"{name}={value!r}" for name, value in self._props_dict().items())
        return type(self).__name__ + (f"{{{properties}}}" if properties else "")

    __repr__ = __str__


class Op(PureOp):
    """The usual base class. Programs reach past it to `PureOp`, by `super(Op, self)`."""

    includes = staticmethod(PureOp.includes)


class OpenMPOp(Op):
    """An `Op`. What `openmp` would choose is in its C code."""

    def __init__(self, openmp: bool | None = None) -> None:
        self.openmp = openmp


class COp(Op):
    """An `Op` whose C code is in files. Only a `perform` of its own can run it."""

    def __init__(self, func_files: Any = (), func_name: str | None = None) -> None:
        self.func_files, self.func_name = func_files, func_name


class Passing(Op):
    """An operation whose results are its first `count` inputs. It costs nothing unless it has a `perform`."""

    count = 1

    def make_node(self, *inputs: Any) -> Any:
        variables = [settle(x) for x in inputs]
        return Apply(self, variables, [x.type() for x in variables[: self.count]])

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        for cell, value in zip(output_storage, inputs, strict=False):
            cell[0] = value

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> Any:
        return [*output_gradients, *[None] * (len(inputs) - self.count)]


class ViewOp(Passing):
    """Its input. Programs subclass it to give a value another gradient."""


view_op = ViewOp()


@dataclass(frozen=True, eq=False)
class Adapter(nodes.Op):
    """A user's `Op` as one of labgraph's. It has that operation's attributes too, and equals it."""

    op: Any
    input_types: tuple[TensorType, ...]
    output_types: tuple[TensorType, ...]
    exact_cotangents = True

    runs_python = True

    @property
    def label(self) -> str:
        return type(self.op).__name__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "op":
            raise AttributeError(name)
        return getattr(self.op, name)

    def __eq__(self, other: object) -> bool:
        if type(other) is Adapter:
            return self.output_types == other.output_types and bool(self.op == other.op)
        return bool(self.op == other)

    def __hash__(self) -> int:
        return hash(type(self.op))

    def make_node(self, *inputs: Variable) -> Any:
        return self.op.make_node(*inputs)

    def __call__(self, *inputs: Variable) -> Any:
        return self.op(*inputs)

    def __str__(self) -> str:
        return str(self.op)

    def infer(self, *inputs: Variable) -> list[TensorType]:
        types = list(self.output_types)
        if isinstance(self.op, Passing):
            return [x.type for x in inputs[: len(types)]]
        # Only complete shapes are worth the user's rule, which may build a graph to compute from them.
        if not hasattr(self.op, "infer_shape") or any(None in x.type.shape for x in inputs):
            return types
        node = _joined(self, inputs, [Variable(type) for type in types])
        try:
            shapes = self.op.infer_shape(node, [tuple(lengths_of(x)) for x in inputs])
        except NotImplementedError:
            return types
        return [self._refined(type, shape) for type, shape in zip(types, shapes, strict=True)]

    def _refined(self, type: TensorType, shape: Any) -> TensorType:
        if shape is None or type.dtype == OBJECT:
            return type
        lengths = [known_length(as_variable(length)) for length in shape]
        if len(lengths) != type.ndim:
            raise GraphError(f"{self.label}.infer_shape gives {len(lengths)} lengths for an output of {type}")
        return type._replace(
            shape=tuple(1 if one else n for one, n in zip(type.broadcastable, lengths, strict=True))
        )

    @cached_property
    def _detached(self) -> Node:
        """The node that `perform` is given: it has the types, and keeps no graph alive."""
        return _joined(
            self, *([Variable(t) for t in types] for types in (self.input_types, self.output_types))
        )

    def expand(self, *inputs: Variable) -> Sequence[Variable] | None:
        return inputs[: len(self.output_types)] if type(self.op).perform is Passing.perform else None

    def perform(self, *values: Array) -> list[Array]:
        node = self._detached
        # Copies both ways, since the operation may write to its arguments or keep its results.
        storage: Storage = {x: [unboxed(np.array(v))] for x, v in zip(node.inputs, values, strict=True)}
        storage |= {y: [None] for y in node.outputs}
        computed = {variable: [variable.owner is None] for variable in storage}
        self.op.make_thunk(node, storage, computed, [])()
        return [self._checked(storage[y][0], y.type) for y in node.outputs]

    def _checked(self, result: Any, type: TensorType) -> Array:
        if type.dtype == OBJECT:
            return boxed(result)

        def give() -> tuple[Any]:
            return (result,)

        give.__name__ = f"{self.label}.perform"
        return PythonOp(give, (type,)).perform()[0]

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        filled = [zeros_like(y) if g is None else g for y, g in zip(node.outputs, cotangents, strict=True)]
        if moving_forwards.get() and _defines_r_op(self.op):
            transposed = _Transposed(self.op, len(node.inputs), tuple(wanted))
            results = transposed(*node.inputs, *filled, return_list=True)
        else:
            results = self.op.L_op(list(node.inputs), list(node.outputs), filled)
        if not isinstance(results, list | tuple):
            raise TypeError(f"{self.label}.grad must return a list, not {type(results).__name__}")
        if len(results) != len(node.inputs):
            raise GraphError(f"{self.label}.grad gave {len(results)} gradients for {len(node.inputs)} inputs")
        reached = [g is not None for g in cotangents]
        return [
            as_gradient(result) if want and any(map(min, reached, row)) else None
            for result, want, row in zip(results, wanted, connections(node), strict=True)
        ]


def _defines_r_op(op: Any) -> bool:
    return getattr(op, "R_op", None) is not None


class _Transposed(Op):
    """`(*inputs, *cotangents) -> gradients` of an operation with an `R_op`, at cotangents of zero.

    `jvp` differentiates the backward pass by its cotangents, and that derivative is what `R_op` gives.
    """

    def __init__(self, op: Any, count: int, moving: tuple[bool, ...]) -> None:
        self.op, self.count, self.moving = op, count, moving

    def make_node(self, *inputs: Variable) -> Any:
        return Apply(self, inputs, [x.type() for x in inputs[: self.count]])

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        for cell, value in zip(output_storage, inputs, strict=False):
            cell[0] = np.zeros_like(value)

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> Any:
        tangents = [g if moves else None for g, moves in zip(output_gradients, self.moving, strict=True)]
        changes = self.op.R_op(inputs[: self.count], tangents)
        if all(change is None for change in changes):
            raise NullTypeGradError(f"{self.op}.R_op gives no derivative")
        return [*[None] * self.count, *changes]


def as_gradient(result: Any) -> Variable | None:
    """What a user's rule gave for an input: a variable, None for zero, or an error if it is undefined."""
    if isinstance(kind := getattr(result, "type", None), NullType):
        raise NullTypeGradError(kind.why_null)
    return None if result is None or isinstance(kind, DisconnectedType) else as_variable(result)


def connections(node: Node) -> Sequence[Sequence[bool]]:
    """For each input of a node, which outputs' elements it affects."""
    if hasattr(node.op, "connection_pattern"):
        return list(node.op.connection_pattern(node))
    return [[True] * len(node.outputs)] * len(node.inputs)


class _TaggedNode(Node):
    """A node on which its operation can keep notes."""

    @cached_property
    def tag(self) -> Tag:
        return Tag()


def _joined(op: nodes.Op, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Node:
    """A node that takes existing leaves as its outputs."""
    node = Node.__new__(_TaggedNode)
    node.op, node.inputs, node.outputs, node.origin = op, tuple(inputs), tuple(outputs), current_origin()
    for index, output in enumerate(outputs):
        output.owner, output.index, output.origin, output.serial = node, index, node.origin, next_serial()
        vars(output).pop("dtype_is_default", None)
    return node


class Apply(metaclass=StandIn):
    """Makes the node in which an `Op` computes these new variables from the inputs."""

    includes = staticmethod(lambda item: isinstance(item, Node))

    def __new__(cls, op: Any, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Node:  # type: ignore[misc]
        for variable in (*inputs, *outputs):
            if not isinstance(variable, Variable):
                raise TypeError(f"Apply takes variables, not {variable!r}: use T.as_tensor_variable")
        if any(output.owner is not None for output in outputs):
            raise ValueError("the outputs of Apply must be new variables, such as x.type()")
        operands = [settle(x) for x in inputs]
        # In Theano, `x.type()` promises the axes of length 1, and no other length.
        types = tuple(
            y.type._replace(shape=tuple(1 if n == 1 else None for n in y.type.shape)) for y in outputs
        )
        adapter: Any = op if isinstance(op, nodes.Op) else Adapter(op, tuple(x.type for x in operands), types)
        if type(op) is ViewOp:
            # The stabilising rewrites look through labgraph's own copy.
            adapter = Elementwise("positive")
        inferred = adapter.infer(*operands)
        for output, result in zip(
            outputs, inferred if isinstance(inferred, list) else [inferred], strict=True
        ):
            output.type = result
        node = _joined(adapter, operands, outputs)
        for hook in node_hooks:
            hook(node)
        return node
