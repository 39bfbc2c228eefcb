"""NumPy's indexing, and writing to what an index selects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.tensor.arithmetic import clip, maximum
from labgraph.tensor.creation import positions_for_step
from labgraph.tensor.gathering import Gather, Nonzero, Scatter
from labgraph.tensor.inputs import Unsaved, Value, as_variable, describe
from labgraph.tensor.lengths import (
    INDEX,
    MakeVector,
    as_length,
    differ,
    entries,
    is_shape_vector,
    known_length,
    length_of,
    lengths_of,
    normalize_axes,
)
from labgraph.tensor.logic import switch
from labgraph.tensor.promotion import Precision, as_operand, common_precision, convert, convert_for
from labgraph.tensor.shapes import (
    Iota,
    SpecifyShape,
    atleast_1d,
    flat_or_along,
    positions,
    reorder,
    shape_padright,
    with_rank,
)
from labgraph.tensor.slicing import on_axis, take_block, write_block

ALL = slice(None)


class FloatIndexError(IndexError, TypeError):
    """An index holds floats, which NumPy reports as the one kind of error and Theano as the other."""


class Selection(Unsaved):
    """What `source[key]` selects: a block, new axes, and then the elements that index arrays name."""

    def __init__(self, source: Variable, key: Any) -> None:
        self.source = source
        self.block: list[Any] = []  # an index or a slice for each axis of the source
        self.layout: list[int | str] = []  # the block's axes, and "x" for each new one
        self.arrays: dict[int, Variable] = {}  # index arrays, by their place in the layout
        self.stepped: dict[int, Variable] = {}  # the positions in each slice whose step is symbolic
        parts = [_as_part(part) for part in (key if _has_parts(key) else (key,))]
        used = [part for part in parts if not _is_whole(part) and part is not ...]
        self.mask = parts[0] if len(used) == 1 and _is_mask(parts[0]) else None
        # Beside index arrays an integer counts as one of them, and they stay in place only if adjacent.
        advanced = [place for place, part in enumerate(parts) if isinstance(part, int | Variable)]
        adjacent = bool(advanced) and advanced[-1] - advanced[0] == len(advanced) - 1
        for part in _without_ellipsis(source, parts):
            self._add(part)
        self.place = min(self.arrays, default=0) if adjacent else 0

    def _add(self, part: Any) -> None:
        axis, place = len(self.block), len(self.layout)
        if part is None:
            self.layout.append("x")
        elif isinstance(part, slice) and isinstance(part.step, Variable):
            self.stepped[place] = _stepped_positions(part, length_of(self.source, axis))
            self._keep(ALL)
        elif isinstance(part, slice):
            self._keep(part)
        elif _is_mask(part) and part.ndim == 0:
            self.layout.append("x")
            self.arrays[place] = Iota()(convert(part, INDEX))
        elif _is_mask(part):
            for indices in _true_positions(part, self.source, axis):
                self.arrays[len(self.layout)] = indices
                self._keep(ALL)
        elif isinstance(part, Variable) and part.ndim:
            self.arrays[place] = convert(part, INDEX)
            self._keep(ALL)
        else:
            length = self.source.type.shape[axis]
            if isinstance(part, int) and length is not None and not -length <= part < length:
                raise IndexError(f"index {part} is out of range for axis {axis} of {describe(self.source)}")
            self.block.append(part)

    def _keep(self, part: slice) -> None:
        self.layout.append(sum(isinstance(earlier, slice) for earlier in self.block))
        self.block.append(part)

    def _gathers(self) -> list[tuple[dict[int, Variable], int]]:
        """The gathers that follow the block, in order: their indices by axis, and where their axes go."""
        steps = [({place: indices}, place) for place, indices in self.stepped.items()]
        return [*steps, (self.arrays, self.place)] if self.arrays else steps

    def _view(self, source: Variable) -> Variable:
        whole = all(map(_is_whole, self.block))
        return reorder(source if whole else take_block(source, self.block), self.layout)

    def read(self) -> Variable:
        """The selected elements."""
        result = self._view(self.source)
        for indices, place in self._gathers():
            result = _gather(result, indices, place)
        return take_block(result, self.block) if result is self.source else result

    def write(self, value: Value, accumulate: bool) -> Variable:
        """The source with a value written or added to the selected elements."""
        source = self.source
        if source.type.weak:
            source = convert(source, common_precision([source, as_operand(value)]))
        if accumulate and not source.type.is_float and as_variable(value).type.is_float:
            raise TypeError(f"cannot add floats to {source.dtype}: convert one of them with .astype()")
        y = convert_for(value, source)
        if self.mask is not None and y.ndim <= source.ndim - self.mask.ndim:
            mask = SpecifyShape()(self.mask, *lengths_of(source, range(self.mask.ndim)))
            changed = switch(
                shape_padright(mask, source.ndim - mask.ndim), source + y if accumulate else y, source
            )
            return SpecifyShape()(changed, *lengths_of(source))
        gathers = self._gathers()
        stages = [self._view(source)] if gathers else []
        for indices, place in gathers[:-1]:
            stages.append(_gather(stages[-1], indices, place))
        for stage, (indices, place) in reversed(list(zip(stages, gathers, strict=True))):
            y, accumulate = _scatter(stage, indices, place, y, accumulate), False
        y = _at_most_rank(y, len(self.layout))
        if "x" in self.layout and y.ndim:
            y = reorder(
                with_rank(y, len(self.layout)), [p for p, axis in enumerate(self.layout) if axis != "x"]
            )
        if gathers and all(map(_is_whole, self.block)):
            return y
        return write_block(source, self.block, y, accumulate)


def _has_parts(key: Any) -> bool:
    """A list that holds a slice can be no index array, so it stands for a tuple, as it once did in NumPy."""
    if isinstance(key, list):
        return any(part is None or part is ... or isinstance(part, slice) for part in key)
    return isinstance(key, tuple)


def _is_whole(part: Any) -> bool:
    return isinstance(part, slice) and part.start is None and part.stop is None and part.step is None


def _is_mask(part: Any) -> bool:
    return isinstance(part, Variable) and part.type.dtype == "bool"


def _as_part(part: Any) -> Any:
    """One part of a key as None, an ellipsis, an integer, a slice or a variable."""
    part = getattr(part, "as_index", part)  # The Theano layer has variables that hold a slice.
    if part is None or part is ...:
        return part
    if isinstance(part, slice):
        step = None if part.step is None else as_length(part.step)
        if step is not None and step.known == 0:
            raise ValueError("a slice's step cannot be zero")
        fixed = known_length(step) if isinstance(step, Constant) else step
        return slice(_as_bound(part.start), _as_bound(part.stop), fixed)
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return int(part)
    index = as_variable(np.zeros(0, "int64") if isinstance(part, list | tuple) and not part else part)
    if index.type.is_float:
        raise FloatIndexError(f"an index must be an integer or a mask, not {index.dtype}: use .astype(int)")
    return index


def _as_bound(bound: Any) -> Any:
    return int(bound) if isinstance(bound, np.integer) else bound


def _without_ellipsis(x: Variable, parts: list[Any]) -> list[Any]:
    dots = [place for place, part in enumerate(parts) if part is ...]
    if len(dots) > 1:
        raise IndexError("an index can have only one ellipsis")
    used = sum(part.ndim if _is_mask(part) else part is not None and part is not ... for part in parts)
    if used > x.ndim:
        raise IndexError(f"{describe(x)} has {x.ndim} axes, but {used} are indexed")
    place = dots[0] if dots else len(parts)
    return [*parts[:place], *[ALL] * (x.ndim - used), *parts[place + 1 :]]


def _true_positions(mask: Variable, x: Variable, axis: int) -> Sequence[Variable]:
    axes = range(axis, axis + mask.ndim)
    if any(map(differ, mask.type.shape, x.type.shape[axis:])):
        raise IndexError(f"the mask {describe(mask)} does not match {describe(x)} from axis {axis}")
    return Node(Nonzero(), [mask, *lengths_of(x, axes)]).outputs


def _stepped_positions(part: slice, length: Variable) -> Variable:
    step = part.step
    backward = step < 0
    low, high = switch(backward, -1, 0), switch(backward, length - 1, length)

    def resolved(bound: Any, default: Variable) -> Variable:
        if bound is None:
            return default
        bound = as_length(bound)
        return clip(switch(bound < 0, bound + length, bound), low, high)

    start = resolved(part.start, switch(backward, high, low))
    stop = resolved(part.stop, switch(backward, low, high))
    return start + step * positions_for_step(maximum(-((start - stop) // step), 0), step)


def _orders(x: Variable, indices: dict[int, Variable], place: int) -> tuple[list[int], list[int]]:
    """The order that brings the indexed axes first, and that which moves the gathered ones to `place`."""
    others = [axis for axis in range(x.ndim) if axis not in indices]
    rank = max(index.ndim for index in indices.values())
    rest = list(range(rank, rank + len(others)))
    return [*indices, *others], [*rest[:place], *range(rank), *rest[place:]]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _gather(x: Variable, indices: dict[int, Variable], place: int) -> Variable:
    before, after = _orders(x, indices, place)
    return reorder(Gather()(reorder(x, before), *indices.values()), after)


def _scatter(
    x: Variable, indices: dict[int, Variable], place: int, y: Variable, accumulate: bool
) -> Variable:
    before, after = _orders(x, indices, place)
    y = _at_most_rank(y, len(after))
    if place and y.ndim:
        y = reorder(with_rank(y, len(after)), _inverse(after))
    return reorder(Scatter(accumulate)(reorder(x, before), y, *indices.values()), _inverse(before))


def _at_most_rank(y: Variable, rank: int) -> Variable:
    """NumPy lets a written value have extra leading axes, if their length is 1."""
    extra = max(y.ndim - rank, 0)
    if any(differ(length, 1) for length in y.type.shape[:extra]):
        raise GraphError(f"cannot write {describe(y)} to a part that has {rank} axes")
    return reorder(y, range(extra, y.ndim))


def _from_shape(vector: Variable, part: Any) -> Variable | None:
    """A fixed index into a shape gives its scalars back, so that lengths stay lengths."""
    scalars = entries(vector) or []
    if isinstance(part, int):
        entry = scalars[part]
        if isinstance(entry, Constant):
            return Constant(entry.value)
        return (
            entry.owner.op(*entry.owner.inputs) if entry.owner and len(entry.owner.outputs) == 1 else +entry
        )
    if isinstance(part, slice) and not any(
        isinstance(b, Variable) for b in (part.start, part.stop, part.step)
    ):
        return MakeVector()(*scalars[part])
    return None


def getitem(x: Value, key: Any) -> Variable:
    """`x[key]`, with all of NumPy's kinds of index."""
    selection = Selection(as_variable(x), key)
    result = None
    if is_shape_vector(x) and not selection.arrays and not selection.stepped and "x" not in selection.layout:
        result = _from_shape(x, selection.block[0])
    result = selection.read() if result is None else result
    vars(result)["_selection"] = selection
    return result


