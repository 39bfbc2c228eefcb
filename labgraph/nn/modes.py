"""Training and inference: graphs that leave the choice open, and the updates that training implies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Op, Variable
from labgraph.graph.rewriting import Rewrite, apply_rewrites
from labgraph.graph.traversal import leaves, substitute
from labgraph.graph.types import TensorType
from labgraph.nn.weights import is_frozen
from labgraph.runtime.definition import update_finders
from labgraph.tensor.shared import Shared


@dataclass(frozen=True)
class ByMode(Op):
    """Its first input in training and its second in inference. Nothing runs until `in_mode` has chosen.

    Any further input is a weight, which selects inference for as long as it is frozen.
    """

    layer: str

    @property
    def label(self) -> str:
        return "training or inference"

    def infer(self, *inputs: Variable) -> TensorType:
        return inputs[1].type

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise GraphError(
            f"layer '{self.layer}' differs between training and inference, and was not told which this is",
            fix="call it with training=True or training=False, or choose later with nn.in_mode",
        )

    perform = expand = vjp = _refuse


def by_mode(
    layer: str, training: bool | None, make: Callable[[], Variable], inference: Variable, *weights: Shared
) -> Variable:
    """What `make` gives in training, `inference` otherwise, and an open choice if the mode is None."""
    if training is None:
        return ByMode(layer)(make(), inference, *weights)
    return make() if training else inference


def _choice(position: int) -> tuple[Rewrite]:
    def choose(variable: Variable) -> Variable | None:
        node = variable.owner
        if node is None or not isinstance(node.op, ByMode):
            return None
        return node.inputs[1 if any(map(is_frozen, node.inputs[2:])) else position]

    return (Rewrite("choose_mode", choose),)


_CHOICES = {True: _choice(0), False: _choice(1)}


def in_mode(outputs: Any, *, training: bool) -> Any:
    """A variable, or a list of them, with each layer that was not given `training=` put in that mode."""
    if isinstance(outputs, Variable):
        return apply_rewrites([outputs], _CHOICES[bool(training)])[0]
    return apply_rewrites(list(outputs), _CHOICES[bool(training)])


def implied_updates(outputs: Sequence[Variable]) -> dict[Shared, Variable]:
    """The new moving averages of the `BatchNorm` layers that train in this graph."""
    updates: dict[Shared, Variable] = {}
    for leaf in leaves(outputs):
        for target, value in getattr(leaf, "implied_updates", {}).items():
            # A layer that is called twice moves its averages twice.
            updates[target] = (
                substitute([value], {target: updates[target]})[0] if target in updates else value
            )
    return dict(zip(updates, in_mode(updates.values(), training=True), strict=True))


update_finders.append(implied_updates)
