"""Packing statements into few launches, since each costs the host more than a small kernel takes to run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from labgraph.compile.program import Buffer, Contract, If, Map, Split, Statement, walk
from labgraph.compile.values import new_counter
from labgraph.cuda.layouts import is_product
from labgraph.cuda.statements import Batch, Parts, buffers_in, elements, never_above, written_in
from labgraph.graph.nodes import Node

# A map of no more indices can share one block with others, dependent or not.
LARGEST_SMALL_MAP = 1 << 11
LARGEST_SMALL_PRODUCT = 1 << 14
MOST_MEMBERS = {"block": 64, "grid": 12}
# A statement joins one of this many earlier launches. Going further back would hold its memory for longer.
REACH = 8


@dataclass
class _Launch:
    kind: Literal["block", "grid", "other"]
    members: list[Statement] = field(default_factory=list)
    touched: set[Buffer] = field(default_factory=set)
    written: set[Buffer] = field(default_factory=set)

    def statement(self) -> Statement:
        if self.kind == "grid":
            return Batch(self.members, nodes=nodes_of(self.members))
        return one_block(self.members) if self.kind == "block" else self.members[0]


def packed(statements: Iterable[Statement]) -> list[Statement]:
    """Small statements in one-block splits, and independent large ones in batches."""
    launches: list[_Launch] = []
    for statement in statements:
        touched, written = set(buffers_in([statement])), written_in([statement])
        small, spreads = is_small(statement), isinstance(statement, Map | Parts)
        home = None
        for launch in reversed(launches[-REACH:]):
            depends = not (touched.isdisjoint(launch.written) and written.isdisjoint(launch.touched))
            suits = small if launch.kind == "block" else launch.kind == "grid" and spreads and not depends
            if suits and len(launch.members) < MOST_MEMBERS[launch.kind]:
                home = launch
            if depends:
                break
        if home is None:
            home = _Launch("block" if small else "grid" if spreads else "other")
            launches.append(home)
        home.members.append(statement)
        home.touched |= touched
        home.written |= written
    return [launch.statement() for launch in launches]


def is_small(statement: Statement) -> bool:
    """Whether one block runs the statement about as quickly as many, in every call."""
    if isinstance(statement, If):
        return all(is_small(inner) for side in statement.bodies() for inner in side)
    if not isinstance(statement, Map | Contract):
        return False
    multiplies = isinstance(statement, Contract) or is_product(statement)
    return never_above(elements(statement), LARGEST_SMALL_PRODUCT if multiplies else LARGEST_SMALL_MAP)


def nodes_of(body: Sequence[Statement]) -> tuple[Node, ...]:
    """The user's nodes whose work the statements do."""
    return tuple(dict.fromkeys(node for statement in walk(body) for node in statement.nodes))


def one_block(body: list[Statement]) -> Split:
    """The statements as the only part of a split."""
    return Split(new_counter(), 1, body, nodes=nodes_of(body))
