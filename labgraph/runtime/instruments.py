"""A function's graph with what reaches into its scans: NanGuardMode's checks, and watched values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from labgraph import control
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.traversal import leaves, toposort
from labgraph.runtime.definition import Definition
from labgraph.runtime.guards.checks import Checks, Plan
from labgraph.runtime.guards.flow import all_nodes
from labgraph.runtime.guards.probes import Gates, Probe, probed
from labgraph.runtime.guards.tallies import Tally
from labgraph.runtime.modes import NanGuardMode
from labgraph.runtime.monitor.statistics import watch_tallies
from labgraph.runtime.watches import Watched, watchers_of

if TYPE_CHECKING:
    from labgraph.runtime.program import Variant


def instrument(definition: Definition, variant: Variant) -> tuple[list[Variable], list[Tally]]:
    """The stable results, and the tallies that the variant asks for."""
    graph = list(definition.stable)
    tallies: list[Tally] = []
    if variant.watches:
        # A watch may have named its variable after the function stabilised a copy of it.
        graph = list(
            control.stabilize([*definition.results, *_side_watches(definition.results, definition.leaves)])
        )
    if isinstance(variant.mode, NanGuardMode):
        plan = Plan(graph, variant.mode, variant.exact, by_line=variant.watches is not None)
        graph, tallies = probed(graph, Checks(plan))
    if variant.watches:
        results, watched = probed([*graph, *(item.value for item in tallies)], _Watches(set()))
        values = results[len(graph) :]
        graph = results[: len(graph)]
        tallies = [item._replace(value=value) for item, value in zip(tallies, values, strict=True)] + watched
    return graph[: len(definition.results)], tallies


def watched_variables(definition: Definition) -> list[Variable]:
    """The watched variables that a call can compute."""
    nodes = all_nodes(definition.results)
    variables = [*definition.leaves, *(v for node in nodes for v in (*node.inputs, *node.outputs))]
    found = [v for v in variables if isinstance(v.declared_name, Watched)]
    found += _side_watches(definition.results, definition.leaves)
    for node in nodes:
        if isinstance(node.op, Scan):
            found += _side_watches(node.op.step.outputs, node.op.step.inputs)
    return list(dict.fromkeys(found))


def _side_watches(outputs: Sequence[Variable], given: Sequence[Variable]) -> list[Variable]:
    """The watched variables that follow from these leaves, unless the graph has one of the same name."""
    candidates = {name: variable for leaf in given for name, variable in watchers_of(leaf).items()}
    if not candidates:
        return []
    available = set(given)
    present = {v.declared_name for node in toposort(outputs) for v in node.outputs if _is_watched(v)}
    return [
        variable
        for name, variable in candidates.items()
        if name not in present and all(v in available or isinstance(v, Constant) for v in leaves([variable]))
    ]


def _is_watched(variable: Variable) -> bool:
    return isinstance(variable.declared_name, Watched)


class _Watches(Probe):
    """The probe that measures each watched value, where the forward pass first makes it."""

    def __init__(self, measured: set[str], scan: Node | None = None) -> None:
        self.measured, self.scan = measured, scan

    def enter(self, node: Node) -> _Watches:
        return _Watches(self.measured, node)

    def finish(
        self, nodes: list[Node], outputs: Sequence[Variable], gates: Gates
    ) -> list[tuple[Tally, Node | None]]:
        variables = [*leaves(outputs), *(output for node in nodes for output in node.outputs)]
        if self.scan is not None and isinstance(self.scan.op, Scan):
            step = self.scan.op.step
            outer = {v.declared_name for v in self.scan.inputs if _is_watched(v)}
            variables = [
                v for v in variables + _side_watches(outputs, step.inputs) if v.declared_name not in outer
            ]
        tallies: list[tuple[Tally, Node | None]] = []
        for variable in filter(_is_watched, variables):
            name = str(variable.declared_name)
            if name not in self.measured:
                self.measured.add(name)
                tallies += [
                    (item, variable.owner) for item in watch_tallies(name, variable, self.scan is not None)
                ]
        return tallies
