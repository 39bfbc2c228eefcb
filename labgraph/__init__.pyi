# The public names. `__init__.py` reads this file to load each of them on first use.
from . import nn, tensor
from .autodiff import custom_gradient, grad, jvp, stop_gradient
from .control import check, foldl, foldr, hessian, ifelse, jacobian, map, reduce, scan, until
from .graph.errors import GraphError, GraphWarning, ScanConflictError
from .graph.nodes import Variable
from .graph.printing import dprint
from .graph.rewriting import rewrite
from .graph.settings import config
from .kernel import load_ipython_extension, unload_ipython_extension
from .nn.checkpoints import restore, save
from .runtime import Function, NanGuardError, NanGuardMode, function, watch
from .runtime.debugging.errors import BadKernel, BadOptimization
from .runtime.gradient_check import verify_grad
from .runtime.latest import last_monitor, last_report
from .runtime.modes import DebugMode
from .runtime.monitor import Monitor
from .runtime.objectives import objective
from .tensor.python_op import as_op
from .tensor.shared import parameters, shared
from .widgets import inspect

__version__: str
__all__ = [
    "BadKernel",
    "BadOptimization",
    "DebugMode",
    "Function",
    "GraphError",
    "GraphWarning",
    "Monitor",
    "NanGuardError",
    "NanGuardMode",
    "ScanConflictError",
    "Variable",
    "as_op",
    "check",
    "config",
    "custom_gradient",
    "dprint",
    "foldl",
    "foldr",
    "function",
    "grad",
    "hessian",
    "ifelse",
    "inspect",
    "jacobian",
    "jvp",
    "last_monitor",
    "last_report",
    "load_ipython_extension",
    "map",
    "nn",
    "objective",
    "parameters",
    "reduce",
    "restore",
    "rewrite",
    "save",
    "scan",
    "shared",
    "stop_gradient",
    "tensor",
    "unload_ipython_extension",
    "until",
    "verify_grad",
    "watch",
]
