"""Operations on symbolic tensors, in Theano's vocabulary and in NumPy's."""

# Every import here is a public name, and mypy should see it as one.
# ruff: noqa: F401

from importlib import import_module
from math import e, inf, nan, pi
from typing import Any

from labgraph.tensor import linalg, nnet, sparse
from labgraph.tensor.arithmetic import (
    absolute,
    absorbing_multiply,
    add,
    ceil,
    clip,
    copysign,
    deg2rad,
    divide,
    divmod,
    float_power,
    floor,
    floor_divide,
    fmax,
    fmin,
    fmod,
    heaviside,
    maximum,
    minimum,
    multiply,
    negative,
    positive,
    power,
    rad2deg,
    reciprocal,
    remainder,
    rint,
    round,
    rsqrt,
    sign,
    sqrt,
    square,
    subtract,
    trunc,
)
from labgraph.tensor.arranging import diff, fliplr, flipud, repeat, roll, rot90, tile
from labgraph.tensor.checks import require
from labgraph.tensor.choosing import choose, select
from labgraph.tensor.convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from labgraph.tensor.coordinates import (
    argwhere,
    inverse_permutation,
    meshgrid,
    mgrid,
    ogrid,
    permute_row_elements,
    ravel_multi_index,
    unravel_index,
)
from labgraph.tensor.creation import (
    alloc,
    arange,
    bartlett,
    eye,
    full,
    full_like,
    identity,
    identity_like,
    linspace,
    logspace,
    one_hot,
    ones,
    ones_like,
    tri,
    zeros,
    zeros_like,
)
from labgraph.tensor.diagonals import diag, diag_embed, diagonal, fill_diagonal, trace, tril, triu
from labgraph.tensor.digits import bitwise_count, frexp, gcd, lcm, ldexp, modf, nextafter, spacing
from labgraph.tensor.exponentials import log_softmax, logsumexp, softmax
from labgraph.tensor.fourier import irfft, rfft
from labgraph.tensor.images import local_conv2d, upsample_linear
from labgraph.tensor.indexing import (
    compress,
    flatnonzero,
    flip,
    getitem,
    inc_subtensor,
    nonzero,
    nonzero_values,
    set_subtensor,
    take,
    take_along_axis,
    where,
)
from labgraph.tensor.inputs import (
    INPUT_MAKERS,
    as_variable,
    col,
    constant,
    matrix,
    row,
    scalar,
    settle,
    tensor,
    tensor3,
    tensor4,
    tensor5,
    vector,
)
from labgraph.tensor.joins import (
    append,
    array_split,
    column_stack,
    concatenate,
    dstack,
    hstack,
    join,
    split,
    stack,
    unstack,
    vstack,
)
from labgraph.tensor.lengths import ndim, shape, size
from labgraph.tensor.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    equal,
    greater,
    greater_equal,
    invert,
    isclose,
    isfinite,
    isinf,
    isnan,
    isneginf,
    isposinf,
    left_shift,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    nan_to_num,
    not_equal,
    right_shift,
    signbit,
    switch,
)
from labgraph.tensor.padding import pad
from labgraph.tensor.pooling import (
    max_pool1d,
    max_pool2d,
    max_pool3d,
    mean_pool1d,
    mean_pool2d,
    mean_pool3d,
    upsample2d,
)
from labgraph.tensor.products import (
    batched_dot,
    batched_tensordot,
    cross,
    dot,
    inner,
    kron,
    matmul,
    outer,
    tensordot,
    vdot,
)
from labgraph.tensor.promotion import bitcast, cast
from labgraph.tensor.randomness import RandomStreams
from labgraph.tensor.reductions import all, any, argmax, argmin, cumprod, cumsum, max, min, prod, sum
from labgraph.tensor.shapes import (
    addbroadcast,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    broadcast_like,
    broadcast_to,
    dimshuffle,
    expand_dims,
    flatten,
    matrix_transpose,
    moveaxis,
    ravel,
    reshape,
    shape_padleft,
    shape_padright,
    specify_shape,
    squeeze,
    sum_to_shape,
    swapaxes,
    transpose,
    unbroadcast,
)
from labgraph.tensor.signals import convolve, interp, polyval, trapezoid
from labgraph.tensor.sorting import (
    argsort,
    median,
    percentile,
    quantile,
    searchsorted,
    sort,
    top_k,
    unique,
    unique_all,
)
from labgraph.tensor.special import chi2sf, gammainc, gammaincc, i0, i1, iv, j0, j1, jv
from labgraph.tensor.statistics import (
    allclose,
    average,
    bincount,
    count_nonzero,
    cov,
    isin,
    max_and_argmax,
    mean,
    nanmax,
    nanmean,
    nanmin,
    nanstd,
    nansum,
    nanvar,
    norm,
    ptp,
    std,
    var,
)
from labgraph.tensor.summation import einsum
from labgraph.tensor.transcendental import (
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    betaln,
    cbrt,
    cos,
    cosh,
    digamma,
    erf,
    erfc,
    erfcinv,
    erfcx,
    erfinv,
    exp,
    exp2,
    expm1,
    gamma,
    gammaln,
    hypot,
    log,
    log1mexp,
    log1p,
    log2,
    log10,
    log_erfc,
    log_ndtr,
    log_sigmoid,
    logaddexp,
    logaddexp2,
    logit,
    ndtr,
    ndtri,
    polygamma,
    relu,
    sigmoid,
    sin,
    sinc,
    sinh,
    softplus,
    tan,
    tanh,
    xlogy,
)
from labgraph.tensor.windows import sliding_windows

newaxis = None

# Other spellings.
abs = abs_ = fabs = absolute
acos = arccos
acosh = arccosh
asin = arcsin
asinh = arcsinh
atan = arctan
atan2 = arctan2
atanh = arctanh
as_tensor_variable = as_tensor = array = asarray = as_variable
and_ = bitwise_and
or_ = bitwise_or
xor = bitwise_xor
astype = cast
concat = concatenate
conv1d_transpose = conv_transpose1d
conv2d_transpose = conv_transpose2d
radians = deg2rad
psi = digamma
true_div = true_divide = divide
eq = equal
shape_padaxis = expand_dims
int_div = floor_div = floor_divide
gt = greater
ge = greater_equal
bitwise_not = invert
lt = less
le = less_equal
amax = max
avg_pool1d = mean_pool1d
avg_pool2d = mean_pool2d
amin = min
mul = multiply
neg = negative
neq = not_equal
copy = positive
pow = power
degrees = rad2deg
inv = reciprocal
mod = remainder
around = round
expit = sigmoid
sgn = sign
sqr = square
sub = subtract
permute_dims = transpose
fix = trunc
empty = zeros
empty_like = zeros_like


globals().update(INPUT_MAKERS)


def __getattr__(name: str) -> Any:
    if name in ("grad", "jacobian", "hessian"):  # Theano keeps these in T.
        return getattr(import_module("labgraph"), name)
    homes = [home for home in ("linalg", "nnet") if name in vars(globals()[home])]
    advice = f"write T.{homes[0]}.{name}" if homes else "compose it, or wrap a NumPy function with lg.as_op"
    advice = "" if name.startswith("_") else f": {advice}"
    raise AttributeError(f"labgraph.tensor has no {name!r}{advice}")