def _write(part: Variable, value: Value, accumulate: bool) -> Variable:
    selection: Selection | None = getattr(part, "_selection", None)
    if selection is None:
        raise TypeError("the first argument must be an indexed variable, as in T.set_subtensor(x[1:3], y)")
    if is_shape_vector(selection.source) and isinstance(position := selection.block[0], int):
        scalars = entries(selection.source) or []
        scalars[position] = as_length(scalars[position] + value if accumulate else value)
        return MakeVector()(*scalars)
    return selection.write(value, accumulate)


def set_subtensor(part: Variable, value: Value) -> Variable:
    """Given `x[index]`, a copy of `x` with `value` there. At a repeated index the last write wins."""
    return _write(part, value, False)


def inc_subtensor(part: Variable, value: Value) -> Variable:
    """Given `x[index]`, a copy of `x` with `value` added there. A repeated index accumulates."""
    return _write(part, value, True)


def take(x: Value, indices: Value, axis: int | None = None, mode: str = "raise") -> Variable:
    """The elements at these positions along an axis. `mode` may be "raise", "wrap" or "clip"."""
    x, axis = flat_or_along(x, axis)
    indices = fit_positions(convert(_as_part(indices), INDEX), length_of(x, axis), mode)
    return getitem(x, tuple(on_axis(x, axis, indices)))


