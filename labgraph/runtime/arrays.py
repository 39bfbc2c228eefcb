"""Small helpers for arrays, which may live on a device."""

from __future__ import annotations

from typing import Any

import numpy as np

from labgraph.graph.types import Array


def to_host(value: Any) -> Array:
    """A NumPy array as it is, or a device array's copy."""
    return value if isinstance(value, np.ndarray) else value.get()


def first_index(values: Array) -> tuple[int, ...]:
    """The place of the first true, or the first largest, element."""
    return tuple(map(int, np.unravel_index(values.argmax(), values.shape)))
