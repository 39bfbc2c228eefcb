"""Functions that are given by samples or by coefficients."""

from __future__ import annotations

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.tensor import reductions
from labgraph.tensor.arithmetic import clip, maximum, minimum
from labgraph.tensor.arranging import diff
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import length_of
from labgraph.tensor.logic import switch
from labgraph.tensor.padding import pad
from labgraph.tensor.promotion import as_float, promote, promote_to_float
from labgraph.tensor.shapes import moveaxis, positions, specify_shape
from labgraph.tensor.sorting import searchsorted
from labgraph.tensor.windows import sliding_windows


def _require_vectors(label: str, *operands: Variable) -> None:
    if wrong := [x for x in operands if x.ndim != 1]:
        raise GraphError(f"{label} takes vectors, not {describe(wrong[0])}")


def convolve(a: Value, v: Value, mode: str = "full") -> Variable:
    """The convolution of two vectors. `mode` is "full", "same" or "valid", as in NumPy."""
    a, v = promote(a, v)
    _require_vectors("convolve", a, v)
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    lengths = length_of(a, 0), length_of(v, 0)
    full = sliding_windows(pad(a, lengths[1] - 1), lengths[1]) @ v[::-1]
    overhang = minimum(*lengths) - 1
    if mode == "same":
        return full[overhang // 2 : overhang // 2 + maximum(*lengths)]
    return full[overhang : maximum(*lengths)] if mode == "valid" else full


def interp(x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None) -> Variable:
    """The broken line through the points `(xp, fp)`, whose `xp` increase, at `x`. It is flat beyond them."""
    x, xp, fp = promote_to_float(x, xp, fp)
    _require_vectors("interp", xp, fp)
    count = length_of(xp, 0)
    fp = specify_shape(fp, [count])
    after = searchsorted(xp, x, "right")
    below, above = maximum(after - 1, 0), minimum(after, count - 1)
    width = switch(below < above, xp[above] - xp[below], 1)
    result = fp[below] + (clip(x, xp[0], xp[-1]) - xp[below]) / width * (fp[above] - fp[below])
    result = result if left is None else switch(x < xp[0], left, result)
    return result if right is None else switch(x > xp[-1], right, result)


def trapezoid(y: Value, x: Value = None, dx: Value = 1.0, axis: int = -1) -> Variable:
    """The integral along an axis by the trapezoidal rule, over the positions `x` or with spacing `dx`."""
    y = moveaxis(as_float(y), axis, -1)
    if x is not None:
        x = as_variable(x)
        dx = diff(x if x.ndim == 1 else moveaxis(x, axis, -1))
    return reductions.sum((y[..., 1:] + y[..., :-1]) * dx, -1) / 2


def polyval(p: Value, x: Value) -> Variable:
    """The polynomial with the coefficients `p`, that of the highest power first, at `x`."""
    p, x = promote(p, x)
    _require_vectors("polyval", p)
    return x[..., None] ** positions(p, 0)[::-1] @ p
