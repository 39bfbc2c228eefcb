"""Positions for a sheet, from Graphviz. It is told only sizes, so no user's text reaches it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import pygraphviz

from labgraph.widgets.items import Item
from labgraph.widgets.sheets import Edge, Sheet

POINTS_PER_INCH = 72
MARGIN = 8

Point = tuple[float, float]


class Rectangle(NamedTuple):
    """A place on a sheet, in pixels from its top left."""

    left: float
    top: float
    width: float
    height: float


class Route(NamedTuple):
    """A chain of cubic Bézier curves, and the tip of the arrow that follows it."""

    points: list[Point]
    tip: Point


class Layout(NamedTuple):
    """The size of a sheet, and where each of its parts goes."""

    width: float
    height: float
    places: dict[Item, Rectangle]
    edges: dict[Edge, Route]
    loops: dict[Edge, Route]


def lay_out(sheet: Sheet, sizes: Mapping[Item, Point]) -> Layout:
    """Place the cards and ports, which have these sizes, and the outlines, whose titles do."""
    cards = [*sheet.ports, *sheet.cards]
    names = {card: f"n{number}" for number, card in enumerate(cards)}
    names.update({box: f"cluster{number}" for number, box in enumerate(sheet.outlines)})
    result = _run_graphviz(_describe(sheet, sizes, names))
    _, _, width, height = map(float, result["bb"].split(","))

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x) + MARGIN, height - float(y) + MARGIN

    objects = {entry["name"]: entry for entry in result.get("objects", [])}
    places = {}
    for card in cards:
        (x, y), (across, down) = point(objects[names[card]]["pos"]), sizes[card]
        places[card] = Rectangle(x - across / 2, y - down / 2, across, down)
    for box in sheet.outlines:
        left, bottom, right, top = map(float, objects[names[box]]["bb"].split(","))
        places[box] = Rectangle(left + MARGIN, height - top + MARGIN, right - left, top - bottom)
    routes = {}
    for entry in result.get("edges", []):
        if "pos" in entry:
            tip, *rest = entry["pos"].split(";")[0].split()
            routes[int(entry["id"])] = Route([*map(point, rest[::-1] if tip[0] == "s" else rest)], point(tip))
    edges = {edge: routes[n] for n, edge in enumerate(sheet.edges) if n in routes}
    loops = {edge: routes[n] for n, edge in enumerate(sheet.loops, len(sheet.edges)) if n in routes}
    return Layout(width + 2 * MARGIN, height + 2 * MARGIN, places, edges, loops)


def _describe(sheet: Sheet, sizes: Mapping[Item, Point], names: Mapping[Item, str]) -> str:
    members: dict[Item | None, list[Item]] = {}
    for item in names:
        outline = next((box for box in item.lineage() if box is not item and box in sheet.outlines), None)
        members.setdefault(outline, []).append(item)

    def declare(item: Item) -> str:
        across, down = sizes[item]
        if item not in members:
            return f"{names[item]} [width={across / POINTS_PER_INCH:.3f} height={down / POINTS_PER_INCH:.3f}]"
        title = f'<table fixedsize="true" width="{across:.0f}" height="{down:.0f}"><tr><td></td></tr></table>'
        return (
            f"subgraph {names[item]} {{ label=<{title}> margin=12 {' '.join(map(declare, members[item]))} }}"
        )

    lines = [
        "digraph { nodesep=0.22 ranksep=0.3 newrank=true labeljust=l nslimit=8",
        'node [shape=box fixedsize=true label=""] edge [arrowsize=0.6]',
        *map(declare, members.get(None, [])),
    ]
    lines += [f"{names[a]}:s -> {names[b]}:n [id={n}]" for n, (a, b) in enumerate(sheet.edges)]
    # Declared from the state to its result, so that a loop does not upset the ranks.
    lines += [
        f"{names[state]}:e -> {names[result]}:e [id={n} dir=back weight=0]"
        for n, (result, state) in enumerate(sheet.loops, len(sheet.edges))
    ]
    return "\n".join([*lines, "}"])


@lru_cache(maxsize=256)
def _run_graphviz(description: str) -> dict[str, Any]:
    graph = pygraphviz.AGraph(string=description)
    return json.loads(graph.draw(format="json0", prog="dot"))
