"""Loops and conditionals, their derivatives, and the analysis of their conflicts."""

from labgraph.control.analysis import check, infer_shapes, verify
from labgraph.control.folds import foldl, foldr, map, reduce
from labgraph.control.ifelse import ifelse
from labgraph.control.jacobians import hessian, jacobian
from labgraph.control.loops import scan, scan_updates
from labgraph.control.rewrites import stabilize
from labgraph.control.step_results import until

__all__ = [
    "check",
    "foldl",
    "foldr",
    "hessian",
    "ifelse",
    "infer_shapes",
    "jacobian",
    "map",
    "reduce",
    "scan",
    "scan_updates",
    "stabilize",
    "until",
    "verify",
]