def fit_positions(indices: Variable, length: Variable, mode: str) -> Variable:
    """Positions brought within a length by NumPy's mode "wrap" or "clip". "raise" leaves them as they are."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return indices % length if mode == "wrap" else clip(indices, 0, length - 1) if mode == "clip" else indices


def take_along_axis(x: Value, indices: Value, axis: int | None = -1) -> Variable:
    """For each line of `x` along an axis, the elements at that line's own positions."""
    x, axis = flat_or_along(x, axis)
    indices = as_variable(indices)
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices {describe(indices)} need as many axes as {describe(x)}")
    return getitem(x, tuple(indices if place == axis else positions(x, place) for place in range(x.ndim)))


def nonzero(x: Value, return_matrix: bool = False) -> Any:
    """The positions of the non-zero elements, a vector for each axis. Finding them ends a native region."""
    vectors = Node(Nonzero(), [convert(atleast_1d(x), Precision("bool"))]).outputs
    return as_variable(vectors) if return_matrix else vectors


def nonzero_values(x: Value) -> Variable:
    """The non-zero elements of `x`, as a vector."""
    return take(x, flatnonzero(x))


def flatnonzero(x: Value) -> Variable:
    """The positions of the non-zero elements of the flattened `x`."""
    return nonzero(as_variable(x).flatten())[0]


def compress(condition: Value, x: Value, axis: int | None = None) -> Variable:
    """The slices of `x` along an axis for which the condition is non-zero."""
    return take(x, flatnonzero(condition), axis)


def where(condition: Value, *choices: Value) -> Any:
    """`switch(condition, a, b)`, or with the condition alone, `nonzero(condition)`."""
    return switch(condition, *choices) if choices else nonzero(condition)


def flip(x: Value, axis: int | Sequence[int] | None = None) -> Variable:
    """`x` with the elements along some axes, or all, in reverse order."""
    x = as_variable(x)
    axes = normalize_axes(axis, x)
    return take_block(x, [slice(None, None, -1 if place in axes else 1) for place in range(x.ndim)])
