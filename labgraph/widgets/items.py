"""A graph as the things that are drawn: one item for each value, less the arithmetic on lengths."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from labgraph.control.scan_op import Scan
from labgraph.graph.naming import names_in
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.origin import Origin
from labgraph.graph.postorder import postorder
from labgraph.graph.syntax import syntax_of
from labgraph.graph.traversal import leaves, toposort
from labgraph.graph.types import TensorType
from labgraph.tensor.elementwise import Cast
from labgraph.tensor.shapes import Length, MakeVector, SpecifyShape
from labgraph.tensor.shared import Shared

LEAF_KINDS = ("shared", "constant")
STAGES = ("gradient", "updates")
_LABELS = {"contract": "dot", "broadcast_to": "broadcast", "sum_to_shape": "unbroadcast", "iota": "arange"}


@dataclass(eq=False)
class Item:
    """A value, or a box that holds other items.

    `scan` is the box of the loop that it stands in, and `next_state` what a state becomes.
    """

    kind: str
    label: str
    name: str | None = None
    origin: Origin | None = None
    variable: Variable | None = None
    type: TensorType | None = None
    producers: list[Item] = field(default_factory=list)
    next_state: list[Item] = field(default_factory=list)
    scan: Item | None = None
    parent: Item | None = None
    children: list[Item] = field(default_factory=list)
    number: int = 0
    severity: str | None = None
    seconds: float = 0.0

    @property
    def is_backward(self) -> bool:
        """Whether it is part of a derivative."""
        return self.origin is not None and self.origin.phase == "backward"

    @property
    def in_gradient(self) -> bool:
        """Whether it stands in the gradient's box, which also repeats some forward work."""
        return any(box.kind == "gradient" for box in self.lineage())

    @property
    def as_written(self) -> Item:
        """The box of the one call that made this item among others, or else the item."""
        return self.parent if self.parent is not None and self.parent.kind == "call" else self

    def sources(self) -> list[Item]:
        """What the item depends on directly, its scan's box included."""
        return [*self.producers, *self.next_state, *filter(None, [self.scan])]

    def lineage(self) -> Iterator[Item]:
        """The item, then each box around it."""
        item: Item | None = self
        while item is not None:
            yield item
            item = item.parent


