"""Making weights, at once or, where a size is still unknown, when data first shows it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labgraph import control
from labgraph.graph.errors import GraphError, announce
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import leaves
from labgraph.graph.types import Array, StaticShape
from labgraph.nn.initializers import initial_value
from labgraph.tensor.commit import assign
from labgraph.tensor.inputs import Unsaved
from labgraph.tensor.shared import Shared, creation_hooks

Shapes = Mapping[Variable, Any]


def is_waiting(variable: Variable) -> bool:
    """Whether this is a weight that has no size yet."""
    return isinstance(variable, Shared) and variable.deferred is not None and not variable.value.size


def is_trainable(variable: Shared) -> bool:
    """Whether an optimiser that is given no list of parameters should change this variable."""
    is_parameter = variable.default_update is None and getattr(variable, "trainable", True)
    return variable.type.is_float and is_parameter and not is_frozen(variable)


def is_frozen(variable: Variable) -> bool:
    """Whether this is a weight of a layer whose `trainable` is False."""
    return getattr(variable, "frozen", False)


def set_frozen(weights: Iterable[Shared], frozen: bool) -> None:
    """Freeze the weights, or thaw them."""
    for weight in weights:
        vars(weight)["frozen"] = frozen


def shape_of(x: Variable, shapes: Shapes | None = None) -> StaticShape:
    """What declared types, the present shared values and these input shapes prove of a variable's shape."""
    return control.infer_shapes([x], shapes).get(x, x.type).shape


def size_weights(outputs: Sequence[Variable], shapes: Shapes) -> None:
    """Give every waiting weight under these outputs its first value, from the inputs' shapes."""
    for leaf in leaves(outputs):
        if isinstance(leaf, Shared) and leaf.deferred:
            leaf.deferred(shapes)


class HasWeights:
    """Reading and replacing the weights of a layer or a model."""

    @property
    def weights(self) -> list[Shared]:
        """The float shared variables, trained or not."""
        raise NotImplementedError

    @property
    def parameters(self) -> list[Shared]:
        """The weights that training changes."""
        return list(filter(is_trainable, self.weights))

    def get_weights(self) -> list[Array]:
        """A copy of each of `weights`."""
        return [weight.get_value() for weight in self.weights]

    def set_weights(self, values: Sequence[Any]) -> None:
        """Give each of `weights` a new value of the same shape, all or none."""
        weights = self.weights
        if len(values) != len(weights):
            names = ", ".join(str(weight.name) for weight in weights) or "none until there has been an input"
            raise ValueError(f"got {len(values)} arrays for {len(weights)} weights ({names})")
        staged = [Shared(np.zeros((0,) * w.ndim, w.type.dtype), w.name) for w in weights]
        for weight, new, value in zip(weights, staged, values, strict=True):
            if np.shape(value) != weight.value.shape and not is_waiting(weight):
                raise ValueError(f"'{weight.name}' has shape {weight.value.shape}, not {np.shape(value)}")
            new.set_value(value)
        assign(weights, [new.value for new in staged])


class Hooks(Unsaved, list[Callable[[Shared], None]]):
    """A copy of `creation_hooks`."""


@dataclass(eq=False)
class Recipe:
    """How to fill a weight. A None in `shape` stands for the length along `axis` of the layer's inputs."""

    weight: Shared
    shape: StaticShape
    initializer: Any
    seed: np.random.SeedSequence
    sources: list[Variable]
    axis: int
    hooks: Hooks | None = None

    def __call__(self, shapes: Shapes) -> None:
        if is_waiting(self.weight):  # or else `set_value` or a checkpoint came first
            self.fill(self._size(shapes))
        self.weight.deferred = None

    def fill(self, size: int) -> None:
        """Give the weight its first value."""
        shape = tuple(size if length is None else length for length in self.shape)
        self.weight.set_value(initial_value(self.initializer, shape, self.seed, f"'{self.weight.name}'"))
        for hook in self.hooks or creation_hooks:
            hook(self.weight)
        self.hooks = None

    def _size(self, shapes: Shapes) -> int:
        def is_given(source: Variable) -> bool:
            return all(isinstance(leaf, Shared | Constant) or leaf in shapes for leaf in leaves([source]))

        source = next(filter(is_given, self.sources), self.sources[0])
        size_weights([source], shapes)
        size = shape_of(source, shapes)[self.axis]
        if not size:
            announce([found for found in control.check(source, shapes) if found.severity == "error"])
            with inheriting(self.weight.origin):
                raise GraphError(
                    f"the size of '{self.weight.name}' needs the length of axis {self.axis} of its input",
                    fix="declare it, as in T.tensor(shape=(None, 8)) or T.specify_shape(x, (None, 8))",
                )
        return size


@dataclass(eq=False)
class ZerosLike:
    """Fills an optimiser's state for a weight that was waiting for its size."""

    state: Shared
    weight: Shared

    def __call__(self, shapes: Shapes) -> None:
        size_weights([self.weight], shapes)
        if not self.state.value.size:
            self.state.set_value(np.zeros(self.weight.value.shape, self.weight.type.dtype))
        self.state.deferred = None
