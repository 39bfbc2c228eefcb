"""Folds items into a tree of boxes: the gradient, scans, layers, helper functions, statements and calls."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, reduce
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeVar

from labgraph.graph.origin import Origin
from labgraph.graph.postorder import postorder
from labgraph.graph.source import Frame, frame_source
from labgraph.graph.syntax import frame_syntax
from labgraph.widgets.items import LEAF_KINDS, STAGES, Item, plain_label

# A box with more children than this is cut into parts, which keeps every layout small and quick.
MOST_CHILDREN = 64
PART_SIZE = 32

Element = TypeVar("Element")


class Level(NamedTuple):
    """One step of the way down to an item. Items whose ways start alike share those boxes."""

    kind: str
    key: Hashable
    label: str
    name: str | None = None


GRADIENT = Level("gradient", None, "gradient")
UPDATES = Level("updates", None, "updates")


def fold(items: Sequence[Item], shown: Sequence[Item], updated: Sequence[Item]) -> list[Item]:
    """Give each item its parent, and return the whole tree, numbered, with its root first.

    What only the `updated` items need, and not the `shown` ones or a gradient, goes in a box of its own.
    """
    root = Item("root", "graph")
    ways = _ways(items, _stages(items, shown, updated))
    boxes: dict[tuple[Item, Level], Item] = {}
    for item in items:
        parent = item.scan or root
        for level in ways[item]:
            if (parent, level) not in boxes:
                boxes[parent, level] = Item(level.kind, level.label, level.name, item.origin, parent=parent)
            parent = boxes[parent, level]
        item.parent = parent
    _sink_leaves(items)
    for item in items:
        _enrol(item)
    for box in postorder([root], lambda box: [child for child in box.children if child.children]):
        _simplify(box)
        _cut_into_parts(box)
    values = {item: position for position, item in enumerate(items, 1)}
    tree = postorder([root], lambda box: box.children)[:-1]
    ordered = [root, *sorted(tree, key=lambda item: values.get(item, len(items) + 1))]
    for number, item in enumerate(ordered):
        item.number = number
    return ordered


def _stages(items: Sequence[Item], shown: Sequence[Item], updated: Sequence[Item]) -> dict[Item, Level]:
    """The items that stand in the gradient's box, and those in the updates' box."""

    def needed(results: Sequence[Item], through_gradient: bool = True) -> set[Item]:
        return set(postorder(results, lambda i: i.sources() if through_gradient or not i.is_backward else []))

    gradients = [item for item in items if item.is_backward]
    if not shown and not gradients:
        return {}
    stages = dict.fromkeys(needed(updated) - needed([*shown, *gradients]), UPDATES)
    # A gradient repeats forward work under the same origins, such as a scan that keeps every state.
    results = [item for item in shown if not item.is_backward]
    forward = needed(results or [i for i in items if i.kind == "operation" and not i.scan], False)
    origins = {item.origin for item in forward if item.kind in ("scan", "operation")}
    repeats = [item for item in needed(gradients) - forward if item.origin in origins]
    return stages | dict.fromkeys([*gradients, *repeats], GRADIENT)


def _ways(items: Sequence[Item], stages: Mapping[Item, Level]) -> dict[Item, list[Level]]:
    """For each item, the boxes between it and its scan, or the root."""
    levels_of = cache(_levels)
    origins = {item.origin for item in items if item.origin}
    # A layer's box stands where the ways of all its nodes part: below a helper that calls the layer,
    # and above the user's own code that the layer calls.
    shared_start: dict[tuple[str, ...], list[Level]] = {}
    for origin in origins:
        levels = levels_of(origin.frames)[:-1]
        for depth in range(len(origin.groups)):
            layer = origin.groups[: depth + 1]
            shared_start[layer] = _common_start(shared_start.get(layer, levels), levels)

    @cache
    def way_to(origin: Origin | None) -> list[Level]:
        if origin is None:
            return []
        way = list(levels_of(origin.frames))
        for depth in reversed(range(len(origin.groups))):
            layer = origin.groups[: depth + 1]
            way.insert(len(shared_start[layer]), Level("layer", layer, layer[-1]))
        return way

    ways = {}
    for item in items:
        way = way_to(item.origin)
        if item.kind in ("input", "state", "row", "result"):
            way = []
        elif item.scan is not None:
            way = way[len(_common_start(way, way_to(item.scan.origin))) :]
            # The step function needs no box within its scan's.
            step = next((n for n, level in enumerate(way[:2]) if f" {level.label}" in item.scan.label), -1)
            way = way[step + 1 :]
        if item.is_backward:
            way = [level._replace(key=(level.key, "backward"), name=None) for level in way]
        ways[item] = (
            [stages[item], *way] if item in stages and item.kind != "input" and not item.scan else way
        )
    return ways


def _levels(frames: tuple[Frame, ...]) -> list[Level]:
    own = [frame for frame in reversed(frames) if not frame_source(frame).in_library]
    if not own:
        return []
    levels = [_statement(own[0])]
    for caller, frame in pairwise(own):
        function = frame[0].co_name
        if not function.startswith("<"):
            levels.append(Level("helper", (frame_source(caller), function), f"{function}()"))
        if levels[-1] != (statement := _statement(frame)):
            levels.append(statement)
    syntax = frame_syntax(own[-1])
    return [*levels, Level("call", frame_source(own[-1]), (syntax and syntax.callee) or "")]


def _statement(frame: Frame) -> Level:
    source, syntax = frame_source(frame), frame_syntax(frame)
    if syntax is None:
        return Level("statement", (source.file, source.line), source.text.strip() or str(source))
    node: ast.AST = syntax.node
    while not isinstance(node, ast.stmt):
        node = syntax.module.parents[node]
    value = getattr(node, "value", None)
    text = syntax.at(value).source.expression if isinstance(value, ast.expr) else source.text
    name = ast.unparse(node.targets[0]).strip("()") if isinstance(node, ast.Assign) else None
    return Level("statement", (source.file, node.lineno, node.col_offset), " ".join(text.split()), name)


def _common_start(first: Sequence[Element], second: Sequence[Element]) -> list[Element]:
    return [a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]


def _sink_leaves(items: Sequence[Item]) -> None:
    """Move each weight into the innermost box that holds its uses, so that it crowds no sheet above."""
    uses: dict[Item, list[list[Item]]] = {}
    for item in items:
        for producer in item.producers:
            if producer.kind in LEAF_KINDS:
                holder = item.scan if item.kind in ("state", "row") and item.scan else item
                uses.setdefault(producer, []).append([*holder.lineage()][:0:-1])
    for leaf, ways in uses.items():
        forward = [way for way in ways if len(way) < 2 or way[1].kind not in STAGES]
        way = reduce(_common_start, forward or ways)
        leaf.parent = next(box for box in reversed(way) if box.kind != "call")


def _enrol(item: Item) -> None:
    """List an item among its parent's children, and so on upward. A box that stays empty is left out."""
    if item.kind == "scan":
        return
    while item.parent is not None:
        item.parent.children.append(item)
        item = item.parent
        if len(item.children) > 1:
            break


