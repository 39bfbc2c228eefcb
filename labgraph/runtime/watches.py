"""`lg.watch`: marking an inner value for the monitor."""

from __future__ import annotations

import weakref
from itertools import count

from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.traversal import leaves
from labgraph.runtime.definition import Definition
from labgraph.tensor.inputs import Unsaved


class Watched(str):
    """The name of a watched variable. A name follows its variable through every copy of the graph."""


class _Watchers(Unsaved, dict[str | None, Variable]):
    """The watched variables that depend on a leaf, by name."""


_serial = count(1)
_latest = 0
_known: weakref.WeakKeyDictionary[Definition, tuple[int, tuple[int, ...]]] = weakref.WeakKeyDictionary()


def watch(variable: Variable, name: str | None = None) -> Variable:
    """Have monitors record this value, such as a scan's state, and return it.

    A scalar outside any scan gives one series. Anything else gives its mean and its largest magnitude.
    """
    global _latest
    if not isinstance(variable, Variable):
        raise TypeError(
            "lg.watch takes a variable of a graph; for a plain number use monitor.log(name=value)"
        )
    # A variable made here is named by the assignment around the call: `h = lg.watch(T.tanh(...))`.
    variable.name = Watched(name or variable.name or Variable(variable.type).name or "watched")
    # No output need depend on the value, so it hangs on its leaves, where a function will find it.
    for leaf in leaves([variable]):
        if leaf is not variable and not isinstance(leaf, Constant):
            vars(leaf)["watchers"] = _Watchers({**watchers_of(leaf), variable.name: variable})
    _latest = next(_serial)
    return variable


def watchers_of(leaf: Variable) -> dict[str | None, Variable]:
    """The watched variables that depend on a leaf, by name."""
    return vars(leaf).get("watchers") or {}


def watches_of(definition: Definition) -> tuple[int, ...]:
    """The identities of the function's watched variables, which tell whether it needs another program."""
    serial, identities = _known.get(definition, (-1, ()))
    if serial != _latest:
        from labgraph.runtime.instruments import watched_variables

        identities = tuple(variable.serial for variable in watched_variables(definition))
        _known[definition] = _latest, identities
    return identities
