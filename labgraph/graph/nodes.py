"""Variables, the nodes that compute them, and the protocol of an operation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from labgraph.graph.operators import Operators
from labgraph.graph.origin import Origin, current_origin
from labgraph.graph.types import Array, TensorType


class Variable(Operators):
    """A symbolic array. One with no owner is a leaf: an input, a constant or a shared variable.

    `known` is the value of a scalar that follows from constants and declared lengths alone.
    """

    known: int | float | None = None

    def __init__(
        self, type: TensorType, name: str | None = None, owner: Node | None = None, index: int = 0
    ) -> None:
        self.type = type
        self.name = name
        self.owner = owner
        self.index = index
        self.origin: Origin = current_origin() if owner is None else owner.origin

    __hash__ = object.__hash__


class Constant(Variable):
    """A leaf with a fixed, read-only value."""

    def __init__(self, value: Array, name: str | None = None, weak: bool = False) -> None:
        super().__init__(TensorType(value.dtype.name, value.shape, weak), name)
        self.value = value
        if value.ndim == 0:
            self.known = value.item()


class Node:
    """One application of an operation. Never changed once made."""

    __slots__ = ("__weakref__", "inputs", "op", "origin", "outputs")

    def __init__(self, op: Op, inputs: Sequence[Variable]) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.origin = current_origin()
        types = op.infer(*inputs)
        if isinstance(types, TensorType):
            output = Variable(types, owner=self)
            self.outputs: tuple[Variable, ...] = (output,)
            if not types.shape and (known := op.known(*inputs)) is not None:
                output.known = known
        else:
            self.outputs = tuple(Variable(type, None, self, index) for index, type in enumerate(types))


class Op:
    """An operation: its type rule, its NumPy reference and its derivative.

    Operations are frozen dataclasses, so that equal ones merge and their fields key the cache.
    The compiler translates the primitives itself, replaces any other operation by `expand`, and
    runs one that has no expansion through `perform`, between two native regions.
    """

    # A lazy operation reads its first input, and then only the inputs that `select` names.
    lazy: ClassVar[bool] = False

    @property
    def label(self) -> str:
        """What drawings and messages call this operation."""
        return type(self).__name__.lower()

    def infer(self, *inputs: Variable) -> TensorType | list[TensorType]:
        """The output types. Raises `GraphError` where the input types prove a mistake."""
        raise NotImplementedError

    def known(self, *inputs: Variable) -> int | float | None:
        """The value of a scalar result, if the inputs' types and known values settle it."""
        return None

    def perform(self, *values: Array) -> Any:
        """The reference result, or a list of them. Never writes to its arguments."""
        raise NotImplementedError

    def vjp(
        self, node: Node, cotangents: Sequence[Variable | None], wanted: Sequence[bool]
    ) -> Sequence[Variable | None]:
        """A cotangent for each wanted input (None for zero), from those of the outputs.

        A result may still be broadcast or of a wider dtype: the driver fits it to its input.
        """
        raise NotImplementedError(f"{self.label} has no derivative")

    def expand(self, *inputs: Variable) -> Variable | Sequence[Variable] | None:
        """The same result in simpler operations, for the compiler."""
        return None

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        """The scalar inputs whose values, and not only their types, decide the output's shape."""
        return ()

    def select(self, first: Array) -> Sequence[int]:
        """For a lazy operation, the positions of the inputs that become its outputs."""
        raise NotImplementedError

    def __call__(self, *inputs: Variable) -> Variable:
        return Node(self, inputs).outputs[0]
