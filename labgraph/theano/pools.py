"""`theano.tensor.signal.pool`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import labgraph.tensor as T
from labgraph.autodiff import grad, jvp
from labgraph.graph.nodes import Variable
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_lengths, lengths_of, product
from labgraph.tensor.pooling import MaxPool, max_pooling, mean_pooling
from labgraph.tensor.windows import per_axis
from labgraph.theano.operation import name_classes, operation_class
from labgraph.theano.variables import extract_constant

_MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")


def _count(length: Variable, size: Variable, stride: Variable, ignore_border: bool) -> Variable:
    """The number of windows. Unless `ignore_border`, the last may be incomplete."""
    if ignore_border:
        return T.maximum((length - size) // stride + 1, 0)
    return T.minimum((length - 1) // stride, T.maximum(-((size - length) // stride), 0)) + 1


def _per_axis(ws: Any, stride: Any, pad: Any, ndim: int) -> list[list[Variable]]:
    given = {"ws": ws, "stride": ws if stride is None else stride, "pad": 0 if pad is None else pad}
    return [as_lengths(per_axis(value, ndim, name)) for name, value in given.items()]


def _pool(
    x: Value, ws: Any, stride: Any = None, pad: Any = None, *, ignore_border: bool, mode: str, ndim: int
) -> Variable:
    """Pooling over the last `ndim` axes."""
    x, mode = T.as_variable(x), mode.removesuffix("_deterministic")
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if x.ndim < ndim:
        raise NotImplementedError(f"cannot pool {x.ndim} axes over {ndim}")
    sizes, strides, widths = _per_axis(ws, stride, pad, ndim)
    padding: list[Any] = list(widths)
    if not ignore_border:
        if any(width.known for width in widths):
            raise NotImplementedError("padding needs ignore_border=True")
        if any(width.known is None for width in widths):
            x = T.require(x, T.equal(widths, 0), "padding needs ignore_border=True")
        padding = [
            (0, T.maximum((_count(length, size, step, False) - 1) * step + size - length, 0))
            for length, size, step in zip(lengths_of(x, range(-ndim, 0)), sizes, strides, strict=True)
        ]
    if mode == "max":
        return max_pooling(ndim, may_be_empty=True)(x, sizes, strides, padding)
    counts_padding = mode == "sum" or (mode == "average_inc_pad" and ignore_border)
    mean = mean_pooling(ndim, may_be_empty=True)(x, sizes, strides, padding, counts_padding)
    return mean * product(sizes) if mode == "sum" else mean


def _newest(ws: Any, stride: Any, pad: Any, ds: Any = None, st: Any = None, padding: Any = None) -> list[Any]:
    """`ds`, `st` and `padding` are older names of `ws`, `stride` and `pad`."""
    if (ws is None) == (ds is None):
        raise ValueError("pooling needs the size of its windows once, as ws")
    return [new if old is None else old for new, old in ((ws, ds), (stride, st), (pad, padding))]


def _out_shape(
    imgshape: Sequence[Any],
    ws: Any = None,
    ignore_border: bool = False,
    stride: Any = None,
    pad: Any = None,
    ndim: int = 2,
    **older: Any,
) -> list[Any]:
    """The shape of the result for images of that shape."""
    lengths = list(imgshape)
    ws, stride, pad = _newest(ws, stride, pad, **older)
    axes = zip(lengths[-ndim:], *_per_axis(ws, stride, pad, ndim), strict=True)
    counts = [_count(length + 2 * width, size, step, ignore_border) for length, size, step, width in axes]
    return [*lengths[:-ndim], *map(extract_constant, counts)]


def _pooling(rank: int) -> Callable[..., Variable]:
    def pool(
        input: Value,
        ws: Any = None,
        ignore_border: bool | None = None,
        stride: Any = None,
        pad: Any = None,
        mode: str = "max",
        ds: Any = None,
        st: Any = None,
        padding: Any = None,
    ) -> Variable:
        """Pool over the last axes. Unless `ignore_border`, a last window may be incomplete."""
        windows = _newest(ws, stride, pad, ds, st, padding)
        return _pool(input, *windows, ignore_border=bool(ignore_border), mode=mode, ndim=rank)

    pool.__name__ = pool.__qualname__ = f"pool_{rank}d"
    return pool


pool_2d, pool_3d = _pooling(2), _pooling(3)


def _backward(
    x: Value, gz: Value, *windows: Any, ignore_border: bool, mode: str, ndim: int, **named: Any
) -> Any:
    """The gradient of the images, from that of their pooling."""
    images = T.copy(x)
    return grad(None, images, known_grads={Pool(ignore_border, mode, ndim)(images, *windows, **named): gz})


def _forward(
    x: Value, dx: Value, *windows: Any, ignore_border: bool, mode: str, ndim: int, **named: Any
) -> Any:
    """How the pooling moves when the images move."""
    images = T.copy(x)
    return jvp(Pool(ignore_border, mode, ndim)(images, *windows, **named), images, dx)


def _beside_maxima(derivative: Callable[..., Any]) -> Callable[..., Any]:
    """A derivative of max pooling that is also given the maxima, which it computes again."""

    def apply(x: Value, maxout: Value, *rest: Any, ignore_border: bool, ndim: int, **named: Any) -> Any:
        return derivative(x, *rest, ignore_border=ignore_border, mode="max", ndim=ndim, **named)

    return apply


def max_pool_2d_same_size(input: Value, patch_size: Any) -> Variable:
    """The images with zero in place of all but the largest elements of each patch."""
    x = T.as_variable(input)
    pooled = pool_2d(x, patch_size, True)
    return T.switch(grad(None, x, known_grads={pooled: T.ones_like(pooled)}) > 0, x, 0)


_SETTINGS = {"ignore_border": False, "mode": "max", "ndim": 2, "openmp": None}

Pool = operation_class(_pool, MaxPool, **_SETTINGS)
Pool.out_shape = staticmethod(_out_shape)
AveragePoolGrad = operation_class(_backward, **_SETTINGS | {"mode": "average_inc_pad"})
MaxPoolRop = operation_class(_forward, **_SETTINGS)
MaxPoolGrad = operation_class(_beside_maxima(_backward), ignore_border=False, ndim=2, openmp=None)
DownsampleFactorMaxGradGrad = operation_class(_beside_maxima(_forward), **_SETTINGS)
# The form that Theano had up to 0.8, with the windows among the settings.
DownsampleFactorMax = operation_class(
    pool_2d, ds=None, ignore_border=False, st=None, padding=None, mode="max"
)
DownsampleFactorMax.out_shape = Pool.out_shape

name_classes(globals())
