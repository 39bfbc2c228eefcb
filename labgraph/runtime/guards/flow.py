"""What a graph's structure says about its bad values: which may be discarded, and which are masks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import leaves, toposort
from labgraph.graph.types import Array
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.gathering import Gather, Scatter
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.lengths import Length, MakeVector
from labgraph.tensor.shapes import BroadcastTo, DimShuffle, Reshape, SpecifyShape
from labgraph.tensor.slicing import SetSlice, Slice

# The extreme values that a variable may hold by the user's own wish: "nan", "+" (inf or big) and "-".
Excuses = frozenset[str]
NO_EXCUSE: Excuses = frozenset()
NEGATIVE: Excuses = frozenset("-")

TESTS = ("isnan", "isinf", "isfinite")
SELECTIONS = ("switch", "maximum", "minimum", "fmax", "fmin", "positive", "max", "min", "clip")
SOFTMAXES = ("softmax", "log_softmax", "logsumexp")
KEEP_A_MASK = ("add", "multiply", "logaddexp", "sum", "log_softmax", "logsumexp")
_MOVES = (BroadcastTo, Concatenate, DimShuffle, Gather, MakeVector, Reshape, Slice, SpecifyShape)
_OPPOSITE = {"nan": "nan", "+": "-", "-": "+"}


def moves(node: Node) -> bool:
    """Whether each element of the result is a copy of an operand's."""
    op = node.op
    return isinstance(op, _MOVES) or (isinstance(op, SetSlice | Scatter) and not op.accumulate)


def function_of(node: Node) -> str | None:
    """The name of the node's elementwise function, if it has one."""
    return node.op.function if isinstance(node.op, Elementwise) else None


def only_tests(node: Node) -> bool:
    """Whether the node merely asks if its operand is bad, as `isnan(x)` and `x != x` do."""
    function = function_of(node)
    return function in TESTS or (function in ("equal", "not_equal") and node.inputs[0] is node.inputs[1])


def all_nodes(outputs: Sequence[Variable]) -> list[Node]:
    """The nodes of a graph and of the steps within it."""
    nodes = dict.fromkeys(toposort(outputs))
    pending = list(nodes)
    while pending:
        inner = [node for node in toposort(pending.pop().op.inner_outputs) if node not in nodes]
        nodes.update(dict.fromkeys(inner))
        pending += inner
    return list(nodes)