class Flow:
    """The items of a graph and of its scans' steps, producers first.

    `standing_for` maps a variable to its item or, if it is not drawn, to those that it passes on.
    The variables in `required` are drawn whatever they are.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        types: Mapping[Variable, TensorType],
        required: Collection[Variable],
    ) -> None:
        self.items: list[Item] = []
        self.standing_for: dict[Variable, list[Item]] = {}
        self._types, self._required = types, {*required, *outputs}
        self._draws = any(isinstance(leaf, Shared) and leaf.is_random_state for leaf in leaves(outputs))
        self._differentiated: set[object] = set()
        self._add_graph(outputs, {}, None)
        self._prune(self.items_of([*required, *outputs]))

    @property
    def costs(self) -> list[Item]:
        """Once the items are folded: the last value of the model whose expression has a derivative."""
        values = [item for item in self.items if item.kind in ("operation", "result")]
        forward = [item for item in values if not any(box.kind in STAGES for box in item.lineage())]
        candidates = [item for item in forward if item.origin and _place(item.origin) in self._differentiated]
        return sorted(candidates, key=lambda item: item.scan is None)[-1:]

    def items_of(self, variables: Sequence[Variable]) -> list[Item]:
        """The items that stand for the variables, each once."""
        return _gathered(self.standing_for, variables)

    def _prune(self, results: Sequence[Item]) -> None:
        """Drop what served only for its shape, and a last step that says nothing beside its stack."""
        stacked = {item.scan for item in results if item.label == "all steps"}
        results = [
            item for item in results if item.name or item.label != "last step" or item.scan not in stacked
        ]
        kept = set(
            postorder([*results, *(item for item in self.items if item.kind == "state")], Item.sources)
        )
        self.items = [item for item in self.items if item in kept]
        self.standing_for = {v: [i for i in items if i in kept] for v, items in self.standing_for.items()}

    def _add_graph(
        self, outputs: Sequence[Variable], scope: dict[Variable, list[Item]], scan: Item | None
    ) -> None:
        nodes = toposort(outputs)
        names = _names(outputs, nodes, scan)
        used = {*outputs, *(variable for node in nodes for variable in node.inputs)}
        self._differentiated.update(_place(n.origin) for n in nodes if n.origin.phase == "backward")
        for leaf in leaves(outputs):
            if leaf in scope:
                continue
            literal = isinstance(leaf, Constant) and not leaf.type.ndim and leaf not in names
            bookkeeping = literal or (isinstance(leaf, Shared) and leaf.is_random_state)
            if bookkeeping and leaf not in self._required:
                scope[leaf] = []
            else:
                kind = _leaf_kind(leaf)
                scope[leaf] = [self._add(kind, kind, leaf, names.get(leaf), [], scan)]
        for node in nodes:
            if isinstance(node.op, Scan):
                self._add_scan(
                    node, node.op, scope, scan, {v: names.get(v) for v in node.outputs if v in used}
                )
                continue
            producers = _gathered(scope, node.inputs)
            for output in filter(used.__contains__, node.outputs):
                if output in self._required or output in names:
                    passed = None
                else:
                    is_random_key = self._draws and output.type.dtype == "uint64"
                    passed = [] if is_random_key else _passed_on(node, scope)
                if passed is None:
                    passed = [
                        self._add("operation", _label(node), output, names.get(output), producers, scan)
                    ]
                scope[output] = passed
        for variable, items in scope.items():
            self.standing_for.setdefault(variable, items)

    def _add_scan(
        self,
        node: Node,
        op: Scan,
        scope: dict[Variable, list[Item]],
        outer: Item | None,
        used: Mapping[Variable, str | None],
    ) -> None:
        step = op.step
        label = f"{'reverse ' * op.reverse}scan{f' of {op.function_name}()' if op.function_name else ''}"
        name = None if op.name in (op.function_name, "scan") else op.name
        box = Item("scan", label, name, node.origin, scan=outer)
        self.items.append(box)
        constants, carries, sequences = step.split_inputs(node.inputs[1:])
        inner = {leaf: scope[source] for leaf, source in zip(step.constants, constants, strict=True)}
        for kind, inner_leaves, sources in (
            ("state", step.carries, carries),
            ("row", step.sequences, sequences),
        ):
            for leaf, source in zip(inner_leaves, sources, strict=True):
                label = "state" if kind == "state" else "each row"
                inner[leaf] = [self._add(kind, label, leaf, leaf.name, scope[source], box)]
        self._add_graph(step.outputs, inner, box)
        for leaf, following in zip(step.carries, step.next_carries, strict=True):
            inner[leaf][0].next_state = inner[following]
        roles = ["last step"] * len(step.carries) + ["all steps"] * len(step.stacks)
        roles += ["sum of steps"] * len(step.sums) + ["until"]
        for output, result, role in zip(node.outputs, step.outputs, roles, strict=False):
            if output in used:
                scope[output] = [self._add("result", role, output, used[output], inner[result], box)]

    def _add(
        self,
        kind: str,
        label: str,
        variable: Variable,
        name: str | None,
        producers: list[Item],
        scan: Item | None,
    ) -> Item:
        shown_type = self._types.get(variable, variable.type)
        item = Item(kind, label, name, variable.origin, variable, shown_type, producers, scan=scan)
        self.items.append(item)
        return item


def _place(origin: Origin) -> object:
    """What an expression has in common with its derivative."""
    return origin.frames, origin.groups


def _gathered(scope: Mapping[Variable, list[Item]], variables: Sequence[Variable]) -> list[Item]:
    return list(dict.fromkeys(item for variable in variables for item in scope.get(variable, ())))


def _names(outputs: Sequence[Variable], nodes: Sequence[Node], scan: Item | None) -> dict[Variable, str]:
    """A layer makes many values in one call of the user's, and the Python name is only its result's."""
    forward = [node for node in nodes if node.origin.phase == "forward"]
    inner = {v for node in forward for v in node.inputs if v.origin.frames == node.origin.frames}
    inner.update(v for v in outputs if scan and scan.origin and v.origin.frames == scan.origin.frames)
    named = names_in(outputs).items()
    return {v: name for v, name in named if v.declared_name or not (v.origin.groups and v in inner)}


def _leaf_kind(leaf: Variable) -> str:
    if isinstance(leaf, Shared):
        return "shared"
    return "constant" if isinstance(leaf, Constant) else "input"


def _passed_on(node: Node, scope: Mapping[Variable, list[Item]]) -> list[Item] | None:
    """The items that stand in for a node which is not worth drawing, or None if it is."""
    result = node.outputs[0].type
    from_lengths = isinstance(node.op, Length) or not any(scope[variable] for variable in node.inputs)
    if from_lengths and (not result.ndim or isinstance(node.op, MakeVector)):
        return []
    if isinstance(node.op, Cast | SpecifyShape) and not _was_written(node):
        return scope[node.inputs[0]]
    return None


def _was_written(node: Node) -> bool:
    syntax = syntax_of(node.origin) if node.origin.phase == "forward" else None
    return syntax is not None and syntax.callee in ("astype", "cast")


def _label(node: Node) -> str:
    """The operation, with the float literals among its operands, which are not drawn."""
    operands = [v.owner.inputs[0] if v.owner and isinstance(v.owner.op, Cast) else v for v in node.inputs]
    literals = [
        f"{operand.known:.4g}"
        for operand, given in zip(operands, node.inputs, strict=True)
        if isinstance(operand, Constant) and operand.known is not None and given.type.is_float
    ]
    return " ".join([plain_label(node.op.label), *literals[:2]])


def plain_label(label: str) -> str:
    """An operation's label, in the word that a user would know it by."""
    return _LABELS.get(label, label)
