"""Running the stabilising rewrites, as both `grad` and `function` do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from labgraph.graph.nodes import Variable
from labgraph.graph.rewriting import Observer, apply_rewrites
from labgraph.tensor.stabilize import STABILIZING

REWRITES = tuple(STABILIZING)


def stabilize(
    outputs: Sequence[Variable], keep: Iterable[Variable] = (), observe: Observer | None = None
) -> list[Variable]:
    """The outputs with unstable forms, such as `log(softmax(x))`, replaced. `keep` stays connected."""
    return apply_rewrites(outputs, REWRITES, keep, observe)
