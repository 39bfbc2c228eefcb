"""A model's loss and metrics as a graph, and the two functions that train and test it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import labgraph.tensor as T
from labgraph.control.scan_op import split
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.graph.origin import group
from labgraph.graph.traversal import leaves
from labgraph.graph.types import StaticShape
from labgraph.nn.activations import feature_axis_of
from labgraph.nn.choices import as_list, chosen, unique
from labgraph.nn.data import Batch
from labgraph.nn.layers.base import mask_of, masked
from labgraph.nn.losses import LOSSES
from labgraph.nn.metrics import METRICS, accuracy_for
from labgraph.nn.modes import implied_updates, in_mode
from labgraph.nn.optimizers import Optimizer
from labgraph.nn.pairings import Pairing
from labgraph.nn.weights import is_trainable, shape_of
from labgraph.runtime.functions import Function, function

if TYPE_CHECKING:
    from labgraph.nn.model import Model

TARGET_NAMES = ("y_true", "target", "targets", "labels")
PREDICTION_NAMES = ("y_pred", "y_hat", "pred", "prediction", "predictions", "logits")


@dataclass
class Setup:
    """How a model is trained. `options` go to `lg.function`."""

    loss: Any = None
    optimizer: Optimizer | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    loss_weights: Any = None
    # With no mode of its own, a function would keep that of the notebook cell in which it was first needed.
    options: dict[str, Any] = field(default_factory=lambda: {"mode": "fast"})

    @property
    def expressions(self) -> list[Variable]:
        """The loss and the metrics that were given as variables."""
        return [value for value in (self.loss, *self.metrics.values()) if isinstance(value, Variable)]


def named_metrics(metrics: Any) -> dict[str, Any]:
    """Metrics by the names that the history will give them."""
    if not isinstance(metrics, Mapping):
        listed, metrics = as_list(metrics), {}
        for metric in listed:
            name = (
                metric
                if isinstance(metric, str)
                else getattr(metric, "name", getattr(metric, "__name__", ""))
            )
            metrics[unique(name if name and name.isidentifier() else "metric", {"loss", *metrics})] = metric
    if "loss" in metrics:
        raise ValueError("a metric cannot be called 'loss'")
    for metric in metrics.values():
        if not isinstance(metric, Variable):
            chosen(metric, METRICS, "a metric")
    return dict(metrics)


def _for_each_output(value: Any, names: Sequence[str], subject: str) -> list[Any]:
    if isinstance(value, Mapping) and set(value) == set(names):
        return [value[name] for name in names]
    if isinstance(value, Mapping) or (isinstance(value, list | tuple) and len(value) != len(names)):
        raise ValueError(f"{subject} needs one entry for each output ({', '.join(names)}), not {value!r}")
    return list(value) if isinstance(value, list | tuple) else [value] * len(names)


def _measured(measure: Any, prediction: Variable, target: Variable | None) -> Variable:
    """A loss or a metric, called with its arguments in the order that their names ask for."""
    if target is None:
        if measure in METRICS.values():
            raise ValueError(f"{measure.__name__} needs targets: pass y, or batches of (x, y)")
        return measure(prediction)
    first, second, *_ = (*inspect.signature(measure).parameters, "", "")
    is_swapped = first in TARGET_NAMES or second in PREDICTION_NAMES
    return measure(target, prediction) if is_swapped else measure(prediction, target)


class Objective:
    """The graph for batches like this one. Its results are the loss, the metrics, and perhaps `counts`.

    Each is a mean over the elements that no mask hides. `counts`, which is there only with a mask, tells
    how many those were, so that the mean over an epoch does not depend on the batches.
    """

    def __init__(self, model: Model, batch: Batch) -> None:
        self.model, setup, names = model, model.setup, model.layout.outputs
        if setup.loss is None and (batch.targets or model.outputs[0].ndim):
            raise ValueError('the model has no loss yet: pass one, as in loss="mse"')
        self.results: dict[str, Variable] = {}
        self._counts: dict[str, Variable] = {}
        self._losses: list[Any] = [None] * len(names)
        loss = model.outputs[0] if setup.loss is None else setup.loss
        if not isinstance(loss, Variable):
            self._losses = [
                each and chosen(each, LOSSES, "loss") for each in _for_each_output(loss, names, "loss")
            ]
        self._shapes = self._output_shapes(batch.inputs)
        self.targets: list[Variable] = []
        for name, pairing in zip(names, self._pairings(batch, self._shapes), strict=False):
            pairing.check_shape()
            pairing.warn_of_activation()
            self.targets.append(pairing.target_input("y" if len(names) == 1 else f"y[{name}]"))
        dtype = next(
            (v.type.dtype for v in (*setup.expressions, *model.outputs) if v.type.is_float), "float32"
        )
        self.weights = [T.tensor("sample_weight", dtype, [None] * array.ndim) for array in batch.weights]
        self.inputs = [*model.inputs, *self.targets, *self.weights]
        with group("loss"):
            self._add_loss(loss)
        with group("metrics"):
            self._add_metrics()
            if self._counts:
                samples = model.inputs[0].shape[0]
                self.results["#counts"] = T.stack([self._counts.get(name, samples) for name in self.results])
        self.names = [name for name in self.results if name != "#counts"]

    @cached_property
    def train(self) -> Function:
        """One step of training."""
        model, optimizer = self.model, self.model.setup.optimizer
        assert optimizer is not None
        graph = in_mode([*self.results.values(), *model.updates.values()], training=True)
        cost, carried = graph[0], dict(zip(model.updates, graph[len(self.results) :], strict=True))
        used = set(leaves([cost]))
        parameters = [v for v in model.variables if v in used and is_trainable(v) and v not in carried]
        updates = {**implied_updates(graph), **optimizer.updates(cost, parameters), **carried}
        return self._function(graph, updates, "train")

    @cached_property
    def test(self) -> Function:
        """The same results in inference, with nothing trained."""
        return self._function(in_mode(self.results.values(), training=False), {}, "evaluate")

    def check_call(self, arguments: Sequence[Any]) -> None:
        """Refuse, in the user's terms, a call's targets if they do not suit a built-in loss."""
        batch = Batch(*split(arguments, self.model.inputs, self.targets))
        for pairing in self._pairings(batch, self._output_shapes(batch.inputs)):
            pairing.check_shape()
        self.check_values(batch)

    def check_values(self, samples: Batch) -> None:
        """Refuse targets that are no labels or no probabilities, unless a mask or weights may hide them."""
        for pairing in self._pairings(samples, self._shapes):
            if mask_of(pairing.output) is None and not samples.weights:
                pairing.check_values()

    def _pairings(self, batch: Batch, shapes: Sequence[StaticShape]) -> list[Pairing]:
        return list(map(Pairing, self._losses, self.model.outputs, shapes, batch.targets))

    def _output_shapes(self, arrays: Sequence[Any]) -> list[StaticShape]:
        shapes = {
            variable: tuple(array.shape) for variable, array in zip(self.model.inputs, arrays, strict=True)
        }
        return [shape_of(output, shapes) for output in self.model.outputs]

    def _function(self, graph: Sequence[Variable], updates: Any, name: str) -> Function:
        outputs = []
        for label, variable in zip(self.results, graph, strict=False):
            with group("loss" if label == "loss" else "metrics"):
                outputs.append(+variable)
            outputs[-1].name = label.lstrip("#")
        return function(self.inputs, outputs, updates, name=name, **self.model.setup.options)

    def _applied(self, measure: Any, position: int) -> Variable:
        output, shape = self.model.outputs[position], self._shapes[position]
        target, mask = self.targets[position] if self.targets else None, mask_of(output)
        if target is not None and mask is not None and target.ndim >= mask.ndim:
            # Padding may be NaN, or no valid label.
            target = masked(_leading(target, mask), mask)
        if target is not None and measure not in METRICS.values():
            if target.ndim == output.ndim - 1 and shape[feature_axis_of(output)] == 1:
                target = T.expand_dims(target, feature_axis_of(output))
            elif target.ndim == output.ndim + 1 == 2:
                target = T.squeeze(target, 1)
        return _measured(measure, output, target)

    def _mean(self, name: str, values: Variable, mask: Variable | None, weighted: bool) -> Variable:
        values = values if values.type.is_float else values.astype("float64")
        for cover in (mask, *(self.weights if weighted else ())):
            if cover is not None and cover.ndim > values.ndim:
                what = "mask" if cover is mask else "sample_weight"
                raise GraphError(
                    f"to apply the {what}, '{name}' must keep {cover.ndim} axes: do not take its mean"
                )
        if weighted and self.weights:
            (weights,) = self.weights
            values = _leading(values, weights) * T.shape_padright(weights, values.ndim - weights.ndim)
        if mask is None:
            return values.mean()
        values = _leading(values, mask)
        count = self._counts[name] = mask.sum()
        return masked(values, mask).sum() / T.maximum(count * values.shape[mask.ndim :].prod(), 1)

    def _add_loss(self, loss: Any) -> None:
        if isinstance(loss, Variable):
            if self.targets:
                raise ValueError(
                    "a loss that is a variable takes no y: make the targets an input of the model"
                )
            self.results["loss"] = self._mean("loss", loss, mask_of(loss), weighted=True)
            return
        names, shares = self.model.layout.outputs, self.model.setup.loss_weights
        shares = _for_each_output(1 if shares is None else shares, names, "loss_weights")
        parts, terms = {}, []
        for position, (output, measure) in enumerate(zip(self.model.outputs, self._losses, strict=True)):
            if measure is not None:
                name = "loss" if len(names) == 1 else f"{names[position]}_loss"
                parts[name] = self._mean(
                    name, self._applied(measure, position), mask_of(output), weighted=True
                )
                terms.append(parts[name] if shares[position] == 1 else float(shares[position]) * parts[name])
        self.results = {"loss": sum(terms[1:], terms[0])} | (parts if len(names) > 1 else {})

    def _add_metrics(self) -> None:
        names = self.model.layout.outputs
        for label, metric in self.model.setup.metrics.items():
            if isinstance(metric, Variable):
                self.results[label] = self._mean(label, metric, mask_of(metric), weighted=False)
                continue
            for position, output in enumerate(self.model.outputs):
                name = label if len(names) == 1 else f"{names[position]}_{label}"
                measure = chosen(metric, METRICS, "a metric")
                if metric == "accuracy":
                    measure = accuracy_for(self._losses[position], output, self._shapes[position])
                self.results[name] = self._mean(
                    name, self._applied(measure, position), mask_of(output), False
                )


def _leading(x: Variable, cover: Variable) -> Variable:
    """`x`, whose first axes must be those of the mask or the weights that cover it."""
    return T.specify_shape(x, [cover.shape[axis] if axis < cover.ndim else None for axis in range(x.ndim)])
