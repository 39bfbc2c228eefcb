"""Everything that the inspector shows of a graph, as the JSON that extension/src/protocol.ts describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labgraph import control
from labgraph.graph.diagnostics import Diagnostic
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.source import Source, source_of, user_source_of
from labgraph.runtime.arrays import to_host
from labgraph.runtime.namesakes import Namesakes
from labgraph.tensor.shared import Shared
from labgraph.widgets.drawing import draw
from labgraph.widgets.folding import fold
from labgraph.widgets.items import LEAF_KINDS, STAGES, Flow, Item
from labgraph.widgets.locations import Json, conflict, location
from labgraph.widgets.sheets import plan_sheets
from labgraph.widgets.values import heat_map, statistics

Shapes = Mapping[Variable, tuple[int, ...]]


class Document:
    """A folded graph. `updates` are drawn after the `outputs`, and `diagnostics` marked in it."""

    def __init__(
        self,
        outputs: Sequence[Variable],
        updates: Sequence[Variable] = (),
        diagnostics: Sequence[Diagnostic] = (),
        shapes: Shapes | None = None,
    ) -> None:
        self.diagnostics = list(diagnostics)
        blamed = [variable for diagnostic in diagnostics for variable in _guilty(diagnostic)]
        types = control.infer_shapes([*outputs, *updates], shapes or {})
        self._flow = Flow([*outputs, *updates], types, blamed)
        self.items = fold(self._flow.items, self._flow.items_of(outputs), self._flow.items_of(updates))
        for box in self.items:
            if box.kind == "gradient":
                box.producers = self._flow.costs
        ranked = sorted(
            self._flow.items, key=lambda i: (not i.in_gradient, i.kind == "scan", bool(i.producers))
        )
        # The result of each expression. A rewritten graph has other nodes, but keeps their origins.
        self.by_origin = {item.origin: item for item in ranked}
        for diagnostic in sorted(diagnostics, key=lambda diagnostic: diagnostic.severity == "error"):
            for item in self.items_for(_guilty(diagnostic)):
                for box in item.lineage():
                    box.severity = diagnostic.severity
        self._locations: dict[Source, int] = {}
        self._traced: dict[Item, Any] = {}
        self.compiled: Json | None = None
        self.profile: Json | None = None

    def items_for(self, variables: Sequence[Variable]) -> list[Item]:
        """The items of these variables, or of their expressions if the variables are copies."""
        drawn = self._flow.standing_for
        found = [drawn.get(v, [self.by_origin.get(v.origin)]) for v in variables]
        return list(dict.fromkeys(item for items in found for item in items if item))

    def add_trace(self, traced: Mapping[str, Any]) -> None:
        """Take the values of `f.trace`, which numbers namesakes from the outermost and last made."""

        def place(item: Item) -> tuple[int, bool, int]:
            depth = sum(box.kind == "scan" for box in item.lineage()) - (item.kind == "result")
            is_leaf = item.variable is not None and item.variable.owner is None
            return (0 if item.kind in LEAF_KINDS else depth), is_leaf, -item.number

        namesakes = Namesakes()
        for item in sorted(self._flow.items, key=place):
            if item.name and item.variable is not None and not (item.scan and item.in_gradient):
                self._traced[item] = traced.get(namesakes.label(item.name))

    def locate(self, source: Source) -> int:
        """The number by which the JSON refers to a place in the code."""
        return self._locations.setdefault(source, len(self._locations))

    def to_json(self) -> Json:
        """Lay out and draw every sheet."""
        root, sheets = self.items[0], plan_sheets(self.items[0])
        homes: dict[Item, int] = {}
        for sheet in sheets:
            for item in (*sheet.cards, *sheet.outlines):
                homes.setdefault(item, sheet.box.number)
        tabs = [{"title": "Graph", "box": 0}]
        tabs += [{"title": "Gradient", "box": box.number} for box in self.items if box.kind == "gradient"]
        return {
            "items": [self._describe(item, homes.get(item, 0)) for item in self.items],
            "sheets": {str(sheet.box.number): draw(sheet, root.seconds)._asdict() for sheet in sheets},
            "tabs": tabs,
            "conflicts": list(map(self._conflict, self.diagnostics)),
            "compiled": self.compiled,
            "profile": self.profile,
            "locations": list(map(location, self._locations)),
        }

    def _describe(self, item: Item, home: int) -> Json:
        source = item.origin and (user_source_of(item.origin) or source_of(item.origin))
        producers = [*item.producers, *item.next_state]
        optional = {
            "name": item.name,
            "type": item.type and str(item.type),
            "location": self.locate(source) if source and item.kind not in STAGES else None,
            "time": f"{item.seconds / self.items[0].seconds:.1%}" if item.seconds else None,
            **self._summaries(item),
        }
        return {
            "kind": item.kind,
            "label": item.label,
            "parent": item.parent and item.parent.number,
            "home": home,
            "producers": [producer.number for producer in producers],
            **{key: value for key, value in optional.items() if value is not None},
        }

    def _summaries(self, item: Item) -> Json:
        if isinstance(item.variable, Shared | Constant):
            return {"statistics": statistics(to_host(item.variable.value))}
        value = self._traced.get(item)
        if not isinstance(value, np.ndarray | np.generic):
            return {}
        over_time = item.scan is not None and item.label not in ("last step", "sum of steps")
        heat = heat_map(np.asarray(value)) if over_time and value.ndim and value.size else None
        return {"statistics": statistics(np.asarray(value)), "heat": heat}

    def _conflict(self, diagnostic: Diagnostic) -> Json:
        guilty = self.items_for(_guilty(diagnostic))
        path = [*self.items_for(diagnostic.path), *guilty]
        # The path ends at the state, through the edge that loops back.
        path += [item for item in self.items if item.name == diagnostic.state and item.next_state]
        numbers = [item.number for item in path]
        return {
            **conflict(diagnostic),
            "guilty": guilty[0].as_written.number if guilty else None,
            "path": numbers,
        }


def _guilty(diagnostic: Diagnostic) -> Sequence[Variable]:
    """An operation that could not be made has no result, so its operands stand for it."""
    return diagnostic.outputs if diagnostic.variable is None else [diagnostic.variable]
