"""Operations that leave a value as it is, and change its gradient."""

from __future__ import annotations

from dataclasses import dataclass

from labgraph import autodiff
from labgraph.autodiff.overrides import CustomGradient, StopGradient
from labgraph.graph.nodes import Node, Variable
from labgraph.tensor.arithmetic import clip
from labgraph.tensor.inputs import Value, as_variable
from labgraph.theano.absent import NullTypeGradError
from labgraph.theano.protocol import ViewOp


@dataclass(frozen=True)
class DisconnectedGrad(StopGradient):
    """`stop_gradient`, behind which a variable counts as unused."""

    def connection_pattern(self, node: Node) -> list[list[bool]]:
        """The input does not affect the output."""
        return [[False]]


@dataclass(frozen=True)
class UndefinedGrad(StopGradient):
    """Its input, through which a gradient is an error."""

    label = "undefined_grad"
    stops_gradient = False

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        raise NullTypeGradError("the gradient goes through undefined_grad")


zero_grad_, disconnected_grad_, undefined_grad_ = StopGradient(), DisconnectedGrad(), UndefinedGrad()


def disconnected_grad(x: Value) -> Variable:
    """The value of `x`, on which the cost counts as not depending."""
    return disconnected_grad_(as_variable(x))


def undefined_grad(x: Value) -> Variable:
    """The value of `x`, through which a gradient is an error."""
    return undefined_grad_(as_variable(x))


def grad_clip(x: Value, lower_bound: float, upper_bound: float) -> Variable:
    """The value of `x`, whose gradient is clipped."""
    return autodiff.custom_gradient(as_variable(x), lambda g: clip(g, lower_bound, upper_bound))


def grad_scale(x: Value, multiplier: float) -> Variable:
    """The value of `x`, whose gradient is scaled."""
    return autodiff.custom_gradient(as_variable(x), lambda g: g * multiplier)


class GradClip(ViewOp):
    """`grad_clip` as an operation."""

    __props__ = ("clip_lower_bound", "clip_upper_bound")
    includes = staticmethod(lambda item: isinstance(item, CustomGradient))

    def __init__(self, clip_lower_bound: float, clip_upper_bound: float) -> None:
        self.clip_lower_bound, self.clip_upper_bound = clip_lower_bound, clip_upper_bound

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> list[Variable]:
        return [clip(g, self.clip_lower_bound, self.clip_upper_bound) for g in output_gradients]


class GradScale(ViewOp):
    """`grad_scale` as an operation."""

    __props__ = ("multiplier",)
    includes = staticmethod(GradClip.includes)

    def __init__(self, multiplier: float) -> None:
        self.multiplier = multiplier

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> list[Variable]:
        return [g * self.multiplier for g in output_gradients]
