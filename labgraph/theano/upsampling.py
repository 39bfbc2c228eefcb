"""The bilinear upsampling of `theano.tensor.nnet.abstract_conv`."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.tensor.inputs import Value
from labgraph.tensor.windows import per_axis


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
    """Images made `ratio` times as high and wide. `frac_ratio` is a pair for a fraction, or two pairs."""
    if (ratio is None) == (frac_ratio is None):
        raise ValueError("bilinear_upsampling needs either ratio or frac_ratio")
    if ratio is None:
        pairs = frac_ratio if isinstance(frac_ratio[0], tuple) else [frac_ratio] * 2
        ratio = [Fraction(*pair) for pair in pairs]
    return T.upsample_linear(input, ratio)
