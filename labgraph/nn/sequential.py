"""`Sequential`: layers in a row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import labgraph.tensor as T
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.nn.choices import unique
from labgraph.nn.data import Batch, Layout
from labgraph.nn.layers.base import Layer
from labgraph.nn.layers.core import Lambda
from labgraph.nn.model import Model
from labgraph.tensor.shared import Shared


class Sequential(Layer, Model):
    """Layers, or functions of a variable, applied in turn. It is a model, and also a layer.

    `seed` decides the first weights, the dropout and the shuffling. Weights are made when the first data
    comes, or at once if `input_shape` gives the shape of one sample, with None for a length that varies.
    """

    feature_axis = None
    keeps_mask = False

    def __init__(
        self,
        layers: Iterable[Layer | Callable[[Variable], Variable]],
        seed: int | None = None,
        *,
        input_shape: Sequence[int | None] | None = None,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if not isinstance(layers, Iterable):
            raise TypeError("a Sequential takes one list of layers, as in nn.Sequential([nn.Dense(8)])")
        super().__init__(name=name, dtype=None, seed=seed, trainable=trainable)
        self._start(seed)
        self.layers = tuple(map(_as_layer, layers))
        if not self.layers:
            raise ValueError("a Sequential needs at least one layer")
        for position, layer in enumerate(self.layers):
            if not layer.built:
                layer.name = unique(
                    layer.name, {other.name for other in self.layers[:position] if other is not layer}
                )
        dtype = self._input_dtype(np.dtype("float32"))
        self.layout = Layout(
            ["x"], ["output"], [None if dtype == "int64" else self._first_layer().rank or 2], self.columns
        )
        self.input_shape = self.layers[0].input_shape if input_shape is None else input_shape
        if self.input_shape is not None:
            self.attach(T.tensor("x", dtype, (None, *self.input_shape)))

    @property
    def weights(self) -> list[Shared]:
        """The weights of each layer in turn, then any other float shared variable of the graph."""
        others = [variable for variable in self.variables if variable.type.is_float]
        return list(dict.fromkeys([*super().weights, *others]))

    def forward(self, x: Variable) -> Any:
        for layer in self.layers:
            if not isinstance(x, Variable):
                raise GraphError(
                    f"layer '{layer.name}' follows one with several results",
                    fix="join such layers with nn.Model",
                )
            x = layer(x)
        return x

    def attach(self, x: Variable) -> None:
        """Make the model's graph, on this input."""
        with self.entered(self._prefix, None):
            self._connect(x, self.forward(x))
        if self.packing == "one":
            self.layout = self.layout._replace(outputs=["output"])

    def _build(self, batch: Batch) -> None:
        if not self.inputs:
            (array,), first = batch.inputs, self._first_layer()
            shape: list[int | None] = [None] * array.ndim
            if array.ndim > 1 and array.ndim == (first.rank or array.ndim):
                axis = first.features_of(T.tensor(shape=shape))
                if axis is not None:
                    shape[axis] = array.shape[axis]
            self.attach(T.tensor("x", self._input_dtype(array.dtype), shape))
        super()._build(batch)

    def _check(self, samples: Batch) -> None:
        self._first_layer().check_data(*samples.inputs)

    def _first_layer(self) -> Layer:
        first = self.layers[0]
        return first._first_layer() if isinstance(first, Sequential) else first

    def _input_dtype(self, given: np.dtype[Any]) -> str:
        """The dtype that the first layer to have one takes. A function before it keeps integers."""
        for layer in self.layers:
            if isinstance(layer, Sequential):
                return layer._input_dtype(given)
            if layer.takes_indices or (isinstance(layer, Lambda) and given.kind in "iu"):
                return "int64"
            if layer.dtype:
                return layer.dtype
        return "float32"


def _as_layer(layer: Any) -> Layer:
    if isinstance(layer, Layer):
        return layer
    if isinstance(layer, type) or not callable(layer):
        raise TypeError(f"a Sequential holds layers, such as nn.Dense(8), or functions, not {layer!r}")
    name = getattr(layer, "__name__", "")
    return Lambda(layer, name=name if name.isidentifier() else "lambda")
