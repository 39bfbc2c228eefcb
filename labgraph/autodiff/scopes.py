"""Which nodes are needed only when a branch is taken, so that their derivatives can be as lazy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from labgraph.graph.nodes import Node, Variable
from labgraph.tensor.elementwise import Elementwise

# A node that several branches share is differentiated in each, up to this many, and beyond that eagerly.
_MOST_COPIES = 4


@dataclass(eq=False)
class Scope:
    """The whole graph, or the part that a branch of a lazy node needs and its surroundings do not.

    `nodes` are last to first. `branches` has, for each lazy one, its two scopes and their inputs' positions.
    """

    parent: Scope | None = None
    sibling: Scope | None = None
    nodes: list[Node] = field(default_factory=list)
    branches: dict[Node, list[tuple[Scope, Sequence[int]]]] = field(default_factory=dict)
    cotangents: dict[Variable, Variable] = field(default_factory=dict)

    def add(self, variable: Variable, cotangent: Variable) -> None:
        """Add a contribution to a variable's cotangent."""
        earlier = self.cotangents.get(variable)
        self.cotangents[variable] = cotangent if earlier is None else Elementwise("add")(earlier, cotangent)

    def outwards(self) -> Iterator[Scope]:
        """This scope, and then those around it."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


def scopes_of(nodes: Sequence[Node], outputs: Sequence[Variable]) -> Scope:
    """The outermost scope of a graph, given its sorted nodes."""
    root = Scope()
    if not any(node.op.lazy for node in nodes):
        root.nodes = list(reversed(nodes))
        return root
    users = {output.owner: [root] for output in outputs}
    for node in reversed(nodes):
        for scope in users[node]:
            scope.nodes.append(node)
            uses = dict.fromkeys(range(len(node.inputs)), scope)
            if node.op.lazy:
                then, otherwise = Scope(scope), Scope(scope)
                then.sibling, otherwise.sibling = otherwise, then
                scope.branches[node] = [(b, node.op.select(np.array(b is then))) for b in (then, otherwise)]
                uses |= {position: branch for branch, chosen in scope.branches[node] for position in chosen}
            for position, user in uses.items():
                if (owner := node.inputs[position].owner) is not None:
                    users[owner] = _with_user(users.get(owner, []), user)
    return root


def _with_user(scopes: list[Scope], user: Scope) -> list[Scope]:
    """The fewest scopes, none inside another, that cover these and one more."""
    if scopes and any(scope in scopes for scope in user.outwards()):
        return scopes
    # What both branches need is needed whichever is taken.
    while user.parent is not None and user.sibling in scopes:
        user = user.parent
    scopes = [*(scope for scope in scopes if user not in scope.outwards()), user]
    return scopes if len(scopes) <= _MOST_COPIES else [reduce(_around_both, scopes)]


def _around_both(first: Scope, second: Scope) -> Scope:
    around = set(first.outwards())
    return next(scope for scope in second.outwards() if scope in around)
