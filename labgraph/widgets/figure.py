"""The monitor as a matplotlib figure."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labgraph.widgets.charts import CURVES, Chart, charts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from labgraph.runtime.monitor import Monitor

COLUMNS, MOST_CHARTS = 3, 9
FEW_POINTS = 30
RED = "#d1242f"


def monitor_figure(runs: Monitor | Mapping[str, Monitor]) -> Figure:
    """The curves and the guard panel of a monitor, or of several named ones, with a mark at each report."""
    from matplotlib.figure import Figure

    runs = runs if isinstance(runs, Mapping) else {"": runs}
    everything = charts(runs)
    guard = [chart for chart in everything if chart.tab == "Guard"]
    shown = [chart for chart in everything if chart.tab == CURVES][: MOST_CHARTS - len(guard)] + guard
    columns = 2 if len(shown) == 4 else max(min(len(shown), COLUMNS), 1)
    rows = max(-(-len(shown) // columns), 1)
    figure = Figure(figsize=(min(4.4 * columns, 11), 2.7 * rows), layout="constrained")
    reported = [report.call for run in runs.values() for report in run.reports if report.call is not None]
    for position, chart in enumerate(shown, 1):
        _plot(figure.add_subplot(rows, columns, position), chart, reported)
    return figure


def _plot(axes: Axes, chart: Chart, reported: Sequence[int]) -> None:
    from matplotlib.ticker import MaxNLocator

    drawn = []
    for line in chart.lines:
        calls, values = line.calls, line.values
        # matplotlib's own logarithmic axis overflows on a diverging run, so the exponent is plotted.
        with np.errstate(all="ignore"):
            shown = np.log10(values) if chart.logarithmic else np.clip(values, -1e300, 1e300)
        look: Any = {
            "color": line.colour,
            "linestyle": (0, line.dash),
            "marker": "." * (len(calls) < FEW_POINTS),
        }
        drawn += axes.plot(calls, np.where(np.isfinite(values), shown, np.nan), linewidth=1.2, **look)
    labels = [line.label for line in chart.lines]
    if chart.threshold is not None:
        drawn.append(axes.axhline(np.log10(chart.threshold), color=RED, linestyle="--", linewidth=1))
        labels.append("big")
    if chart.logarithmic:
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.set_major_formatter("1e{x:g}")
    for call in reported:
        axes.axvline(call, color=RED, linestyle=":", linewidth=1)
    if labels != [chart.title]:
        many = len(labels) > 8
        columns = 2 if many and max(map(len, labels)) <= 34 else 1
        legend = axes.legend(drawn, labels, fontsize=5 if many else 7, edgecolor="none", ncols=columns)
        legend.set_in_layout(False)  # Long names would squeeze the charts.
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set_title(textwrap.fill(chart.title, 36), fontsize=10, loc="left", parse_math=False)
    axes.set_xlabel("call", fontsize=8)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.tick_params(labelsize=8, length=0)
    axes.grid(alpha=0.25)
    axes.spines[:].set_visible(False)
