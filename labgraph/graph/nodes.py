"""Variables, the nodes that compute them, and the protocol of an operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar

from labgraph.graph.errors import GraphError
from labgraph.graph.operators import Operators
from labgraph.graph.origin import Origin, current_origin
from labgraph.graph.settings import config
from labgraph.graph.types import Array, TensorType

next_serial = count(1).__next__

STEP_ONLY = "it is a parameter of a step, and has a value only inside the loop"

# Called with each new node. Theano's `compute_test_value` evaluates it there.
node_hooks: list[Callable[[Node], None]] = []


class Tag:
    """Whatever a user notes on a variable. Copies of the variable inherit all but its `test_value`."""

    def __init__(self, **notes: Any) -> None:
        vars(self).update(notes)

    def inherited(self) -> Tag:
        """The tag of a copy."""
        return Tag(**{name: value for name, value in vars(self).items() if name != "test_value"})

    def __repr__(self) -> str:
        return f"Tag({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...


class Variable(Operators):
    """A symbolic array. One with no owner is a leaf: an input, a constant or a shared variable.

    `known` is the value of a scalar that follows from constants and declared lengths alone.
    `serial` orders variables by creation, which tells a scan what its step made. `result_path` is a
    variable's place within the value that its expression returned, which picks its Python name.
    """

    known: int | float | None = None
    result_path: tuple[int, ...] = ()
    # True for an input that is floatX only because it declared no dtype.
    dtype_is_default = False
    # True for a parameter of a scan's step.
    of_step = False

    def __init__(
        self, type: TensorType, name: str | None = None, owner: Node | None = None, index: int = 0
    ) -> None:
        self.type = type
        self.declared_name = name
        self.serial = next_serial()
        self.owner = owner
        self.index = index
        self.origin: Origin = current_origin() if owner is None else owner.origin

    @property
    def name(self) -> str | None:
        """The declared name, or else the Python name that the variable was first assigned to."""
        from labgraph.graph.naming import python_name

        return python_name(self) if self.declared_name is None else self.declared_name

    @name.setter
    def name(self, name: str | None) -> None:
        self.declared_name = name

    def get_parents(self) -> list[Node]:
        """The node that computes this variable, if there is one."""
        return [] if self.owner is None else [self.owner]

    @cached_property
    def tag(self) -> Tag:
        """A place for the user's notes."""
        return Tag()

    @property
    def auto_name(self) -> str:
        """A name that no other variable made in this process has."""
        return f"auto_{self.serial}"

    def clone(self) -> Variable:
        """A new leaf with this variable's type, declared name and tag, and its value if it is a constant."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), owner=None, index=0, serial=next_serial(), tag=copy(self.tag))
        if self.owner is not None:
            twin.known = None
        return twin

    def __str__(self) -> str:
        return self.declared_name or repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from labgraph.graph.pickling import reduce_variable

        return reduce_variable(self)

    __hash__ = object.__hash__


# Gives some function of a variable in a special form, or None where that form does not apply.
Finder = Callable[[Variable], Variable | None]


def declare(type: TensorType, name: str | None = None) -> Variable:
    """A new input. One is never weak."""
    variable = Variable(TensorType(config.floatX, type.shape) if type.weak else type, name)
    variable.dtype_is_default = False
    return variable


class Constant(Variable):
    """A leaf with a fixed, read-only value."""

    def __init__(self, value: Array, name: str | None = None, weak: bool = False) -> None:
        super().__init__(TensorType(value.dtype.name, value.shape, weak), name)
        self.value = value
        if value.ndim == 0:
            self.known = value.item()

    @property
    def data(self) -> Array:
        """Theano's name for `value`."""
        return self.value


class Node:
    """One application of an operation. Never changed once made."""

    __slots__ = ("__weakref__", "inputs", "op", "origin", "outputs")

    def __init__(self, op: Op, inputs: Sequence[Variable]) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.origin = current_origin()
        try:
            types = op.infer(*inputs)
        except GraphError as error:
            error.operands = error.operands or self.inputs
            raise
        if isinstance(types, TensorType):
            output = Variable(types, owner=self)
            self.outputs: tuple[Variable, ...] = (output,)
            if not types.shape and (known := op.known(*inputs)) is not None:
                output.known = known
        else:
            self.outputs = tuple(Variable(type, None, self, index) for index, type in enumerate(types))
        for hook in node_hooks:
            hook(self)

    def get_parents(self) -> list[Variable]:
        """The inputs, so that one walk can treat nodes and variables alike."""
        return list(self.inputs)

    @property
    def nin(self) -> int:
        """The number of inputs."""
        return len(self.inputs)

    @property
    def nout(self) -> int:
        """The number of outputs."""
        return len(self.outputs)

    def clone_with_new_inputs(self, inputs: Sequence[Variable], strict: bool = True) -> Node:
        """The same operation on other inputs."""
        return Node(self.op, inputs)

    def default_output(self) -> Variable:
        """Theano's name for `out`."""
        return self.out

    @property
    def out(self) -> Variable:
        """The output of a node that has one."""
        (output,) = self.outputs
        return output

    def __repr__(self) -> str:
        return f"{self.op.label}({', '.join(map(str, self.inputs))})"

    def __reduce__(self) -> tuple[Any, ...]:
        from labgraph.graph.pickling import reduce_node

        return reduce_node(self)

    def __setstate__(self, tags: dict[int, Tag]) -> None:
        for index, tag in tags.items():
            self.outputs[index].tag = tag


class Op:
    """An operation: its type rule, its NumPy reference and its derivative.

    Operations are frozen dataclasses, so that equal ones merge and their fields key the cache.
    The compiler translates the primitives itself, replaces any other operation by `expand`, and
    runs one that has no expansion through `perform`, between two native regions.
    """

    # A lazy operation reads its first input, and then only the inputs that `select` names.
    lazy: ClassVar[bool] = False
    # `perform` takes neither time nor memory, since it gives a view of an operand or reads only its shape.
    views: ClassVar[bool] = False
    # `perform` runs a loop or the user's code, and so must stay on the caller's thread.
    runs_python: ClassVar[bool] = False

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

    @property
    def inner_outputs(self) -> Sequence[Variable]:
        """The results of the closed graph that this operation holds, if it holds one."""
        return ()

    def inner_bindings(self, node: Node) -> Sequence[tuple[Variable, str, Variable]]:
        """Each leaf of that graph, how it stands to one of the node's inputs, in words, and that input."""
        return ()

    def with_inner_outputs(self, outputs: Sequence[Variable]) -> Op:
        """The operation with other inner results, computed from the same inner leaves."""
        raise NotImplementedError

    def map_output(self, output: Variable, function: Finder, plain: Finder) -> Variable | None:
        """For an output made of an inner result, the same output of a function of that, if it gives one.

        `plain` is the same function, for any part of the output that no inner result gives.
        """
        return None

    def with_logs_outside(self, node: Node) -> Sequence[Variable]:
        """The node's outputs, with the inner graph's logarithms of its inputs made stable. Or none."""
        return ()

    def make_node(self, *inputs: Variable) -> Node:
        """The application of this operation to the inputs."""
        return Node(self, inputs)

    def __call__(self, *inputs: Variable) -> Variable:
        return Node(self, inputs).outputs[0]
