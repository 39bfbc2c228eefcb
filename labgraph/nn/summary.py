"""A model's table of layers. It is read from the graph, so it serves hand-written and loaded ones too."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labgraph import control
from labgraph.graph.nodes import Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import format_shape
from labgraph.nn.weights import is_trainable, is_waiting
from labgraph.tensor.shared import Shared

if TYPE_CHECKING:
    from labgraph.nn.model import Model


class Summary(str):
    """Text that has been printed, so that a notebook does not show it again."""

    def _ipython_display_(self) -> None:
        pass


def summarize(model: Model) -> Summary:
    """A row for each layer, and one for each weight that belongs to none."""
    if not model.outputs:
        raise ValueError("the model has seen no data yet: call summary(x), or give Sequential an input_shape")
    examples = {v: (None, *shape[1:]) for v, shape in zip(model.inputs, model.example_shapes, strict=False)}
    roots = [*model.outputs, *model.setup.expressions]
    types = control.infer_shapes(roots, examples)
    results: dict[str, Variable] = {}
    owners: dict[Shared, str] = {}
    for node in toposort(roots):
        for layer in node.origin.groups[:1]:
            results[layer] = node.outputs[0]
            for variable in node.inputs:
                if isinstance(variable, Shared):
                    owners.setdefault(variable, layer)

    def counted(weights: list[Shared]) -> str:
        return "?" if any(map(is_waiting, weights)) else f"{sum(weight.value.size for weight in weights):,}"

    rows = [("Layer", "Output", "Weights")]
    for layer, result in results.items():
        weights = [weight for weight in model.weights if owners.get(weight) == layer]
        rows.append((layer, format_shape(types.get(result, result.type).shape), counted(weights)))
    rows += [(w.name or "unnamed", "", counted([w])) for w in model.weights if w not in owners]
    rows.append(("Total", "", counted(model.weights)))
    if len(trained := list(filter(is_trainable, model.weights))) < len(model.weights):
        rows.append(("Trained", "", counted(trained)))
    first, second, third = (max(map(len, column)) for column in zip(*rows, strict=True))
    return Summary("\n".join(f"{a:{first}}  {b:{second}}  {c:>{third}}" for a, b, c in rows))
