"""Checking the settings that users give layers, optimisers and `fit`."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Mapping
from typing import Any


def chosen(choice: Any, table: Mapping[str, Any], subject: str) -> Any:
    """The table's entry for a name. A function stands for itself."""
    if callable(choice):
        return choice
    if not isinstance(choice, str) or choice.lower() not in table:
        raise ValueError(f"{subject} must be a function or one of {', '.join(table)}, not {choice!r}")
    return table[choice.lower()]


def count(value: Any, subject: str, lowest: int = 1) -> int:
    """The value as a whole number of at least `lowest`."""
    if isinstance(value, bool) or not hasattr(type(value), "__index__") or value < lowest:
        raise ValueError(f"{subject} must be a whole number of at least {lowest}, not {value!r}")
    return operator.index(value)


def bounded(value: Any, subject: str, below: float = math.inf) -> float:
    """The value as a float from 0 up to, but without, `below`."""
    if not hasattr(value, "__float__") or not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{subject} must be a number that is at least 0 and {limit}, not {value!r}")
    return float(value)


def unique(name: str, taken: Collection[str]) -> str:
    """The name, or the first of `name_2`, `name_3` and so on that is free."""
    number, candidate = 1, name
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def as_list(value: Any) -> list[Any]:
    """A list's or a tuple's items, or anything else as the only item."""
    return list(value) if isinstance(value, list | tuple) else [value]
