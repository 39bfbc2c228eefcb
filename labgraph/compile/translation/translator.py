"""Walks a graph, and hands each node to the rule for its primitive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from labgraph.compile import shaping, views
from labgraph.compile.assumptions import Unfit
from labgraph.compile.lengths import Atom, Length, Shape
from labgraph.compile.values import Value, context, make
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import Array
from labgraph.tensor import shapes

Rule = Callable[..., Value | Sequence[Value]]
RULES: dict[type, Rule] = {}


def rule(*operations: type) -> Callable[[Rule], Rule]:
    """Register how a primitive is translated: `rule(translator, op, *inputs)`."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(operations, function))
        return function

    return register


class Translator:
    """Translates one region. `tables` collects the constant arrays, which follow the inputs in a call."""

    def __init__(self, inputs: Sequence[Value], integers: dict[Value, Callable[[], Length]]) -> None:
        self.integers = integers
        self.first_table = len(inputs)
        self.tables: list[Array] = []
        self.counters: dict[tuple[Any, ...], Atom] = {}
        self.depth = 0
        self._constants: dict[int, Value] = {}

    def graph(self, outputs: Sequence[Variable], given: dict[Variable, Value]) -> list[Value]:
        values = dict(given)

        def value_of(variable: Variable) -> Value:
            if variable not in values:
                assert isinstance(variable, Constant)
                values[variable] = self._constant(variable.value)
            return values[variable]

        for node in toposort(outputs, given):
            results = self._node(node, [value_of(variable) for variable in node.inputs])
            for variable, result in zip(node.outputs, results, strict=True):
                values.setdefault(variable, result)
        return [value_of(output) for output in outputs]

    def length(self, scalar: Value) -> Length:
        length = shaping.static_length(scalar, self.integers)
        if length is None:
            raise Unfit
        return length

    def shape(self, lengths: Sequence[Value]) -> Shape:
        return shaping.valid_shape([self.length(length) for length in lengths])

    def _node(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        first = node.outputs[0]
        if (
            first.known is not None
            and not first.type.is_float
            and not isinstance(node.op, shapes.SpecifyShape)
        ):
            return [views.literal(first.known, first.type.dtype)]
        context().node = node
        results = RULES[type(node.op)](self, node.op, *inputs)
        return [results] if isinstance(results, Value) else results

    def _constant(self, array: Array) -> Value:
        if array.size <= 1:
            return views.literal(array.flat[0] if array.size else 0, array.dtype.name, array.shape)
        if id(array) not in self._constants:
            position = self.first_table + len(self.tables)
            self._constants[id(array)] = make("array", (), position, array.shape, array.dtype.name)
            self.tables.append(array)
        return self._constants[id(array)]
