"""What a monitor measures in a call, and how those readings become series."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.postorder import postorder
from labgraph.graph.types import Array
from labgraph.runtime.arrays import to_host
from labgraph.runtime.guards.checks import Checked
from labgraph.runtime.guards.tallies import Tally, peak, tally
from labgraph.runtime.monitor.history import SeriesName
from labgraph.runtime.rows import Change
from labgraph.tensor.elementwise import Elementwise
from labgraph.tensor.gathering import Scatter
from labgraph.tensor.shared import Shared
from labgraph.tensor.slicing import SetSlice

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function
    from labgraph.runtime.program import Outcome, Program

FUSED = ("largest", "squares", "change squares")
MEASURES = (*FUSED, "old squares")
PENDING_ROWS = 512


class OfVariable(NamedTuple):
    """The key of one of the `MEASURES` of the target at a position."""

    position: int
    measure: str


class OfWatch(NamedTuple):
    """The key of a watched variable's "value", or of its "largest", "total" and "count"."""

    name: str
    measure: str


def variable_tallies(position: int, old: Variable, new: Variable) -> list[Tally]:
    """The measures of an update, which the compiler fuses with it. None where the shape may change."""

    def operands(variable: Variable) -> Sequence[Variable]:
        node = variable.owner
        if node and isinstance(node.op, Scatter | SetSlice):
            return node.inputs[:1]
        return node.inputs if node and isinstance(node.op, Elementwise) else ()

    if old not in set(postorder([new], operands)):
        return []
    keys = [OfVariable(position, measure) for measure in FUSED]
    squares = [tally(key, "sum", x * x) for key, x in zip(keys[1:], (new, new - old), strict=True)]
    return [peak(keys[0], new), *squares]


def watch_tallies(name: str, variable: Variable, in_scan: bool) -> list[Tally]:
    """The measures of a watched value."""
    x = variable if variable.type.is_float else variable.astype("float64")
    if not x.type.ndim and not in_scan:
        return [tally(OfWatch(name, "value"), "sum", x)]
    count = x.size.astype("float64") if x.type.ndim else Constant(np.array(1.0))
    totals = [tally(OfWatch(name, "total"), "sum", x), tally(OfWatch(name, "count"), "sum", count)]
    return [peak(OfWatch(name, "largest"), x), *totals]


def _squares(x: Array) -> float:
    """The sum of squares in float64, since they overflow long before the values do."""
    flat = x.reshape(-1)
    return float(np.einsum("i,i", flat, flat, dtype=np.float64))


def _measured(old: Array, new: Array) -> list[float]:
    """The `MEASURES`, on the host."""
    with np.errstate(all="ignore"):
        change = np.subtract(new, old, dtype=np.float64) if old.shape == new.shape else np.array(np.nan)
        return [float(np.abs(new).max(initial=0)), *map(_squares, (new, change, old))]


class _RowMeasures:
    """The `MEASURES` of a whole table, kept for each row so that a call measures only those that it wrote."""

    def __init__(self) -> None:
        self._table: Array | None = None

    def after(self, old: Array, change: Change) -> list[float]:
        if self._table is not old:
            self._largest, self._squares = self._of_rows(old)
            self._total = float(self._squares.sum())
        rows = np.arange(len(old))[change.rows] if isinstance(change.rows, slice) else np.unique(change.rows)
        self._largest[rows], self._squares[rows] = self._of_rows(change.value[rows])
        old_total, self._total = self._total, float(self._squares.sum())
        self._table = change.value
        return [float(self._largest.max()), self._total, _measured(change.before, change.after)[2], old_total]

    @staticmethod
    def _of_rows(table: Array) -> tuple[Array, Array]:
        flat = table.reshape(len(table), math.prod(table.shape[1:]))
        return np.abs(flat).max(axis=1, initial=0), np.einsum("ij,ij->i", flat, flat, dtype=np.float64)


