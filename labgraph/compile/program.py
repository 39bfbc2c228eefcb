"""The loop program: a tree of statements over strided views, which every device renders."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from labgraph.compile.assumptions import Assumptions
from labgraph.compile.lengths import Atom, Length, Shape, product, upper_bound
from labgraph.graph.nodes import Node
from labgraph.graph.scalar import Scalar, in_order

# In instructions that take one lane of a vector.
MEMORY_ACCESS = 6
LIBRARY_CALL = 400


@dataclass(eq=False)
class Buffer:
    """`size` elements: one of the call's arrays, scratch memory, or scratch of one part of a `Split`.

    A call's arrays are its inputs, its constant tables and its outputs, numbered by `position`.
    """

    dtype: str
    size: Length
    role: Literal["array", "scratch", "private"]
    position: int = -1


class View(NamedTuple):
    """Element `offset + sum(index * stride)` of a buffer, for each index of a statement's domain."""

    buffer: Buffer
    offset: Length
    strides: Shape

    def moved(self, axis: int, start: Length) -> View:
        return self._replace(offset=self.offset + start * self.strides[axis])

    def along(self, axes: Iterable[int]) -> View:
        """The view over these axes of its domain, in this order."""
        return self._replace(strides=tuple(self.strides[axis] for axis in axes))


def row_major(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def allocate(dtype: str, shape: Shape, private: bool) -> View:
    """A view of new scratch memory."""
    buffer = Buffer(dtype, upper_bound(product(shape)), "private" if private else "scratch")
    return View(buffer, 0, row_major(shape))


def load(view: View, extra: Scalar | None = None) -> Scalar:
    """The scalar primitive `load`: an element of the view, `extra` (int64) elements further on."""
    return Scalar("load", view.buffer.dtype, () if extra is None else (extra,), view)


def ramp(offset: Length, strides: Shape) -> Scalar:
    """The scalar primitive `ramp`: the int64 `offset + sum(index * stride)`."""
    return Scalar("ramp", "int64", (), (offset, strides))


def check(value: Scalar, valid: Scalar) -> Scalar:
    """The scalar primitive `check`: the value where valid; elsewhere 0, and the call is marked as failed."""
    return Scalar("check", value.dtype, (value, valid))


class Store(NamedTuple):
    """Writes a scalar for each index of a domain, `extra` elements further on if that is given.

    With `combine` (sum, prod, max or min; NaN propagates) the values that meet at one element are
    combined: along `reduced`, where the view's strides are 0, and with what the element held if
    `accumulate` is set.
    """

    view: View
    value: Scalar
    combine: str | None = None
    reduced: tuple[int, ...] = ()
    accumulate: bool = False
    extra: Scalar | None = None


@dataclass(eq=False)
class Statement:
    """One step of a program. `nodes` are the user's nodes whose work it does."""

    nodes: tuple[Node, ...] = field(default=(), kw_only=True)

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    def bodies(self) -> Sequence[list[Statement]]:
        return ()

    def reads(self) -> Iterable[View]:
        """What the statement itself reads, its bodies aside."""
        return ()

    def writes(self) -> Iterable[View]:
        return ()


@dataclass(eq=False)
class Map(Statement):
    """Computes and stores scalars at each index of a domain. At one index, loads come before stores.

    Indices are independent, except along the `ordered` axes, where stores may meet and go in order.
    """

    domain: Shape
    stores: list[Store]
    ordered: tuple[int, ...] = ()

    def scalars(self) -> list[Scalar]:
        """The body, operands first."""
        return self._scalars

    @cached_property
    def _scalars(self) -> list[Scalar]:
        return in_order(s for store in self.stores for s in (store.value, store.extra) if s is not None)

    @cached_property
    def instructions(self) -> int:
        """Roughly the cost of one index."""
        costs = {"constant": 0, "load": MEMORY_ACCESS, "call": LIBRARY_CALL}
        return sum(costs.get(s.primitive, 1) for s in self.scalars()) + MEMORY_ACCESS * len(self.stores)

    def reads(self) -> Iterable[View]:
        return [scalar.detail for scalar in self.scalars() if scalar.primitive == "load"]

    def writes(self) -> Iterable[View]:
        return [store.view for store in self.stores]


@dataclass(eq=False)
class Contract(Statement):
    """`output (+)= left * right` in floats, summed over the `reduced` axes of the domain.

    An operand has stride 0 on the axes that it lacks, so this covers batched products and convolutions.
    """

    domain: Shape
    left: View
    right: View
    output: View
    reduced: tuple[int, ...]
    accumulate: bool

    def reads(self) -> Iterable[View]:
        return (self.left, self.right)

    def writes(self) -> Iterable[View]:
        return (self.output,)

    def as_map(self) -> Map:
        value = load(self.left) * load(self.right)
        store = Store(self.output, value, "sum", self.reduced, self.accumulate)
        return Map(self.domain, [store], nodes=self.nodes)


@dataclass(eq=False)
class Loop(Statement):
    """Runs the body for each counter below `count`, in order, and stops after one that sets `until`."""

    counter: Atom
    count: Length
    body: list[Statement]
    reverse: bool = False
    until: View | None = None

    def bodies(self) -> Sequence[list[Statement]]:
        return (self.body,)

    def reads(self) -> Iterable[View]:
        return () if self.until is None else (self.until,)


@dataclass(eq=False)
class Split(Statement):
    """Runs the body for each counter below `count`, in any order or at once: the parts share no writes.

    A thread or a CUDA block owns a part, with its own copy of each private buffer. Splits never nest.
    """

    counter: Atom
    count: Length
    body: list[Statement]

    def bodies(self) -> Sequence[list[Statement]]:
        return (self.body,)


@dataclass(eq=False)
class If(Statement):
    """Runs one of two bodies, as the bool at `condition` says."""

    condition: View
    then: list[Statement]
    otherwise: list[Statement]

    def bodies(self) -> Sequence[list[Statement]]:
        return (self.then, self.otherwise)

    def reads(self) -> Iterable[View]:
        return (self.condition,)


@dataclass(eq=False)
class Program:
    """The statements of one native region. `arrays` are its inputs, then tables, then outputs."""

    body: list[Statement]
    arrays: list[Buffer]
    assumptions: Assumptions


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, each before those of its bodies."""
    for statement in body:
        yield statement
        for inner in statement.bodies():
            yield from walk(inner)


def work(statement: Statement) -> Length:
    """Roughly how many scalar instructions the statement runs, at most."""
    if isinstance(statement, Map):
        return upper_bound(product(statement.domain)) * statement.instructions
    own = upper_bound(product(getattr(statement, "domain", (0,))))
    inner = sum((work(child) + 1 for body in statement.bodies() for child in body), start=own)
    return inner * upper_bound(statement.count) if isinstance(statement, Loop | Split) else inner
