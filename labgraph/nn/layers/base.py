"""`Layer`: what every layer shares. Names, seeds, weights, masks and modes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import labgraph.tensor as T
from labgraph.graph.errors import GraphError
from labgraph.graph.naming import assigned_name
from labgraph.graph.nodes import Variable
from labgraph.graph.origin import current_origin, group
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import toposort
from labgraph.graph.types import FLOATS, StaticShape
from labgraph.nn.choices import unique
from labgraph.nn.modes import by_mode
from labgraph.nn.weights import HasWeights, Hooks, Recipe, is_waiting, set_frozen, shape_of
from labgraph.tensor.inputs import as_variable, describe, dtype_name
from labgraph.tensor.shared import Shared, creation_hooks


class Scope(NamedTuple):
    """The layer whose `forward` is running, the prefix of its weights' names, and its mode."""

    layer: Layer
    prefix: str
    training: bool | None


_scope: ContextVar[Scope | None] = ContextVar("layer_scope", default=None)
# Without a seed, each layer draws fresh entropy, so that forked processes do not all make the same model.
_seeds: np.random.SeedSequence | None = None


def set_seed(seed: int | None) -> None:
    """Make repeatable the layers and models that are first used from now on and have no seed of their own."""
    global _seeds
    _seeds = None if seed is None else np.random.SeedSequence(seed)


def seed_sequence(seed: int | None) -> np.random.SeedSequence:
    """The source of randomness for a seed, or for None the next that `set_seed` provides."""
    return _seeds.spawn(1)[0] if seed is None and _seeds else np.random.SeedSequence(seed)


def mask_of(x: Variable) -> Variable | None:
    """Which steps of a layer's output count, if a mask has come with it."""
    return vars(x).get("mask")


def masked(x: Variable, mask: Variable | None) -> Variable:
    """`x` with zeros where the mask, which covers its leading axes, is false."""
    if mask is None:
        return x
    return T.switch(T.shape_padright(mask, x.ndim - mask.ndim), x, np.zeros((), x.type.dtype))


def with_mask(x: Variable, mask: Variable | None) -> Variable:
    """The variable, which must be new, carrying a mask for the layers and the loss after it."""
    if mask is not None:
        vars(x)["mask"] = mask
    return x


