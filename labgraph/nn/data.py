"""What `fit`, `evaluate` and `predict` are given, as batches of arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.runtime.arguments import Signature

# Small batches are gathered and converted this many bytes at a time, which spreads the cost of each step.
BLOCK_BYTES = 1 << 18


class Batch(NamedTuple):
    """An array for each input, one for each output or none, and one of sample weights or none."""

    inputs: list[Any]
    targets: list[Any]
    weights: list[Any]

    @property
    def arrays(self) -> list[Any]:
        """The arguments of a training call."""
        return [*self.inputs, *self.targets, *self.weights]

    def take(self, rows: slice) -> Batch:
        """Some of the samples."""
        return Batch(*([array[rows] for array in group] for group in self))


class Layout(NamedTuple):
    """The names of a model's inputs and outputs, and the rank of each input where that is settled.

    `columns` keeps the order of the columns of the first table that each input or target was given.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    ranks: Sequence[int | None]
    columns: dict[str, list[str]]

    def batch(self, x: Any, y: Any = None, sample_weight: Any = None) -> Batch:
        """The user's values as arrays of equal length. A vector for an input of two axes is a column."""
        x = x[0] if _is_one_array(x) and [x[0].ndim] == list(self.ranks) else x
        inputs = [
            array[:, None] if (array.ndim, rank) == (1, 2) else array
            for array, rank in zip(self._arrays(x, self.inputs, "x"), self.ranks, strict=True)
        ]
        y = y[0] if _is_one_array(y) and len(inputs[0]) != 1 else y
        targets = [] if y is None else self._arrays(y, self.outputs, "y")
        batch = Batch(
            inputs, targets, [] if sample_weight is None else [_array(sample_weight, "sample_weight")]
        )
        if len(set(map(len, batch.arrays))) > 1:
            named = zip(("x", "y", "sample_weight"), batch, strict=True)
            lengths = ", ".join(f"{name} has {len(array)}" for name, group in named for array in group)
            raise ValueError(f"every array needs the same number of samples on its first axis, but {lengths}")
        return batch

    def item(self, item: Any) -> Batch:
        """What an iterable gave: `x`, or a tuple `(x, y)` or `(x, y, sample_weight)`."""
        is_pair = isinstance(item, list) and len(self.inputs) == 1 and all(map(_is_array, item))
        if not isinstance(item, tuple) and not is_pair:
            return self.batch(item)
        if not 1 <= len(item) <= 3:
            raise ValueError(f"a batch is (x, y) or (x, y, sample_weight), not a tuple of {len(item)}")
        return self.batch(*item)

    def _arrays(self, value: Any, names: Sequence[str], subject: str) -> list[Any]:
        if isinstance(value, Mapping):
            if set(value) != set(names):
                raise ValueError(f"{subject} must have the keys {list(names)}, not {list(value)}")
            value = [value[name] for name in names]
        elif len(names) == 1:
            value = [value]
        if not isinstance(value, list | tuple) or len(value) != len(names):
            raise ValueError(
                f"{subject} must be a list or a dict of {len(names)} arrays, for {', '.join(names)}"
            )
        return [_array(self._in_order(item, f"{subject}{i}"), subject) for i, item in enumerate(value)]

    def _in_order(self, table: Any, key: str) -> Any:
        """A table that has the first one's columns, with them in that one's order."""
        if not hasattr(table, "columns"):
            return table
        labels = {str(label): label for label in table.columns}
        known = self.columns.setdefault(key, list(labels))
        if known != list(labels) and sorted(known) == sorted(map(str, table.columns)):
            return table[[labels[name] for name in known]]
        # A table that shares no name with the first, or only numbers, goes by position.
        odd = [name for name in (*known, *labels) if (name in known) != (name in labels)]
        if odd and not all(name.isdigit() for name in labels.keys() & known):
            raise ValueError(f"the columns of this table differ from the first one's in {odd!s:.200}")
        return table


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__cuda_array_interface__")


