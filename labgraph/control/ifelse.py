"""A lazy conditional."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from labgraph.graph.nodes import Op, Variable
from labgraph.graph.types import Array, TensorType


@dataclass(frozen=True)
class IfElse(Op):
    """`(condition, *then, *otherwise)`, with a boolean scalar condition. Only one branch is computed."""

    count: int = 1
    lazy: ClassVar[bool] = True

    def infer(self, *inputs: Variable) -> list[TensorType]:
        types = []
        for first, second in zip(inputs[1 : 1 + self.count], inputs[1 + self.count :], strict=True):
            pairs = zip(first.type.shape, second.type.shape, strict=True)
            shape = tuple(a if a == b else None for a, b in pairs)
            types.append(TensorType(first.type.dtype, shape, first.type.weak and second.type.weak))
        return types

    def select(self, first: Array) -> Sequence[int]:
        return range(1, 1 + self.count) if first else range(1 + self.count, 1 + 2 * self.count)
