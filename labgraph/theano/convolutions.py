"""Theano's convolutions, which flip their kernels unless told not to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import labgraph.tensor as T
from labgraph.autodiff import grad
from labgraph.graph.nodes import Variable
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_lengths
from labgraph.tensor.windows import margins_for, per_axis

_FORWARD = {1: T.conv1d, 2: T.conv2d, 3: T.conv3d}
_TRANSPOSED = {1: T.conv_transpose1d, 2: T.conv_transpose2d, 3: T.conv_transpose3d}


@dataclass(frozen=True)
class AbstractConv:
    """A convolution's settings. Calling it convolves images with filters, over as many axes as they have."""

    imshp: Any = None
    kshp: Any = None
    border_mode: Any = "valid"
    subsample: Any = 1
    filter_flip: bool = True
    filter_dilation: Any = 1
    num_groups: int = 1
    unshared: bool = False

    def _options(self) -> tuple[Any, ...]:
        return self.subsample, self.border_mode, self.filter_dilation, self.num_groups

    def _kernel(self, filters: Value, rank: int) -> Variable:
        return T.flip(filters, range(-rank, 0)) if self.filter_flip else T.as_variable(filters)

    def convolve(self, input: Value, filters: Value) -> Variable:
        """The convolution itself."""
        rank = T.ndim(input) - 2
        if rank not in _FORWARD:
            raise TypeError(f"a convolution takes images of 3 to 5 axes, not {rank + 2}")
        convolve = T.local_conv2d if self.unshared else _FORWARD[rank]
        return convolve(input, self._kernel(filters, rank), *self._options())

    def __call__(self, *operands: Value) -> Variable:
        return self.convolve(*operands)

    def get_output_shape(self, image_shape: Sequence[Any], kernel_shape: Sequence[Any]) -> tuple[Any, ...]:
        """The shape of the result."""
        return get_conv_output_shape(
            image_shape, kernel_shape, self.border_mode, self.subsample, self.filter_dilation
        )


def _adjoint(result: Variable, operand: Variable, cotangent: Variable) -> Variable:
    """A convolution is linear in each operand, so its adjoint is its gradient, at zeros."""
    return grad(None, operand, known_grads={result: cotangent})


class AbstractConv_gradInputs(AbstractConv):
    """`op(filters, output, spatial_lengths)` is the gradient of the images."""

    def __call__(self, *operands: Value) -> Variable:
        filters, output = map(T.as_variable, operands[:2])
        rank = output.ndim - 2
        lengths = as_lengths(operands[2], rank)
        if not self.unshared:
            return _TRANSPOSED[rank](
                output, self._kernel(filters, rank), *self._options(), output_size=lengths
            )
        images = T.zeros([output.shape[0], filters.shape[3] * self.num_groups, *lengths], output.dtype)
        return _adjoint(self.convolve(images, filters), images, output)


class AbstractConv_gradWeights(AbstractConv):
    """`op(images, output, spatial_lengths)` is the gradient of the filters."""

    def __call__(self, *operands: Value) -> Variable:
        images, output = map(T.as_variable, operands[:2])
        leading = [
            output.shape[1],
            *(output.shape[2:] if self.unshared else ()),
            images.shape[1] // self.num_groups,
        ]
        filters = T.zeros(
            [*leading, *as_lengths(operands[2], output.ndim - 2)], T.add(images.sum(), output.sum()).dtype
        )
        return _adjoint(self.convolve(images, filters), filters, output)


def conv2d(
    input: Value,
    filters: Value,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    image_shape: Any = None,
    filter_dilation: Any = 1,
    num_groups: int = 1,
    unshared: bool = False,
    **hints: Any,
) -> Variable:
    """Convolve images (batch, in, rows, columns) with filters (out, in, rows, columns)."""
    if "imshp_logical" in hints or "kshp_logical" in hints:
        raise ValueError("logical shapes are not supported: use filter_dilation or conv2d_transpose")
    return convolve(
        input, filters, None, None, border_mode, subsample, filter_flip, filter_dilation, num_groups, unshared
    )


def convolve(
    input: Value,
    filters: Value,
    input_shape: Any = None,
    filter_shape: Any = None,
    *options: Any,
    **keywords: Any,
) -> Variable:
    """Convolve over one to three axes, with the settings of `AbstractConv`. The shapes are only hints."""
    return AbstractConv(None, None, *options, **keywords)(input, filters)


def grad_wrt_inputs(
    output_grad: Value,
    filters: Value,
    input_shape: Any,
    filter_shape: Any = None,
    *options: Any,
    **keywords: Any,
) -> Variable:
    """The gradient of a convolution for images of that shape."""
    return AbstractConv_gradInputs(None, None, *options, **keywords)(filters, output_grad, input_shape[2:])


