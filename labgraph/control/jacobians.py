"""Whole matrices of derivatives, a row at each step of a scan."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from labgraph.autodiff.derivatives import (
    Disconnected,
    arranged_like,
    as_constants,
    as_variables,
    grad,
    pull_back,
    require_connected,
)
from labgraph.control.loops import scan
from labgraph.control.sequences import as_list
from labgraph.graph.nodes import Variable
from labgraph.graph.origin import current_origin, inheriting
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import placeholder, substitute
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.lengths import lengths_of, product
from labgraph.tensor.logic import equal
from labgraph.tensor.promotion import convert_for
from labgraph.tensor.shapes import Iota, Reshape


@hide_frames
def jacobian(
    expression: Value,
    wrt: Any,
    consider_constant: Iterable[Variable] | None = None,
    disconnected_inputs: Disconnected = "raise",
) -> Any:
    """The derivative of each element of an expression: for each x, `(*expression.shape, *x.shape)`."""
    expression, targets = as_variable(expression), as_variables(wrt, "wrt")
    if not expression.ndim:
        return grad(expression, wrt, consider_constant, disconnected_inputs)
    require_connected([expression], targets, disconnected_inputs)
    constants = as_constants(consider_constant)
    return arranged_like(wrt, _rows(expression, targets, constants))


def _rows(expression: Variable, wrt: Sequence[Variable], constants: Sequence[Variable]) -> list[Variable]:
    # Built outside the loop, so that only what depends on the seed is copied into the step.
    seed = placeholder(expression)
    # A seed is zero but for one element, and the others' inf or NaN must not spill into its row.
    gradients = pull_back([(expression, seed)], wrt, constants, guarded=True)
    with inheriting(current_origin()._replace(phase="backward")):
        lengths = lengths_of(expression)
        numbers = Iota()(product(lengths))
        grid = Reshape()(numbers, *lengths)

        def row(number: Variable) -> list[Variable]:
            return substitute(gradients, {seed: convert_for(equal(grid, number), expression)})

        stacks = as_list(scan(row, numbers, name="jacobian")[0])
        return [Reshape()(stack, *lengths, *lengths_of(x)) for stack, x in zip(stacks, wrt, strict=True)]


@hide_frames
def hessian(
    cost: Variable,
    wrt: Any,
    consider_constant: Iterable[Variable] | None = None,
    disconnected_inputs: Disconnected = "raise",
) -> Any:
    """The second derivatives of a scalar cost, of shape `(*x.shape, *x.shape)` for each x by itself."""
    targets = as_variables(wrt, "wrt")
    constants = as_constants(consider_constant)
    gradients = grad(cost, targets, constants, disconnected_inputs)
    blocks = [jacobian(g, x, constants, "ignore") for g, x in zip(gradients, targets, strict=True)]
    return arranged_like(wrt, blocks)
