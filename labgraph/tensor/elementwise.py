"""The elementwise operation, and the table of functions that it applies.

One call of `define` is all that a function needs to work on every device and under every guard.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from labgraph.graph.errors import announce
from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.scalar import Scalar
from labgraph.graph.types import FLOATS, Array, TensorType
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import MakeVector, broadcast_operands, entries, is_shape_vector
from labgraph.tensor.promotion import (
    WEAK,
    Bitcast,
    Cast,
    Cotangents,
    Precision,
    as_operand,
    common_precision,
    convert,
)

__all__ = [
    "DEFINITIONS",
    "Bitcast",
    "Cast",
    "Definition",
    "Elementwise",
    "Over",
    "define",
    "formula",
    "scipy",
]

# What a function computes in. "any" keeps the common dtype; "number" makes bool int8; "float" makes
# integers weak floats; "bits" refuses floats; "integer" also makes bool int8; "bool" tests for non-zero.
Domain = Literal["any", "number", "float", "bits", "integer", "bool"]


class Over(NamedTuple):
    """The partial derivative `1 / denominator`, which is applied by dividing."""

    denominator: Variable


class Definition(NamedTuple):
    """An elementwise function: its NumPy reference, native formula and partial derivatives.

    A partial takes the operands and then the result. It gives a variable, a number, an `Over`, or a
    function that selects from the cotangent. One that is None or absent is zero.
    """

    reference: Callable[..., Any]
    native: Callable[..., Scalar]
    partials: Sequence[Callable[..., Any] | None] = ()
    domain: Domain = "float"
    result: str | None = None
    conditions: int = 0
    # Code for a formula from outside labgraph is never cached on disk, since it could change unseen.
    built_in: bool = True


Function = Callable[..., Variable]

DEFINITIONS: dict[str, Definition] = {}


@dataclass(frozen=True)
class Elementwise(Op):
    """A function of the table, applied to operands that broadcast together."""

    function: str

    @property
    def label(self) -> str:
        return self.function

    @property
    def definition(self) -> Definition:
        """This function's entry in the table."""
        return DEFINITIONS[self.function]

    @property
    def discards(self) -> bool:
        """Whether an operand may be ignored, so that what lies upstream needs `guarded_vjp`."""
        return self.function in ("switch", "absorbing_multiply")

    def infer(self, *inputs: Variable) -> TensorType:
        definition = DEFINITIONS[self.function]
        shape = broadcast_operands(self.function, inputs)
        if definition.result:
            return TensorType(definition.result, shape)
        weak = all(x.type.weak for x in inputs[definition.conditions :])
        return TensorType(inputs[-1].type.dtype, shape, weak)

    def known(self, *inputs: Variable) -> int | float | None:
        if any(x.known is None for x in inputs):
            return None
        with np.errstate(all="ignore"):
            result = self.perform(*(np.asarray(x.known, x.type.dtype) for x in inputs))
            return np.asarray(result, self.definition.result or inputs[-1].type.dtype).item()

    def perform(self, *values: Array) -> Any:
        return DEFINITIONS[self.function].reference(*values)

    def vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        return self._chain(node, cotangents[0], wanted, guarded=False)

    def guarded_vjp(self, node: Node, cotangents: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        """As `vjp`, but exactly zero wherever the cotangent is zero, even beside NaN or inf."""
        return self._chain(node, cotangents[0], wanted, guarded=True)

    def _chain(self, node: Node, g: Variable | None, wanted: Sequence[bool], guarded: bool) -> Cotangents:
        results: list[Variable | None] = [None] * len(node.inputs)
        for position, partial in enumerate(self.definition.partials):
            if g is not None and partial and wanted[position] and node.inputs[position].type.is_float:
                results[position] = _times(g, partial(*node.inputs, *node.outputs), guarded)
        return results


def _times(g: Variable, partial: Any, guarded: bool) -> Variable:
    if isinstance(partial, Over):
        if not guarded:
            return g / partial.denominator
        partial = 1 / partial.denominator
    if isinstance(partial, Variable):
        finite = partial.known is not None and np.isfinite(partial.known)
        return apply("absorbing_multiply" if guarded and not finite else "multiply", g, partial)
    if callable(partial):
        return partial(g)
    return g if partial == 1 else -g if partial == -1 else g * partial


def apply(function: str, *values: Value) -> Variable:
    """A function of the table on any values, with the casts that the type rules call for."""
    definition = DEFINITIONS[function]
    operands = [as_operand(value) for value in values]
    split = definition.conditions
    precision = _computed_in(function, definition.domain, common_precision(operands[split:]))
    inputs = [convert(x, Precision("bool") if i < split else precision) for i, x in enumerate(operands)]
    op = Elementwise(function)
    if precision.dtype == "int64" and not definition.result and any(map(is_shape_vector, inputs)):
        return _on_each_entry(op, inputs)
    result = op(*inputs)
    if result.type.ndim == 2 and result.type.shape[0] and result.type.shape[0] == result.type.shape[1]:
        from labgraph.tensor.pitfalls import column_meets_vector

        assert result.owner is not None
        announce(column_meets_vector(result.owner, lambda x: x.type.shape))
    return result


def _computed_in(function: str, domain: Domain, common: Precision) -> Precision:
    if domain == "bool":
        return Precision("bool")
    if common.dtype in FLOATS:
        if domain in ("bits", "integer"):
            raise TypeError(
                f"{function} needs integers or booleans of one signedness, not floats: put each comparison "
                "in parentheses, as in (x > 0) & (x < 1), or convert with .astype()"
            )
        return common
    if domain == "float":
        return WEAK
    return Precision("int8") if common.dtype == "bool" and domain in ("number", "integer") else common


def _on_each_entry(op: Elementwise, inputs: Sequence[Variable]) -> Variable:
    """Arithmetic on a shape stays a vector of scalars, so that it can be used as a shape again."""
    whole = op(*inputs)
    count = whole.type.shape[0]
    if whole.ndim != 1 or not count:
        return whole
    columns = [(entries(x) or []) if x.ndim else [x] * count for x in inputs]
    if any(len(column) != count for column in columns):
        return whole
    return MakeVector()(*(op(*scalars) for scalars in zip(*columns, strict=True)))


def define(
    name: str,
    summary: str,
    reference: Callable[..., Any],
    native: Callable[..., Scalar],
    *partials: Callable[..., Any] | None,
    domain: Domain = "float",
    result: str | None = None,
    conditions: int = 0,
    variadic: bool = False,
) -> Function:
    """Enter a function in the table and return its public form.

    `result` is its dtype where that is not the operands'. The first `conditions` operands are boolean,
    and stay out of promotion. A `variadic` function folds over any number of operands.
    """
    built_in = sys._getframe(1).f_globals.get("__name__", "").startswith("labgraph.")
    DEFINITIONS[name] = Definition(reference, native, partials, domain, result, conditions, built_in)
    arity = len(partials) or getattr(reference, "nin", None)

    def function(*operands: Value) -> Variable:
        if len(operands) == arity or arity is None:
            return apply(name, *operands)
        if variadic and operands:
            return reduce(function, operands[1:], apply("positive", operands[0]))
        raise TypeError(f"T.{name} takes {arity} operand{'s' * (arity > 1)}, not {len(operands)}")

    function.__name__ = function.__qualname__ = name
    function.__module__ = "labgraph.tensor"
    function.__doc__ = summary
    return function


def _imported_late(module: str, name: str) -> Callable[..., Any]:
    return lambda *operands: getattr(import_module(module), name)(*operands)


def formula(name: str) -> Callable[..., Scalar]:
    """The vector formula of that name, loaded when code is first generated."""
    return _imported_late("labgraph.tensor.formulas", name)


def scipy(name: str) -> Callable[..., Array]:
    """The function of that name in `scipy.special`, loaded when a reference value is first needed."""
    return _imported_late("scipy.special", name)
