"""Draws a sheet as SVG. The widget, the still image and a saved file all show this one drawing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from typing import NamedTuple

from labgraph.widgets.items import STAGES, Item
from labgraph.widgets.layout import Point, Rectangle, Route, lay_out
from labgraph.widgets.sheets import Sheet

# The widths of a character of the monospaced fonts in graph.css.
TITLE_WIDTH = 7.3
SMALL_WIDTH = 6.1
LONGEST_TEXT = 34
CAPTION_HEIGHT = 15
OPENER_WIDTH = 20
ARROW_LENGTH = 7
LEAST_SHARE = 0.005
_HEADED = ("scan", "layer", "helper", *STAGES)


class Drawing(NamedTuple):
    """A sheet as SVG, and its size in pixels."""

    svg: str
    width: float
    height: float


class Card(NamedTuple):
    """The texts of a card. The caption stands under it, where its edges start."""

    title: str
    subtitle: str
    caption: str
    opens: bool

    @property
    def size(self) -> Point:
        """The width and height of the card itself."""
        text = max(_columns(self.title) * TITLE_WIDTH, _columns(self.subtitle) * SMALL_WIDTH)
        return text + 22 + OPENER_WIDTH * self.opens, 36 if self.subtitle else 24

    @property
    def room(self) -> Point:
        """The same with the caption."""
        width, height = self.size
        return max(width, len(self.caption) * SMALL_WIDTH), height + CAPTION_HEIGHT * bool(self.caption)


def draw(sheet: Sheet, total_seconds: float) -> Drawing:
    """The sheet's SVG, whose classes graph.css styles. A card is tinted by its share of the time."""
    sent: dict[Item, dict[Item, None]] = {}
    for (source, _), values in sheet.edges.items():
        sent.setdefault(source, {}).update(values)
    cards = {item: _card(item, list(sent.get(item, ())), total_seconds) for item in sheet.cards}
    cards.update(
        {port: _card(port, list(sent.get(port, ())), 0)._replace(opens=False) for port in sheet.ports}
    )
    titles = {
        box: _shortened(f"{box.name}: {box.label}" if box.name else box.label) for box in sheet.outlines
    }
    sizes = {item: card.room for item, card in cards.items()}
    sizes.update({box: (_columns(title) * TITLE_WIDTH + OPENER_WIDTH, 12) for box, title in titles.items()})
    layout = lay_out(sheet, sizes)
    shapes = [_outline(box, title, layout.places[box]) for box, title in titles.items()]
    for (source, target), route in layout.edges.items():
        types = ", ".join(str(value.type) for value in [*sheet.edges[source, target]][:4])
        shapes.append(_edge(source, target, route, "lg-edge", types))
    for (result, state), route in layout.loops.items():
        start, end = (_right_side(cards[item], layout.places[item]) for item in (result, state))
        looped = Route([start, *route.points[1:-1], (end[0] + ARROW_LENGTH, end[1])], end)
        shapes.append(_edge(result, state, looped, "lg-edge lg-loop", "to the next step"))
    for item, card in cards.items():
        is_port = item in sheet.ports
        share = item.seconds / total_seconds if total_seconds and not is_port else 0
        shapes.append(_card_shape(item, card, layout.places[item], is_port, share))
    size = f'width="{layout.width:.0f}" height="{layout.height:.0f}"'
    view = f'viewBox="0 0 {layout.width:.0f} {layout.height:.0f}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" class="lg-graph" {size} {view}>{"".join(shapes)}</svg>'
    return Drawing(svg, layout.width, layout.height)


def standalone(svg: str) -> str:
    """A drawing with its light style and a background, for any SVG viewer."""
    head, rest = svg.split(">", 1)
    return f'{head}><style>{_light_style()}</style><rect width="100%" height="100%" fill="#fff"/>{rest}'


@cache
def _light_style() -> str:
    style = files(__package__).joinpath("graph.css").read_text(encoding="utf-8")
    style = re.sub(r"/\* Interaction.*|/\*.*?\*/", "", style, flags=re.DOTALL)
    return " ".join(re.sub(r"light-dark\((#\w+), #\w+\)", r"\1", style).split())


def _card(item: Item, sent: Sequence[Item], total_seconds: float) -> Card:
    label = (
        f"∇ {item.label}"
        if item.is_backward and item.kind in ("statement", "call", "helper", "layer")
        else item.label
    )
    title, subtitle = (item.name, label) if item.name else (label, "")
    if item.children and not item.name and item.kind not in ("statement", "call"):
        names = ", ".join(value.name for value in sent if value.name and value.producers)
        subtitle = f"→ {names}" if names else ""
    if total_seconds and item.seconds >= LEAST_SHARE * total_seconds:
        subtitle = f"{item.seconds / total_seconds:.0%} {subtitle}".strip()
    types = list(dict.fromkeys(str(value.type) for value in sent)) or ([str(item.type)] if item.type else [])
    caption = f"{len(sent)} values" if len(types) > 1 else "".join(types)
    return Card(_shortened(title), _shortened(subtitle), caption, bool(item.children))


