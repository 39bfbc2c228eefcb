"""Affine index maps: where in a source each index of a view falls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from labgraph.compile.lengths import Length, Shape


class Affine(NamedTuple):
    """`offset + sum(index * step)` over the axes of a domain."""

    offset: Length
    steps: Shape

    @property
    def axes(self) -> list[int]:
        """The axes of the domain that it depends on."""
        return [axis for axis, step in enumerate(self.steps) if step != 0]

    def compose(self, index: Index, rank: int) -> Affine:
        """The same quantity over another domain, of `rank` axes, which `index` maps into this one."""
        offset = self.offset
        steps: list[Length] = [0] * rank
        for scale, inner in zip(self.steps, index, strict=True):
            if scale != 0:
                offset = offset + scale * inner.offset
                for axis in inner.axes:
                    steps[axis] = steps[axis] + scale * inner.steps[axis]
        return Affine(offset, tuple(steps))


# One entry for each axis of the source.
Index: TypeAlias = tuple[Affine, ...]


def along(axis: int | None, rank: int, offset: Length = 0, step: Length = 1) -> Affine:
    """An entry that follows one axis of the domain, or none."""
    return Affine(offset, tuple(step if other == axis else 0 for other in range(rank)))


def identity(rank: int) -> Index:
    return tuple(along(axis, rank) for axis in range(rank))


def selection(rank: int, axes: Sequence[int]) -> Index:
    """Into `rank` axes, from a domain of only these, at index 0 of the others."""
    return tuple(along(axes.index(axis) if axis in axes else None, len(axes)) for axis in range(rank))


def compose(outer: Index, inner: Index, rank: int) -> Index:
    return tuple(entry.compose(inner, rank) for entry in outer)


def permutation(index: Index, source: Shape, shape: Shape) -> list[int | None] | None:
    """If a view only reorders axes and adds or drops unit ones: the view's axis for each of the source."""
    axes: list[int | None] = []
    for entry, length in zip(index, source, strict=True):
        axis = whole_axis(entry, length, shape)
        if axis is None and length != 1:
            return None
        axes.append(axis)
    used = sorted(axis for axis in axes if axis is not None)
    return axes if used == [axis for axis, length in enumerate(shape) if length != 1] else None


def whole_axis(entry: Affine, length: Length, shape: Sequence[Length]) -> int | None:
    """The axis of the domain that runs over all of a source's axis of this length, in order."""
    axes = entry.axes
    if len(axes) == 1 and entry.offset == 0 and entry.steps[axes[0]] == 1 and shape[axes[0]] == length:
        return axes[0]
    return None
