"""One operation of each family, written for labgraph and for NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import labgraph as lg
import labgraph.tensor as T

KERNELS = np.random.default_rng(0).normal(size=(4, 4, 3, 3)).astype("float32")


class Family(NamedTuple):
    """An operation on the named operands. Without `numpy`, NumPy's side is `build(np, ...)`."""

    operands: str
    build: Callable[..., Any]
    numpy: Callable[..., Any] | None = None
    target: float = 0.8
    random: bool = False

    def actions(self, arrays: dict[str, np.ndarray], **options: Any) -> tuple[Callable[[], Any], ...]:
        """Calls that make a fresh array, by labgraph and by NumPy. The options go to `lg.function`."""
        arguments = [arrays[name] for name in self.operands.split()]
        inputs = [T.tensor(dtype=array.dtype.name, shape=(None,) * array.ndim) for array in arguments]
        function = lg.function(inputs, self.build(T, *inputs), **options)
        numpy = self.numpy or (lambda *values: self.build(np, *values))
        return lambda: function(*arguments), lambda: numpy(*arguments)


def operands(size: int) -> dict[str, np.ndarray]:
    """Arrays of about `size` elements, in float32 or int64."""
    rng, side = np.random.default_rng(0), math.isqrt(size)
    x, y = rng.uniform(0.5, 4, (2, size)).astype("float32")
    image_side = math.isqrt(size // 8) // 2 * 2
    blocks = x[: size // 16 * 16].reshape(-1, 4, 4) / 8
    return {
        "x": x,
        "y": y,
        "indices": rng.integers(size, size=size),
        "matrix": x[: side * side].reshape(side, side),
        "row": y[:side],
        "columns": y[: side * min(side, 64)].reshape(side, -1),
        "blocks": blocks + blocks.swapaxes(1, 2) + 4 * np.eye(4, dtype="float32"),
        "images": x[: 8 * image_side**2].reshape(2, 4, image_side, image_side),
    }


def _add_at(x: np.ndarray, indices: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = x.copy()
    np.add.at(result, indices, y)
    return result


def _set_every_other(x: np.ndarray) -> np.ndarray:
    result = x.copy()
    result[::2] = 0
    return result


def _convolve(images: np.ndarray) -> np.ndarray:
    return np.einsum("nchwij,ocij->nohw", sliding_window_view(images, (3, 3), (2, 3)), KERNELS, optimize=True)


def _max_pool(images: np.ndarray) -> np.ndarray:
    rows = np.maximum(images[:, :, ::2], images[:, :, 1::2])
    return np.maximum(rows[..., ::2], rows[..., 1::2])


_generator = np.random.default_rng(0)

FAMILIES = {
    "fused chain": Family(
        "x y", lambda xp, x, y: xp.tanh(x * y - 3) * xp.exp(-x) + (x - y) ** 2 / 2, target=3
    ),
    "add": Family("x y", lambda xp, x, y: x + y),
    "broadcast multiply": Family("matrix row", lambda xp, matrix, row: matrix * row),
    "compare": Family("x y", lambda xp, x, y: x < y),
    "where": Family("x y", lambda xp, x, y: xp.where(x < y, x, 0)),
    "remainder": Family("x y", lambda xp, x, y: x % y),
    "integer division": Family("indices", lambda xp, indices: indices // 7),
    "bit operations": Family("indices", lambda xp, indices: indices & 255),
    "cast": Family("x", lambda xp, x: x.astype("int32")),
    "exp": Family("x", lambda xp, x: xp.exp(x)),
    "log": Family("x", lambda xp, x: xp.log(x)),
    "tanh": Family("x", lambda xp, x: xp.tanh(x)),
    "sin": Family("x", lambda xp, x: xp.sin(x)),
    "arctan2": Family("x y", lambda xp, x, y: xp.arctan2(x, y)),
    "power": Family("x y", lambda xp, x, y: x**y),
    "erf": Family("x", lambda xp, x: xp.erf(x), special.erf),
    "gammaln": Family("x", lambda xp, x: xp.gammaln(x), special.gammaln),
    "digamma": Family("x", lambda xp, x: xp.digamma(x), special.digamma),
    "sum": Family("x", lambda xp, x: x.sum()),
    "sum of each row": Family("matrix", lambda xp, matrix: matrix.sum(axis=1)),
    "sum of each column": Family("matrix", lambda xp, matrix: matrix.sum(axis=0)),
    "max": Family("x", lambda xp, x: x.max()),
    "argmax": Family("matrix", lambda xp, matrix: matrix.argmax(axis=1)),
    "variance": Family("x", lambda xp, x: x.var()),
    "softmax": Family("matrix", lambda xp, m: xp.softmax(m, axis=1), lambda m: special.softmax(m, axis=1)),
    "cumsum": Family("matrix", lambda xp, matrix: xp.cumsum(matrix, axis=1)),
    "sort": Family("matrix", lambda xp, matrix: xp.sort(matrix, axis=1)),
    "argsort": Family("matrix", lambda xp, matrix: xp.argsort(matrix, axis=1, kind="stable")),
    "transpose": Family("matrix", lambda xp, matrix: matrix.T, lambda matrix: matrix.T.copy()),
    "strided slice": Family("x", lambda xp, x: x[::-2], lambda x: x[::-2].copy()),
    "concatenate": Family("x y", lambda xp, x, y: xp.concatenate([x, y])),
    "repeat": Family("matrix", lambda xp, matrix: xp.repeat(matrix, 2, axis=1)),
    "pad": Family("matrix", lambda xp, matrix: xp.pad(matrix, 2)),
    "roll": Family("matrix", lambda xp, matrix: xp.roll(matrix, 3, axis=1)),
    "tril": Family("matrix", lambda xp, matrix: xp.tril(matrix)),
    "integer index": Family("x indices", lambda xp, x, indices: x[indices]),
    "boolean index": Family("x y", lambda xp, x, y: x[x < y]),
    "set_subtensor": Family("x", lambda xp, x: xp.set_subtensor(x[::2], 0), _set_every_other),
    "inc_subtensor": Family(
        "x indices y", lambda xp, x, indices, y: xp.inc_subtensor(x[indices], y), _add_at
    ),
    "matrix by vector": Family("matrix row", lambda xp, matrix, row: matrix @ row),
    "matrix by matrix": Family("matrix columns", lambda xp, matrix, columns: matrix @ columns),
    "outer": Family("row", lambda xp, row: xp.outer(row, row)),
    "batched product": Family("blocks", lambda xp, blocks: blocks @ blocks),
    "batched solve": Family("blocks", lambda xp, blocks: xp.linalg.solve(blocks, blocks * blocks)),
    "batched cholesky": Family("blocks", lambda xp, blocks: xp.linalg.cholesky(blocks)),
    "conv2d": Family("images", lambda xp, images: xp.conv2d(images, KERNELS), _convolve),
    "max pool": Family("images", lambda xp, images: xp.max_pool2d(images, 2), _max_pool),
    "uniform draws": Family(
        "x",
        lambda xp, x: xp.RandomStreams(0).uniform(size=x.shape, dtype="float32"),
        lambda x: _generator.random(x.shape, dtype="float32"),
        random=True,
    ),
    "normal draws": Family(
        "x",
        lambda xp, x: xp.RandomStreams(0).normal(size=x.shape, dtype="float32"),
        lambda x: _generator.standard_normal(x.shape, dtype="float32"),
        random=True,
    ),
}


def same_result(family: Family, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether the two sides computed the same thing. Of draws, only the first moments can agree."""
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    if family.random:
        return bool(np.allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=0.2))
    return bool(np.allclose(ours, theirs, rtol=1e-4, atol=1e-4))
