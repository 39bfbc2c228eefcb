"""Freeing the models that a program has replaced.

A graph is full of cycles, so only Python's collector frees it. That counts objects and not bytes, and would
let dozens of dead models pile up, however large their arrays.
"""

from __future__ import annotations

import gc
from collections.abc import Sequence

from labgraph.graph.nodes import Constant, Variable
from labgraph.tensor.shared import Shared

# Making this much takes about as long as a collection.
BYTES_BETWEEN_COLLECTIONS = 1 << 27

_bytes = _newest_serial = 0


def collect_if_due(leaves: Sequence[Variable]) -> None:
    """Collect if the earlier functions' arrays are worth it, then count those of a new function."""
    global _bytes, _newest_serial
    if _bytes > BYTES_BETWEEN_COLLECTIONS and gc.isenabled():
        _bytes = 0
        gc.collect()
    new = [leaf for leaf in leaves if isinstance(leaf, Shared | Constant) and leaf.serial > _newest_serial]
    _bytes += sum(leaf.value.nbytes for leaf in new)
    _newest_serial = max((leaf.serial for leaf in new), default=_newest_serial)
