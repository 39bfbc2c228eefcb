"""What an `Op.grad` returns in place of a gradient that is zero, undefined or not written."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from labgraph.graph.errors import GraphError


class NullTypeGradError(GraphError, TypeError):
    """A gradient is needed that an operation declares undefined or not implemented."""


@dataclass(frozen=True)
class Absent:
    """Stands for a gradient. Its `type` says why there is none."""

    type: DisconnectedType | NullType


@dataclass(frozen=True)
class DisconnectedType:
    """The type of the gradient for an input that does not affect the outputs."""

    def __call__(self) -> Absent:
        return Absent(self)


@dataclass(frozen=True)
class NullType:
    """The type of a gradient that it is an error to need."""

    why_null: str = "this gradient is undefined"

    def __call__(self) -> Absent:
        return Absent(self)


disconnected_type, null_type = DisconnectedType(), NullType()


def grad_undefined(op: Any, x_pos: int, x: Any, comment: str = "") -> Absent:
    """Declare that the gradient for an input does not exist."""
    return NullType(f"the gradient of {op} for input {x_pos} is undefined. {comment}".strip())()


def grad_not_implemented(op: Any, x_pos: int, x: Any, comment: str = "") -> Absent:
    """Declare that the gradient for an input was not written."""
    return NullType(f"the gradient of {op} for input {x_pos} is not implemented. {comment}".strip())()