class Table:
    """The readings of one program's calls, a row to a call, until they are sorted into series."""

    def __init__(self, function: Function, program: Program, label: Callable[[Shared], str]) -> None:
        targets = function.definition.targets
        self.rows: list[list[float]] = []
        self._labels = {position: label(v) for position, v in enumerate(targets) if v.type.is_float}
        self._scalars = [position for position, output in enumerate(function.outputs) if not output.type.ndim]
        names = [function.output_names[position] for position in self._scalars]
        self._outputs = [f"{name} ({i + 1})" if name in names[:i] else name for i, name in enumerate(names)]
        fused = {p: program.positions.get(OfVariable(p, "largest")) for p in self._labels}
        self._fused = {position: start for position, start in fused.items() if start is not None}
        self._on_host = [position for position in self._labels if position not in self._fused]
        self._latest: dict[int, tuple[Any, float]] = {}
        self._by_rows: dict[int, _RowMeasures] = {}
        hosted = [OfVariable(position, "old squares") for position in self._fused]
        hosted += [OfVariable(position, measure) for position in self._on_host for measure in MEASURES]
        self._keys: list[Hashable] = ["call", *self._scalars, *program.keys, *hosted]

    def add(self, call: int, old: Sequence[Any], outcome: Outcome) -> None:
        """Note one call."""
        readings = list(outcome.readings)
        for position, start in self._fused.items():
            new, end = outcome.new_values[position], start + len(FUSED)
            # The old squares are the last call's new ones, which spares a pass over the variable.
            latest, old_squares = self._latest.get(position, (None, 0.0))
            overflowed = readings[start] < np.inf and not sum(readings[start:end]) < np.inf
            if overflowed:
                *readings[start:end], old_squares = _measured(to_host(old[position]), to_host(new))
            elif latest is not old[position]:
                old_squares = _squares(to_host(old[position]))
            self._latest[position] = new, readings[start + 1]
            readings.append(old_squares)
        for position in self._on_host:
            if change := outcome.rows.get(position):
                readings += self._by_rows.setdefault(position, _RowMeasures()).after(old[position], change)
            else:
                readings += _measured(to_host(old[position]), to_host(outcome.new_values[position]))
        self.rows.append([call, *(float(to_host(outcome.outputs[p])) for p in self._scalars), *readings])

    def drain(self) -> list[tuple[SeriesName, Array, Array]]:
        """The waiting rows, as the calls and values of each series."""
        if not self.rows:
            return []
        columns = dict(zip(self._keys, np.array(self.rows).T, strict=True))
        calls = columns["call"].astype(np.int64)
        with np.errstate(all="ignore"):
            series = [(name, calls, values.copy()) for name, values in self._series(columns)]
        self.rows = []  # only now, so that an interrupt loses none
        return series

    def _series(self, columns: dict[Hashable, Array]) -> Iterator[tuple[SeriesName, Array]]:
        for position, name in zip(self._scalars, self._outputs, strict=True):
            yield SeriesName(name, "output", name), columns[position]
        for position, name in self._labels.items():
            largest, squares, change, old = (columns[OfVariable(position, measure)] for measure in MEASURES)
            yield SeriesName(f"{name}/norm", "norm", name), np.sqrt(squares)
            yield SeriesName(f"{name}/largest", "largest", name), largest
            # A variable that starts at zero is measured against its new value.
            ratio = np.where(change == 0, 0, np.sqrt(change / np.where(old == 0, squares, old)))
            yield SeriesName(f"{name}/update_ratio", "update_ratio", name), ratio
        for key, values in columns.items():
            if isinstance(key, Checked) and key.line:
                yield SeriesName(key.line, "line", key.line), values
            elif isinstance(key, OfWatch) and key.measure == "value" and key.name not in self._outputs:
                yield SeriesName(key.name, "watched", key.name), values
            elif isinstance(key, OfWatch) and key.measure == "largest":
                mean = columns[OfWatch(key.name, "total")] / columns[OfWatch(key.name, "count")]
                yield SeriesName(f"{key.name}/mean", "watched", key.name), mean
                yield SeriesName(f"{key.name}/peak", "watched", key.name), values
