"""Slices such as `x[t : t + 3]` in a step, whose bounds are data but whose width is not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.slicing import SetSlice, Slice, to_key


@dataclass(frozen=True)
class Windowed(Op):
    """A slicing operation, followed by the width of each of its `axes` that is a window.

    Native code takes each window to lie within bounds, and checks it. A call in which one is clipped
    fails that check, and is answered by the reference.
    """

    slicing: Slice | SetSlice
    axes: tuple[int, ...]

    @property
    def label(self) -> str:
        return self.slicing.label

    def infer(self, *inputs: Variable) -> TensorType:
        return self.slicing.infer(*inputs[: -len(self.axes)])

    def perform(self, *values: Array) -> Any:
        return self.slicing.perform(*values[: -len(self.axes)])

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        key = key_of(self.slicing, node.inputs)
        parts = [part for axis, part in enumerate(key) if isinstance(part, slice) and axis not in self.axes]
        bounds = [bound for part in parts for bound in (part.start, part.stop) if bound is not None]
        return [*bounds, *node.inputs[-len(self.axes) :]]


def key_of(op: Slice | SetSlice, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """The index or slice on each axis, made of a node's inputs."""
    return to_key(op.pattern, inputs[1 if isinstance(op, Slice) else 2 :])
