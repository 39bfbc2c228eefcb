"""Theano's optimiser, as far as libraries need it to import: what they register is kept, and never run.

An optimisation gives an equal graph, so results stay right without it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from labgraph.graph.traversal import toposort


class Optimizer:
    """Any optimisation of Theano's, with the arguments that it was made from."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.arguments, self.keywords = arguments, keywords


def local_optimizer(*tracks: Any, **options: Any) -> Callable[[Any], Any]:
    """A decorator that gives a function of a node back, with itself as `transform`."""

    def decorate(function: Any) -> Any:
        function.transform = function
        return function

    return decorate


def register(optimizer: Any = None, *tags: Any, **options: Any) -> Any:
    """`register_canonicalize` and its kin, as a function, a decorator, or one with tags."""
    return register if optimizer is None or isinstance(optimizer, str) else optimizer


class Database(dict[str, Any]):
    """Optimisations by name. Each name that was not registered is another database."""

    def register(self, name: str, optimizer: Any, *tags: Any, **options: Any) -> None:
        """Keep an optimisation."""
        self[name] = optimizer

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, Database())


optdb = Database()


def copy_stack_trace(from_var: Any, to_var: Any) -> Any:
    """`to_var`, whose node has recorded its own source."""
    return to_var


def check_stack_trace(f_or_fgraph: Any, ops_to_check: Any = "last", bug_print: str = "raise") -> bool:
    """Whether every node of a function or a graph knows the line that made it."""
    return all(node.origin.frames for node in toposort(f_or_fgraph.outputs))
