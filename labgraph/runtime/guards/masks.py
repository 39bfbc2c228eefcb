"""Symbolic masks of the elements that nothing discards, for NanGuardMode's exact checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from labgraph import tensor
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.runtime.guards.dependence import shows_nan
from labgraph.runtime.guards.flow import function_of, moves, only_tests
from labgraph.runtime.guards.probes import Gates
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.lengths import Length
from labgraph.tensor.products import Contract

# An element counts where any of the masks holds. None stands for every element.
Masks = list[Variable | None]
EVERYWHERE: Masks = [None]
MAXIMUM_MASKS = 4


def live_masks(
    nodes: list[Node], outputs: Sequence[Variable], gates: Gates, shielded: set[Variable], spreads: bool
) -> Callable[[Variable], Masks]:
    """Each variable's masks. `spreads` says that NaN and inf are both errors, so either shows downstream."""
    found = dict.fromkeys(outputs, EVERYWHERE)

    # One mask serves all the readers of a variable, or they would soon be too many.
    @cache
    def unshown(operand: Variable, only_nan: bool) -> Variable:
        return ~tensor.isnan(operand) if only_nan else tensor.isfinite(operand)

    def masks(variable: Variable) -> Masks:
        return found.get(variable, []) if variable in shielded else EVERYWHERE

    for node in reversed(nodes):
        own = _union([mask for output in node.outputs for mask in masks(output)])
        for position, operand in enumerate(node.inputs):
            if operand in shielded and found.get(operand) is not EVERYWHERE:
                with inheriting(node.origin):
                    passed = _operand_masks(node, position, own, unshown if spreads else None)
                # A mask from within a branch cannot be computed outside it.
                if passed and (gates.get(operand.owner) if operand.owner else None) is not gates.get(node):
                    passed = EVERYWHERE
                found[operand] = _union([*found.get(operand, []), *passed])
    return masks


def _union(masks: Masks) -> Masks:
    distinct = dict.fromkeys(masks)
    return EVERYWHERE if None in distinct or len(distinct) > MAXIMUM_MASKS else list(distinct)


def _operand_masks(
    node: Node, position: int, own: Masks, unshown: Callable[[Variable, bool], Variable] | None
) -> Masks:
    operand, function = node.inputs[position], function_of(node)
    if only_tests(node) or isinstance(node.op, Length):
        return []
    condition = None
    if function == "switch" and position:
        condition = node.inputs[0] if position == 1 else ~node.inputs[0]
    elif function == "absorbing_multiply" and position:
        condition = tensor.not_equal(node.inputs[0], 0)
    elif function in ("fmax", "fmin"):
        condition = ~tensor.isnan(operand)
    if condition is not None:
        return [condition if mask is None else mask & condition for mask in own]
    is_scan = isinstance(node.op, Scan)
    if not is_scan and (isinstance(node.op, Elementwise | Cast) or all(m is None or not m.ndim for m in own)):
        return own
    # A NaN or inf that matters shows in this node's result, or in the step's leaf, which is checked.
    shows = is_scan or moves(node) or isinstance(node.op, Contract) or node.op.label == "sum"
    if unshown is None or not operand.type.is_float or not (shows or shows_nan(node)):
        return EVERYWHERE
    return [unshown(operand, not shows)]
