"""Derivatives that the user chooses: none, or their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from labgraph.autodiff.derivatives import arranged_like, as_variables
from labgraph.autodiff.fitting import in_dtype_of
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Node, Op, Variable
from labgraph.graph.traversal import close, placeholder, substitute, toposort
from labgraph.graph.types import Array, TensorType
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.promotion import Cotangents, SingleResult


@dataclass(frozen=True)
class StopGradient(SingleResult):
    """Its input, through which no derivative flows."""

    label = "stop_gradient"
    stops_gradient = True

    def infer(self, *inputs: Variable) -> TensorType:
        return inputs[0].type

    def known(self, *inputs: Variable) -> int | float | None:
        return inputs[0].known

    def perform(self, *values: Array) -> Array:
        return values[0]

    def expand(self, *inputs: Variable) -> Variable:
        return inputs[0]


def stop_gradient(x: Value) -> Variable:
    """The value of `x`, which derivatives treat as a constant."""
    return StopGradient()(as_variable(x))


@dataclass(frozen=True, eq=False)
class Rule:
    """A traced derivative: a closed graph from leaves for the results, operands and cotangents."""

    results: Sequence[Variable]
    operands: Sequence[Variable]
    cotangents: Sequence[Variable]
    gradients: Sequence[Variable | None]

    def __repr__(self) -> str:
        # Compiled code is cached by this text, and depends on nothing else of the rule.
        return f"Rule(results={len(self.results)})"


@dataclass(frozen=True)
class CustomGradient(Op):
    """`(*results, *operands) -> results`. The operands are the arguments, then what the rule reads."""

    rule: Rule
    label = "custom_gradient"

    def infer(self, *inputs: Variable) -> list[TensorType]:
        return [result.type for result in self.expand(*inputs)]

    def perform(self, *values: Array) -> list[Array]:
        return list(values[: len(self.rule.results)])

    def expand(self, *inputs: Variable) -> Sequence[Variable]:
        return inputs[: len(self.rule.results)]

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        rule = self.rule
        given = [zeros_like(y) if g is None else g for g, y in zip(cotangents, node.outputs, strict=True)]
        actual = [*node.outputs, *node.inputs[len(rule.results) :], *given]
        bindings = dict(zip([*rule.results, *rule.operands, *rule.cotangents], actual, strict=True))
        gradients = iter(substitute([g for g in rule.gradients if g is not None], bindings))
        # The results were computed from stopped arguments, so only closed-over weights are reached that way.
        return [*cotangents, *(None if g is None else next(gradients) for g in rule.gradients)]


def custom_gradient(function: Any, gradient: Callable[..., Any] | None = None) -> Any:
    """Choose a derivative, in any of three forms.

    `custom_gradient(x, lambda g: ...)` is `x`, with that function applied to its gradient.
    `custom_gradient(f, gradient)` is the function `f`, and `gradient(inputs, output_gradients)`, as in
    `as_op`, gives a gradient, or None, for each argument. As a decorator, it takes a function that
    returns both its result and a function from cotangents to those gradients.
    Variables that a function closes over keep their usual gradients.
    """
    if isinstance(function, Variable):
        if gradient is None:
            raise GraphError("custom_gradient(x, gradient) needs a function of the gradient of x")
        return _apply(lambda x: (x, gradient), [function])

    @wraps(function)
    def differentiable(*arguments: Value, **keywords: Any) -> Any:
        def with_rule(*leaves: Variable) -> Any:
            result = function(*leaves, **keywords)
            return result if gradient is None else (result, lambda *g: gradient(list(leaves), list(g)))

        return _apply(with_rule, [as_variable(argument) for argument in arguments])

    return differentiable


def _apply(with_rule: Callable[..., Any], arguments: Sequence[Variable]) -> Any:
    leaves = [placeholder(argument, known=argument.known) for argument in arguments]
    returned = with_rule(*leaves)
    if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
        fix = "return result, lambda g: ..., or write lg.custom_gradient(function, gradient)"
        raise GraphError("a function under @custom_gradient returns its result and a function", fix=fix)
    results = as_variables(returned[0], "the result of a function with a custom gradient")
    rule, captured = _trace_rule(returned[1], leaves, results)
    stopped = substitute(results, dict(zip(leaves, map(stop_gradient, arguments), strict=True)))
    outputs = Node(CustomGradient(rule), [*stopped, *arguments, *captured]).outputs
    return arranged_like(returned[0], outputs)


def _trace_rule(
    backward: Callable[..., Any], leaves: Sequence[Variable], results: Sequence[Variable]
) -> tuple[Rule, list[Variable]]:
    cotangents = [placeholder(result) for result in results]
    returned = backward(*cotangents)
    given = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(given) != len(leaves):
        raise GraphError(f"the custom gradient gave {len(given)} gradients for {len(leaves)} arguments")
    present = [
        in_dtype_of(as_variable(g), leaf) for g, leaf in zip(given, leaves, strict=True) if g is not None
    ]
    result_leaves = [placeholder(result) for result in results]
    present = substitute(
        present, {y: leaf for y, leaf in zip(results, result_leaves, strict=True) if y.owner}
    )
    own = {*leaves, *result_leaves, *cotangents}
    for node in toposort(present):
        if not own.isdisjoint(node.inputs):
            own.update(node.outputs)
    closed, captured = close(present, lambda v: v not in own and not isinstance(v, Constant))
    remaining = iter(closed)
    gradients = [None if g is None else next(remaining) for g in given] + [None] * len(captured)
    return Rule(result_leaves, [*leaves, *captured.values()], cotangents, gradients), list(captured)
