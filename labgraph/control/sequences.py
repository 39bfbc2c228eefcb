"""The sequences of a scan: their taps, their direction and their common length."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.arithmetic import minimum
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.lengths import as_length, differ, either, known_length, length_of
from labgraph.tensor.promotion import SingleResult
from labgraph.tensor.shapes import specify_shape
from labgraph.tensor.slicing import slice_axis


@dataclass(frozen=True)
class SequenceLength(SingleResult):
    """A sequence unchanged, and an error unless it has a row for each step. `given` tells of n_steps."""

    position: int
    given: bool
    label = "sequence"
    only_moves = True
    exact_cotangents = True

    def infer(self, *inputs: Variable) -> TensorType:
        sequence, n_steps = inputs[0], known_length(inputs[1])
        rows, *rest = sequence.type.shape
        self._require(rows, n_steps)
        return sequence.type._replace(shape=(either(rows, n_steps), *rest))

    def perform(self, *values: Array) -> Array:
        self._require(len(values[0]), int(values[1]))
        return values[0]

    def _require(self, rows: int | None, n_steps: int | None) -> None:
        if n_steps is not None:
            require_count(n_steps)
        if not differ(rows, n_steps):
            return
        subject = f"sequences[{self.position}] has {rows} steps"
        if self.given:
            raise GraphError(f"{subject}, fewer than n_steps, which is {n_steps}")
        fix = "time is the first axis; to use only the first steps of each, pass n_steps"
        raise GraphError(f"{subject}, but sequences[0] has {n_steps}", fix=fix)

    def expand(self, *inputs: Variable) -> Variable:
        return specify_shape(inputs[0], [inputs[1], *[None] * (inputs[0].ndim - 1)])

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs[1:]

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        return g


def require_count(n_steps: float) -> None:
    """Refuse a negative number of steps."""
    if n_steps < 0:
        raise GraphError(f"n_steps is negative: {n_steps}", fix="to run backwards, pass go_backwards=True")


def as_list(argument: Any) -> list[Any]:
    """An argument that may be None, one item, or a list or tuple of them."""
    if argument is None:
        return []
    return list(argument) if isinstance(argument, list | tuple) else [argument]


def as_argument(value: Value, keyword: str, position: int) -> Variable:
    """An entry of one of scan's arguments. An array has no expression of its own, so it notes its place."""
    variable = as_variable(value)
    if variable is not value:
        vars(variable)["scan_argument"] = keyword, position
    return variable


def with_taps(entry: Any, key: str, default: int) -> tuple[Value, list[int]]:
    """The value and taps of an entry of `sequences` or `outputs_info`, which may be a dict."""
    if not isinstance(entry, Mapping):
        return entry, [default]
    if unknown := [name for name in entry if name not in (key, "taps")]:
        fix = f"write dict({key}=..., taps=[...]) for one variable with taps, and a flat list for several"
        raise GraphError(f"unknown key {unknown[0]!r}", fix=fix)
    taps = entry.get("taps")
    try:
        return entry.get(key), [default] if taps is None else [operator.index(tap) for tap in as_list(taps)]
    except TypeError:
        raise GraphError(f"taps must be Python integers, not {taps!r}") from None


def prepare_sequences(sequences: Any, n_steps: Value, backwards: bool) -> tuple[Variable, list[Variable]]:
    """The number of steps, and for each tap of each sequence a variable with a row for each step."""
    windows = [
        (position, slice_axis(window, 0, step=-1) if backwards else window)
        for position, entry in enumerate(as_list(sequences))
        for window in _windows(position, entry)
    ]
    given = n_steps is not None
    if not given and not windows:
        raise GraphError("scan needs sequences or n_steps, to know how many steps to run")
    count = _count(n_steps) if given else length_of(windows[0][1], 0)
    rows = []
    for index, (position, window) in enumerate(windows):
        if (given or index) and (count.known is None or window.type.shape[0] != count.known):
            window = SequenceLength(position, given)(
                slice_axis(window, 0, stop=count) if given else window, count
            )
        rows.append(window)
    return count, rows


def common_length(sequences: Any) -> Variable:
    """The most steps that all the sequences have rows for."""
    windows = [_windows(position, entry) for position, entry in enumerate(as_list(sequences))]
    return minimum(*(length_of(rows[0], 0) for rows in windows if rows))


def _count(n_steps: Value) -> Variable:
    count = as_variable(n_steps)
    if count.type.is_float or count.ndim:
        fix = "divide with //, or convert with .astype('int64')" if count.type.is_float else None
        raise GraphError(f"n_steps must be an integer scalar, not {count.type}", fix=fix)
    return as_length(count)


def _windows(position: int, entry: Any) -> list[Variable]:
    value, taps = with_taps(entry, "input", 0)
    if value is None:
        raise GraphError(
            f"sequences[{position}] is None", fix="leave it out, or write dict(input=x, taps=...)"
        )
    sequence = as_argument(value, "sequences", position)
    if not sequence.ndim:
        fix = "pass it in non_sequences; for a list of numbers, write np.array([...])"
        raise GraphError(
            f"sequences[{position}] has no time axis: it is the scalar {describe(sequence)}", fix=fix
        )
    first, last = min([*taps, 0]), max([*taps, 0])
    if first == last:
        return [sequence] * len(taps)
    return [slice_axis(sequence, 0, (tap - first) or None, (tap - last) or None) for tap in taps]
