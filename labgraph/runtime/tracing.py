"""`f.trace`: every named value of a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labgraph import control
from labgraph.control.scan_op import Scan
from labgraph.graph.limits import reserve
from labgraph.graph.naming import names_in
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import Array
from labgraph.runtime.definition import Definition
from labgraph.runtime.guards.probes import lazy_gates
from labgraph.runtime.guards.steps import related
from labgraph.runtime.namesakes import Namesakes
from labgraph.runtime.replay import Recording

# What Python spends on each value of each step, beside its elements.
BYTES_OF_AN_ENTRY = 400


def trace(definition: Definition, values: Sequence[Array]) -> dict[str, Any]:
    """Each name's value. Of several with one name the outermost and last has it, and the next "name (2)"."""
    definition.verify(values)
    results = definition.results
    gates = lazy_gates(toposort(results), results)
    named = names_in([*definition.leaves, *results])
    # A stabilising rewrite may bypass a named value, so each is a result too, unless only a branch needs it.
    eager = {variable: name for variable, name in named.items() if variable.owner not in gates}
    graph = control.stabilize([*results, *eager])
    recording = Recording.of(graph, dict(zip(definition.leaves, values, strict=True)))
    names = {variable: name for variable, name in named.items() if variable.owner in gates}
    names.update(zip(graph[len(results) :], eager.values(), strict=True))
    namesakes = Namesakes()
    return {namesakes.label(name): value for name, value in _Tracer().values(recording, names).values()}


class _Tracer:
    def __init__(self) -> None:
        self._names: dict[Node, dict[Variable, str]] = {}

    def values(self, recording: Recording, names: Mapping[Variable, str]) -> dict[Any, tuple[str, Any]]:
        """The named values of a graph, last made first, and then those within its scans."""
        order = {node: position for position, node in enumerate(recording.nodes)}
        computed = [v for v in names if v.owner is None or v.owner in order]
        computed.sort(key=lambda variable: -order[variable.owner] if variable.owner else 1)
        reserve(sum(recording[v].nbytes + BYTES_OF_AN_ENTRY for v in computed))
        found: dict[Any, tuple[str, Any]] = {v: (names[v], recording[v].copy()) for v in computed}
        # A gradient's scans repeat the forward one, which alone is traced.
        traced: list[Node] = []
        for node, tape in recording.tapes.items():
            if any(related(node, other) for other in traced):
                continue
            traced.append(node)
            steps = [self.values(recording.step(node, i), self._step_names(node)) for i in sorted(tape)]
            for key, (name, _) in {key: item for step in steps for key, item in step.items()}.items():
                found[node, key] = name, _stacked([step.get(key, (name, None))[1] for step in steps])
        return found

    def _step_names(self, node: Node) -> dict[Variable, str]:
        assert isinstance(node.op, Scan)
        if node not in self._names:
            step = node.op.step
            names = names_in([*step.carries, *step.sequences, *step.outputs])
            constants = set(step.constants)
            self._names[node] = {v: name for v, name in names.items() if v not in constants}
        return self._names[node]


def _stacked(rows: list[Any]) -> Any:
    """One array with time first, or the list itself where steps differ in shape or skipped the value."""
    regular = all(isinstance(row, np.ndarray) and row.shape == rows[0].shape for row in rows)
    reserve(len(rows) * rows[0].nbytes if regular else 0)
    return np.stack(rows) if regular else rows
