"""Summaries of arrays: statistics, histograms and heat maps."""

from __future__ import annotations

import base64
import io

import numpy as np

from labgraph.graph.types import Array
from labgraph.widgets.locations import Json

BINS = 32
MOST_SAMPLES = 100_000
MOST_STEPS, MOST_ELEMENTS = 256, 128


def statistics(value: Array) -> Json:
    """The range and the counts of bad values are exact. The rest comes from a sample of a large array."""
    flat = value.ravel()
    is_finite = np.isfinite(flat)
    finite = flat if is_finite.all() else flat[is_finite]
    nans = int(np.isnan(flat).sum()) if finite.size < flat.size else 0
    rows = [
        [name, f"{count:,}"]
        for name, count in (("NaN", nans), ("inf", flat.size - finite.size - nans))
        if count
    ]
    if flat.size == 1 or not finite.size:
        return {
            "rows": [["value", f"{flat[0]:.6g}"]] if flat.size == 1 else rows,
            "counts": [],
            "low": "",
            "high": "",
        }
    low, high = float(finite.min()), float(finite.max())
    if finite.size > MOST_SAMPLES:
        finite = finite[np.random.default_rng(0).integers(finite.size, size=MOST_SAMPLES)]
    # Scaled, so that weights on their way to overflow still have a mean and a histogram.
    scale = max(abs(low), abs(high)) or 1.0
    sample = finite.astype(float) / scale
    positions = (sample - low / scale) / ((high / scale - low / scale) or 1.0)
    counts = np.histogram(positions, BINS, (0, 1))[0].tolist()
    rows += [["mean", f"{sample.mean() * scale:.3g}"], ["std", f"{sample.std() * scale:.3g}"]]
    return {
        "rows": [["size", f"{flat.size:,}"], *rows],
        "counts": counts,
        "low": f"{low:.3g}",
        "high": f"{high:.3g}",
    }


def heat_map(steps: Array) -> Json:
    """A value over time, with steps across and its first elements down. NaN and inf are black."""
    from matplotlib import colormaps
    from matplotlib.image import imsave

    rows = np.linspace(0, len(steps) - 1, min(len(steps), MOST_STEPS)).astype(int)
    shown = np.ma.masked_invalid(steps.reshape(len(steps), -1)[rows, :MOST_ELEMENTS].T.astype(float))
    limit = float(np.abs(shown).filled(0).max()) or 1.0
    png = io.BytesIO()
    imsave(
        png,
        shown / limit,
        vmin=-1,
        vmax=1,
        cmap=colormaps["coolwarm"].with_extremes(bad="black"),
        format="png",
    )
    image = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return {
        "image": image,
        "steps": len(steps),
        "elements": len(shown),
        "low": f"{-limit:.3g}",
        "high": f"{limit:.3g}",
    }
