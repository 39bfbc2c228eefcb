"""Optimisers: each turns a cost into `updates` for `lg.function`. Formulas and defaults are Keras's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import labgraph.tensor as T
from labgraph.autodiff import grad
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.graph.origin import group
from labgraph.graph.tracebacks import hide_frames
from labgraph.nn.choices import bounded
from labgraph.nn.modes import implied_updates
from labgraph.nn.weights import ZerosLike, is_trainable, is_waiting
from labgraph.tensor import shared as sharing
from labgraph.tensor.shared import Shared

Updates = dict[Shared, Variable]


class Optimizer:
    """What the optimisers share: a learning rate that may change at any time, clipping, and their state.

    `clipvalue` bounds each element of a gradient, `clipnorm` the norm of each gradient, and
    `global_clipnorm` the norm of all of them together. `weight_decay` shrinks the weights apart from the
    gradient, by that share times the learning rate.
    """

    def __init__(
        self,
        learning_rate: float,
        *,
        clipvalue: float | None = None,
        clipnorm: float | None = None,
        global_clipnorm: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        limits = {"clipvalue": clipvalue, "clipnorm": clipnorm, "global_clipnorm": global_clipnorm}
        self.settings: dict[str, Any] = {"weight_decay": bounded(weight_decay, "weight_decay")}
        self.settings |= {name: bounded(limit, name) for name, limit in limits.items() if limit is not None}
        if zero := [name for name, limit in limits.items() if limit == 0]:
            raise ValueError(f"{zero[0]} must be positive; None turns it off")
        self.rate = Shared(np.array(bounded(learning_rate, "learning_rate")), "learning_rate")
        # Like the rate, never taken from a forerunner: with new slots, an old count would inflate the steps.
        self.iterations = Shared(np.array(0, "int64"), "iterations")
        self.slots: dict[Shared, dict[str, Shared]] = {}

    @property
    def learning_rate(self) -> float:
        """The learning rate. Assigning to it takes effect at the next call, with no rebuild."""
        return float(self.rate.get_value())

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self.rate.set_value(bounded(value, "learning_rate"))

    # Assigning to this common spelling must not pass in silence.
    lr = learning_rate

    @hide_frames
    def updates(self, cost: Variable, parameters: Iterable[Shared] | Shared | None = None) -> Updates:
        """One step down the gradient of a scalar cost, and the moving averages of any `BatchNorm` in it.

        `parameters` defaults to the float shared variables of the cost that are not frozen.
        """
        if parameters is None:
            parameters = filter(is_trainable, sharing.parameters(cost))
        listed = list(dict.fromkeys([parameters] if isinstance(parameters, Variable) else parameters))
        if not listed:
            raise GraphError("there is nothing to train: the cost depends on no trainable shared variable")
        return {**implied_updates([cost]), **self.apply(grad(cost, listed), listed)}

    def apply(self, gradients: Sequence[Variable], parameters: Sequence[Shared]) -> Updates:
        """One step along gradients that you have made yourself."""
        updates: Updates = {}
        with group(type(self).__name__.lower()):
            for parameter, gradient in zip(parameters, self._clipped(gradients), strict=True):
                if not isinstance(parameter, Shared) or not parameter.type.is_float:
                    raise TypeError(f"a parameter must be a float shared variable, and {parameter!r} is not")
                rate, start = self.rate.astype(parameter.type.dtype), parameter
                if decay := self.settings["weight_decay"]:
                    start = parameter - parameter * (decay * rate)
                step, state = self.step(parameter, gradient, rate)
                updates[parameter] = start - step
                updates |= state
            updates[self.iterations] = self.iterations + 1
        return updates

    def step(self, parameter: Shared, gradient: Variable, rate: Variable) -> tuple[Variable, Updates]:
        """What to subtract from a parameter, and the updates of its slots."""
        raise NotImplementedError

    def slot(self, parameter: Shared, name: str) -> Shared:
        """A parameter's state of that name, which starts at zero and is the same at every request."""
        slots = self.slots.setdefault(parameter, {})
        if name not in slots:
            label = parameter.name and f"{parameter.name}/{name}"
            slots[name] = sharing.shared(np.zeros(parameter.value.shape, parameter.type.dtype), label or "")
            if is_waiting(parameter):
                slots[name].deferred = ZerosLike(slots[name], parameter)
        return slots[name]

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value}" for name, value in self.settings.items() if value)
        return f"{type(self).__name__}(learning_rate={self.learning_rate:g}{settings})"

    def _clipped(self, gradients: Sequence[Variable]) -> Sequence[Variable]:
        if limit := self.settings.get("clipvalue"):
            gradients = [T.clip(g, -limit, limit) for g in gradients]
        if limit := self.settings.get("clipnorm"):
            gradients = [scaled for g in gradients for scaled in _within([g], limit)]
        if limit := self.settings.get("global_clipnorm"):
            gradients = _within(gradients, limit)
        return gradients


