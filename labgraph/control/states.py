"""The states of a scan: how each becomes carries, and which dtype a Python number takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from labgraph.autodiff.fitting import in_dtype_of
from labgraph.control.history import FirstRows, PushRow
from labgraph.control.sequences import as_argument, with_taps
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import TensorType
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.inputs import Value, is_python_data
from labgraph.tensor.promotion import Precision, precision_of

# A state that looks further back than this is one carry that holds its history, not one for each step.
_MOST_CARRIES = 8


class Literal(Constant):
    """A Python number as initial state. It took its dtype from the step, so it is never the cause of one."""


def holds(state: TensorType, result: TensorType) -> bool:
    """Whether a state's dtype can take a result with no loss, by the type rules."""
    if state.is_float:
        return result.weak or not result.is_float or result.dtype <= state.dtype
    return not result.is_float and np.can_cast(result.dtype, state.dtype)


def widened(result: Variable, carry: Variable) -> Variable:
    """A step's result in the dtype of its state, unless that would narrow it, which is a conflict."""
    return in_dtype_of(result, carry) if holds(carry.type, result.type) else result


class State:
    """An entry of `outputs_info` with an initial value. `position` is its place among the step's results."""

    def __init__(self, position: int, value: Value, taps: Sequence[int]) -> None:
        self.position = position
        self.taps = taps
        self.depth = -min(taps)
        value = np.array(value) if type(value) is np.float64 else value
        self.initial = as_argument(value, "outputs_info", position)
        self.adapts = self.initial.type.weak or is_python_data(value)
        self.precision = precision_of(self.initial)
        self._narrowed = False

    @classmethod
    def from_entry(cls, position: int, entry: Any) -> State | None:
        """The state that an entry of `outputs_info` describes, or None for a plain output."""
        value, taps = with_taps(entry, "initial", -1)
        if value is None and taps not in ([-1], []):
            raise GraphError(f"outputs_info[{position}] has taps but no initial value")
        if value is None or not taps:
            return None
        if max(taps) >= 0:
            raise GraphError(f"a state's taps look back, so they must be negative, not {taps}")
        return cls(position, value, taps)

    def initial_carries(self) -> list[Variable]:
        """The outer values of this state's carries, the oldest first."""
        initial, (dtype, weak) = self.initial, self.precision
        if self.adapts and isinstance(initial, Constant):
            initial = Literal(initial.value.astype(dtype), weak=weak)
        elif precision_of(initial) != self.precision:
            initial = Cast(dtype, weak)(initial)
        if self.depth == 1:
            return [initial]
        rows = FirstRows(self.depth, self.position)(initial)
        return [rows] if self.depth > _MOST_CARRIES else [rows[row] for row in range(self.depth)]

    def arguments(self, carries: Sequence[Variable]) -> list[Variable]:
        """What the step receives for each tap."""
        history = carries[0] if self.depth > _MOST_CARRIES else carries
        return [history[tap] for tap in self.taps]

    def next_carries(self, carries: Sequence[Variable], result: Variable) -> list[Variable]:
        """The carries after a step that gave this result."""
        if self.depth > _MOST_CARRIES:
            return [PushRow(self.depth)(carries[0], result)]
        return [*carries[1:], result]

    def adapt(self, result: Variable) -> bool:
        """Let a Python number take the dtype that the step gave. True if the step must be traced again."""
        before = self.precision
        if self.adapts:
            self.precision = self._taken_from(result)
        return self.precision != before

    def _taken_from(self, result: Variable) -> Precision:
        own = TensorType(self.precision.dtype, (), self.precision.weak)
        if result.type.is_float:
            return precision_of(result) if own.weak or not holds(own, result.type) else self.precision
        if own.is_float:
            return self.precision
        if own.dtype == "int64" and not self._narrowed and (narrow := _integer_met(result)) is not None:
            self._narrowed = True
            assert isinstance(self.initial, Constant)
            if np.array_equal(self.initial.value.astype(narrow), self.initial.value):
                return Precision(narrow)
        common = np.result_type(own.dtype, result.type.dtype)
        return Precision(result.type.dtype if common.kind == "f" else common.name)


def _integer_met(result: Variable) -> str | None:
    """The common dtype of the other integers that arithmetic mixed into a result, if there are any."""
    met, wanted = set(), {result}
    for node in reversed(toposort([result])):
        if node.outputs[0] in wanted and node.outputs[0].type.dtype == "int64":
            if isinstance(node.op, Elementwise):
                wanted.update(node.inputs)
            elif isinstance(node.op, Cast):
                met.add(node.inputs[0].type.dtype)
    integers = [dtype for dtype in {*met, result.type.dtype} if "int" in dtype and dtype != "int64"]
    common = np.result_type(*integers).name if integers else ""
    return common if "int" in common else None
