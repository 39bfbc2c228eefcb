"""Stable logarithms across the border of a loop, whichever side their argument is made on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from labgraph.control.scan_op import Scan, Step
from labgraph.graph.nodes import Finder, Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import reapply, substitute, toposort
from labgraph.tensor.logic import switch
from labgraph.tensor.stabilize import log_argument, split_views

# An input of a step, and the finder of the logarithm that is taken of it.
_Demand = tuple[Variable, Finder]


def map_output(output: Variable, function: Finder, plain: Finder) -> Variable | None:
    """A function of a loop's stack or final state, computed in the step. `plain` is for the initial one."""
    node = output.owner
    assert node is not None and isinstance(node.op, Scan)
    step = node.op.step
    carries, stacks = len(step.carries), len(step.stacks)
    if output.index >= carries + stacks or (row := function(step.outputs[output.index])) is None:
        return None
    if output.index >= carries:
        op = node.op.with_step(replace(step, stacks=(*step.stacks, row)))
        return reapply(node, node.inputs, op)[carries + stacks]
    constants, initials, sequences = step.split_inputs(node.inputs[1:])
    # The initial state shows only if no step runs. Otherwise its logarithm could spoil a gradient.
    initial = plain(switch(node.inputs[0] > 0, 0.5, initials[output.index]))
    if initial is None:
        return None
    step = replace(
        step, carries=(*step.carries, Variable(initial.type)), next_carries=(*step.next_carries, row)
    )
    with inheriting(node.origin):
        inputs = [node.inputs[0], *constants, *initials, initial, *sequences]
        return Node(node.op.with_step(step), inputs).outputs[carries]


# Each output of a loop is rewritten by itself, and all must come from one new node. And the compiler
# merges the loops that grad and function make only if they have one step.
_nodes: WeakKeyDictionary[Node, Sequence[Variable]] = WeakKeyDictionary()
_steps: WeakKeyDictionary[Step, dict[tuple[_Demand, ...], Step]] = WeakKeyDictionary()


def with_logs_outside(node: Node) -> Sequence[Variable]:
    """A loop's outputs, with a stable logarithm passed in where the step takes that of an input. Or none."""
    if node not in _nodes:
        found = {demand: stable(outer) for demand, (outer, stable) in _outer_demands(node).items()}
        supplied = {demand: value for demand, value in found.items() if value is not None}
        _nodes[node] = _supply(node, node.inputs, supplied) if supplied else ()
    return _nodes[node]


def _outer_demands(node: Node) -> dict[_Demand, _Demand]:
    """Each logarithm that a step, or one within it, takes of an input, and the same of its outer value."""
    assert isinstance(node.op, Scan)
    step = node.op.step
    outer = dict(zip(step.inputs, node.inputs[1:], strict=True))
    for carry in step.carries:
        del outer[carry]
    demands: list[_Demand] = []
    for inner in toposort(step.outputs):
        if isinstance(inner.op, Scan):
            demands += _outer_demands(inner).values()
        elif (argument := log_argument(inner.outputs[0])) is not None:
            demands.append(argument)
    bases = [(split_views(value)[0], stable) for value, stable in demands]
    return {(leaf, stable): (outer[leaf], stable) for leaf, stable in bases if leaf in outer}


def _supply(node: Node, inputs: Sequence[Variable], supplied: dict[_Demand, Variable]) -> Sequence[Variable]:
    """The outputs of a loop on these inputs, and on a further one for each logarithm."""
    assert isinstance(node.op, Scan)
    step = node.op.step
    known, demands = _steps.setdefault(step, {}), tuple(supplied)
    if demands not in known:
        known[demands] = _reading(step, demands)
    constants, initials, sequences = step.split_inputs(inputs[1:])
    fixed = set(step.constants)
    for (leaf, _), value in supplied.items():
        (constants if leaf in fixed else sequences).append(value)
    return reapply(node, [inputs[0], *constants, *initials, *sequences], node.op.with_step(known[demands]))


def _reading(step: Step, demands: Sequence[_Demand]) -> Step:
    """The step that reads these logarithms from new inputs."""
    given = {demand: Variable(demand[0].type) for demand in demands}

    def read(value: Variable, stable: Finder) -> Variable | None:
        base, redo = split_views(value)
        return redo(given[base, stable]) if (base, stable) in given else None

    def visit(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        with inheriting(node.origin):
            if isinstance(node.op, Scan):
                found = {demand: read(*outer) for demand, outer in _outer_demands(node).items()}
                if supplied := {demand: value for demand, value in found.items() if value is not None}:
                    return _supply(node, inputs, supplied)
            elif (argument := log_argument(node.outputs[0])) and (value := read(*argument)) is not None:
                return [value]
        return reapply(node, inputs)

    fixed = set(step.constants)
    constants = [new for (leaf, _), new in given.items() if leaf in fixed]
    sequences = [new for (leaf, _), new in given.items() if leaf not in fixed]
    widened = replace(step, constants=(*step.constants, *constants), sequences=(*step.sequences, *sequences))
    return widened.with_outputs(substitute(step.outputs, {}, visit))
