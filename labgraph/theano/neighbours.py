"""`theano.tensor.nnet.neighbours`."""

from __future__ import annotations

from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_lengths, lengths_of, product


def images2neibs(ten4: Value, neib_shape: Any, neib_step: Any = None, mode: str = "valid") -> Variable:
    """A row for each patch of each image. Only "ignore_borders" lets the patches leave a border out."""
    x, sizes = T.as_variable(ten4), as_lengths(neib_shape, 2)
    steps = sizes if neib_step is None else as_lengths(neib_step, 2)
    halves, none = [size // 2 for size in sizes], as_lengths([0, 0])
    margins = {"valid": none, "ignore_borders": none, "half": halves, "wrap_centered": halves}
    margins["full"] = [size - 1 for size in sizes]
    if mode not in margins:
        raise NotImplementedError(f"mode must be one of {', '.join(margins)}, not {mode!r}")
    for length, size, step, margin in zip(lengths_of(x, (2, 3)), sizes, steps, margins[mode], strict=True):
        if mode == "wrap_centered":
            fits = T.equal(size % 2, 1) & (size <= length)
            x = T.require(x, fits, "wrap_centered needs odd patches that fit in the image", TypeError)
        elif mode != "ignore_borders":
            fits = T.equal((length + 2 * margin - size) % step, 0)
            x = T.require(x, fits, "these patches leave a border out: use mode='ignore_borders'", TypeError)
    widths = [(margin, margin) for margin in (0, 0, *margins[mode])]
    padded = T.pad(x, widths, "wrap" if mode == "wrap_centered" else "constant")
    return T.sliding_windows(padded, sizes, steps).reshape(-1, product(sizes))


def neibs2images(neibs: Value, neib_shape: Any, original_shape: Any, mode: str = "valid") -> Variable:
    """The images from which `images2neibs` took these patches side by side."""
    lengths, patches = as_lengths(original_shape, 4), T.as_variable(neibs)
    places = T.arange(product(lengths))
    sources = images2neibs(
        places.reshape(lengths), neib_shape, mode="ignore_borders" if mode == "valid" else mode
    )
    return T.set_subtensor(T.zeros_like(places, patches.dtype)[sources], patches).reshape(lengths)
