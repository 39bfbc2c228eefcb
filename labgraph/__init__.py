"""Write any recurrence as a symbolic graph, and compile the whole loop for CPU or CUDA."""

from importlib import import_module
from typing import Any

import lazy_loader

__version__ = "0.1.0"

# The names of `__init__.pyi` load on first use, so that an import costs no more than the program needs.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in ("last_report", "last_monitor"):  # These change, so they are looked up each time.
        return getattr(import_module("labgraph.runtime.latest"), name)
    return _load(name)
