"""Write any recurrence as a symbolic graph, and compile the whole loop for CPU or CUDA."""

from __future__ import annotations

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing labgraph costs no more than the program needs.
_EXPORTS = {
    "graph.settings": ["config"],
    "graph.errors": ["GraphError", "GraphWarning", "ScanConflictError"],
    "graph.nodes": ["Variable"],
    "graph.printing": ["dprint"],
    "graph.rewriting": ["rewrite"],
    "tensor.shared": ["shared", "parameters"],
    "tensor.python_op": ["as_op"],
    "autodiff": ["grad", "jvp", "stop_gradient", "custom_gradient"],
    "control": ["scan", "until", "map", "reduce", "foldl", "foldr", "ifelse", "jacobian", "hessian", "check"],
    "runtime": ["function", "Function", "NanGuardMode", "NanGuardError", "watch"],
    "runtime.monitor": ["Monitor"],
    "runtime.objectives": ["objective"],
    "runtime.gradient_check": ["verify_grad"],
    "runtime.modes": ["DebugMode"],
    "runtime.debugging.errors": ["BadOptimization", "BadKernel"],
    "runtime.latest": ["last_report", "last_monitor"],
    "nn.checkpoints": ["save", "restore"],
    "widgets": ["inspect"],
    "kernel": ["load_ipython_extension", "unload_ipython_extension"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
_SUBPACKAGES = ("tensor", "nn")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"labgraph.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'labgraph' has no attribute {name!r}")
    value = getattr(import_module(f"labgraph.{_MODULES[name]}"), name)
    if not name.startswith("last_"):
        globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES, *_SUBPACKAGES})