def _simplify(box: Item) -> None:
    """Dissolve the child boxes that add nothing, and name the box after its result."""
    children = []
    for child in box.children:
        only_box = len(box.children) == 1 and box.kind != "statement"
        holds_scan = child.kind == "call" and any(inner.kind == "scan" for inner in child.children)
        same_line = child.kind == "call" and box.kind in ("layer", "updates")
        thin = len(child.children) == 1 or only_box or holds_scan or same_line
        dissolves = thin and child.kind in ("helper", "statement", "call")
        children += child.children if dissolves else [child]
        if child.kind == "call" and len(child.children) == 1 and child.children[0].kind == "operation":
            # The user wrote `zeros`, not `broadcast`.
            operation = child.children[0]
            operation.label = operation.label if operation.is_backward or same_line else child.label
    box.children = children
    for child in children:
        child.parent = box
    if box.kind in ("statement", "call") and children:
        result = children[-1]
        box.name, box.type = box.name or result.name, result.type
        if box.kind == "call" and box.origin is not None:
            box.label = box.label or plain_label(box.origin.differentiated) or result.label


def _cut_into_parts(box: Item) -> None:
    while len(box.children) > MOST_CHILDREN:
        runs = [box.children[start : start + PART_SIZE] for start in range(0, len(box.children), PART_SIZE)]
        box.children = [
            Item("part", f"part {number} of {len(runs)}", parent=box, children=run)
            for number, run in enumerate(runs, 1)
        ]
        for part in box.children:
            for child in part.children:
                child.parent = part
