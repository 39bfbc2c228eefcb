"""The activations that layers know by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.nn.choices import chosen

_NAMES = "relu leaky_relu elu selu gelu silu swish mish tanh sigmoid hard_sigmoid softplus softsign"
_ALONG_AN_AXIS = {"softmax": T.softmax, "log_softmax": T.log_softmax}
ACTIVATIONS: dict[str, Callable[..., Variable]] = {
    "linear": lambda x: x,
    "exponential": T.exp,
    **{name: getattr(T.nnet, name) for name in _NAMES.split()},
    **_ALONG_AN_AXIS,
}


def checked(activation: Any) -> Any:
    """The activation as it was given, once it is known to be one. None is "linear"."""
    activation = "linear" if activation is None else activation
    chosen(activation, ACTIVATIONS, "activation")
    return activation.lower() if isinstance(activation, str) else activation


def activate(activation: Any, x: Variable, axis: int = -1) -> Variable:
    """Apply an activation. A softmax runs along `axis`."""
    if isinstance(activation, str) and activation in _ALONG_AN_AXIS:
        return _ALONG_AN_AXIS[activation](x, axis)
    return chosen(activation, ACTIVATIONS, "activation")(x)


def feature_axis_of(x: Variable) -> int:
    """Images are (batch, channels, ...); vectors and sequences have their features last."""
    return 1 if x.ndim > 3 else -1
