"""A NumPy evaluator of scalar expressions: what a device must compute, bit for bit."""

import ctypes
import ctypes.util
from functools import cache

import numpy as np

from labgraph.graph.scalar import Scalar, in_order

_UFUNCS = {
    "quotient": lambda a, b: (a - np.fmod(a, b)) // b,
    "remainder": np.fmod,
    "select": np.where,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}


@cache
def _c_function(name, dtype, arity):
    suffix, c_type = {"float32": ("f", ctypes.c_float), "float64": ("", ctypes.c_double)}[dtype]
    function = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")[name + suffix]
    function.restype, function.argtypes = c_type, [c_type] * arity
    return np.frompyfunc(function, arity, 1)


def _compute(scalar, operands):
    match scalar.primitive:
        case "constant":
            return scalar.detail if scalar.is_float else np.uint64(scalar.detail % 2**64)
        case "cast":
            return operands[0]
        case "bitcast":
            return operands[0].view(scalar.dtype)
        case "fma" | "call":
            return _c_function(scalar.detail or "fma", scalar.dtype, len(operands))(*operands)
        case "patch":
            rare, fast, *arguments = operands
            return np.where(rare, _c_function(scalar.detail, scalar.dtype, len(arguments))(*arguments), fast)
    return (_UFUNCS.get(scalar.primitive) or getattr(np, scalar.primitive))(*operands)


def evaluate_formula(formula, *arrays):
    """`formula(*scalars)`, applied elementwise."""
    values = {Scalar("input", array.dtype.name): array for array in arrays}
    result = formula(*values)
    with np.errstate(all="ignore"):
        for scalar in in_order([result]):
            if scalar not in values:
                value = _compute(scalar, [values[operand] for operand in scalar.operands])
                values[scalar] = np.asarray(value).astype(scalar.dtype)
    return values[result]
