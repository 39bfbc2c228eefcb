"""A function as compiled, and its profile, in terms of the graph as it was written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from labgraph.compile.expansion import expand
from labgraph.compile.program import Loop, Map, Statement
from labgraph.compile.regions import Partition, Region
from labgraph.control.scan_op import Scan
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Node
from labgraph.graph.source import user_source_of
from labgraph.graph.traversal import leaves, toposort
from labgraph.runtime.profiles import Profile, layers_of
from labgraph.widgets.document import Document, Shapes
from labgraph.widgets.items import Item
from labgraph.widgets.locations import Json

if TYPE_CHECKING:
    from labgraph.runtime.functions import Function

LONGEST_SOURCE = 200_000
MOST_STATEMENTS = 400
MOST_LINES = 4
MOST_ROWS = 30
# Generating the code of a larger graph would hold up its picture.
MOST_ITEMS_UNASKED = 600

_TITLES = {
    "map": "kernel",
    "split": "parallel parts",
    **dict.fromkeys(("contract", "tiles"), "matrix product"),
}


def compiled_json(
    document: Document, function: Function, shapes: Shapes, arguments: Sequence[Any] | None
) -> Json:
    """A function as compiled for these arguments or, where their values cannot matter, for these shapes."""
    if function.mode == "reference":
        return _without_code("In the reference mode, each operation runs in NumPy as it was written.", [])
    if arguments is not None:
        return _lowered_json(document, function.lower(*arguments), function.device)
    # Lowering runs all but the last stage, and the user's Python must never see made-up arguments.
    stages = Partition(expand(function.definition.results)).stages
    is_native = len(stages) == 1 and isinstance(stages[0], Region)
    if is_native and len(document.items) <= MOST_ITEMS_UNASKED and all(v in shapes for v in function.inputs):
        with suppress(GraphError):  # An argument's value may be a length, which a stand-in does not fit.
            stand_ins = [
                (np.zeros if shapes[v] else np.ones)(shapes[v], v.type.dtype) for v in function.inputs
            ]
            return _lowered_json(document, function.lower(*stand_ins), function.device)
    rows = [_host_row(document, stage) for stage in stages if isinstance(stage, Node)]
    return _without_code("Code is generated for arguments: use lg.inspect(f, *arguments) to see it.", rows)


def _without_code(summary: str, rows: list[Json]) -> Json:
    return {"summary": summary, "statements": rows, "source": ""}


def _lowered_json(document: Document, lowered: Any, device: str) -> Json:
    rows = [_host_row(document, node) for node in lowered.host_nodes]
    rows += [_row(document, f"{n.op.label} is a library call", 0, [n], []) for n in lowered.library_nodes]
    for program in lowered.programs:
        rows += _rows(document, program.body, 0, False)
    regions = len(lowered.programs)
    summary = f"{regions} native program{'s' * (regions != 1)} on {device}, with {len(rows)} statements."
    source = lowered.source
    if len(source) > LONGEST_SOURCE:
        source = f"{source[:LONGEST_SOURCE]}\n... f.lower(*arguments).source has the rest."
    return {"summary": summary, "statements": rows[:MOST_STATEMENTS], "source": source}


def _host_row(document: Document, node: Node) -> Json:
    label = f"{node.op.label} runs in Python"
    if not isinstance(node.op, Scan):
        return _row(
            document, label, 0, [node], ["Python code, a library call, or a shape that depends on data"]
        )
    step = node.op.step
    stages = Partition(step.outputs).stages
    causes = [stage for stage in stages if isinstance(stage, Node)]
    if causes:
        return _row(document, label, 0, causes, ["not native, because its step holds these operations"])
    data = {v for stage in stages if isinstance(stage, Region) for v in stage.integers} - set(step.constants)
    shaped = (n for n in toposort(step.outputs) if not data.isdisjoint(leaves(n.op.length_inputs(n), data)))
    reason = "not native, because a shape here changes from step to step"
    return _row(document, label, 0, [next(shaped, node)], [reason])


def _rows(document: Document, body: Sequence[Statement], depth: int, in_loop: bool) -> Iterator[Json]:
    # Hoisted work may run a chunk of steps at a time, beside the loop over that chunk.
    beside = {node.origin.frames for loop in body if isinstance(loop, Loop) for node in loop.nodes}
    for statement in body:
        bodies, notes = statement.bodies(), []
        items = [] if bodies else _items(document, statement.nodes)
        if isinstance(statement, Map) and len(statement.nodes) > 1:
            notes.append(f"{len(statement.nodes)} operations fused")
        scans = [item.scan.origin for item in items if item.scan and item.kind == "operation"]
        if any(scan and (not in_loop or scan.frames in beside) for scan in scans):
            notes.append("hoisted out of the loop")
        if any(node.origin.phase == "backward" for node in statement.nodes):
            notes.append("gradient")
        nodes = () if statement.label == "split" else statement.nodes
        yield _row(document, _TITLES.get(statement.label, statement.label), depth, nodes, notes)
        for inner in bodies:
            yield from _rows(document, inner, depth + 1, in_loop or isinstance(statement, Loop))


def _items(document: Document, nodes: Sequence[Node]) -> list[Item]:
    return list(dict.fromkeys(filter(None, (document.by_origin.get(node.origin) for node in nodes))))


def _lines(document: Document, nodes: Sequence[Node]) -> list[int]:
    sources = filter(None, (user_source_of(n.origin) for n in nodes if n.origin in document.by_origin))
    lines = {(source.file, source.line): source for source in sources}
    return list(map(document.locate, list(lines.values())[:MOST_LINES]))


def _row(document: Document, label: str, depth: int, nodes: Sequence[Node], notes: list[str]) -> Json:
    items = list(dict.fromkeys(item.as_written.number for item in _items(document, nodes)))
    return {
        "label": label,
        "depth": depth,
        "notes": notes,
        "items": items,
        "locations": _lines(document, nodes),
    }


def profile_json(document: Document, profile: Profile) -> Json:
    """The profile's tables. Also gives each item of the document its share of the time, for the drawing."""
    kernels = profile.by_kernel()
    for _, nodes, seconds, _ in kernels:
        items = _items(document, nodes)
        for item in items:
            for box in item.lineage():
                box.seconds += seconds / len(items)
    total = sum(seconds for _, _, seconds, _ in kernels) or 1.0

    def row(label: str, place: int | None, seconds: float) -> Json:
        time = f"{1e3 * seconds / max(profile.calls, 1):.3f} ms"
        return {"label": label, "location": place, "time": time, "share": seconds / total}

    by_line = [
        row("" if source else "other", document.locate(source) if source else None, seconds)
        for source, seconds in profile.by_line()[:MOST_ROWS]
    ]
    by_kernel = [
        row(_TITLES.get(label, label) + layers_of(nodes), next(iter(_lines(document, nodes)), None), seconds)
        for label, nodes, seconds, _ in kernels[:MOST_ROWS]
    ]
    tables = [
        {"title": "By source line, per call", "rows": by_line},
        {"title": "By kernel", "rows": by_kernel},
    ]
    return {"summary": str(profile).splitlines()[0], "tables": tables}
