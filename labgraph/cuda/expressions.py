"""The scalar primitives as CUDA C expressions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from labgraph.graph.scalar import Scalar
from labgraph.graph.types import DTYPES, FLOATS

BYTES = {dtype: np.dtype(dtype).itemsize for dtype in DTYPES}
IN_REGISTER = {dtype: dtype for dtype in DTYPES} | {"float32": "float", "float64": "double"}
# A byte that nothing has written yet may be copied, which a C bool would not allow.
IN_MEMORY = IN_REGISTER | {"bool": "uint8"}

# NVRTC has no standard headers, and CUDA's own take seconds to read.
PRELUDE = """\
typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned uint32;
typedef unsigned long long uint64;

extern __shared__ __align__(16) uint8 shared_memory[];

__device__ inline int64 length_min(int64 a, int64 b) { return a < b ? a : b; }
__device__ inline int64 length_max(int64 a, int64 b) { return a < b ? b : a; }
__device__ inline int64 length_quotient(int64 a, int64 b) { return a / b; }
__device__ inline int64 length_extent(int64 start, int64 block, int64 total) {
  return length_min(block, total - start);
}
"""

ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "shift_left": "<<"}
OPERATORS = {
    "divide": "/",
    "quotient": "/",
    "remainder": "%",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shift_right": ">>",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
}
FUNCTIONS = {name: name for name in ("fma", "sqrt", "floor", "ceil", "trunc", "rint", "copysign")}
FUNCTIONS["abs"] = "fabs"
FROM_BITS = {"float32": "__int_as_float", "float64": "__longlong_as_double"}
TO_BITS = {"float32": "__float_as_int", "float64": "__double_as_longlong"}


def literal(value: float, dtype: str) -> str:
    """A constant, exact to the bit."""
    if dtype == "bool":
        return "true" if value else "false"
    if dtype not in FLOATS:
        number = int(value) % (1 << 8 * BYTES[dtype])
        return f"{dtype}({number}ULL)" if number >> 31 else f"{dtype}({number})"
    with np.errstate(over="ignore"):
        rounded = np.array(value, dtype)
    if np.isfinite(rounded):
        return f"({float(rounded)!r}{'f' * (dtype == 'float32')})"
    return f"{FROM_BITS[dtype]}({literal(rounded.view(f'u{BYTES[dtype]}').item(), f'int{8 * BYTES[dtype]}')})"


def call(function: str, dtype: str, operands: Sequence[str]) -> str:
    """A function of the C library, by its float64 name."""
    return f"{function}{'f' * (dtype == 'float32')}({', '.join(operands)})"


def combine(kind: str | None, dtype: str, total: str, term: str) -> str:
    """One step of a reduction, on two names. A NaN on either side stays, which `fmaxf` would hide."""
    if dtype == "bool":
        return f"{total} {'||' if kind in ('sum', 'max') else '&&'} {term}"
    if kind in ("sum", "prod"):
        return _arithmetic("add" if kind == "sum" else "multiply", dtype, total, term)
    better = f"{term} {'>' if kind == 'max' else '<'} {total}"
    return f"{better}{f' || {term} != {term}' * (dtype in FLOATS)} ? {term} : {total}"


def _arithmetic(primitive: str, dtype: str, first: str, second: str) -> str:
    operator = ARITHMETIC[primitive]
    if dtype in FLOATS:
        return f"{first} {operator} {second}"
    # Signed overflow is undefined in C, and narrow integers are promoted to signed ones.
    wide = "uint64" if BYTES[dtype] == 8 else "uint32"
    return f"{dtype}({wide}({first}) {operator} {wide}({second}))"


def _cast(value: str, source: str, target: str) -> str:
    if source in FLOATS and target not in (*FLOATS, "bool", "uint64", "int64"):
        # The hardware saturates, where NumPy's narrow integers wrap.
        value = f"{'int64' if target == 'uint32' else 'int32'}({value})"
    return f"{IN_REGISTER[target]}({value})"


def _bitcast(value: str, source: str, target: str) -> str:
    if target in FLOATS:
        return f"{FROM_BITS[target]}({value})"
    return f"{target}({TO_BITS[source]}({value}))" if source in FLOATS else f"{target}({value})"


def expression(scalar: Scalar, operands: Sequence[str]) -> str:
    """Any primitive that touches no memory, on operands that are names or literals."""
    primitive, dtype = scalar.primitive, scalar.dtype
    if primitive in ARITHMETIC:
        return _arithmetic(primitive, dtype, *operands)
    if primitive in OPERATORS:
        return f" {OPERATORS[primitive]} ".join(operands)
    if primitive in FUNCTIONS:
        return call(FUNCTIONS[primitive], dtype, operands)
    match primitive:
        case "select":
            return "{} ? {} : {}".format(*operands)
        case "negative":
            return f"-{operands[0]}" if dtype in FLOATS else _arithmetic("subtract", dtype, "0", operands[0])
        case "cast":
            return _cast(operands[0], scalar.operands[0].dtype, dtype)
        case "bitcast":
            return _bitcast(operands[0], scalar.operands[0].dtype, dtype)
        case "call":
            return call(scalar.detail, dtype, operands)
        case "patch":
            return f"{operands[0]} ? {call(scalar.detail, dtype, operands[2:])} : {operands[1]}"
    raise NotImplementedError(primitive)
