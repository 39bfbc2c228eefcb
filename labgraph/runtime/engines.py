"""The two ways to run a graph: NumPy, and native code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from labgraph.control.rewrites import without_unread_rows
from labgraph.graph.evaluate import Evaluator, perform
from labgraph.graph.limits import check_memory
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import Array
from labgraph.runtime.device import Device
from labgraph.tensor.shared import Shared

Verify = Callable[[Sequence[Array]], None]
Timing = tuple[str, Sequence[Node], float, int]
REMEMBERED_SHAPES = 256


class Reference:
    """Runs a graph with NumPy, and answers as a compiled one does."""

    compilations = 0
    compile_seconds = 0.0

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], verify: Verify, profile: bool = False
    ) -> None:
        self.verify, self.profile = verify, profile
        self._evaluator = Evaluator(inputs, without_unread_rows(outputs, inputs))
        self.peak_bytes = 0
        self._verified: set[tuple[Any, ...]] = set()
        self._spent: dict[Node, tuple[float, int]] = {}
        self._bytes = 0

    @property
    def timings(self) -> list[Timing]:
        """Label, nodes, seconds and runs of each operation."""
        return [(node.op.label, [node], *spent) for node, spent in self._spent.items()]

    def __call__(self, values: Sequence[Array]) -> list[Array]:
        shapes = tuple(value.shape for value in values)
        if shapes not in self._verified:
            self.verify(values)
            if len(self._verified) >= REMEMBERED_SHAPES:
                self._verified.clear()
            self._verified.add(shapes)
        self._bytes = 0
        try:
            results = self._evaluator(values, self._timed if self.profile else perform)
        except ValueError as error:
            failure = error
        else:
            check_memory(sum(result.nbytes for result in results))
            return [result.copy(order="C") for result in results]
        self.verify(values)  # Known shapes with other integers: explain it in the user's terms.
        raise failure

    def _timed(self, node: Node, arguments: Sequence[Array]) -> list[Array]:
        start = perf_counter()
        results = perform(node, arguments)
        seconds, runs = self._spent.get(node, (0.0, 0))
        self._spent[node] = seconds + perf_counter() - start, runs + 1
        fresh = [r for r in results if not any(np.may_share_memory(r, argument) for argument in arguments)]
        self._bytes += sum(result.nbytes for result in fresh)
        self.peak_bytes = max(self.peak_bytes, self._bytes)
        return results


def compiled(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    device: Device,
    verify: Verify = lambda values: None,
    **options: Any,
) -> Any:
    """A graph that builds native code as its calls need it. The compiler loads here, on first use.

    A part of a function needs no `verify`, since the whole has had its shapes verified.
    """
    from labgraph.compile.staged import Staged

    parameters = {variable for variable in inputs if isinstance(variable, Shared)}
    return Staged(list(inputs), list(outputs), parameters, device.backend(), verify, **options)