class Flow:
    """A graph with its steps laid flat. Magnitudes above `limit` are extreme."""

    def __init__(self, outputs: Sequence[Variable], limit: float) -> None:
        self.outputs, self.limit = outputs, limit
        self.nodes = all_nodes(outputs)
        self.links = [link for node in self.nodes for link in _links(node)]

    @cached_property
    def shielded(self) -> set[Variable]:
        """The variables upstream of something that may discard their bad elements."""
        sources: list[Variable] = []
        for node in self.nodes:
            if only_tests(node) or function_of(node) in ("fmax", "fmin"):
                sources += node.inputs
            elif function_of(node) in ("switch", "absorbing_multiply"):
                sources += node.inputs[1:]
        found = self._upstream(sources, self.nodes)
        # The results of one factorisation go bad together, although only one of them may be read.
        makers = [node for node in self.nodes if not _links(node) and not found.isdisjoint(node.outputs)]
        return found.union(*(node.outputs for node in makers))

    @cached_property
    def excuses(self) -> dict[Variable, Excuses]:
        """For each variable, the extremes that come from the user's constants, or from a softmax's mask."""
        constants = [v for node in self.nodes for v in node.inputs] + [source for source, _ in self.links]
        found = dict.fromkeys(self._mask_inputs(), NEGATIVE)
        for variable in {*constants, *self.outputs}:
            if isinstance(variable, Constant) and (extremes := self._extremes(variable.value)):
                found[variable] = extremes
        readers: dict[Variable, list[Node | Variable]] = defaultdict(list)
        for node in self.nodes if found else ():
            for variable in () if _links(node) else node.inputs:
                readers[variable].append(node)
        for source, target in self.links:
            readers[source].append(target)
        pending = list(found)
        while pending:
            source = pending.pop()
            for reader in readers[source]:
                target = reader.outputs[0] if isinstance(reader, Node) else reader
                if not isinstance(reader, Node):
                    excuses = found[source]
                elif function_of(reader) == "multiply" and source.known is not None and target.known is None:
                    excuses = self._scaled_mask(reader, source, found[source], readers)
                else:
                    excuses = _passed_on(reader, found)
                if target.type.is_float and not excuses <= found.get(target, NO_EXCUSE):
                    found[target] = excuses | found.get(target, NO_EXCUSE)
                    pending.append(target)
        return found

    def _scaled_mask(
        self,
        product: Node,
        constant: Variable,
        signs: Excuses,
        readers: Mapping[Variable, list[Node | Variable]],
    ) -> Excuses:
        """A multiple of a huge constant is a mask only if it is used as one, as `(1 - keep) * -1e30` is."""

        def copies(variable: Variable) -> list[Variable]:
            nexts = [r for r in readers[variable] if not isinstance(r, Node) or _copies(r)]
            return [r.outputs[0] if isinstance(r, Node) else r for r in nexts]

        uses = [r for v in postorder(product.outputs, copies) for r in readers[v] if isinstance(r, Node)]
        labels = {node.op.label for node in uses if not _copies(node) and not isinstance(node.op, Length)}
        if not labels or not labels <= {"add", "subtract"}:
            return NO_EXCUSE
        (factor,) = (operand for operand in product.inputs if operand is not constant)
        while factor.owner and moves(factor.owner):
            factor = factor.owner.inputs[0]
        if factor.owner and _is_indicator(factor.owner):
            return frozenset("+-")
        return signs & NEGATIVE if product.outputs[0] in self._scores else NO_EXCUSE

    @cached_property
    def _scores(self) -> set[Variable]:
        """What a softmax reads, and its terms."""
        scores = [node.inputs[0] for node in self.nodes if node.op.label in SOFTMAXES]
        return self._upstream(
            scores, [n for n in self.nodes if _copies(n) or n.op.label in ("add", "divide")]
        )

    def _extremes(self, value: Array) -> Excuses:
        if value.dtype.kind != "f":
            return NO_EXCUSE
        limit = np.float64(min(self.limit, float(np.finfo(value.dtype).max)))
        present = {"nan": np.isnan(value), "+": value > limit, "-": value < -limit}
        return frozenset(kind for kind, where in present.items() if where.any())

    def _mask_inputs(self) -> list[Variable]:
        """The inputs that are only ever added to the scores of a softmax."""
        forward = [n for n in self.nodes if n.origin.phase == "forward" and not isinstance(n.op, Length)]
        scores = [node.inputs[0] for node in forward if node.op.label in SOFTMAXES]
        if not scores:
            return []
        carriers = {n for n in forward if _copies(n) or function_of(n) in ("add", "switch")}
        others = [n for n in forward if n not in carriers and n.op.label not in SOFTMAXES and not _links(n)]
        exposed = self._upstream([*self.outputs, *(v for node in others for v in node.inputs)], carriers)
        added = [n for n in carriers if function_of(n) == "add" and n.outputs[0] not in exposed]
        feeding = self._upstream(scores, carriers)
        masks = self._upstream([v for n in added if n.outputs[0] in feeding for v in n.inputs], carriers)
        return [leaf for leaf in leaves(self.outputs) if leaf in masks and leaf not in exposed]

    def _upstream(self, sources: Iterable[Variable], through: Iterable[Node]) -> set[Variable]:
        parents: dict[Variable, list[Variable]] = defaultdict(list)
        for source, target in self.links:
            parents[target].append(source)
        for node in through:
            if not _links(node) and not isinstance(node.op, Length):
                for output in node.outputs:
                    parents[output] += node.inputs
        return set(postorder(sources, parents.__getitem__))


def _copies(node: Node) -> bool:
    return moves(node) or isinstance(node.op, Cast)


def _is_indicator(node: Node) -> bool:
    """Whether a value is written as a mask is: made from booleans or integers, or as `1 - keep`."""
    if isinstance(node.op, Cast):
        source = node.inputs[0]
        return not source.type.is_float or (source.owner is not None and _is_indicator(source.owner))
    return function_of(node) == "subtract" and any(operand.known == 1 for operand in node.inputs)


def _links(node: Node) -> list[tuple[Variable, Variable]]:
    """The (source, target) pairs by which values pass unchanged through a scan or a conditional."""
    if node.op.lazy:
        return list(zip(node.inputs[1:], node.outputs * 2, strict=True))
    if not isinstance(node.op, Scan):
        return []
    step = node.op.step
    return [
        *zip(node.inputs[1:], step.inputs, strict=True),
        *zip(step.next_carries, step.carries, strict=True),
        *zip(step.carries, node.outputs, strict=False),
        *zip(step.outputs, node.outputs, strict=True),
    ]


def _passed_on(node: Node, found: dict[Variable, Excuses]) -> Excuses:
    """Copies and choices keep every excuse. Arithmetic keeps only that of a mask, which is negative."""
    operands = [found.get(variable, NO_EXCUSE) for variable in node.inputs]
    label = node.op.label
    if label in ("maximum", "minimum"):
        # A bound that is never reached, as in `maximum(x, -inf)`, excuses nothing.
        loser = "-" if label == "maximum" else "+"
        return (operands[0] | operands[1]) - {loser} | (operands[0] & operands[1])
    if _copies(node) or label in SELECTIONS:
        return NO_EXCUSE.union(*operands)
    if label == "negative":
        return frozenset(_OPPOSITE[kind] for kind in operands[0])
    if label == "subtract":
        return NEGATIVE if "-" in operands[0] or "+" in operands[1] else NO_EXCUSE
    if label == "divide":
        return operands[0] & NEGATIVE
    return NO_EXCUSE.union(*operands) & NEGATIVE if label in KEEP_A_MASK else NO_EXCUSE
