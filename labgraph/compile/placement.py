"""Where each value of a scope is written. A value goes straight to its destination whenever that is safe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from labgraph.compile import loops, views
from labgraph.compile.affine import permutation
from labgraph.compile.arithmetic import identity_of
from labgraph.compile.domains import viewed
from labgraph.compile.lengths import Length, Shape, ceiling, product
from labgraph.compile.program import Buffer, View, allocate, row_major
from labgraph.compile.scope import Scope, stored
from labgraph.compile.values import Value, context, estimate

# In float32 elements.
CACHE_LINE = 16
WIDE_ROW = 96


class Destination(NamedTuple):
    """A value that a scope must write, or combine into a running total, or leave in a carry."""

    value: Value
    view: View
    combine: str | None = None
    carry: Value | None = None


class Placement:
    """Gives each stored value its `home`, and adds the copies that remain to the `units` of work.

    `writers` lists, for a value that others fill in, the units that must have run before it is used.
    """

    def __init__(self, destinations: Sequence[Destination], known: dict[Value, View], private: bool) -> None:
        self.scope = Scope([destination.value for destination in destinations], known)
        self.homes = dict(known)
        self.private = private
        self.combines: dict[Value, str] = {}
        self.writers: dict[Value, list[Value]] = {}
        self.carry_writes: dict[Value, Value] = {}
        self.carry_homes: dict[Value, list[View]] = {}
        self._overwritten: set[Buffer] = set()
        self._copies: list[Value] = []
        for destination in destinations:
            self._deliver(destination)
        self.units = self._copies[::-1]
        for value in reversed(self.scope.members):
            self._copies = []
            self._place(value)
            self.units += [value, *reversed(self._copies)]
        self.units.reverse()

    def home(self, value: Value) -> View:
        """The memory of a stored value or of a view of one, allocated on first use."""
        if value.kind == "view":
            return viewed(self.home(value.base), value.detail, value.rank)
        if value not in self.homes:
            self.homes[value] = allocate(value.dtype, value.shape, self.private)
        return self.homes[value]

    def reads(self, unit: Value) -> list[Value]:
        return stored(unit.arguments) if unit.detail == "copy" else self.scope.reads(unit)

    def _deliver(self, destination: Destination) -> None:
        value, view, combine, carry = destination
        if carry is None:
            self._assign(value, view, combine)
        elif value is not carry:
            # Another carry may be overwritten first, so its value is taken by a unit of its own.
            source = self._copy(value) if value.base.kind == "carry" else value
            self.carry_writes[carry] = self._copy(source, view)

    def _copy(self, value: Value, view: View | None = None) -> Value:
        context().node = value.node
        copy = Value("map", (value,), "copy", value.shape, value.dtype)
        self._copies.append(copy)
        if view is not None:
            self.homes[copy] = view
        return copy

    def _assign(self, value: Value, view: View, combine: str | None = None) -> Value:
        """Arrange for the value to reach the view. Returns the unit that writes it."""
        source, target = value, view
        if (
            value.kind == "view"
            and (axes := permutation(value.detail, value.base.shape, value.shape)) is not None
        ):
            source = value.base
            target = view._replace(strides=tuple(0 if axis is None else view.strides[axis] for axis in axes))
        if self._may_live_in(source, target.buffer, combine):
            self.homes[source] = target
        else:
            source = self._copy(views.squeeze(source), target.along(views.real_axes(source.shape)))
        if combine:
            self.combines[source] = combine
        return source

    def _may_live_in(self, value: Value, buffer: Buffer, combine: str | None) -> bool:
        if value in self.homes or value.kind in ("view", "literal", "ramp", "final"):
            return False
        alone = self.scope.uses[value] == 1
        if combine is None:
            return alone or buffer not in self._overwritten
        if value.kind == "scatter":
            return (
                alone
                and combine == "sum"
                and value.detail.accumulate
                and views.is_literal(value.arguments[0], 0)
            )
        return alone and value.kind in ("reduce", "contract") and value.detail.combine == combine

    def _fill(self, owner: Value, value: Value, view: View, overwritten: bool = False) -> None:
        if overwritten:
            self._overwritten.add(view.buffer)
        self.writers.setdefault(owner, []).append(self._assign(value, view))

    def _place(self, value: Value) -> None:
        if value.kind == "concatenate":
            starts = views.boundaries(value.arguments, value.detail)
            for piece, start in zip(value.arguments, starts, strict=False):
                self._fill(value, piece, self.home(value).moved(value.detail, start))
        elif value.kind == "reshape":
            self._place_reshape(value)
        elif value.kind == "scatter" and value not in self.combines:
            self._fill(value, value.arguments[0], self.home(value), overwritten=True)
        elif value.kind == "loop":
            self._place_loop(value)
        elif value.kind == "contract" and len(stored(value.arguments)) < 2:
            self._store_operands(value, value.arguments)
        elif value.kind in ("gather", "branch"):
            self._store_operands(value, value.arguments[:1])

    def _store_operands(self, reader: Value, operands: Sequence[Value]) -> None:
        """For a unit that can only read memory: a literal operand gets one element of it, and a ramp all."""
        for operand in operands:
            if operand.kind == "literal" and operand not in self.homes:
                cell = allocate(operand.dtype, (), self.private)
                self.homes[operand] = cell._replace(strides=(0,) * operand.rank)
            if operand.kind == "literal":
                self._fill(reader, views.keep_axes(operand, []), self.homes[operand].along([]))
            elif operand.base.kind == "ramp":
                self._fill(reader, operand.base, self.home(operand.base))

    def _place_reshape(self, value: Value) -> None:
        (source,), groups = value.arguments, views.spans_of(value.detail)
        if value not in self.homes and stored([source]) and source.base.kind not in ("carry", "final"):
            home = self.home(source)
            strides = [_merged_stride(source.shape, home.strides, group) for group in groups]
            if None not in strides:
                self.homes[value] = home._replace(strides=tuple(s for s in strides if s is not None))
                return
        home = self.home(value)
        inner = [row_major(tuple(source.shape[axis] for axis in group)) for group in groups]
        split = tuple(
            outer * stride for outer, group in zip(home.strides, inner, strict=True) for stride in group
        )
        self._fill(value, source, home._replace(strides=split))

    def _place_loop(self, loop: Value) -> None:
        homes = [allocate(initial.dtype, initial.shape, self.private) for initial in loops.initials_of(loop)]
        self.carry_homes[loop] = homes
        for initial, home in zip(loops.initials_of(loop), homes, strict=True):
            self._fill(loop, initial, home, overwritten=True)
        for result in self.scope.results[loop]:
            if result.kind == "final":
                self.homes[result] = homes[result.detail]
            elif result.kind == "total" and result.detail != "last":
                start = views.literal(identity_of(result.detail, result.dtype), result.dtype, result.shape)
                self._fill(loop, start, self.home(result))
        if loop.detail.parallel:
            self._keep_rows_apart(loop)

    def _keep_rows_apart(self, loop: Value) -> None:
        """Lay out row by row the narrow histories that only parts read, so parts share no cache line."""
        histories = [r for r in self.scope.results[loop] if r.kind == "blocks" and r.detail[0] == 1]
        if not any(
            history.rank > 2 and estimate(product(history.shape[2:])) >= CACHE_LINE for history in histories
        ):
            return
        others = [unit for unit in self.scope.members if not (unit.kind == "loop" and unit.detail.parallel)]
        read_whole = {source for unit in others for source in self.scope.reads(unit)}
        for history in histories:
            is_narrow = estimate(product(history.shape[2:])) < WIDE_ROW
            if is_narrow and history not in self.homes and history not in read_whole:
                steps, rows, *inner = history.shape
                # An odd number of lines from row to row spreads them over the cache's sets.
                pitch = (2 * ceiling(steps * product(inner), 2 * CACHE_LINE) + 1) * CACHE_LINE
                home = allocate(history.dtype, (rows, pitch), self.private)
                self.homes[history] = home._replace(strides=(product(inner), pitch, *row_major(tuple(inner))))


def _merged_stride(shape: Shape, strides: Shape, group: range) -> Length | None:
    """The stride of neighbouring axes taken as one, if they are laid out that way."""
    last = strides[group[-1]]
    dense = all(strides[axis] == last * product(shape[axis + 1 : group.stop]) for axis in group)
    return last if dense else None
