"""Cutting a graph into native regions, at each Python operation and each shape that depends on data."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from labgraph.compile.shaping import LENGTH_FUNCTIONS, keeps_value
from labgraph.compile.translation import RULES
from labgraph.control.ifelse import IfElse
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Node, Op, Variable
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import leaves, toposort
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.lengths import Length

# A kind of operation that must run in Python although it has a rule, and whether that is inside steps.
Hosted = tuple[type, bool]


@dataclass
class Region:
    """Native work. The values of the `integers`, which are among its inputs, decide shapes."""

    inputs: list[Variable]
    outputs: list[Variable]
    integers: set[Variable]


def may_stop_early(op: Op) -> bool:
    return isinstance(op, Scan) and op.step.until is not None


def is_length_arithmetic(variable: Variable) -> bool:
    """Whether the compiler can follow an integer back through the operation that made it."""
    node = variable.owner
    if node is None or any(operand.type.is_float for operand in node.inputs):
        return False
    if isinstance(node.op, Cast):
        return keeps_value(node.inputs[0].type.dtype, node.op.dtype)
    narrow = variable.type.dtype not in ("int32", "int64", "bool")
    return isinstance(node.op, Elementwise) and node.op.function in LENGTH_FUNCTIONS and not narrow


def data_in(lengths: Iterable[Variable], given: Collection[Variable] = ()) -> list[Variable]:
    """The scalars, other than constants and the lengths of axes, that these lengths are computed from."""

    def operands(variable: Variable) -> Sequence[Variable]:
        followed = variable.known is None and variable not in given and is_length_arithmetic(variable)
        return variable.owner.inputs if followed and variable.owner else ()

    def is_data(variable: Variable) -> bool:
        is_length = variable.owner is not None and isinstance(variable.owner.op, Length)
        return variable.known is None and not operands(variable) and (variable in given or not is_length)

    return [variable for variable in postorder(lengths, operands) if is_data(variable)]


class Partition:
    """The `stages` of a graph, in order: native regions, and nodes that run in Python.

    The `hosted` operations run in Python too. So do library calls, unless they are small and in a step.
    """

    def __init__(self, outputs: Sequence[Variable], hosted: Collection[Hosted] = ()) -> None:
        self._hosted = hosted
        self._lengths: dict[Node, list[Variable] | None] = {}
        nodes = toposort(outputs)
        self._lazy = self._lazy_on_host(nodes)
        if self._lazy:
            nodes = self._eager(outputs)
        # Even levels are native, and odd ones run in Python.
        level: dict[Node, int] = {}
        for node in nodes:
            lengths = self._lengths_of(node)
            after = max([level.get(v.owner, 0) for v in self.needs(node) if v.owner], default=0)
            if lengths is None or node in self._lazy:
                level[node] = after | 1
            else:
                computed = [level[v.owner] + 1 for v in data_in(lengths) if v.owner]
                level[node] = (max([after, *computed]) + 1) & ~1
        needed = {
            *outputs,
            *(v for n in nodes for v in self.needs(n) if v.owner and level[v.owner] != level[n]),
        }
        needed |= {v for n in nodes for v in data_in(self._lengths_of(n) or ()) if v.owner}
        by_level: dict[int, list[Node]] = {}
        for node in nodes:
            by_level.setdefault(level[node], []).append(node)
        self.stages: list[Region | Node] = []
        for number, members in sorted(by_level.items()):
            self.stages += members if number % 2 else [self._region(members, needed)]

    def needs(self, node: Node) -> Sequence[Variable]:
        """What must have been computed before the node runs."""
        return self._lazy.get(node, node.inputs)

    def _region(self, nodes: Sequence[Node], needed: set[Variable]) -> Region:
        made = {variable for node in nodes for variable in node.outputs}
        read = (v for node in nodes for v in node.inputs if v not in made and not isinstance(v, Constant))
        inputs = dict.fromkeys(read)
        outputs = [variable for node in nodes for variable in node.outputs if variable in needed]
        lengths = [length for node in nodes for length in self._lengths_of(node) or ()]
        return Region(list(inputs), outputs, set(data_in(lengths, inputs)))

    def _lengths_of(self, node: Node, in_step: bool = False) -> list[Variable] | None:
        """The inputs whose values decide the node's shapes, or None if it cannot run natively."""
        if node not in self._lengths:
            self._lengths[node] = self._find_lengths(node, in_step)
        return self._lengths[node]

    def _find_lengths(self, node: Node, in_step: bool) -> list[Variable] | None:
        op = node.op
        is_hosted = (type(op), in_step) in self._hosted and (not isinstance(op, Scan) or may_stop_early(op))
        if type(op) not in RULES or is_hosted or (getattr(op, "library", False) and not in_step):
            return None
        lengths = list(op.length_inputs(node))
        if isinstance(op, Scan):
            outer = dict(zip(op.step.constants, node.inputs[1:], strict=False))
            inner = [self._lengths_of(member, in_step=True) for member in toposort(op.step.outputs)]
            data = data_in(length for own in inner for length in own or ())
            if None in inner or not all(variable in outer for variable in data):
                return None
            lengths += [outer[variable] for variable in data]
        return lengths

    def _lazy_on_host(self, nodes: Sequence[Node]) -> dict[Node, list[Variable]]:
        """Each conditional with Python work or a cut behind a branch, and what it needs in any case."""
        if not any(isinstance(node.op, IfElse) for node in nodes):
            return {}
        behind: set[Node | None] = set()
        lazy = {}
        for node in nodes:
            lengths = self._lengths_of(node)
            cut = lengths is None or any(variable.owner for variable in data_in(lengths))
            if isinstance(node.op, IfElse) and any(variable.owner in behind for variable in node.inputs[1:]):
                count = node.op.count
                parts = (node.inputs[:1], node.inputs[1 : 1 + count], node.inputs[1 + count :])
                test, then, otherwise = ({v for n in toposort(part) for v in n.outputs} for part in parts)
                shared = leaves(node.inputs[1:], test | (then & otherwise))
                lazy[node] = [node.inputs[0], *(v for v in shared if not isinstance(v, Constant))]
            if cut or any(variable.owner in behind for variable in node.inputs):
                behind.add(node)
        return lazy

    def _eager(self, outputs: Sequence[Variable]) -> list[Node]:
        def owners(variables: Iterable[Variable]) -> list[Node]:
            return [variable.owner for variable in variables if variable.owner]

        return postorder(owners(outputs), lambda node: owners(self.needs(node)))
