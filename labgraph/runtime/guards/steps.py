"""From a step of any scan in a replay to the step of the scan that the user wrote.

A gradient adds scans of its own: one that runs backwards, perhaps over only the last steps, and with
`checkpoint_every` a loop over whole chunks and a loop over the rest. All share the written step's leaves.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Node
from labgraph.graph.traversal import toposort
from labgraph.runtime.replay import Recording


class Level(NamedTuple):
    """One step of one scan, within the recording that holds the scan."""

    recording: Recording
    node: Node
    step: int


def written_levels(levels: Sequence[Level]) -> list[Level]:
    """Each written scan around a value, or the nearest to it that ran, and the step in its terms."""
    written = []
    remaining = iter(levels)
    for recording, node, step in remaining:
        family = [other for other in recording.tapes if related(node, other)]
        first = next((other for other in family if other.origin.phase == "forward"), node)
        reverse = _op(first).reverse != (first.origin.phase == "backward")
        chunked = [other for other in family if _chunk(other)]
        if _chunk(node) and (inner := next(remaining, None)):
            rest = [other for other in family if not _chunk(other) and not _op(other).checkpoint_every]
            start = len(recording.tapes[rest[0]]) if reverse and rest else 0
            step = start + step * _chunk_size(node) + inner.step
        elif chunked and not _op(node).checkpoint_every and not reverse:
            step += len(recording.tapes[chunked[0]]) * _chunk_size(chunked[0])
        elif not chunked and not reverse:
            step += len(recording.tapes[first]) - len(recording.tapes[node])
        written.append(Level(recording, first, step))
    return written


def _op(node: Node) -> Scan:
    assert isinstance(node.op, Scan)
    return node.op


def _chunk(node: Node) -> Node | None:
    """The inner scan, if this one loops over chunks."""
    inner = toposort(node.op.inner_outputs)
    return next((n for n in inner if isinstance(n.op, Scan) and n.origin.frames == node.origin.frames), None)


def _chunk_size(node: Node) -> int:
    chunk = _chunk(node)
    assert chunk is not None
    return int(chunk.inputs[0].known or 0)


def related(first: Node, second: Node) -> bool:
    """Whether two scans come from the same written one."""
    if first.origin.frames != second.origin.frames:
        return False
    leaves = [_op(_chunk(node) or node).step.inputs for node in (first, second)]
    return first is second or not set(leaves[0]).isdisjoint(leaves[1])
