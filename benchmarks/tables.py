"""Markdown tables of figures. A figure that is missing is `None`, and leaves its cell empty."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A titled table, padded to read well in a terminal too. Columns after the first align right."""
    cells = [header, *rows]
    first, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    padded = [[row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells]
    padded.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in padded)


def duration(seconds: float | None) -> str:
    """Three figures and a unit."""
    if seconds is None:
        return ""
    unit, size = next(
        pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 0)] if abs(seconds) >= 0.9995 * pair[1]
    )
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def megabytes(count: float | None) -> str:
    """A count of bytes."""
    return "" if count is None else f"{count / 1e6:.0f} MB"


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    """A quotient, if both figures exist."""
    return None if numerator is None or denominator is None else numerator / denominator


def times(factor: float | None, at_least: float | None = None, at_most: float | None = None) -> str:
    """A factor, marked if it is on the wrong side of its target."""
    if factor is None:
        return ""
    missed = (at_least is not None and factor < at_least) or (at_most is not None and factor > at_most)
    return f"{factor:.2f}×" + (" (missed)" if missed else "")


def geometric_mean(factors: Iterable[float | None]) -> float | None:
    """The mean, only if no factor is missing: leaving one out would flatter it."""
    every = list(factors)
    present = [factor for factor in every if factor is not None]
    return statistics.geometric_mean(present) if present and len(present) == len(every) else None
