"""One module for each engine, imported only in that engine's own process.

Each has `VERSION`, `upload(array, device)`, `prepare(problem, arguments, device, **options)`, which gives a
function that runs one step and returns the loss as a float, `VARIANTS`, the options worth trying on each
device, and `elementwise_call(expression, array)`.
"""

from importlib import import_module
from types import ModuleType

TITLES = {"labgraph": "labgraph", "jax": "JAX", "torch": "PyTorch", "pytensor": "PyTensor"}


def load(engine: str) -> ModuleType:
    """The module that drives an engine."""
    return import_module(f"{__name__}.{engine}")
