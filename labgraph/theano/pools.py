"""`theano.tensor.signal.pool` and `nnet.neighbours`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import labgraph.tensor as T
from labgraph.autodiff import grad
from labgraph.graph.nodes import Variable
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_lengths, lengths_of, product
from labgraph.tensor.pooling import max_pooling, mean_pooling
from labgraph.tensor.windows import as_steps

_MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")


def _overhang(length: Variable, size: int, stride: int) -> Variable:
    """How far the last window reaches past the end, when the border is not ignored."""
    last_start = (length - 1) // stride if stride >= size else T.maximum(-((size - length) // stride), 0)
    return T.maximum(last_start * stride + size - length, 0)


@dataclass(frozen=True)
class Pool:
    """Pooling over the last `ndim` axes. Unless `ignore_border`, a last window may be incomplete."""

    ignore_border: bool = False
    mode: str = "max"
    ndim: int = 2
    openmp: Any = None

    def __call__(self, x: Value, ws: Any, stride: Any = None, pad: Any = None) -> Variable:
        x = T.as_variable(x)
        if self.mode not in _MODES:
            raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {self.mode!r}")
        if x.ndim < self.ndim:
            raise NotImplementedError(f"cannot pool {x.ndim} axes over {self.ndim}")
        sizes = as_steps(ws, self.ndim, "ws")
        strides = sizes if stride is None else as_steps(stride, self.ndim, "stride")
        padding: Any = 0 if pad is None else pad
        if not self.ignore_border:
            if any(width.known != 0 for width in as_lengths(padding)):
                raise NotImplementedError("padding needs ignore_border=True")
            axes = zip(lengths_of(x, range(-self.ndim, 0)), sizes, strides, strict=True)
            padding = [(0, _overhang(*axis)) for axis in axes]
        if self.mode == "max":
            return max_pooling(self.ndim)(x, sizes, strides, padding)
        counts_padding = self.mode == "sum" or (self.mode == "average_inc_pad" and self.ignore_border)
        mean = mean_pooling(self.ndim)(x, sizes, strides, padding, counts_padding)
        return mean * math.prod(sizes) if self.mode == "sum" else mean

    @staticmethod
    def out_shape(
        imgshape: Sequence[Any],
        ws: Any = None,
        ignore_border: bool = False,
        stride: Any = None,
        pad: Any = None,
        ndim: int = 2,
        **older: Any,
    ) -> list[Any]:
        """The shape of the result for images of that shape."""
        pooled = _pool(ndim)(T.zeros(list(imgshape)[-ndim:]), ws, ignore_border, stride, pad, **older)
        return [*imgshape[:-ndim], *(n if n.known is None else n.known for n in lengths_of(pooled))]


def _pool(rank: int) -> Any:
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
        """Pool over the last axes. `ds`, `st` and `padding` are older names of `ws`, `stride` and `pad`."""
        if (ws is None) == (ds is None):
            raise ValueError("pooling needs the size of its windows once, as ws")
        chosen = (new if old is None else old for new, old in ((ws, ds), (stride, st), (pad, padding)))
        return Pool(bool(ignore_border), mode, rank)(input, *chosen)

    pool.__name__ = pool.__qualname__ = f"pool_{rank}d"
    return pool


pool_2d, pool_3d = _pool(2), _pool(3)


def max_pool_2d_same_size(input: Value, patch_size: Any) -> Variable:
    """The images with zero in place of all but the largest element of each patch."""
    x = T.as_variable(input)
    pooled = pool_2d(x, patch_size, True)
    return grad(None, x, known_grads={pooled: pooled})


def images2neibs(ten4: Value, neib_shape: Any, neib_step: Any = None, mode: str = "valid") -> Variable:
    """A row for each patch of each image. The steps must be known when the graph is built."""
    x, sizes = T.as_variable(ten4), as_lengths(neib_shape, 2)
    steps = as_steps(sizes if neib_step is None else as_lengths(neib_step, 2), 2, "neib_step")
    widths = {
        "valid": None,
        "ignore_borders": None,
        "half": [(size // 2,) * 2 for size in sizes],
        "full": [(size - 1,) * 2 for size in sizes],
        "wrap_centered": [(size // 2,) * 2 for size in sizes],
    }
    if mode not in widths:
        raise NotImplementedError(f"mode must be one of {', '.join(widths)}, not {mode!r}")
    if margins := widths[mode]:
        x = T.pad(x, [(0, 0), (0, 0), *margins], "wrap" if mode == "wrap_centered" else "constant")
    return T.sliding_windows(x, sizes, steps).reshape(-1, sizes[0] * sizes[1])


def neibs2images(neibs: Value, neib_shape: Any, original_shape: Any, mode: str = "valid") -> Variable:
    """The images from which `images2neibs` took these patches side by side."""
    lengths, patches = as_lengths(original_shape, 4), T.as_variable(neibs)
    places = T.arange(product(lengths))
    sources = images2neibs(places.reshape(lengths), neib_shape, mode=mode)
    return T.set_subtensor(T.zeros_like(places, patches.dtype)[sources], patches).reshape(lengths)
