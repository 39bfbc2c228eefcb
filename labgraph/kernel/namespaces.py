"""Finding graphs among the user's names.

The search runs around every cell, so it runs none of the user's code. That includes `isinstance`, which
would wake a lazy proxy.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace
from typing import Any, TypeVar

from IPython.core.error import UsageError

from labgraph.graph.nodes import Variable
from labgraph.runtime.functions import Function

MOST_MEMBERS = 2000

Kind = TypeVar("Kind")


def bindings(namespace: Mapping[str, Any]) -> dict[str, Variable | Function]:
    """The variables and functions under the user's names, or in their lists, dicts and own objects."""
    found: dict[str, Variable | Function] = {}
    for name, value in _own(namespace):
        pattern, members = _members(value)
        # Listed at one stroke, since a thread of the user's may be changing them.
        for position, (key, member) in enumerate(list(islice(members, MOST_MEMBERS))):
            if issubclass(type(member), Variable | Function):
                found[name + pattern.format(key if type(key) in (str, int) else position)] = member
    return found


def bound(namespace: Mapping[str, Any], kind: type[Kind]) -> list[Kind]:
    """The values of one kind that have names."""
    return [value for _, value in _own(namespace) if issubclass(type(value), kind)]


def look_up(expression: str, namespace: dict[str, Any]) -> Any:
    """The value of a name on a magic's line, which may be such as `model.loss` or `data[:8]`."""
    try:
        return eval(expression, namespace)
    except (NameError, AttributeError, LookupError, SyntaxError) as error:
        raise UsageError(f"cannot find {expression!r}: {error}") from None


def _own(namespace: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in list(namespace.items()):
        if isinstance(name, str) and not name.startswith("_") and name not in ("In", "Out"):
            yield name, value


def _members(value: Any) -> tuple[str, Iterable[tuple[Any, Any]]]:
    """How a member is spelt after the value's name, and the members by key."""
    kind = type(value)
    if issubclass(kind, dict):
        return "[{!r}]", dict.items(value)
    for sequence in (list, tuple):
        if issubclass(kind, sequence):
            return "[{!r}]", enumerate(sequence.__iter__(value))
    if kind.__module__ == "__main__" or kind is SimpleNamespace:
        with suppress(AttributeError):
            return ".{}", object.__getattribute__(value, "__dict__").items()
    return "", [("", value)]
