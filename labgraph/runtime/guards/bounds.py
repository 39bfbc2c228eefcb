"""Bounds on magnitudes, which spare NanGuardMode from checking what cannot be bad unless an operand is."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.runtime.guards.flow import SELECTIONS, function_of, moves
from labgraph.tensor.elementwise import Cast

# Each rule holds for finite operands, and so also promises that the result is not NaN.
_RULES: dict[str, Callable[..., float]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "absorbing_multiply": lambda a, b: a * b,
    "square": lambda a: a * a,
    **dict.fromkeys(("negative", "absolute"), lambda a: a),
    **dict.fromkeys(("softplus", "floor", "ceil", "rint", "trunc"), lambda a: a + 1),
    **dict.fromkeys(("tanh", "sigmoid", "sin", "cos", "erf", "sign"), lambda a: 1.0),
}


def constant_bound(constant: Constant) -> float:
    """The largest magnitude in a constant, and inf for NaN."""
    largest = float(np.abs(constant.value).max(initial=0))
    return math.inf if math.isnan(largest) else largest


def bound_of(node: Node, bound: Callable[[Variable], float]) -> float:
    """A bound on the node's float results, from the bounds of its operands; inf where there is none."""
    floats: Sequence[float] = [bound(v) for v in node.inputs if v.type.is_float]
    if isinstance(node.op, Cast) and not floats:
        dtype = node.inputs[0].type.dtype
        return 1.0 if dtype == "bool" else float(np.iinfo(dtype).max) + 1
    if not floats or math.inf in floats:
        return math.inf
    function = function_of(node)
    if moves(node) or isinstance(node.op, Cast) or node.op.lazy or node.op.label in SELECTIONS:
        return max(floats)
    if function == "divide" and (divisor := node.inputs[1].known):
        return floats[0] / abs(divisor)
    if node.op.label == "softmax":
        return 1.0
    return _RULES[function](*floats) if function in _RULES else math.inf
