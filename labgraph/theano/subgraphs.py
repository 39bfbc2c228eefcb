"""`theano.OpFromGraph`."""

from __future__ import annotations

from typing import Any

from labgraph.autodiff import custom_gradient
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.graph.traversal import leaves
from labgraph.tensor.inputs import Value
from labgraph.tensor.shared import Shared
from labgraph.theano.gradients import Lop
from labgraph.theano.graphs import FunctionGraph, Variables, clone
from labgraph.theano.protocol import as_gradient


class OpFromGraph:
    """A graph as a function on variables. Each call puts a copy of it in place, so that it fuses."""

    def __init__(
        self,
        inputs: Variables,
        outputs: Variables,
        inline: bool = False,
        lop_overrides: Any = "default",
        grad_overrides: Any = "default",
        rop_overrides: Any = "default",
        connection_pattern: Any = None,
        name: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(outputs, list | tuple):
            raise TypeError("the outputs of OpFromGraph must be a list")
        if "updates" in options or "givens" in options:
            raise TypeError("OpFromGraph takes no updates or givens")
        if rop_overrides != "default":
            raise NotImplementedError("labgraph does not provide rop_overrides: Rop follows from grad")
        FunctionGraph([*inputs, *(x for x in leaves(outputs) if isinstance(x, Shared))], outputs)
        self.local_inputs, self.local_outputs, self.name = list(inputs), list(outputs), name
        self._takes_outputs = lop_overrides != "default"
        self._rule = lop_overrides if self._takes_outputs else grad_overrides

    def _inlined(self, *arguments: Value) -> list[Variable]:
        if len(arguments) != len(self.local_inputs):
            raise GraphError(f"this OpFromGraph takes {len(self.local_inputs)} inputs, not {len(arguments)}")
        return list(clone(self.local_outputs, list(zip(self.local_inputs, arguments, strict=True))))

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> list[Any]:
        """The gradient for each input. A subclass may replace this method."""
        outputs = self._inlined(*inputs)
        arguments = [inputs, outputs, output_gradients] if self._takes_outputs else [inputs, output_gradients]
        if isinstance(self._rule, OpFromGraph):
            return self._rule._inlined(*(x for group in arguments for x in group))
        if callable(self._rule):
            return list(self._rule(*arguments))
        rules = self._rule if isinstance(self._rule, list) else [self._rule] * len(inputs)
        usual = Lop(outputs, inputs, output_gradients, disconnected_inputs="ignore")
        return [
            g if isinstance(rule, str) else rule(*arguments) if callable(rule) else None
            for g, rule in zip(usual, rules, strict=True)
        ]

    def _gradients(self, inputs: list[Variable], output_gradients: list[Variable]) -> list[Variable | None]:
        return [as_gradient(result) for result in self.grad(inputs, output_gradients)]

    def __call__(self, *arguments: Value) -> Any:
        is_usual = isinstance(self._rule, str) and type(self).grad is OpFromGraph.grad
        outputs = (self._inlined if is_usual else custom_gradient(self._inlined, self._gradients))(*arguments)
        return outputs[0] if len(outputs) == 1 else outputs
