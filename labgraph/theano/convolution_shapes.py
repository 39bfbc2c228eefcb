"""The shapes of a convolution's operands, from one another. None stands for a length that is unknown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import labgraph.tensor as T
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_lengths
from labgraph.tensor.windows import axis_margins, per_axis
from labgraph.theano.settings import config
from labgraph.theano.variables import extract_constant

Shape = tuple[Any, ...]


def _any_unknown(*values: Any) -> bool:
    return any(value is None for value in values)


def _shrinkage(kernel_shape: Any, border_mode: Any, dilation: int) -> Any:
    """How much shorter the result is than the image, when there is no stride."""
    span = (kernel_shape - 1) * dilation
    return span - sum(axis_margins(border_mode, None, span, 1))


def get_conv_shape_1axis(
    image_shape: Any, kernel_shape: Any, border_mode: Any, subsample: int, dilation: int = 1
) -> Any:
    """The length of a convolution along one axis."""
    if _any_unknown(image_shape, kernel_shape, border_mode, subsample, dilation):
        return None
    places = image_shape - _shrinkage(kernel_shape, border_mode, dilation)
    return extract_constant((places - 1) // subsample + 1)


def get_conv_gradinputs_shape_1axis(
    kernel_shape: Any, top_shape: Any, border_mode: Any, subsample: int, dilation: int
) -> Any:
    """The length of the images along one axis, which a stride leaves open."""
    if _any_unknown(kernel_shape, top_shape, border_mode, dilation) or subsample != 1:
        return None
    return extract_constant(top_shape + _shrinkage(kernel_shape, border_mode, dilation))


def get_conv_gradweights_shape_1axis(
    image_shape: Any, top_shape: Any, border_mode: Any, subsample: int, dilation: int
) -> Any:
    """The length of the filters along one axis, which a stride or the mode "half" leaves open."""
    if _any_unknown(image_shape, top_shape, border_mode, dilation) or subsample != 1 or border_mode == "half":
        return None
    shrinkage = image_shape - top_shape
    span = -shrinkage if border_mode == "full" else shrinkage - _shrinkage(1, border_mode, 1)
    return extract_constant(span // dilation + 1)


def _settings(rank: int, border_mode: Any, subsample: Any, dilation: Any) -> list[list[Any]]:
    modes = [border_mode] * rank if isinstance(border_mode, str) else border_mode
    given = {
        "border_mode": modes,
        "subsample": subsample,
        "filter_dilation": 1 if dilation is None else dilation,
    }
    return [per_axis(value, rank, name) for name, value in given.items()]


def get_conv_output_shape(
    image_shape: Any, kernel_shape: Any, border_mode: Any, subsample: Any, filter_dilation: Any = None
) -> Shape:
    """The shape of a convolution."""
    batch, _, *lengths = image_shape
    settings = _settings(len(lengths), border_mode, subsample, filter_dilation)
    return (
        batch,
        kernel_shape[0],
        *map(get_conv_shape_1axis, lengths, kernel_shape[-len(lengths) :], *settings),
    )


def get_conv_gradinputs_shape(
    kernel_shape: Any,
    top_shape: Any,
    border_mode: Any,
    subsample: Any,
    filter_dilation: Any = None,
    num_groups: int = 1,
) -> Shape:
    """The shape of the images, from those of the filters and of the result."""
    batch, _, *counts = top_shape
    channels, *sizes = kernel_shape[-len(counts) - 1 :]
    settings = _settings(len(counts), border_mode, subsample, filter_dilation)
    lengths = map(get_conv_gradinputs_shape_1axis, sizes, counts, *settings)
    return batch, None if channels is None else channels * num_groups, *lengths


def get_conv_gradweights_shape(
    image_shape: Any,
    top_shape: Any,
    border_mode: Any,
    subsample: Any,
    filter_dilation: Any = None,
    num_groups: int = 1,
    unshared: bool = False,
) -> Shape:
    """The shape of the filters, from those of the images and of the result."""
    (_, channels, *lengths), (_, filters, *counts) = image_shape, top_shape
    settings = _settings(len(counts), border_mode, subsample, filter_dilation)
    sizes = map(get_conv_gradweights_shape_1axis, lengths, counts, *settings)
    return (
        filters,
        *(counts if unshared else ()),
        None if channels is None else channels // num_groups,
        *sizes,
    )


def check_conv_gradinputs_shape(
    image_shape: Any,
    kernel_shape: Any,
    output_shape: Any,
    border_mode: Any,
    subsample: Any,
    filter_dilation: Any = None,
) -> bool:
    """Whether those images and filters may give a result of that shape."""
    if len({len(image_shape), len(kernel_shape), len(output_shape), len(subsample) + 2}) > 1:
        return False
    computed = get_conv_output_shape(image_shape, kernel_shape, border_mode, subsample, filter_dilation)
    pairs = [pair for pair in zip(output_shape, computed, strict=True) if not _any_unknown(*pair)]
    return not any(T.not_equal(*pair).known for pair in pairs)


def assert_conv_shape(shape: Sequence[Value]) -> Shape:
    """A result's lengths, and an `AssertionError` if one is negative, or a spatial one is zero."""
    return tuple(
        T.require(length, length >= int(axis > 1), f"axis {axis} of the convolution is empty", AssertionError)
        for axis, length in enumerate(as_lengths(shape))
    )


def assert_shape(x: Value, expected_shape: Any, msg: str = "Unexpected shape.") -> Value:
    """`x`. Under the flag `conv.assert_shape`, an `AssertionError` unless it has these lengths."""
    if expected_shape is None or not config.conv.assert_shape:
        return x
    matches = [T.equal(T.size(x, axis), n) for axis, n in enumerate(expected_shape) if n is not None]
    return T.require(x, matches, msg, AssertionError)