def _right_side(card: Card, room: Rectangle) -> Point:
    width, height = card.size
    return room.left + (room.width + width) / 2, room.top + height / 2


def _shortened(text: str) -> str:
    """Control characters are not legal in XML."""
    text = "".join(character if character.isprintable() else " " for character in text[: LONGEST_TEXT + 1])
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…"


def _columns(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _tag(
    name: str, text: str = "", attributes: Mapping[str, str | float] | None = None, **more: str | float
) -> str:
    """An element. `text` is escaped here, and attributes never hold a user's text."""
    pairs = {**(attributes or {}), **more}.items()
    written = "".join(
        f' {key}="{value if isinstance(value, str) else round(value, 1)}"' for key, value in pairs
    )
    return f"<{name}{written}>{escape(text)}</{name}>" if text else f"<{name}{written}/>"


def _text(text: str, role: str, x: float, y: float) -> str:
    return _tag("text", text, {"class": role}, x=x, y=y) if text else ""


def _rectangle(role: str, place: Rectangle, radius: float, **more: str) -> str:
    sides = {"x": place.left, "y": place.top, "width": place.width, "height": place.height, "rx": radius}
    return _tag("rect", "", {"class": role, **sides, **more})


def _opener(x: float, y: float, sign: str) -> str:
    square = _rectangle("", Rectangle(x - 7, y - 7, 14, 14), 3.5)
    return f'<g class="lg-opener"><title>Open</title>{square}<path d="M{x:.1f} {y:.1f}{sign}"/></g>'


def _outline(box: Item, title: str, place: Rectangle) -> str:
    parts = (
        _rectangle("lg-shape", place, 10),
        _text(title, "lg-outline-title", place.left + 10, place.top + 16),
    )
    opener = _opener(place.left + place.width - 14, place.top + 12, "m-3 3l6 -6m-4.5 0h4.5v4.5")
    return f'<g class="lg-outline lg-kind-{box.kind}" data-item="{box.number}">{"".join(parts)}{opener}</g>'


def _card_shape(item: Item, card: Card, room: Rectangle, is_port: bool, share: float) -> str:
    (width, height), middle = card.size, room.left + room.width / 2
    place = Rectangle(middle - width / 2, room.top, width, height)
    radius = height / 2 if item.kind in ("input", "state", "row") else 2 if item.kind == "shared" else 6
    centre = middle - OPENER_WIDTH / 2 * card.opens
    parts = [
        _rectangle("lg-shape", place, radius),
        _rectangle("lg-time", place, radius, opacity=f"{0.1 + 0.6 * share:.2f}")
        if share >= LEAST_SHARE
        else "",
        _text(
            card.title, "lg-name" if item.name or item.kind in _HEADED else "lg-label", centre, place.top + 16
        ),
        _text(card.subtitle, "lg-small", centre, place.top + 29),
        _text(card.caption, "lg-small lg-type", middle, place.top + height + 11),
        _opener(place.left + width - 15, place.top + height / 2, "m-3.5 0h7m-3.5 -3.5v7")
        if card.opens
        else "",
    ]
    classes = f"lg-card lg-kind-{item.kind}{' lg-port' * is_port}"
    if item.severity:
        classes += f" lg-{item.severity}"
        sign = "m-2.5 -2.5l5 5m0 -5l-5 5" if item.severity == "error" else "m0 -3.5v4m0 2v1"
        badge = _tag("circle", cx=place.left, cy=place.top, r=7)
        parts.append(f'<g class="lg-badge">{badge}<path d="M{place.left:.1f} {place.top:.1f}{sign}"/></g>')
    return f'<g class="{classes}" data-item="{item.number}">{"".join(parts)}</g>'


def _edge(source: Item, target: Item, route: Route, classes: str, hint: str) -> str:
    start, *rest = (f"{x:.0f} {y:.0f}" for x, y in route.points)
    (x, y), (tip_x, tip_y) = route.points[-1], route.tip
    angle = math.degrees(math.atan2(tip_y - y, tip_x - x))
    arrow = _tag(
        "polygon",
        points="0,0 -7,-3 -7,3",
        transform=f"translate({tip_x:.0f} {tip_y:.0f}) rotate({angle:.0f})",
    )
    parts = _tag("title", hint), _tag("path", d=f"M{start}C{' '.join(rest)}"), arrow
    return f'<g class="{classes}" data-from="{source.number}" data-to="{target.number}">{"".join(parts)}</g>'