def _within(gradients: Sequence[Variable], limit: float) -> list[Variable]:
    """The gradients, scaled together so that their norm is at most the limit."""
    # In float32 the squares of an exploding gradient would overflow, and the step would silently be zero.
    squares = T.stack([T.square(g.astype("float64")).sum() for g in gradients]).sum()
    scale = limit / T.maximum(T.sqrt(squares), limit)
    return [g * scale.astype(g.type.dtype) for g in gradients]


def _blend(average: Variable, value: Variable, kept: float) -> Variable:
    return kept * average + (1 - kept) * value


class SGD(Optimizer):
    """Gradient descent, with momentum of the classical or Nesterov kind."""

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.0, nesterov: bool = False, **options: Any
    ) -> None:
        super().__init__(learning_rate, **options)
        self.settings |= {"momentum": bounded(momentum, "momentum", 1), "nesterov": bool(nesterov)}

    def step(self, parameter: Shared, gradient: Variable, rate: Variable) -> tuple[Variable, Updates]:
        step, momentum = rate * gradient, self.settings["momentum"]
        if not momentum:
            return step, {}
        velocity = self.slot(parameter, "velocity")
        following = momentum * velocity + step
        return momentum * following + step if self.settings["nesterov"] else following, {velocity: following}


class RMSprop(Optimizer):
    """Divides each gradient by the root of a moving average of its square."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.settings |= {"rho": bounded(rho, "rho", 1), "momentum": bounded(momentum, "momentum", 1)}
        self.settings["epsilon"] = bounded(epsilon, "epsilon")

    def step(self, parameter: Shared, gradient: Variable, rate: Variable) -> tuple[Variable, Updates]:
        square = self.slot(parameter, "mean_square")
        state = {square: _blend(square, T.square(gradient), self.settings["rho"])}
        step = rate * gradient / T.sqrt(state[square] + self.settings["epsilon"])
        if momentum := self.settings["momentum"]:
            velocity = self.slot(parameter, "velocity")
            step = state[velocity] = momentum * velocity + step
        return step, state


class Adam(Optimizer):
    """Moving averages of the gradient and of its square, corrected for their start at zero."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.settings |= {"beta_1": bounded(beta_1, "beta_1", 1), "beta_2": bounded(beta_2, "beta_2", 1)}
        self.settings["epsilon"] = bounded(epsilon, "epsilon")

    def step(self, parameter: Shared, gradient: Variable, rate: Variable) -> tuple[Variable, Updates]:
        first, second, steps = self.settings["beta_1"], self.settings["beta_2"], self.iterations + 1
        mean, square = self.slot(parameter, "mean"), self.slot(parameter, "mean_square")
        state = {mean: _blend(mean, gradient, first), square: _blend(square, T.square(gradient), second)}
        corrected = rate * (T.sqrt(1 - second**steps) / (1 - first**steps))
        return corrected * state[mean] / (T.sqrt(state[square]) + self.settings["epsilon"]), state


class AdamW(Adam):
    """Adam with weight decay that is kept apart from the gradient."""

    def __init__(self, learning_rate: float = 0.001, weight_decay: float = 0.004, **options: Any) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **options)


OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    kind.__name__.lower(): kind for kind in (SGD, RMSprop, Adam, AdamW)
}
