"""Grids, flat positions and permutations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from labgraph.graph.nodes import Variable
from labgraph.tensor.checks import require
from labgraph.tensor.creation import arange, zeros_like
from labgraph.tensor.indexing import fit_positions, nonzero, set_subtensor, take_along_axis
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.joins import stack, unstack
from labgraph.tensor.lengths import INDEX, as_lengths, product
from labgraph.tensor.promotion import convert, convert_for
from labgraph.tensor.shapes import along, broadcast_arrays, flatten, positions, with_rank


@dataclass(frozen=True)
class Grid:
    """`mgrid[0:3, 0:1:0.25]` gives a list of coordinate tensors, and `ogrid` ones that only broadcast."""

    sparse: bool

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            start, step = (0 if key.start is None else key.start), (1 if key.step is None else key.step)
            return arange(start, key.stop, step)
        axes = [along(self[part], axis, len(key)) for axis, part in enumerate(key)]
        return axes if self.sparse else broadcast_arrays(*axes)


mgrid, ogrid = Grid(sparse=False), Grid(sparse=True)


def meshgrid(*vectors: Value, indexing: str = "xy") -> list[Variable]:
    """Grids of coordinates from vectors. "xy" lays the first along the columns, "ij" along the rows."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    swapped = {0: 1, 1: 0} if indexing == "xy" and len(vectors) > 1 else {}
    return broadcast_arrays(
        *(along(flatten(x), swapped.get(i, i), len(vectors)) for i, x in enumerate(vectors))
    )


def _within(indices: Value, length: Variable, mode: str = "raise") -> Variable:
    """Integers fitted to a length, and an IndexError unless they are then from 0 up to it."""
    indices = as_variable(indices)
    if indices.type.is_float:
        raise TypeError(f"positions must be integers, not {indices.dtype}")
    indices = fit_positions(convert(indices, INDEX), length, mode)
    return require(indices, (indices >= 0) & (indices < length), "a position is out of range", IndexError)


def _is_row_major(order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return order == "C"


def unravel_index(
    indices: Value, shape: Value, order: str = "C", ndim: int | None = None
) -> tuple[Variable, ...]:
    """Positions in a flattened tensor of that shape, as a coordinate for each axis."""
    lengths, direction = as_lengths(shape, ndim), -1 if _is_row_major(order) else 1
    rest, coordinates = _within(indices, product(lengths)), []
    for length in lengths[::direction]:
        coordinates.append(rest % length)
        rest = rest // length
    return tuple(coordinates[::direction])


def ravel_multi_index(
    multi_index: Sequence[Value] | Variable, dims: Value, mode: str = "raise", order: str = "C"
) -> Variable:
    """Coordinates as positions in the flattened tensor. `mode` may be "raise", "wrap" or "clip"."""
    coordinates = unstack(multi_index) if isinstance(multi_index, Variable) else list(multi_index)
    axes = list(zip(coordinates, as_lengths(dims, len(coordinates)), strict=True))
    flat = as_variable(0)
    for coordinate, length in axes if _is_row_major(order) else axes[::-1]:
        flat = flat * length + _within(coordinate, length, mode)
    return flat


def inverse_permutation(permutation: Value) -> Variable:
    """For each permutation along the last axis, the one that undoes it."""
    permutation = as_variable(permutation)
    places = convert_for(positions(permutation, -1), permutation)
    return set_subtensor(take_along_axis(zeros_like(permutation), permutation), places)


def permute_row_elements(x: Value, permutation: Value, inverse: bool = False) -> Variable:
    """Each line along the last axis of `x`, reordered by its own permutation. The other axes broadcast."""
    x, order = as_variable(x), inverse_permutation(permutation) if inverse else as_variable(permutation)
    rank = max(x.ndim, order.ndim)
    return take_along_axis(with_rank(x, rank), with_rank(order, rank))


def argwhere(x: Value) -> Variable:
    """The positions of the non-zero elements, a row for each."""
    return stack(nonzero(x), 1)
