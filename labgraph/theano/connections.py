"""Which variables' elements affect which, as Theano's errors for disconnected inputs need to know."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from labgraph.autodiff.stabilize import last_piece_of_join
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.traversal import toposort
from labgraph.theano.protocol import connections


def connected(outputs: Iterable[Variable]) -> set[Variable]:
    """The variables whose elements affect those of the outputs."""
    found, joins = set(outputs), set()
    for node in reversed(toposort(found)):
        reached = [output in found for output in node.outputs]
        if not any(reached):
            continue
        if (steps := last_piece_of_join(node.outputs[0])) is not None:
            found.add(steps)
            joins.add(node.inputs[0])
        elif isinstance(node.op, Scan):
            found.update(_read_by_loop(node, node.op, reached))
        else:
            rows = zip(node.inputs, connections(node), strict=True)
            found.update(variable for variable, row in rows if any(map(min, reached, row)))
    return found | joins


def _read_by_loop(node: Node, op: Scan, reached: Sequence[bool]) -> list[Variable]:
    """A state that matters makes its next value matter, until no more do."""
    step = op.step
    wanted = {result for result, is_reached in zip(step.outputs, reached, strict=True) if is_reached}
    inner: set[Variable] = set()
    while not wanted <= inner:
        inner = connected(wanted)
        wanted |= {new for old, new in zip(step.carries, step.next_carries, strict=True) if old in inner}
    # With no steps, a final state is the initial one.
    inner.update(carry for carry, is_reached in zip(step.carries, reached, strict=False) if is_reached)
    return [outer for leaf, outer in zip(step.inputs, node.inputs[1:], strict=True) if leaf in inner]


def io_connection_pattern(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> list[list[bool]]:
    """For each input, which of the outputs it affects."""
    sources = [connected([output]) for output in outputs]
    return [[variable in found for found in sources] for variable in inputs]
