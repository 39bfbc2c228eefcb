"""Theano's convolutions, which flip their kernels unless told not to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import labgraph.tensor as T
from labgraph.autodiff import grad
from labgraph.graph.nodes import Variable
from labgraph.tensor.convolution import Convolution
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_lengths
from labgraph.theano.bases import StandIn
from labgraph.theano.convolution_shapes import (
    assert_shape,
    get_conv_gradinputs_shape,
    get_conv_gradweights_shape,
    get_conv_output_shape,
)
from labgraph.theano.operation import name_classes, operation_class
from labgraph.theano.variables import upcast

_FORWARD = {1: T.conv1d, 2: T.conv2d, 3: T.conv3d}
_TRANSPOSED = {1: T.conv_transpose1d, 2: T.conv_transpose2d, 3: T.conv_transpose3d}


def _has_role(role: str) -> Any:
    return staticmethod(lambda op: isinstance(op, Convolution) and op.result == role)


@dataclass(frozen=True)
class BaseAbstractConv(metaclass=StandIn):
    """The settings of a convolution, over as many axes as its operands have."""

    imshp: Any = None
    kshp: Any = None
    border_mode: Any = "valid"
    subsample: Any = 1
    filter_flip: bool = True
    filter_dilation: Any = 1
    num_groups: int = 1
    unshared: bool = False

    def __post_init__(self) -> None:
        for shape in (self.imshp, self.kshp):
            if isinstance(shape, Variable):
                raise ValueError("imshp and kshp must be tuples of integers and None, not symbolic")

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
        input, filters = assert_shape(input, self.imshp), assert_shape(filters, self.kshp)
        return convolve(input, self._kernel(filters, rank), *self._options())

    def _lengths(self, given: Value, infer: Any, first: Variable, output: Variable) -> Any:
        """The spatial lengths of a gradient: those given, or else the only ones that fit."""
        if given is not None:
            return as_lengths(given, output.ndim - 2)
        shape = infer(first.shape, output.shape, self.border_mode, self.subsample, self.filter_dilation)
        if any(length is None for length in shape):
            raise ValueError("with these settings the gradient's shape must be given")
        return as_lengths(shape[2 - output.ndim :])

    def get_output_shape(self, image_shape: Sequence[Any], kernel_shape: Sequence[Any]) -> tuple[Any, ...]:
        """The shape of the result."""
        return get_conv_output_shape(
            image_shape, kernel_shape, self.border_mode, self.subsample, self.filter_dilation
        )


class AbstractConv(BaseAbstractConv):
    """`op(images, filters)` is the convolution."""

    includes = _has_role("output")
    __call__ = BaseAbstractConv.convolve


def _adjoint(result: Variable, operand: Variable, cotangent: Variable) -> Variable:
    """A convolution is linear in each operand, so its adjoint is its gradient, at zeros."""
    return grad(None, operand, known_grads={result: cotangent})


class AbstractConv_gradInputs(BaseAbstractConv):
    """`op(filters, output, spatial_lengths)` is the gradient of the images."""

    includes = _has_role("image")

    def __call__(
        self, kern: Value, topgrad: Value, shape: Value = None, add_assert_shape: bool = True
    ) -> Variable:
        filters, output = T.as_variable(kern), T.as_variable(topgrad)
        rank = output.ndim - 2
        filters = assert_shape(filters, self.kshp)
        lengths = self._lengths(shape, get_conv_gradinputs_shape, filters, output)
        if not self.unshared:
            return _TRANSPOSED[rank](
                output, self._kernel(filters, rank), *self._options(), output_size=lengths
            )
        images = T.zeros([output.shape[0], filters.shape[3] * self.num_groups, *lengths], output.dtype)
        return _adjoint(self.convolve(images, filters), images, output)


class AbstractConv_gradWeights(BaseAbstractConv):
    """`op(images, output, spatial_lengths)` is the gradient of the filters."""

    includes = _has_role("kernel")

    def __call__(
        self, img: Value, topgrad: Value, shape: Value = None, add_assert_shape: bool = True
    ) -> Variable:
        images, output = T.as_variable(img), T.as_variable(topgrad)
        leading = [
            output.shape[1],
            *(output.shape[2:] if self.unshared else ()),
            images.shape[1] // self.num_groups,
        ]
        sizes = self._lengths(shape, get_conv_gradweights_shape, images, output)
        filters = T.zeros([*leading, *sizes], upcast(images.dtype, output.dtype))
        return _adjoint(self.convolve(images, filters), filters, output)


def _correlating(base: Any) -> Any:
    """The same class, for filters that are not flipped, with the settings of `CorrMM`."""

    def initialise(
        self: BaseAbstractConv,
        border_mode: Any = "valid",
        subsample: Any = 1,
        filter_dilation: Any = 1,
        num_groups: int = 1,
        unshared: bool = False,
        openmp: Any = None,
    ) -> None:
        base.__init__(self, None, None, border_mode, subsample, False, filter_dilation, num_groups, unshared)

    return StandIn("", (base,), {"__init__": initialise, "includes": base.includes})


CorrMM, CorrMM_gradInputs, CorrMM_gradWeights = map(
    _correlating, (AbstractConv, AbstractConv_gradInputs, AbstractConv_gradWeights)
)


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
    shapes = image_shape if input_shape is None else input_shape, filter_shape
    settings = border_mode, subsample, filter_flip, filter_dilation, num_groups, unshared
    return convolve(input, filters, *shapes, *settings)


def checked_conv2d(
    input: Value,
    filters: Value,
    image_shape: Any = None,
    filter_shape: Any = None,
    *options: Any,
    **hints: Any,
) -> Variable:
    """The older `conv.conv2d`, for which the shapes that are given must be right."""
    x, w = (
        operand if shape is None else T.specify_shape(operand, list(shape))
        for operand, shape in ((input, image_shape), (filters, filter_shape))
    )
    return conv2d(x, w, None, None, *options, **hints)


def _old_convolution(x: Value, w: Value, dx: int, dy: int, output_mode: str) -> Variable:
    return conv2d(x, w, border_mode=output_mode, subsample=(dx, dy))


ConvOp = operation_class(
    _old_convolution,
    Convolution,
    **dict.fromkeys(["imshp", "kshp", "nkern", "bsize"]),
    dx=1,
    dy=1,
    output_mode="valid",
    **dict.fromkeys(["unroll_batch", "unroll_kern", "unroll_patch", "verbose", "version", "openmp"]),
)
name_classes(globals())


def convolve(
    input: Value,
    filters: Value,
    input_shape: Any = None,
    filter_shape: Any = None,
    *options: Any,
    **keywords: Any,
) -> Variable:
    """Convolve over one to three axes, with the settings of `AbstractConv`. The shapes are only hints."""
    return AbstractConv(_hint(input_shape), _hint(filter_shape), *options, **keywords)(input, filters)


def _hint(shape: Any) -> Any:
    return None if shape is None or isinstance(shape, Variable) else tuple(shape)


def grad_wrt_inputs(
    output_grad: Value,
    filters: Value,
    input_shape: Any,
    filter_shape: Any = None,
    *options: Any,
    **keywords: Any,
) -> Variable:
    """The gradient of a convolution for images of that shape."""
    op = AbstractConv_gradInputs(None, _hint(filter_shape), *options, **keywords)
    return op(filters, output_grad, input_shape[2:])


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
    return AbstractConv_gradWeights(_hint(input_shape), None, *options, **keywords)(
        input, output_grad, lengths
    )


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