def grad_wrt_weights(
    input: Value,
    output_grad: Value,
    filter_shape: Any,
    input_shape: Any = None,
    *options: Any,
    **keywords: Any,
) -> Variable:
    """The gradient of a convolution for filters of that shape."""
    lengths = filter_shape[2 - T.ndim(input) :]
    return AbstractConv_gradWeights(None, None, *options, **keywords)(input, output_grad, lengths)


def conv2d_transpose(
    input: Value,
    filters: Value,
    output_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    input_dilation: Any = 1,
    *options: Any,
    **keywords: Any,
) -> Variable:
    """The transposed convolution, whose filters are (in, out, rows, columns)."""
    return grad_wrt_inputs(
        input, filters, output_shape, None, border_mode, input_dilation, *options, **keywords
    )


def separable_conv(
    input: Value,
    depthwise_filters: Value,
    pointwise_filters: Value,
    num_channels: int,
    input_shape: Any = None,
    depthwise_filter_shape: Any = None,
    pointwise_filter_shape: Any = None,
    *options: Any,
    **keywords: Any,
) -> Variable:
    """A convolution of each channel by itself, then one that mixes the channels."""
    depthwise = convolve(input, depthwise_filters, None, None, *options, **keywords, num_groups=num_channels)
    return convolve(depthwise, pointwise_filters)


def causal_conv1d(
    input: Value, filters: Value, filter_shape: Any, input_shape: Any = None, *options: Any, **keywords: Any
) -> Variable:
    """A convolution over time in which no output sees a later input."""
    return convolve(input, filters, None, None, "causal", *options, **keywords)


def signal_conv2d(
    input: Value,
    filters: Value,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: str = "valid",
    subsample: Any = 1,
    **hints: Any,
) -> Variable:
    """Convolve a matrix, or each of a stack of them, with a filter or with each of a stack."""
    operands = T.as_variable(input), T.as_variable(filters)
    if any(x.ndim not in (2, 3) for x in operands):
        raise TypeError("signal.conv2d takes matrices, or stacks of matrices")
    x, w = (x[None, None] if x.ndim == 2 else x[:, None] for x in operands)
    result = convolve(x, w, None, None, border_mode, subsample)
    return T.squeeze(result, [axis for axis, x in enumerate(operands) if x.ndim == 2])


def time_major_conv3d(
    signals: Value,
    filters: Value,
    signals_shape: Any = None,
    filters_shape: Any = None,
    border_mode: Any = "valid",
) -> Variable:
    """`conv3d2d.conv3d`, whose operands have time before channels."""
    x, w = (T.swapaxes(operand, 1, 2) for operand in (signals, filters))
    return T.swapaxes(convolve(x, w, None, None, border_mode), 1, 2)


def get_conv_shape_1axis(
    image_shape: Any, kernel_shape: Any, border_mode: Any, subsample: int, dilation: int = 1
) -> Any:
    """The length of a convolution along one axis, or None if that is unknown."""
    if any(given is None for given in (image_shape, kernel_shape, border_mode, subsample, dilation)):
        return None
    length, size = as_lengths([image_shape, kernel_shape])
    span = (size - 1) * dilation
    before, after = margins_for([border_mode], [length], [span], (subsample,))
    count = (length + before + after - span - 1) // subsample + 1
    return count if count.known is None else count.known


def get_conv_output_shape(
    image_shape: Any, kernel_shape: Any, border_mode: Any, subsample: Any, filter_dilation: Any = None
) -> tuple[Any, ...]:
    """The shape of a convolution, with None for each length that is unknown."""
    rank = len(tuple(image_shape)) - 2
    modes = (
        [border_mode] * rank if isinstance(border_mode, str) else per_axis(border_mode, rank, "border_mode")
    )
    steps = per_axis(subsample, rank, "subsample"), per_axis(filter_dilation or 1, rank, "filter_dilation")
    lengths = map(get_conv_shape_1axis, image_shape[2:], kernel_shape[-rank:], modes, *steps)
    return image_shape[0], kernel_shape[0], *lengths


def bilinear_kernel_1D(ratio: Value, normalize: bool = True) -> Variable:
    """The triangle with which `bilinear_upsampling` weighs neighbours."""
    triangle = ratio - abs(T.arange(1 - ratio, ratio, dtype="floatX"))
    return triangle / ratio if normalize else triangle


def bilinear_kernel_2D(ratio: Any, normalize: bool = True) -> Variable:
    """The outer product of two of `bilinear_kernel_1D`."""
    return T.outer(*(bilinear_kernel_1D(factor, normalize) for factor in per_axis(ratio, 2, "ratio")))


def bilinear_upsampling(
    input: Value,
    ratio: Value = None,
    frac_ratio: Any = None,
    batch_size: Any = None,
    num_input_channels: Any = None,
    use_1D_kernel: bool = True,
) -> Variable:
    """Images made `ratio` times as high and wide."""
    if ratio is None or frac_ratio is not None:
        raise NotImplementedError("labgraph does not provide frac_ratio: pass a whole ratio")
    return T.upsample_linear(input, ratio)
