"""The scalar primitives, loads and stores as LLVM instructions on vectors of any number of lanes."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

import numpy as np

from labgraph.cpu.text import Function, Integer
from labgraph.graph.scalar import Scalar
from labgraph.graph.types import DTYPES, FLOATS

BYTES = {dtype: np.dtype(dtype).itemsize for dtype in DTYPES}
IN_MEMORY = {dtype: f"i{8 * size}" for dtype, size in BYTES.items()} | {
    "float32": "float",
    "float64": "double",
}
IN_REGISTER = IN_MEMORY | {"bool": "i1"}

# The instruction for floats, for signed integers, and for unsigned ones and bool.
BINARY = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "quotient": ("", "sdiv", "udiv"),
    "remainder": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shift_left": ("", "shl", "shl"),
    "shift_right": ("", "ashr", "lshr"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
}
INTRINSICS = {name: name for name in ("fma", "sqrt", "floor", "ceil", "trunc", "rint", "copysign")} | {
    "abs": "fabs"
}


def _family(dtype: str) -> int:
    return 0 if dtype in FLOATS else 1 if dtype.startswith("int") else 2


def constant_text(value: float, dtype: str) -> str:
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            return "0x" + struct.pack(">d", float(np.dtype(dtype).type(value))).hex()
    if dtype == "bool":
        return "true" if value else "false"
    half = 1 << (8 * BYTES[dtype] - 1)
    return str((int(value) + half) % (2 * half) - half)


class Lanes:
    """Emits instructions on vectors of `count` lanes; one lane is a plain scalar.

    With a `mask`, only its lanes touch memory.
    """

    def __init__(self, function: Function, count: int, mask: str | None = None) -> None:
        self.function, self.count, self.mask = function, count, mask

    def of(self, element: str) -> str:
        return element if self.count == 1 else f"<{self.count} x {element}>"

    def type(self, dtype: str) -> str:
        return self.of(IN_REGISTER[dtype])

    def suffix(self, dtype: str) -> str:
        element = f"{'f' if dtype in FLOATS else 'i'}{8 * BYTES[dtype]}"
        return element if self.count == 1 else f"v{self.count}{element}"

    def constant(self, value: float, dtype: str) -> str:
        text = constant_text(value, dtype)
        return text if self.count == 1 else f"splat ({IN_REGISTER[dtype]} {text})"

    def numbers(self, scale: int = 1, element: str = "i64") -> str:
        """The constant vector 0, scale, 2 * scale and so on."""
        return f"<{', '.join(f'{element} {lane * scale}' for lane in range(self.count))}>"

    def splat(self, value: Integer, element: str) -> str:
        if self.count == 1:
            return str(value)
        vector = self.of(element)
        first = self.function.value(f"insertelement {vector} poison, {element} {value}, i64 0")
        return self.function.value(
            f"shufflevector {vector} {first}, {vector} poison, {self.of('i32')} zeroinitializer"
        )

    def first(self, count: Integer) -> Lanes:
        """These lanes, masked to the first `count` of them, which is small but may be negative."""
        limit = self.splat(self.function.value(f"trunc i64 {count} to i32"), "i32")
        mask = self.function.value(f"icmp slt {self.of('i32')} {self.numbers(1, 'i32')}, {limit}")
        return Lanes(self.function, self.count, mask)

    def shuffle(self, dtype: str, first: str, second: str, picks: Iterable[int]) -> str:
        chosen = [f"i32 {pick}" for pick in picks]
        type = self.type(dtype)
        return self.function.value(
            f"shufflevector {type} {first}, {type} {second}, <{len(chosen)} x i32> <{', '.join(chosen)}>"
        )

    def lane(self, vector: str, dtype: str, lane: int) -> str:
        return (
            vector
            if self.count == 1
            else self.function.value(f"extractelement {self.type(dtype)} {vector}, i64 {lane}")
        )

    def assemble(self, lanes: Sequence[str], dtype: str) -> str:
        if self.count == 1:
            return lanes[0]
        vector = "poison"
        for position, lane in enumerate(lanes):
            vector = self.function.value(
                f"insertelement {self.type(dtype)} {vector}, {IN_REGISTER[dtype]} {lane}, i64 {position}"
            )
        return vector

    def load(self, pointer: str, dtype: str) -> str:
        """Consecutive elements."""
        type, function = self.of(IN_MEMORY[dtype]), self.function
        if self.mask:
            arguments = (
                ("ptr", pointer),
                ("i32", BYTES[dtype]),
                (self.of("i1"), self.mask),
                (type, "zeroinitializer"),
            )
            value = function.external(type, f"llvm.masked.load.{self.suffix(dtype)}.p0", *arguments)
        else:
            value = function.fresh(f"load {type}, ptr {pointer}, align {BYTES[dtype]}")
        return function.value(f"icmp ne {type} {value}, zeroinitializer") if dtype == "bool" else value

    def store(self, pointer: str, dtype: str, value: str) -> None:
        type, function = self.of(IN_MEMORY[dtype]), self.function
        if dtype == "bool":
            value = function.value(f"zext {self.type(dtype)} {value} to {type}")
        if self.mask:
            arguments = ((type, value), ("ptr", pointer), ("i32", BYTES[dtype]), (self.of("i1"), self.mask))
            function.external("void", f"llvm.masked.store.{self.suffix(dtype)}.p0", *arguments)
        else:
            function.do(f"store {type} {value}, ptr {pointer}, align {BYTES[dtype]}")

    def binary(self, primitive: str, dtype: str, first: str, second: str) -> str:
        return self.function.value(
            f"{BINARY[primitive][_family(dtype)]} {self.type(dtype)} {first}, {second}"
        )

    def select(self, condition: str, dtype: str, then: str, otherwise: str) -> str:
        type = self.type(dtype)
        return self.function.value(f"select {self.of('i1')} {condition}, {type} {then}, {type} {otherwise}")

    def intrinsic(self, name: str, dtype: str, *operands: str) -> str:
        type = self.type(dtype)
        return self.function.external(
            type, f"llvm.{name}.{self.suffix(dtype)}", *((type, o) for o in operands), pure=True
        )

    def any(self, condition: str) -> str:
        """Whether the condition holds in a lane that is not masked out."""
        if self.mask:
            condition = self.binary("and", "bool", condition, self.mask)
        if self.count == 1:
            return condition
        return self.function.external(
            "i1", f"llvm.vector.reduce.or.v{self.count}i1", (self.of("i1"), condition), pure=True
        )

    def combine(self, kind: str, dtype: str, total: str, term: str) -> str:
        """One step of a reduction. A NaN on either side stays."""
        if dtype == "bool":
            return self.binary("or" if kind in ("sum", "max") else "and", dtype, total, term)
        if kind in ("sum", "prod"):
            return self.binary("add" if kind == "sum" else "multiply", dtype, total, term)
        ordered = (total, term) if kind == "max" else (term, total)
        better = self.select(self.binary("less", dtype, *ordered), dtype, term, total)
        return (
            self.select(self.binary("not_equal", dtype, term, term), dtype, term, better)
            if dtype in FLOATS
            else better
        )

    def across(self, kind: str, dtype: str, vector: str) -> str:
        """The reduction of a vector whose number of lanes is a power of two, as a tree."""
        lanes = self
        while lanes.count > 1:
            half = Lanes(self.function, lanes.count // 2)
            if half.count == 1:
                low, high = (lanes.lane(vector, dtype, lane) for lane in (0, 1))
            else:
                low, high = (
                    lanes.shuffle(dtype, vector, "poison", range(n, n + half.count)) for n in (0, half.count)
                )
            lanes, vector = half, half.combine(kind, dtype, low, high)
        return vector

    def cast(self, value: str, source: str, target: str) -> str:
        if target == "bool":
            return self.binary("not_equal", source, value, "zeroinitializer")
        signed = _family(source) == 1
        if source in FLOATS and target in FLOATS:
            instruction = "fpext" if target == "float64" else "fptrunc"
        elif target in FLOATS:
            instruction = "sitofp" if signed else "uitofp"
        elif source in FLOATS:
            return self._to_integer(value, source, target)
        elif BYTES[target] == BYTES[source] and source != "bool":
            return value
        else:
            instruction = "trunc" if BYTES[target] < BYTES[source] else "sext" if signed else "zext"
        return self.function.value(f"{instruction} {self.type(source)} {value} to {self.type(target)}")

    def _to_integer(self, value: str, source: str, target: str) -> str:
        """Narrow integers wrap, as in NumPy. What no integer holds is frozen, so that it stays one number."""
        wide = target if target in ("uint64", "int64") else "int64" if target == "uint32" else "int32"
        instruction = "fptoui" if wide == "uint64" else "fptosi"
        whole = self.function.value(f"{instruction} {self.type(source)} {value} to {self.type(wide)}")
        return self.cast(self.function.value(f"freeze {self.type(wide)} {whole}"), wide, target)

    def call(self, name: str, dtype: str, operands: Sequence[str]) -> str:
        """A function of the C library, through a helper that runs it on each lane."""
        helper, element, type = Function(self.function.module), IN_REGISTER[dtype], self.type(dtype)
        vectors = [helper.parameter(type) for _ in operands]
        symbol = name + "f" * (dtype == "float32")
        lanes = Lanes(helper, self.count)
        results = [
            helper.external(
                element, symbol, *((element, lanes.lane(vector, dtype, lane)) for vector in vectors)
            )
            for lane in range(self.count)
        ]
        helper.do(f"ret {type} {lanes.assemble(results, dtype)}")
        callee = self.function.module.define(helper, f"lanes_{symbol}_", type)
        return self.function.value(
            f"call {type} {callee}({', '.join(f'{type} {operand}' for operand in operands)})"
        )

    def apply(self, scalar: Scalar, operands: Sequence[str]) -> str:
        """Any primitive that touches no memory."""
        primitive, dtype = scalar.primitive, scalar.dtype
        if primitive in BINARY:
            return self.binary(primitive, scalar.operands[0].dtype, *operands)
        if primitive in INTRINSICS:
            return self.intrinsic(INTRINSICS[primitive], dtype, *operands)
        match primitive:
            case "select":
                return self.select(operands[0], dtype, operands[1], operands[2])
            case "negative" if dtype in FLOATS:
                return self.function.value(f"fneg {self.type(dtype)} {operands[0]}")
            case "negative":
                return self.binary("subtract", dtype, "zeroinitializer", operands[0])
            case "cast":
                return self.cast(operands[0], scalar.operands[0].dtype, dtype)
            case "bitcast":
                return self.function.value(
                    f"bitcast {self.type(scalar.operands[0].dtype)} {operands[0]} to {self.type(dtype)}"
                )
            case "call":
                return self.call(scalar.detail, dtype, operands)
            case "patch":
                rare, fast, *arguments = operands
                with self.function.when(self.any(rare), [(self.type(dtype), fast)]) as result:
                    result[0] = self.select(rare, dtype, self.call(scalar.detail, dtype, arguments), fast)
                return result[0]
        raise NotImplementedError(primitive)
