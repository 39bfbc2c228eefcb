"""The compiler's own graph: a few kinds of value with symbolic shapes, equal ones being one object.

A value in a loop refers to outer values directly, and belongs to the loop only if it depends on the
loop's counter. So merging and the hoisting of invariants need no pass.

| kind | arguments | detail |
|---|---|---|
| `array` | | its position among the call's arrays |
| `literal` | | the bytes of its one element |
| `ramp` | | an `Affine` of its indices |
| `view` | source | an `Index` |
| `reshape` | source | how many of the source's axes merge into each axis |
| `map` | operands of its own shape | the function's name |
| `reduce` | operand | `Reduction` |
| `contract` | two operands of one shape, multiplied | `Reduction` |
| `concatenate` | pieces | the axis |
| `gather` | source, indices of its own shape | `Addressing` |
| `scatter` | base, value, indices of the value's shape | `Addressing` |
| `loop` | initial carries, next carries, perhaps a stop condition | `Header` |
| `carry` | | the counter, and its position |
| `final` | loop | the carry's position |
| `stack` | loop, a value of each step | |
| `total` | loop, a value of each step | sum, prod, max, min or last |
| `blocks` | loop, a block of the result | the axis, and the block's start |
| `branch` | condition | a number that tells it from others |
| `choice` | branch, then, otherwise | |
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, NamedTuple

from labgraph.compile.affine import Index
from labgraph.compile.assumptions import Assumptions
from labgraph.compile.lengths import Atom, Length, Shape, counters_in, product
from labgraph.graph.nodes import Node
from labgraph.graph.postorder import postorder

# The results of a loop.
EMISSIONS = frozenset({"final", "stack", "total", "blocks"})
# Values that take no memory and no statement of their own.
VIRTUAL = frozenset({"view", "literal", "ramp"})


class Reduction(NamedTuple):
    combine: str
    axes: tuple[int, ...]


class Addressing(NamedTuple):
    """An index into a source, to which index values are added on its `indirect` axes."""

    where: Index
    indirect: tuple[int, ...]
    accumulate: bool = False


class Header(NamedTuple):
    """A loop's counter and trip count. The iterations of a `parallel` one are independent."""

    counter: Atom
    steps: Length
    carries: int = 0
    reverse: bool = False
    parallel: bool = False
    chunked: bool = False


class Value:
    """A node of the compiler's graph. `free` holds the counters of the loops that it lives in."""

    __slots__ = ("arguments", "detail", "dtype", "free", "kind", "node", "number", "shape")

    def __init__(self, kind: str, arguments: tuple[Value, ...], detail: Any, shape: Shape, dtype: str):
        context = _context.get()
        self.kind = kind
        self.arguments = arguments
        self.detail = detail
        self.shape = shape
        self.dtype = dtype
        self.node = context.node
        self.number = next(context.numbers)
        free = counters_in((*shape, *_lengths_of(kind, detail)))
        for argument in arguments:
            if not argument.free <= free:
                free |= argument.free
        if kind == "loop":
            free -= {detail.counter}
        elif kind in EMISSIONS:
            free -= {arguments[0].detail.counter}
        self.free: frozenset[Atom] = free

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def base(self) -> Value:
        """The value whose memory this one reads."""
        return self.arguments[0] if self.kind == "view" else self

    @property
    def domain(self) -> Shape:
        """The indices that computing it runs over."""
        if self.kind in ("reduce", "contract"):
            return self.arguments[0].shape
        return self.arguments[1].shape if self.kind == "scatter" else self.shape

    @property
    def size(self) -> int:
        """A typical number of elements."""
        return estimate(product(self.shape))

    def __repr__(self) -> str:
        arguments = ", ".join(f"%{argument.number}" for argument in self.arguments)
        return f"%{self.number} = {self.kind}({arguments}) {self.detail}: {self.dtype}{list(self.shape)}"


def _lengths_of(kind: str, detail: Any) -> Iterable[Length]:
    if kind in ("view", "ramp", "gather", "scatter"):
        index = detail if kind == "view" else (detail,) if kind == "ramp" else detail.where
        return [entry.offset for entry in index]
    if kind == "carry":
        return (detail[0].length,)
    return (detail.steps,) if kind == "loop" else ()


class Context:
    """The state of one build."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.values: dict[tuple[Any, ...], Value] = {}
        self.numbers = count()
        self.counters = count()
        self.node: Node | None = None


_context: ContextVar[Context] = ContextVar("build")
context = _context.get


@contextmanager
def building(assumptions: Assumptions) -> Iterator[None]:
    """The block in which values can be made."""
    token, collecting = _context.set(Context(assumptions)), gc.isenabled()
    try:
        # A build makes many objects that all stay alive: looking for cycles among them would only slow it.
        gc.disable()
        yield
    finally:
        if collecting:
            gc.enable()
        _context.reset(token)


def make(kind: str, arguments: tuple[Value, ...], detail: Any, shape: Shape, dtype: str) -> Value:
    """The one value with these fields."""
    values = _context.get().values
    key = (kind, arguments, detail, shape, dtype)
    value = values.get(key)
    if value is None:
        value = values[key] = Value(*key)
    return value


def new_counter() -> Atom:
    return Atom("counter", f"i{next(_context.get().counters)}")


def estimate(length: Length) -> int:
    return _context.get().assumptions.estimate(length)


def in_order(roots: Iterable[Value]) -> list[Value]:
    """Every value that the roots need, arguments first."""
    return postorder(roots, lambda value: value.arguments)
