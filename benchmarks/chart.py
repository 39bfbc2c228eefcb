"""A chart of each workload's speed-up over the fastest peer."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from benchmarks.sections.models import TITLES, speed_up

COLOURS = {"headline": "#2a6fb0", "further": "#8db9de", "gpu": "#5a4fa0"}


def draw(results: dict[str, Any], path: Path) -> None:
    """Write the chart in the format that the suffix names, if any workload has a speed-up."""
    bars = [
        (name, row, factor)
        for group in TITLES
        for name, row in results["models"].items()
        if row["group"] == group and (factor := speed_up(row))
    ]
    if not bars:
        return
    figure = Figure(figsize=(7, 1.3 + 0.26 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for place, (_, row, factor) in enumerate(bars):
        # On a log scale a bar has no zero, so each starts at parity.
        axes.barh(place, factor - 1, left=1, height=0.7, color=COLOURS[row["group"]])
        end = max(factor, row["target"] or 1, 1), place
        axes.annotate(
            f"{factor:.1f}×", end, xytext=(5, 0), textcoords="offset points", va="center", fontsize=9
        )
    targets = [(row["target"], place) for place, (_, row, _) in enumerate(bars) if row["target"]]
    if targets:
        axes.plot(*zip(*targets, strict=True), "|", color="black", markersize=12, mew=2, label="target")
        axes.legend(loc="lower right", frameon=False)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        minor_locator=NullLocator(),
        major_formatter=FuncFormatter(lambda value, _: f"{value:g}×"),
    )
    axes.margins(x=0.12)
    axes.set_yticks(range(len(bars)), [name for name, _, _ in bars])
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.set_xlabel("Speed of a labgraph step against the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "labgraph"}):
        figure.savefig(path, metadata={"Date": None})
