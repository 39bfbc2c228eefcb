"""Where the time of a function's calls went, by source line and by kernel."""

from __future__ import annotations

import html
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from labgraph.graph.nodes import Node
from labgraph.graph.source import Source, source_of, user_source_of
from labgraph.runtime.engines import Timing

SHOWN_ROWS = 10
SHOWN_LAYERS = 2
SHOWN_WIDTH = 100


class Profile:
    """The profiled calls of one function. A kernel's time is shared evenly among the nodes fused into it."""

    def __init__(self) -> None:
        self.calls = 0
        self._engines: dict[int, Any] = {}

    def add(self, engine: Any) -> None:
        """Count a call of this engine, which keeps its own timings."""
        self.calls += 1
        self._engines[id(engine)] = engine

    @property
    def seconds(self) -> float:
        """The time in kernels, over all calls."""
        return sum(timing[2] for timing in self.by_kernel())

    @property
    def compile_seconds(self) -> float:
        """The time spent on building native code."""
        return float(sum(engine.compile_seconds for engine in self._engines.values()))

    @property
    def peak_bytes(self) -> int:
        """The most working memory that a call needed."""
        return int(max(engine.peak_bytes for engine in self._engines.values()))

    def by_kernel(self) -> list[Timing]:
        """Each kernel's label, nodes, seconds and runs, slowest first."""
        timings = [tuple(timing) for engine in self._engines.values() for timing in engine.timings]
        return sorted(timings, key=lambda timing: -timing[2])

    def by_origin(self) -> dict[Hashable, float]:
        """Seconds for each `origin.frames`, the gradient's included."""
        seconds: dict[Hashable, float] = defaultdict(float)
        for _, nodes, spent, _ in self.by_kernel():
            for node in nodes:
                seconds[node.origin.frames] += spent / len(nodes)
        return dict(seconds)

    def by_line(self) -> list[tuple[Source | None, float]]:
        """Seconds for each of the user's lines, slowest first."""
        seconds: dict[Source | None, float] = defaultdict(float)
        for _, nodes, spent, _ in self.by_kernel():
            for line in list(map(_line, nodes)) or [None]:
                seconds[line] += spent / max(len(nodes), 1)
        return sorted(seconds.items(), key=lambda item: -item[1])

    def summary(self, file: Any = None) -> None:
        """Print the tables."""
        print(self, file=file)

    def __str__(self) -> str:
        kernels = self.by_kernel()
        total = self.seconds or 1.0

        def row(seconds: float, text: str) -> str:
            return f"  {seconds / total:6.1%} {seconds / self.calls * 1e3:10.4f}  {text}"[:SHOWN_WIDTH]

        heading = f"  {'share':>6} {'ms a call':>10}  "
        lines = [
            f"{self.calls} call(s) of {self.seconds / self.calls * 1e3:.4g} ms in kernels, compile time "
            f"{self.compile_seconds:.2f} s, peak memory {self.peak_bytes / 1e6:.3g} MB",
            "",
            heading + "source line",
        ]
        for source, seconds in self.by_line()[:SHOWN_ROWS]:
            lines.append(
                row(seconds, "(no line)" if source is None else f"{source}    {source.text.strip()}")
            )
        lines += ["", heading + "kernel"]
        for label, nodes, seconds, runs in kernels[:SHOWN_ROWS]:
            lines.append(
                row(seconds, f"{label}, {round(runs / self.calls, 1):g} run(s) a call{_contents(nodes)}")
            )
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def layers_of(nodes: Sequence[Node]) -> str:
    """The layers that made these nodes, to follow a label. One line may stand for all those of a model."""
    layers = dict.fromkeys("/".join(node.origin.groups) for node in nodes if node.origin.groups)
    return f" in {', '.join(list(layers)[:SHOWN_LAYERS])}" if layers else ""


def _line(node: Node) -> Source | None:
    source = user_source_of(node.origin) or source_of(node.origin)
    if source is None:
        return None
    return replace(
        source, column=0, end_line=source.line, end_column=len(source.text), expression="", function=""
    )


def _contents(nodes: Sequence[Node]) -> str:
    numbers = sorted({line.line for line in map(_line, nodes) if line is not None})
    operations = " ".join(dict.fromkeys(node.op.label for node in nodes))
    return f", line {' '.join(map(str, numbers))}{layers_of(nodes)}: {operations}" if numbers else ""