class Layer(HasWeights):
    """A function of variables that owns its weights. Subclasses write `build` and `forward`.

    Weights are made at the first call, in `dtype`, and shared by later calls. A layer that is called
    inside another's `forward` takes its seed, its mode and the prefix of its name from that one.
    The first layer of a `Sequential` may give it its `input_shape`.
    """

    # The axis of the input whose length `build` is given, and the number of axes that the input must have.
    feature_axis: int | None = -1
    rank: ClassVar[int | None] = None
    expects: ClassVar[str] = ""
    # Whether step t of the output belongs to step t of the input, so that a mask holds for both.
    keeps_mask: ClassVar[bool] = True
    takes_indices: ClassVar[bool] = False

    name: str
    dtype: str | None = "float32"
    seed: int | None = None
    input_size: int | None = None
    input_shape: Sequence[int | None] | None = None
    built = False
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _trainable = True
    _own: list[Shared]
    _children: list[Layer]
    _seeds: np.random.SeedSequence | None = None
    _prefix = ""
    # The hooks in force when the layer was made, for weights that it makes later.
    _hooks: Hooks | None = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        layer = super().__new__(cls)
        layer.arguments, layer._own, layer._children = (arguments, keywords), [], []
        layer._hooks = Hooks(creation_hooks)
        assigned = assigned_name(current_origin()) or ""
        kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        layer.name = assigned if assigned.isidentifier() else kind
        return layer

    def __init__(
        self,
        *,
        name: str | None = None,
        dtype: Any = "float32",
        seed: int | None = None,
        trainable: bool = True,
        input_shape: Sequence[int | None] | None = None,
    ) -> None:
        self.name, self.seed, self._trainable = name or self.name, seed, trainable
        self.input_shape = input_shape
        self.dtype = None if dtype is None else dtype_name(dtype)
        if self.dtype not in (*FLOATS, None):
            raise ValueError(f"a layer's dtype must be float32 or float64, not {dtype!r}")

    def build(self, input_size: int | None) -> None:
        """Make the weights with `add_weight`. `input_size` is None until data shows it."""

    def forward(self, x: Variable, *arguments: Any, **options: Any) -> Any:
        """The output for an input, which has the layer's dtype and carries its mask."""
        raise TypeError(f"{type(self).__name__} needs a method forward(self, x)")

    def features_of(self, x: Variable) -> int | None:
        """The axis of this input whose length sizes the weights, if one does."""
        return self.feature_axis

    def check_data(self, array: Any) -> None:
        """As the first layer of a `Sequential`, refuse data that this layer cannot read."""

    @hide_frames
    def __call__(
        self, x: Any, *others: Any, training: bool | None = None, mask: Any = None, **options: Any
    ) -> Any:
        """Apply the layer. `mask` is (batch, time), and true or non-zero at the steps that count.

        `training` chooses the mode of `Dropout` and `BatchNorm`. None leaves that to `nn.Model`.
        """
        x, outer = as_variable(x), _scope.get()
        if outer is not None:
            outer.layer.adopt(self)
            training = outer.training if training is None else training
        elif self._seeds is None:
            upstream = {node.origin.groups[0] for node in toposort([x]) if node.origin.groups}
            self.name = unique(self.name, upstream)
        if not self.built:
            self._prefix = f"{outer.prefix if outer else ''}{self.name}/"
        with group(self.name), self.entered(self._prefix, training):
            x = self._prepared(x, mask)
            self._ensure_built(x)
            y = self.forward(x, *others, **options)
            if self.keeps_mask and isinstance(y, Variable) and mask_of(y) is None:
                return with_mask(y, mask_of(x))
            return y

    def __repr__(self) -> str:
        return f"<{type(self).__name__} '{self.name}'>"

    @property
    def training(self) -> bool | None:
        """Within `forward`, the mode of this call."""
        scope = _scope.get()
        return scope.training if scope else None

    @property
    def weights(self) -> list[Shared]:
        """The layer's weights, then those of the layers that it has called."""
        return list(dict.fromkeys([*self._own, *(w for child in self._children for w in child.weights)]))

    @property
    def trainable(self) -> bool:
        """Set this to False to freeze the layer."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self._trainable = trainable
        set_frozen(self._own, not trainable)
        for child in self._children:
            child.trainable = trainable

    @cached_property
    def streams(self) -> T.RandomStreams:
        """The layer's own source of draws."""
        return T.RandomStreams(int(self.spawn_seed().generate_state(1, np.uint64)[0]))

    def add_weight(
        self, name: str, shape: StaticShape, initializer: Any = "glorot_uniform", trainable: bool = True
    ) -> Shared:
        """A new weight. A None in its shape is the input's size, and the value then waits for data."""
        weight = Shared(np.zeros([n or 0 for n in shape], self.dtype or "float32"), self._prefix + name)
        vars(weight).update(trainable=trainable, frozen=not self.trainable)
        recipe = Recipe(
            weight, shape, initializer, self.spawn_seed(), [], self.feature_axis or 0, self._hooks
        )
        if None in shape:
            weight.deferred = recipe
        else:
            recipe.fill(0)
        self._own.append(weight)
        return weight

    def dropped(self, x: Variable, rate: float, size: Any = None) -> Variable:
        """In training, `x` with a share of its elements zeroed and the rest scaled up to match."""

        def drop() -> Variable:
            kept = self.streams.bernoulli(p=1 - rate, size=x.shape if size is None else size, dtype="bool")
            self.streams.states[-1].name = f"{self._prefix}random_state"
            return x * (kept.astype(x.type.dtype) * (1 / (1 - rate)))

        return by_mode(self.name, self.training, drop, x) if rate else x

    def spawn_seed(self) -> np.random.SeedSequence:
        """A seed that is independent of all others."""
        self._seeds = self._seeds or seed_sequence(self.seed)
        return self._seeds.spawn(1)[0]

    def adopt(self, child: Layer) -> None:
        """Count another layer as a part of this one. A new one gets a free name, and a seed."""
        if child in self._children:
            return
        if child._seeds is None:
            child.name = unique(child.name, {other.name for other in self._children})
            child._seeds = self.spawn_seed() if child.seed is None else seed_sequence(child.seed)
        child._hooks = child._hooks or self._hooks
        if not self.trainable:
            child.trainable = False
        self._children.append(child)

    @contextmanager
    def entered(self, prefix: str, training: bool | None) -> Iterator[None]:
        """In the block, the layers that are called are parts of this one."""
        self._seeds = self._seeds or seed_sequence(self.seed)
        token = _scope.set(Scope(self, prefix, training))
        try:
            yield
            self._hooks = None
        finally:
            _scope.reset(token)

    def _prepared(self, x: Variable, mask: Any) -> Variable:
        """The input in the layer's dtype. The caller's variable is never given a mask."""
        if (self.rank and x.ndim != self.rank) or (self.feature_axis is not None and not x.ndim):
            raise GraphError(
                f"layer '{self.name}' takes {self.expects or '(..., features)'}, not {describe(x)}"
            )
        given, dtype = x, x.type.dtype if self.takes_indices or self.dtype is None else self.dtype
        x = x.astype(dtype) if x.type.dtype != dtype or x.type.weak else x
        if mask is None:
            return with_mask(x, mask_of(given))
        mask = as_variable(mask)
        if not 0 < mask.ndim <= x.ndim:
            raise GraphError(f"the mask of {describe(given)} must be (batch, time), not {describe(mask)}")
        mask = T.specify_shape(mask != 0, [x.shape[axis] for axis in range(mask.ndim)])
        return with_mask(masked(x, mask), mask)

    def _ensure_built(self, x: Variable) -> None:
        axis = self.features_of(x)
        size = None if axis is None else x.type.shape[axis]
        if None not in (size, self.input_size) and size != self.input_size:
            raise GraphError(
                f"layer '{self.name}' was built for {self.input_size} features, not {describe(x)}"
            )
        is_open = not self.built or any(map(is_waiting, self._own))
        if is_open and axis is not None:
            self.input_size = size or shape_of(x)[axis]
        if not self.built:
            self._own = []
            self.build(self.input_size)
            self.built = True
        for recipe in [w.deferred for w in self._own if is_waiting(w)]:
            assert isinstance(recipe, Recipe)
            if self.input_size:
                recipe.fill(self.input_size)
            else:
                recipe.sources.append(x)
