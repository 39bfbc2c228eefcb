"""The monitor's series arranged in charts, for the live view and the matplotlib figure alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from labgraph.graph.types import Array
from labgraph.runtime.monitor.history import thinned

if TYPE_CHECKING:
    from labgraph.runtime.guards.report import Report
    from labgraph.runtime.monitor import Monitor

CURVES = "Curves"
MOST_LINES = 16
EXPLOSION = 1e4
CURVE_POINTS, DETAIL_POINTS = 1000, 300

# Told apart in both themes and by colour-blind readers.
COLOURS = ("#3b82f6", "#e8890c", "#12a37f", "#c45fb0", "#8b6cf0", "#a68a3c", "#22a7c7")
DASHES: tuple[tuple[int, ...], ...] = ((), (7, 4), (2, 3))

# For the groups of series that share a chart: its tab and its title.
_SHARED_CHARTS = {
    "norm": ("Weights", "norm"),
    "update_ratio": ("Weights", "update ratio"),
    "largest": ("Guard", "largest magnitude of each variable"),
    "line": ("Guard", "largest magnitude on each line"),
    "rate": ("Speed", "calls per second"),
}
_TABS = (CURVES, "Weights", "Guard", "Speed")


class Line(NamedTuple):
    """One curve. Its `style` picks a colour and, after one round of the colours, a dash."""

    label: str
    calls: Array
    values: Array
    style: int = 0
    run: str = ""

    @property
    def colour(self) -> str:
        """As CSS spells it."""
        return COLOURS[self.style % len(COLOURS)]

    @property
    def dash(self) -> tuple[int, ...]:
        """The lengths of a stroke and a gap, or none for a solid line."""
        return DASHES[self.style // len(COLOURS) % len(DASHES)]


class Chart(NamedTuple):
    """Lines on common axes, and the height of the guard's `big` where that matters."""

    title: str
    tab: str
    lines: list[Line]
    logarithmic: bool = False
    threshold: float | None = None


def charts(runs: Mapping[str, Monitor]) -> list[Chart]:
    """One chart for each output, logged or watched value, and one for each measure of the weights.

    A run has the same colour in every chart, and in a single run so has each variable.
    """
    found: dict[tuple[str, str], Chart] = {}
    for position, (run, monitor) in enumerate(runs.items()):
        counts: Counter[str] = Counter()
        for tab, title, name, subject in _placed(monitor, is_alone=len(runs) == 1):
            label = f"{run} {subject}".strip() or title
            style = position + counts[title] * (len(COLOURS) if len(runs) > 1 else 1)
            counts[title] += 1
            calls, values = monitor.curve(name, CURVE_POINTS if tab == CURVES else DETAIL_POINTS)
            threshold = monitor.big if tab == "Guard" else None
            chart = Chart(title, tab, [], tab in ("Weights", "Guard"), threshold)
            found.setdefault((tab, title), chart).lines.append(Line(label, calls, values, style, run))
    return sorted(map(_legible, found.values()), key=lambda chart: _TABS.index(chart.tab))


def state_chart(report: Report) -> Chart | None:
    """The states of the scan in which a bad value was born, over its steps."""
    lines = [
        Line(name, *thinned(np.arange(len(values)), values, CURVE_POINTS), style)
        for style, (name, values) in enumerate(report.states.items())
    ]
    return Chart(f"peak of each state of scan '{report.scan}'", "", lines, True) if lines else None


def _placed(monitor: Monitor, is_alone: bool) -> Iterator[tuple[str, str, str, str]]:
    """The tab, the chart's title and the name of each series that is drawn, and what to call its line."""
    series = monitor.series()
    subjects = {each.subject for each in series}
    is_crowded = sum(each.group == "norm" for each in series) > MOST_LINES
    for name, group, subject in series:
        tab, title = _SHARED_CHARTS.get(group, (CURVES, name))
        measure = name.removeprefix("val_")
        # Validation is read against training, unless several runs share the charts.
        if tab == CURVES and is_alone and measure != name and measure in subjects:
            yield tab, measure, name, name
        # An optimiser's state, which is named after its weight, would crowd out the weights.
        elif not (tab == "Weights" and is_crowded and subject.rpartition("/")[0] in subjects):
            yield tab, title, name, "" if tab in (CURVES, "Speed") else subject


def _legible(chart: Chart) -> Chart:
    """A curve over many decades would be a flat line and a spike, so it gets a logarithmic axis."""
    if chart.tab != CURVES:
        return _fewer_lines(chart)
    values = np.concatenate([line.values for line in chart.lines])
    values = values[np.isfinite(values)]
    exploded = (
        len(values) > 0 and values.min() >= 0 and values.max() / EXPLOSION > np.quantile(values, 0.25) > 0
    )
    return chart._replace(logarithmic=bool(exploded))


def _fewer_lines(chart: Chart) -> Chart:
    """Of many variables, those that have been largest: trouble shows there first."""
    if len(chart.lines) <= MOST_LINES:
        return chart
    ranked = sorted(range(len(chart.lines)), key=lambda position: _trouble(chart.lines[position].values))
    of_each_run = {chart.lines[position].run: position for position in ranked}
    if len(of_each_run) > 1:
        kept, which = [*of_each_run.values()], "the largest of each run"
    else:
        kept, which = ranked[-MOST_LINES:], f"the {MOST_LINES} largest of {len(chart.lines)}"
    return chart._replace(title=f"{chart.title} ({which})", lines=[chart.lines[n] for n in sorted(kept)])


def _trouble(values: Array) -> tuple[bool, float]:
    """When a run diverges most variables overflow at once, so the finite peak decides among them."""
    finite = np.isfinite(values)
    return not finite.all(), float(values.max(where=finite, initial=0))
