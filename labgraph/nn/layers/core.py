"""Dense layers, embeddings, masking, dropout, and the layers that only rearrange."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import labgraph.tensor as T
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.graph.types import StaticShape
from labgraph.nn.activations import activate, checked, feature_axis_of
from labgraph.nn.choices import bounded, count
from labgraph.nn.indices import outlier, unwrapped
from labgraph.nn.layers.base import Layer, mask_of, masked, with_mask
from labgraph.tensor.inputs import describe


def with_length(x: Variable, axis: int, length: Any) -> Variable:
    """`x`, declared to have this length along one axis. Shared variables declare none of their own."""
    return T.specify_shape(x, [length if other == axis % x.ndim else None for other in range(x.ndim)])


class Affine(Layer):
    """A kernel, a bias and an activation."""

    def __init__(
        self, activation: Any, use_bias: bool, kernel_initializer: Any, bias_initializer: Any, **options: Any
    ) -> None:
        super().__init__(**options)
        self.activation, self.use_bias = checked(activation), use_bias
        self.kernel_initializer, self.bias_initializer = kernel_initializer, bias_initializer

    def add_kernel_and_bias(self, shape: StaticShape, outputs: int) -> None:
        """Make `kernel` and, if there is to be one, `bias`."""
        self.kernel = self.add_weight("kernel", shape, self.kernel_initializer)
        self.bias = self.add_weight("bias", (outputs,), self.bias_initializer) if self.use_bias else None


class Dense(Affine):
    """`activation(x @ kernel + bias)` on the last axis. The kernel is (inputs, units)."""

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        **options: Any,
    ) -> None:
        super().__init__(activation, use_bias, kernel_initializer, bias_initializer, **options)
        self.units = count(units, "units")

    def build(self, input_size: int | None) -> None:
        self.add_kernel_and_bias((input_size, self.units), self.units)

    def forward(self, x: Variable) -> Variable:
        y = x @ with_length(self.kernel, 1, self.units)
        return activate(self.activation, y if self.bias is None else y + self.bias)


class Embedding(Layer):
    """The row of a table for each integer from 0 to `input_dim - 1`. `mask_zero` masks the zeros."""

    feature_axis = None
    takes_indices = True

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        mask_zero: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.input_dim, self.output_dim = count(input_dim, "input_dim"), count(output_dim, "output_dim")
        self.embeddings_initializer, self.mask_zero = embeddings_initializer, mask_zero

    def build(self, input_size: int | None) -> None:
        shape = self.input_dim, self.output_dim
        self.embeddings = self.add_weight("embeddings", shape, self.embeddings_initializer)

    def forward(self, x: Variable) -> Variable:
        if x.type.is_float or x.type.dtype == "bool":
            raise GraphError(
                f"layer '{self.name}' takes integers, but {describe(x)} is {x.dtype}",
                kind="dtype",
                fix="declare the input as T.lmatrix()",
            )
        rows = with_length(self.embeddings, 1, self.output_dim)[unwrapped(x, self.input_dim)]
        return with_mask(rows, x != 0 if self.mask_zero else None)

    def check_data(self, array: Any) -> None:
        if (token := outlier(array, 0, self.input_dim - 1)) is not None:
            raise IndexError(f"x holds {token}, but layer '{self.name}' has rows 0 to {self.input_dim - 1}")


class Weightless(Layer):
    """A layer with no weights, which leaves its input's dtype alone unless it is given one."""

    feature_axis: int | None = None

    def __init__(self, *, dtype: Any = None, **options: Any) -> None:
        super().__init__(dtype=dtype, **options)


class Masking(Weightless):
    """Masks, and sets to zero, each step whose features all equal `mask_value`, which may be NaN."""

    feature_axis = -1

    def __init__(self, mask_value: float = 0.0, **options: Any) -> None:
        super().__init__(**options)
        self.mask_value = float(mask_value)

    def forward(self, x: Variable) -> Variable:
        counts = (~T.isnan(x) if math.isnan(self.mask_value) else x != self.mask_value).any(axis=-1)
        return with_mask(masked(x, counts), counts)


class Dropout(Weightless):
    """In training, zeroes a share `rate` of the elements and scales up the rest.

    `noise_shape` has 1 for each axis along which the choice is shared, and None for the others.
    """

    def __init__(self, rate: float, noise_shape: Sequence[int | None] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.rate, self.noise_shape = bounded(rate, "rate", 1), noise_shape

    def forward(self, x: Variable) -> Variable:
        x = x if x.type.is_float else x.astype("float32")
        if self.noise_shape is not None and len(self.noise_shape) != x.ndim:
            raise GraphError(f"noise_shape {self.noise_shape} needs an entry for each axis of {describe(x)}")
        lengths = self.noise_shape or [None] * x.ndim
        return self.dropped(
            x, self.rate, [x.shape[axis] if n is None else n for axis, n in enumerate(lengths)]
        )


class Activation(Weightless):
    """An activation by itself. A softmax runs over the channels of images, and else over the last axis."""

    def __init__(self, activation: Any, **options: Any) -> None:
        super().__init__(**options)
        self.activation = checked(activation)

    def forward(self, x: Variable) -> Variable:
        return activate(self.activation, x, feature_axis_of(x))


class Flatten(Weightless):
    """Each sample as a vector."""

    keeps_mask = False

    def forward(self, x: Variable) -> Variable:
        return x.reshape((x.shape[0], x.shape[1:].prod()))


class Reshape(Weightless):
    """Each sample in another shape, of which one length may be -1."""

    keeps_mask = False

    def __init__(self, shape: Sequence[int], **options: Any) -> None:
        super().__init__(**options)
        self.shape = tuple(shape)

    def forward(self, x: Variable) -> Variable:
        rest = x.shape[1:].prod() // math.prod(n for n in self.shape if n != -1)
        return x.reshape((x.shape[0], *(rest if n == -1 else n for n in self.shape)))


class Lambda(Weightless):
    """Any function of a variable as a layer. A mask passes through it if the number of axes stays."""

    keeps_mask = False

    def __init__(self, function: Callable[[Variable], Variable], **options: Any) -> None:
        super().__init__(**options)
        self.function = function

    def forward(self, x: Variable) -> Variable:
        y = self.function(x)
        return with_mask(y, mask_of(x)) if y.ndim == x.ndim and mask_of(y) is None else y