def _is_one_array(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 1 and hasattr(value[0], "ndim")


def _array(value: Any, subject: str) -> Any:
    if isinstance(value, Variable):
        raise TypeError(f"{subject} must hold numbers, not a symbolic variable")
    if not isinstance(value, np.ndarray) and not hasattr(value, "__cuda_array_interface__"):
        try:
            array = np.asarray(value)
        except ValueError:
            raise ValueError(
                f"the samples of {subject} differ in length: pad them, as nn.pad_sequences does"
            ) from None
        if array.dtype.kind == "O" and hasattr(value, "to_numpy"):
            with suppress(ValueError):  # Text is refused later, by the name of its input.
                array = value.to_numpy(dtype=float, na_value=np.nan)
        value = array
    if not value.ndim:
        raise ValueError(f"{subject} must be an array with a sample in each row, not {value!r:.60}")
    return value


def _rows(array: Any, rows: Any) -> Any:
    """`take` is several times quicker than indexing, but would first copy the whole of a strided array."""
    return (
        array[rows] if isinstance(rows, slice) or not array.flags.c_contiguous else array.take(rows, axis=0)
    )


class Arrays:
    """Samples that are all at hand. They are never copied whole, so they may be mapped from a file."""

    def __init__(self, samples: Batch, batch_size: int) -> None:
        self.samples, self.batch_size, self.first = samples, batch_size, samples.take(slice(batch_size))
        self.size = len(samples.inputs[0])
        self.steps: int | None = math.ceil(self.size / batch_size)

    def split(self, share: float) -> tuple[Arrays, Arrays]:
        """The samples before their last `share`, and those in it."""
        cut = math.floor(self.size * (1 - share) + 1e-9)
        if not 0 < cut < self.size:
            raise ValueError(f"validation_split={share} of {self.size} samples leaves none on one side")
        before, after = self.samples.take(slice(cut)), self.samples.take(slice(cut, None))
        return Arrays(before, self.batch_size), Arrays(after, self.batch_size)

    def batches(
        self, inputs: Sequence[Variable], shuffler: np.random.Generator | None = None
    ) -> Iterator[Sequence[Any]]:
        """The arguments of each call of a function with these inputs. The last batch may be short."""
        arrays, size, signature = (
            self.samples.arrays[: len(inputs)],
            self.batch_size,
            Signature(inputs, True, True),
        )
        span = size * max(BLOCK_BYTES // (sum(array.nbytes for array in self.first.arrays) + 1), 1)
        order = None if shuffler is None else shuffler.permutation(self.size)
        for start in range(0, self.size or 1, span):
            rows = slice(start, start + span) if order is None else order[start : start + span]
            block = [signature.convert(position, _rows(array, rows)) for position, array in enumerate(arrays)]
            whole = len(block[0]) // size
            yield from zip(
                *(a[: whole * size].reshape(whole, size, *a.shape[1:]) for a in block), strict=True
            )
            if len(block[0]) % size or not whole:
                yield [array[whole * size :] for array in block]


class Stream:
    """Batches from an iterable, or from a function that gives a fresh iterable for each pass.

    `samples`, those that can be checked before any call, are only the first batch.
    """

    def __init__(self, source: Any, layout: Layout, steps: int | None = None) -> None:
        self._source, self._layout, self._limit = source, layout, steps
        self.is_single_pass = isinstance(source, Iterator)
        self.steps = steps or (len(source) if isinstance(source, Sized) else None)
        items = self._restarted()
        first = next(items)
        self.first = self.samples = layout.item(first)
        self._items: Iterator[Any] | None = chain([first], items)

    def batches(
        self, inputs: Sequence[Variable], shuffler: np.random.Generator | None = None
    ) -> Iterator[Sequence[Any]]:
        """The arguments of each call, in the iterable's own order."""
        if self._limit is None:
            items, self._items = self._items or self._restarted(), None
        else:
            items = islice(self._endless(), self._limit)
        for item in items:
            yield self._layout.item(item).arrays[: len(inputs)]

    def _restarted(self) -> Iterator[Any]:
        items = iter(self._source if isinstance(self._source, Iterable) else self._source())
        for first in items:
            return chain([first], items)
        raise ValueError(
            "the iterable has no batches left: pass a list, or a function that makes a new iterable"
        )

    def _endless(self) -> Iterator[Any]:
        while True:
            self._items = self._items or self._restarted()
            for item in self._items:  # noqa: UP028, since `yield from` would close the user's generator
                yield item
            self._items = None


def dataset(
    layout: Layout, x: Any, y: Any, sample_weight: Any, batch_size: int, steps: int | None = None
) -> Arrays | Stream:
    """Arrays, unless `x` alone is given and is an iterable of batches or a function that makes one."""
    if isinstance(x, list | tuple):
        is_stream = bool(x) and all(isinstance(item, tuple) and not np.isscalar(item[0]) for item in x)
    else:
        is_stream = not _is_array(x) and not isinstance(x, Mapping | Variable | str | range)
        is_stream = is_stream and (isinstance(x, Iterable) or callable(x))
    if is_stream and y is None and sample_weight is None:
        return Stream(x, layout, steps)
    if steps is not None or (is_stream and not isinstance(x, list | tuple)):
        raise ValueError("an iterable of batches carries its own targets, and only it takes steps_per_epoch")
    return Arrays(layout.batch(x, y, sample_weight), batch_size)


def pad_sequences(sequences: Iterable[Any], value: float = 0, length: int | None = None) -> np.ndarray:
    """Sequences of varied length as one array, each followed by `value` up to the longest, or to `length`."""
    arrays = [np.asarray(sequence) for sequence in sequences]
    filled = [array for array in arrays if len(array)]
    longest = max(map(len, arrays), default=0)
    if not filled or (length is not None and length < longest):
        raise ValueError(
            f"cannot pad sequences of up to {longest} steps" + f" to {length}" * (length is not None)
        )
    dtype = np.result_type(*{array.dtype for array in filled}, value)
    padded = np.full((len(arrays), length or longest, *filled[0].shape[1:]), value, dtype)
    for row, array in zip(padded, arrays, strict=True):
        if len(array):
            row[: len(array)] = array
    return padded
