"""The cheapest set of vertices that separates two others, by augmenting paths.

SciPy has a maximum flow, but importing it takes longer than a whole build.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from math import inf
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def minimum_cut(
    predecessors: Mapping[Item, Sequence[Item]],
    sources: Iterable[Item],
    sinks: Iterable[Item],
    cost: Callable[[Item], int | None],
) -> list[Item]:
    """Of the cheapest cuts, the one nearest the sinks. An item whose cost is None cannot be cut."""
    # Flow runs from the sinks to the sources, so that what it can still reach ends at the nearest cut.
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    for item, others in predecessors.items():
        price = cost(item)
        room[item, "after"][item, "before"] = inf if price is None else max(price, 1)
        for other in others:
            room[item, "before"][other, "after"] = inf
    for item in sinks:
        room["start"][item, "after"] = inf
    for item in sources:
        room[item, "before"]["end"] = inf
    while True:
        parents: dict[Hashable, Hashable] = {"start": None}
        queue: deque[Hashable] = deque(["start"])
        while queue and "end" not in parents:
            vertex = queue.popleft()
            for neighbour, capacity in room[vertex].items():
                if capacity > 0 and neighbour not in parents:
                    parents[neighbour] = vertex
                    queue.append(neighbour)
        if "end" not in parents:
            return [
                item
                for item in predecessors
                if (item, "after") in parents and (item, "before") not in parents
            ]
        path: list[tuple[Hashable, Hashable]] = []
        vertex = "end"
        while vertex != "start":
            path.append((parents[vertex], vertex))
            vertex = parents[vertex]
        flow = min(room[tail][head] for tail, head in path)
        for tail, head in path:
            room[tail][head] -= flow
            room[head][tail] += flow
