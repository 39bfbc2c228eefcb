"""The drivers that differentiate a graph. Each operation's own rule stands beside the operation."""

from labgraph.autodiff.derivatives import DisconnectedInputError, grad, jvp
from labgraph.autodiff.overrides import custom_gradient, stop_gradient
from labgraph.autodiff.stabilize import stabilize

__all__ = ["DisconnectedInputError", "custom_gradient", "grad", "jvp", "stabilize", "stop_gradient"]
