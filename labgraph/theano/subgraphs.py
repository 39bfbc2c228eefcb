"""`theano.OpFromGraph`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.traversal import leaves, placeholder, substitute
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.inputs import Value, settle
from labgraph.tensor.shared import Shared
from labgraph.theano.absent import DisconnectedType
from labgraph.theano.connections import io_connection_pattern
from labgraph.theano.gradients import Lop, Rop
from labgraph.theano.graphs import clone
from labgraph.theano.marks import disconnected_grad
from labgraph.theano.protocol import Op, Passing
from labgraph.theano.walks import FunctionGraph, Variables


class OpFromGraph(Op):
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
        self.shared_inputs = [x for x in leaves(outputs) if isinstance(x, Shared)]
        FunctionGraph([*inputs, *self.shared_inputs], outputs)
        self.local_inputs, self.local_outputs, self.name = list(inputs), list(outputs), name
        self._takes_outputs, self._pattern = not _is_default(lop_overrides), connection_pattern
        self._backward = lop_overrides if self._takes_outputs else grad_overrides
        self._forward = rop_overrides

    def _inlined(self, *arguments: Value) -> list[Variable]:
        if len(arguments) != len(self.local_inputs):
            raise GraphError(f"this OpFromGraph takes {len(self.local_inputs)} inputs, not {len(arguments)}")
        return list(clone(self.local_outputs, list(zip(self.local_inputs, arguments, strict=True))))

    def _usual(self, derivative: Any, inputs: Variables, points: Variables, **options: str) -> list[Variable]:
        """`Lop` or `Rop` of the graph. It is taken on leaves, since the inputs may depend on one another."""
        apart = [placeholder(x) for x in inputs]
        results = derivative(self._inlined(*apart), apart, points, **options)
        return substitute(results, dict(zip(apart, inputs, strict=True)))

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> list[Any]:
        """The gradient for each input. A subclass may replace this method."""
        groups = [inputs, *[self._inlined(*inputs)] * self._takes_outputs, output_gradients]
        return _overridden(
            self._backward,
            groups,
            lambda: self._usual(Lop, inputs, output_gradients, disconnected_inputs="ignore"),
        )

    def R_op(self, inputs: list[Variable], eval_points: list[Any]) -> list[Any]:
        """The change in each output, as the inputs move along the points."""
        points = [
            zeros_like(x) if point is None else point for x, point in zip(inputs, eval_points, strict=True)
        ]
        return _overridden(
            self._forward,
            [inputs, points],
            lambda: self._usual(Rop, inputs, points, disconnected_outputs="ignore"),
        )

    def connection_pattern(self, node: Node | None) -> list[list[bool]]:
        """For each input and then each shared variable, which outputs it affects."""
        pattern = io_connection_pattern([*self.local_inputs, *self.shared_inputs], self.local_outputs)
        for place, rule in enumerate(self._backward if isinstance(self._backward, list) else ()):
            if isinstance(getattr(rule, "type", None), DisconnectedType):
                pattern[place] = [False] * len(self.local_outputs)
        return pattern if self._pattern is None else self._pattern

    def __call__(self, *inputs: Value, return_list: bool = False, **keywords: Any) -> Any:
        inherits = all(
            getattr(type(self), name) is getattr(OpFromGraph, name) for name in ("grad", "L_op", "R_op")
        )
        if inherits and _is_default(self._backward) and _is_default(self._forward) and self._pattern is None:
            outputs = self._inlined(*inputs)
        else:
            arguments = [settle(x) for x in inputs]
            results = self._inlined(*map(disconnected_grad, arguments))
            outputs = _Overriding(self)(*results, *arguments, return_list=True)
        return outputs[0] if len(outputs) == 1 and not return_list else outputs


def _is_default(rule: Any) -> bool:
    return isinstance(rule, str)


def _overridden(rule: Any, groups: Sequence[Variables], usual: Any) -> list[Any]:
    """What an override gives: an `OpFromGraph`, a function, or a list with an entry for each result."""
    if isinstance(rule, OpFromGraph):
        return rule._inlined(*(x for group in groups for x in group))
    if callable(rule):
        return list(rule(*groups))
    defaults = usual()
    rules = rule if isinstance(rule, list) else [rule] * len(defaults)
    return [
        default if _is_default(entry) else entry(*groups) if callable(entry) else entry
        for default, entry in zip(defaults, rules, strict=True)
    ]


class _Overriding(Passing):
    """`(*results, *arguments)`. Shared variables get gradients through the results, arguments by the rule."""

    def __init__(self, graph: OpFromGraph) -> None:
        self.graph, self.count = graph, len(graph.local_outputs)

    def connection_pattern(self, node: Node) -> list[list[bool]]:
        own = [[row == column for column in range(self.count)] for row in range(self.count)]
        return [*own, *self.graph.connection_pattern(node)[: len(self.graph.local_inputs)]]

    def L_op(self, inputs: list[Variable], outputs: list[Variable], output_gradients: list[Variable]) -> Any:
        return [*output_gradients, *self.graph.L_op(inputs[self.count :], outputs, output_gradients)]

    def R_op(self, inputs: list[Variable], eval_points: list[Any]) -> list[Any]:
        changes = self.graph.R_op(inputs[self.count :], eval_points[self.count :])
        return [
            change if own is None else change + own for change, own in zip(changes, eval_points, strict=False)
        ]
