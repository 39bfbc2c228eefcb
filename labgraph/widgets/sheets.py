"""What each box's sheet shows: its children, opened in place as far as a screen allows, and their edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from labgraph.graph.postorder import postorder
from labgraph.widgets.items import STAGES, Item

FEW_CARDS, MOST_CARDS = 8, 22
MOST_PORTS = 12
# A box opened in place is outlined, except that the operations of a statement or a call just stand there.
OUTLINED = ("scan", "layer", "helper", "part", *STAGES)

Edge = tuple[Item, Item]


@dataclass
class Sheet:
    """`cards` are values and folded boxes, `outlines` opened boxes, and `ports` what comes from outside.

    `edges` gives the values that each edge carries. `loops` lead from a step's result back to its state.
    """

    box: Item
    cards: list[Item]
    outlines: list[Item]
    ports: list[Item] = field(default_factory=list)
    edges: dict[Edge, dict[Item, None]] = field(default_factory=dict)
    loops: list[Edge] = field(default_factory=list)


def plan_sheets(root: Item) -> list[Sheet]:
    """The root's sheet, and one for every box that can be opened from it, outer ones first."""
    sheets, planned = [_plan(root)], {root}
    for sheet in sheets:
        for box in (*sheet.outlines, *sheet.cards):
            if box.children and box not in planned:
                planned.add(box)
                sheets.append(_plan(box))
    return sheets


def values_in(box: Item) -> list[Item]:
    """The values in a box, however deep; for a value, itself."""
    return [item for item in postorder([box], lambda item: item.children) if not item.children]


def _plan(box: Item) -> Sheet:
    cards, outlines = list(box.children), []
    while candidates := _sole_box(cards) or [card for card in cards if _opens_in_place(card, cards)]:
        opened = min(candidates, key=_urgency)
        position = cards.index(opened)
        cards[position : position + 1] = opened.children
        outlines += [opened] if opened.kind in OUTLINED else []
    sheet = Sheet(box, cards, outlines)
    _connect(sheet)
    return sheet


def _urgency(box: Item) -> tuple[bool, bool, int]:
    """Conflicts open first, then scans and their steps, then whatever is small."""
    return not box.severity, all(outer.kind != "scan" for outer in box.lineage()), len(box.children)


def _sole_box(cards: Sequence[Item]) -> list[Item]:
    """A sheet whose whole work is in one box would say nothing."""
    work = [card for card in cards if (card.children or card.producers) and card.kind not in STAGES]
    return work if len(work) == 1 and work[0].children and len(cards) <= MOST_CARDS else []


def _opens_in_place(box: Item, cards: Sequence[Item]) -> bool:
    fits = bool(box.children) and len(cards) - 1 + len(box.children) <= MOST_CARDS
    is_only_helper = [card for card in cards if card.kind == "helper"] == [box] and len(cards) <= FEW_CARDS
    is_guilty = bool(box.severity) and box.kind != "call"
    is_wanted = box.kind in ("scan", "statement") or is_only_helper or is_guilty
    return fits and is_wanted and (box.is_backward or not box.in_gradient)


def _connect(sheet: Sheet) -> None:
    card_of = {value: card for card in sheet.cards for value in values_in(card)}
    outside = [p for value in card_of for p in value.producers if p not in card_of]
    port_of = _ports(sheet.box, list(dict.fromkeys(outside)))
    sheet.ports = list(dict.fromkeys(port_of.values()))
    for value, card in card_of.items():
        for producer in value.producers:
            source = card_of.get(producer) or port_of.get(producer)
            if source is not None and source is not card:
                sheet.edges.setdefault((source, card), {})[producer] = None
        sheet.loops += [
            (card_of[result], card) for result in value.next_state if result in card_of and card is value
        ]
    # Nearly everything feeds the gradient and the updates, so such an edge stays only if it is alone.
    for box in (card for card in sheet.cards if card.kind in STAGES):
        feeding = {source for source, target in sheet.edges if target.kind not in STAGES}
        feeding |= {source for source, target in sheet.edges if box.kind == "updates" and target is not box}
        for source in feeding:
            sheet.edges.pop((source, box), None)
        sheet.edges.update({(card_of[cost], box): {cost: None} for cost in box.producers if cost in card_of})


def _ports(box: Item, outside: Sequence[Item]) -> dict[Item, Item]:
    """The outside values themselves if they are few, else the largest boxes around them."""
    if len(outside) <= MOST_PORTS:
        return {value: value for value in outside}
    around = set(box.lineage())
    port_of = {value: next(item for item in value.lineage() if item.parent in around) for value in outside}
    kept = set(list(dict.fromkeys(port_of.values()))[: 2 * MOST_PORTS])
    return {value: port for value, port in port_of.items() if port in kept}
