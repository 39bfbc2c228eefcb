"""A lazy conditional."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.inputs import Value, as_variable, describe
from labgraph.tensor.promotion import Precision, convert, promote


class BranchError(GraphError, TypeError):
    """The branches of a conditional have different ranks."""


@dataclass(frozen=True)
class IfElse(Op):
    """`(condition, *then, *otherwise)`, with `count` values in each branch, of which one is computed."""

    count: int = 1
    lazy: ClassVar[bool] = True
    exact_cotangents = True

    def infer(self, *inputs: Variable) -> list[TensorType]:
        condition, then, otherwise = inputs[0], inputs[1 : 1 + self.count], inputs[1 + self.count :]
        if condition.known is not None:
            then = otherwise = then if condition.known else otherwise
        types = []
        for first, second in zip(then, otherwise, strict=True):
            pairs = zip(first.type.shape, second.type.shape, strict=True)
            types.append(first.type._replace(shape=tuple(a if a == b else None for a, b in pairs)))
        weak = [
            a.type.weak and b.type.weak for a, b in zip(inputs[1:], inputs[1 + self.count :], strict=False)
        ]
        return [type._replace(weak=is_weak) for type, is_weak in zip(types, weak, strict=True)]

    def select(self, first: Array) -> Sequence[int]:
        return range(1, 1 + self.count) if first else range(1 + self.count, 1 + 2 * self.count)

    @staticmethod
    def choose(
        condition: Variable, then: Sequence[Variable], otherwise: Sequence[Variable]
    ) -> Sequence[Variable]:
        """One node that picks between two lists of matching dtypes and ranks."""
        return Node(IfElse(len(then)), [condition, *then, *otherwise]).outputs


def as_condition(value: Value, subject: str, fix: str) -> Variable:
    """A scalar as a boolean, true where it is not zero."""
    condition = as_variable(value)
    if condition.ndim:
        raise GraphError(f"the condition of {subject} must be a scalar, not {describe(condition)}", fix=fix)
    return convert(condition, Precision("bool"))


@hide_frames
def ifelse(condition: Value, then_branch: Any, else_branch: Any, name: str | None = None) -> Any:
    """One of two values, or lists of values, by a scalar condition. Only the chosen one is computed.

    The branches must agree in rank, and may differ in shape.
    """
    condition = as_condition(condition, "ifelse", "to choose element by element, write T.switch(...)")
    several = isinstance(then_branch, list | tuple)
    then, otherwise = (list(b) if isinstance(b, list | tuple) else [b] for b in (then_branch, else_branch))
    if len(then) != len(otherwise):
        raise GraphError(f"the branches of ifelse have {len(then)} and {len(otherwise)} values")
    pairs = [promote(first, second) for first, second in zip(then, otherwise, strict=True)]
    for first, second in pairs:
        if first.ndim != second.ndim:
            raise BranchError(
                f"the branches of ifelse differ in rank: {describe(first)} and {describe(second)}",
                fix="give both the same axes, as T.zeros_like(x) does in place of 0",
            )
    outputs = IfElse.choose(condition, [pair[0] for pair in pairs], [pair[1] for pair in pairs])
    if not several:
        outputs[0].name = name
        return outputs[0]
    for position, output in enumerate(outputs):
        output.result_path = (position,)
    return tuple(outputs) if isinstance(then_branch, tuple) else list(outputs)
