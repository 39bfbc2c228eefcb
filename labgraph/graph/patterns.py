"""Matching a graph against a pattern that is written as a function of variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from inspect import signature
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Op, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import TensorType

_RANKS = range(6)
_COMMUTATIVE = ("add", "multiply", "maximum", "minimum")

Bindings = dict[Variable, Variable]


class _Template(NamedTuple):
    root: Variable
    holes: Sequence[Variable]


class Pattern:
    """The transform of a rewrite: builds the replacement where a variable matches the pattern.

    The operations of a pattern depend on dtype and rank, so it is traced for each that is met.
    """

    def __init__(self, pattern: Callable[..., Variable], replacement: Callable[..., Variable]) -> None:
        self.pattern = pattern
        self.replacement = replacement
        self.arity = len(signature(pattern).parameters)
        self.templates: dict[str, list[_Template]] = {}
        try:
            signature(replacement).bind(*range(self.arity))
        except TypeError:
            raise GraphError("the pattern and the replacement must take the same variables") from None

    def __call__(self, variable: Variable) -> Variable | None:
        assert variable.owner is not None
        for dtype in dict.fromkeys(v.type.dtype for v in (variable, *variable.owner.inputs)):
            if dtype not in self.templates:
                self.templates[dtype] = self._trace(dtype)
            for root, holes in self.templates[dtype]:
                for bindings in _match([(root, variable)], set(holes), {}):
                    result = self.replacement(*(bindings.get(hole, hole) for hole in holes))
                    if not isinstance(result, Variable):
                        raise GraphError("a rewrite's replacement must return a variable, as T.zeros_like(a)")
                    return result
        return None

    def _trace(self, dtype: str) -> list[_Template]:
        mixed = product(_RANKS[:4], repeat=self.arity) if self.arity <= 3 else ()
        templates: dict[tuple[Op, ...], _Template] = {}
        for ranks in dict.fromkeys([*((rank,) * self.arity for rank in _RANKS), *mixed]):
            holes = [Variable(TensorType(dtype, (None,) * rank)) for rank in ranks]
            try:
                root = self.pattern(*holes)
            except (GraphError, IndexError, TypeError, ValueError):
                continue  # The pattern has no meaning for these types.
            templates.setdefault(tuple(node.op for node in toposort([root])), _Template(root, holes))
        return list(templates.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (self.pattern, self.replacement)


def _match(
    pairs: list[tuple[Variable, Variable]], holes: set[Variable], bound: Bindings
) -> Iterator[Bindings]:
    """Each way in which every (pattern, variable) pair matches. Recurses over the pattern only."""
    if not pairs:
        yield bound
        return
    (pattern, variable), *rest = pairs
    if pattern in holes:
        if bound.get(pattern, variable) is variable:
            yield from _match(rest, holes, {**bound, pattern: variable})
    elif pattern is variable or _equal_constants(pattern, variable):
        yield from _match(rest, holes, bound)
    elif pattern.owner and (node := variable.owner) and _signature(pattern) == _signature(variable):
        orders = [node.inputs, node.inputs[::-1]] if node.op.label in _COMMUTATIVE else [node.inputs]
        for inputs in orders:
            yield from _match([*zip(pattern.owner.inputs, inputs, strict=True), *rest], holes, bound)


def _signature(variable: Variable) -> tuple[Op, int, int]:
    assert variable.owner is not None
    return variable.owner.op, variable.index, len(variable.owner.inputs)


def _equal_constants(first: Variable, second: Variable) -> bool:
    if isinstance(first, Constant) and isinstance(second, Constant):
        return np.array_equal(first.value, second.value, equal_nan=True)
    return False
