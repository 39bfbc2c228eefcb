"""The backward pass: cotangents from a graph's outputs to some of its variables."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from labgraph.autodiff.fitting import Fitter
from labgraph.autodiff.scopes import Scope, scopes_of
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import toposort
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.gathering import Gather, Nonzero


class NoDerivativeError(GraphError, NotImplementedError):
    """A gradient was asked for through an operation that has none."""


def discards(node: Node) -> bool:
    """Whether a node may ignore an input, so that zero cotangents upstream of it must absorb NaN and inf."""
    op = node.op
    if isinstance(op, Gather):  # A mask discards as a switch does.
        return any(index.owner and isinstance(index.owner.op, Nonzero) for index in node.inputs[1:])
    return getattr(op, "discards", op.lazy)


def dependents(nodes: Iterable[Node], sources: Iterable[Variable]) -> set[Variable]:
    """The float variables, among the results of these sorted nodes, whose values vary with the sources."""
    active = {source for source in sources if source.type.is_float}
    for node in nodes:
        if not active.isdisjoint(node.inputs) and not getattr(node.op, "stops_gradient", False):
            active.update(output for output in _affected(node, active) if output.type.is_float)
    return active


def _affected(node: Node, active: set[Variable]) -> Sequence[Variable]:
    """All outputs, unless the operation has Theano's table of which inputs reach which."""
    if not hasattr(node.op, "connection_pattern"):
        return node.outputs
    rows = [row for x, row in zip(node.inputs, node.op.connection_pattern(node), strict=True) if x in active]
    return [output for output in node.outputs if any(row[output.index] for row in rows)]


def backpropagate(
    seeds: Iterable[tuple[Variable, Variable]],
    wrt: Sequence[Variable],
    constants: Collection[Variable] = frozenset(),
    guarded: bool = False,
) -> list[Variable | None]:
    """The cotangent of each of `wrt`, or None for zero, from pairs of an output and its cotangent.

    Nothing flows through `constants`, a set. `guarded` says that the seeds come from a switch.
    """
    seeds = list(seeds)
    outputs = [output for output, _ in seeds]
    nodes = toposort(outputs, constants)
    active = dependents(nodes, wrt)
    backward = _Backward(Fitter(nodes), active, set(wrt), constants, set(outputs) if guarded else set())
    root = scopes_of(nodes, outputs)
    for output, cotangent in seeds:
        if output in active:
            root.add(output, cotangent)
    backward.run(root)
    return [root.cotangents.get(variable) for variable in wrt]


@dataclass
class _Backward:
    fitter: Fitter
    active: set[Variable]
    wrt: set[Variable]
    constants: Collection[Variable]
    guarded: set[Variable]

    def run(self, root: Scope) -> None:
        # A lazy node is on the stack twice: to enter its branches, and to join them afterwards.
        stack = [(root, node, False) for node in reversed(root.nodes)]
        while stack:
            scope, node, joining = stack.pop()
            cotangents = [] if joining else [self._take(scope, output) for output in node.outputs]
            if not joining and all(cotangent is None for cotangent in cotangents):
                continue
            label = node.origin.differentiated or node.op.label
            with inheriting(node.origin._replace(phase="backward", differentiated=label)):
                if joining:
                    self._join(scope, node, [branch for branch, _ in scope.branches[node]])
                elif node.op.lazy:
                    stack.append((scope, node, True))
                    for branch, positions in scope.branches[node]:
                        self._pass_on(branch, node, zip(positions, cotangents, strict=True), True)
                        stack += [(branch, inner, False) for inner in reversed(branch.nodes)]
                else:
                    self._pull(scope, node, cotangents)

    def _take(self, scope: Scope, variable: Variable) -> Variable | None:
        kept = variable in self.wrt
        cotangent = scope.cotangents.get(variable) if kept else scope.cotangents.pop(variable, None)
        return None if variable in self.constants else cotangent

    def _pull(self, scope: Scope, node: Node, cotangents: Sequence[Variable | None]) -> None:
        wanted = [variable in self.active for variable in node.inputs]
        if not any(wanted):
            return
        guarded = not self.guarded.isdisjoint(node.outputs)
        rule = getattr(node.op, "guarded_vjp", node.op.vjp) if guarded else node.op.vjp
        try:
            results = rule(node, cotangents, wanted)
        except NotImplementedError as error:
            if isinstance(error, GraphError):
                raise
            fix = "give it a gradient, or wrap its result in lg.stop_gradient(...)"
            raise NoDerivativeError(str(error), fix=fix) from None
        self._pass_on(scope, node, enumerate(results), guarded or discards(node))

    def _pass_on(
        self, scope: Scope, node: Node, results: Iterable[tuple[int, Variable | None]], guarded: bool
    ) -> None:
        for position, cotangent in results:
            variable = node.inputs[position]
            if cotangent is not None and variable in self.active:
                scope.add(variable, self.fitter.fit(cotangent, node, position))
                if guarded:
                    self.guarded.add(variable)

    def _join(self, scope: Scope, node: Node, branches: Sequence[Scope]) -> None:
        """One lazy node picks the cotangents of all that the branches read. The other branch adds zero."""
        read = list({variable: None for branch in branches for variable in branch.cotangents})
        if not read:
            return
        sides = [
            [branch.cotangents[v] if v in branch.cotangents else zeros_like(v) for v in read]
            for branch in branches
        ]
        op: Any = node.op
        for variable, cotangent in zip(read, op.choose(node.inputs[0], *sides), strict=True):
            scope.add(variable, cotangent)
