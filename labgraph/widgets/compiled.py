"""A function as compiled, and its profile, in terms of the graph as it was written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from labgraph.compile.program import Contract, Loop, Map, Split, Statement
from labgraph.graph.nodes import Node
from labgraph.graph.source import user_source_of
from labgraph.widgets.document import Document
from labgraph.widgets.items import Item
from labgraph.widgets.locations import Json

if TYPE_CHECKING:
    from labgraph.runtime.profiles import Profile

LONGEST_SOURCE = 200_000
MOST_STATEMENTS = 400
MOST_LINES = 4
MOST_ROWS = 30

_TITLES = {Map: "kernel", Contract: "matrix product", Loop: "loop", Split: "parallel parts"}


def compiled_json(document: Document, lowered: Any, device: str) -> Json:
    """The statements of a lowered function, what keeps part of it in Python, and its code."""
    rows = [
        _row(document, f"{node.op.label} runs in Python", 0, [node], [_why_on_host(node)])
        for node in lowered.host_nodes
    ]
    for program in lowered.programs:
        rows += _rows(document, program.body, 0, False)
    regions = len(lowered.programs)
    summary = f"{regions} native program{'s' * (regions != 1)} on {device}, with {len(rows)} statements."
    source = lowered.source
    if len(source) > LONGEST_SOURCE:
        source = f"{source[:LONGEST_SOURCE]}\n... f.lower(*arguments).source has the rest."
    return {"summary": summary, "statements": rows[:MOST_STATEMENTS], "source": source}


def _why_on_host(node: Node) -> str:
    if node.op.inner_outputs:
        return "not native: its step holds an operation that runs in Python"
    if getattr(node.op, "library", False):
        return "a call to a library"
    return "Python code, or a shape that depends on data: a loop around it is not native"


def _rows(document: Document, body: Sequence[Statement], depth: int, in_loop: bool) -> Iterator[Json]:
    for statement in body:
        bodies, notes = statement.bodies(), []
        items = [] if bodies else _items(document, statement.nodes)
        if isinstance(statement, Map) and len(statement.nodes) > 1:
            notes.append(f"{len(statement.nodes)} operations fused")
        if not in_loop and any(item.scan and item.kind == "operation" for item in items):
            notes.append("hoisted out of the loop")
        if any(node.origin.phase == "backward" for node in statement.nodes):
            notes.append("gradient")
        yield _row(document, _TITLES.get(type(statement), statement.label), depth, statement.nodes, notes)
        for inner in bodies:
            yield from _rows(document, inner, depth + 1, in_loop or isinstance(statement, Loop))


def _items(document: Document, nodes: Sequence[Node]) -> list[Item]:
    return list(dict.fromkeys(item for node in nodes for item in document.items_at(node.origin)[-1:]))


def _row(document: Document, label: str, depth: int, nodes: Sequence[Node], notes: list[str]) -> Json:
    sources = filter(None, (user_source_of(node.origin) for node in nodes))
    lines = list({(source.file, source.line): source for source in sources}.values())
    return {
        "label": label,
        "depth": depth,
        "notes": notes,
        "items": list(dict.fromkeys(item.as_written.number for item in _items(document, nodes))),
        "locations": list(map(document.locate, lines[:MOST_LINES])),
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
        time = f"{1e3 * seconds / max(profile.calls, 1):.3g} ms"
        return {"label": label, "location": place, "time": time, "share": seconds / total}

    by_line = [
        row("" if source else "other", document.locate(source) if source else None, seconds)
        for source, seconds in profile.by_line()[:MOST_ROWS]
    ]
    by_kernel = [row(label, None, seconds) for label, _, seconds, _ in kernels[:MOST_ROWS]]
    tables = [
        {"title": "By source line, per call", "rows": by_line},
        {"title": "By kernel", "rows": by_kernel},
    ]
    return {"summary": str(profile).splitlines()[0], "tables": tables}
