"""Convolution, pooling and upsampling. Images are (batch, channels, height, width)."""

from __future__ import annotations

from typing import Any, ClassVar

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.nn.activations import activate
from labgraph.nn.choices import count
from labgraph.nn.layers.base import mask_of, masked, with_mask
from labgraph.nn.layers.core import Affine, Weightless, with_length
from labgraph.tensor.windows import as_steps

IMAGES = "(batch, channels, height, width)"


class Convolution(Affine):
    """A kernel of (filters, channels, *kernel_size), which is not flipped, a bias and an activation.

    `padding` is as in `T.conv2d`.
    """

    rank: ClassVar[int] = 4
    expects = IMAGES
    feature_axis: int = 1
    keeps_mask = False

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: Any = "valid",
        *,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        **options: Any,
    ) -> None:
        super().__init__(activation, use_bias, kernel_initializer, bias_initializer, **options)
        self.filters, self.padding = count(filters, "filters"), padding
        self.kernel_size = as_steps(kernel_size, self.rank - 2, "kernel_size")
        self.strides = as_steps(strides, self.rank - 2, "strides")
        self.dilation_rate = as_steps(dilation_rate, self.rank - 2, "dilation_rate")

    def build(self, input_size: int | None) -> None:
        self.add_kernel_and_bias(self._kernel_shape(input_size), self.filters)

    def forward(self, x: Variable) -> Variable:
        y = self._convolve(x, T.specify_shape(self.kernel, self._kernel_shape(None)))
        if self.bias is not None:
            y = y + (T.shape_padright(self.bias, self.rank - 2) if self.feature_axis == 1 else self.bias)
        return activate(self.activation, y, self.feature_axis)

    def _kernel_shape(self, channels: int | None) -> tuple[int | None, ...]:
        return self.filters, channels, *self.kernel_size

    def _convolve(self, x: Variable, kernel: Variable) -> Variable:
        return T.conv2d(x, kernel, self.strides, self.padding, self.dilation_rate)


class Conv2D(Convolution):
    """A convolution of images. The kernel is (filters, channels, height, width), and is not flipped."""


class Conv1D(Convolution):
    """A convolution over the time of (batch, time, features), or with "channels_first" of its transpose.

    The kernel is (filters, features, size). Masked steps read as zeros. An output step is masked if the
    input step at its centre is, or for "causal" padding its last; with other paddings, any that it reads.
    """

    rank = 3
    expects = "(batch, time, features)"

    def __init__(self, *arguments: Any, data_format: str = "channels_last", **options: Any) -> None:
        super().__init__(*arguments, **options)
        if data_format not in ("channels_last", "channels_first"):
            raise ValueError(f"data_format must be 'channels_last' or 'channels_first', not {data_format!r}")
        self.feature_axis = -1 if data_format == "channels_last" else 1

    def forward(self, x: Variable) -> Variable:
        mask = mask_of(x)
        if mask is None or self.feature_axis == 1:
            return super().forward(x)
        if self.padding in ("same", "causal"):
            counts = mask[:, :: self.strides[0]]
        else:
            gaps = (~mask).astype(x.type.dtype)[:, :, None]
            counts = self._convolve(gaps, T.ones((1, 1, *self.kernel_size), x.type.dtype))[:, :, 0] == 0
        return with_mask(super().forward(masked(x, mask)), counts)

    def _convolve(self, x: Variable, kernel: Variable) -> Variable:
        order = (0, 1, 2) if self.feature_axis == 1 else (0, 2, 1)
        y = T.conv1d(x.transpose(order), kernel, self.strides, self.padding, self.dilation_rate)
        return y.transpose(order)


class ConvTranspose2D(Convolution):
    """The adjoint of `Conv2D`, which enlarges by `strides`. The kernel is (channels, filters, *size)."""

    def __init__(self, *arguments: Any, output_padding: Any = 0, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.output_padding = output_padding

    def _kernel_shape(self, channels: int | None) -> tuple[int | None, ...]:
        return channels, self.filters, *self.kernel_size

    def _convolve(self, x: Variable, kernel: Variable) -> Variable:
        settings = self.strides, self.padding, self.dilation_rate
        y = T.conv_transpose2d(x, kernel, *settings, output_padding=self.output_padding)
        return with_length(y, 1, self.filters)


class Resampling(Weightless):
    """A layer that changes the height and width of images."""

    rank = 4
    expects = IMAGES
    keeps_mask = False


class MaxPool2D(Resampling):
    """The largest element of each window. `strides` defaults to `pool_size`."""

    def __init__(
        self, pool_size: Any = 2, strides: Any = None, padding: Any = "valid", **options: Any
    ) -> None:
        super().__init__(**options)
        self.pool_size, self.strides, self.padding = as_steps(pool_size, 2, "pool_size"), strides, padding

    def forward(self, x: Variable) -> Variable:
        return T.max_pool2d(x, self.pool_size, self.strides, self.padding)


class UpSampling2D(Resampling):
    """Each pixel repeated `size` times along the height and the width."""

    def __init__(self, size: Any = 2, **options: Any) -> None:
        super().__init__(**options)
        self.size = as_steps(size, 2, "size")

    def forward(self, x: Variable) -> Variable:
        return T.upsample2d(x, self.size)
