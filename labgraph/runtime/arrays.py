"""Values that may live on a device."""

from __future__ import annotations

from typing import Any

import numpy as np

from labgraph.graph.types import Array


def to_host(value: Any) -> Array:
    """A NumPy array as it is, or a device array's copy."""
    return value if isinstance(value, np.ndarray) else value.get()
