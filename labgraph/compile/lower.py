"""From values to the statements of the loop program."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.compile import loops, views
from labgraph.compile.arithmetic import formula
from labgraph.compile.domains import viewed
from labgraph.compile.fusion import fuse
from labgraph.compile.lengths import Shape, product
from labgraph.compile.placement import Destination, Placement
from labgraph.compile.program import (
    Buffer,
    Contract,
    If,
    Loop,
    Map,
    Program,
    Split,
    Statement,
    Store,
    View,
    allocate,
    check,
    load,
    ramp,
    row_major,
)
from labgraph.compile.values import Addressing, Value, context
from labgraph.graph.nodes import Node
from labgraph.graph.scalar import Scalar, constant, select


def lower(inputs: Sequence[Value], outputs: Sequence[Value]) -> Program:
    """The program that reads the `array` values and fills one fresh array for each output."""
    arrays = [
        View(Buffer(value.dtype, product(value.shape), "array", position), 0, row_major(value.shape))
        for position, value in enumerate((*inputs, *outputs))
    ]
    destinations = [Destination(*pair) for pair in zip(outputs, arrays[len(inputs) :], strict=True)]
    body = _Body(destinations, dict(zip(inputs, arrays, strict=False)), private=False, in_loop=False)
    return Program(body.statements, [view.buffer for view in arrays], context().assumptions)


def _nodes(values: Sequence[Value]) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(value.node for value in values if value.node is not None))


class _Body:
    """The statements of one scope."""

    def __init__(
        self, destinations: Sequence[Destination], known: dict[Value, View], private: bool, in_loop: bool
    ):
        self.placement = placement = Placement(destinations, known, private)
        self.home, self.in_loop = placement.home, in_loop
        groups = fuse(placement, in_loop)
        group_of = {unit: position for position, group in enumerate(groups) for unit in group}
        self.shared = {
            source
            for unit in placement.units
            for source in placement.reads(unit)
            if group_of.get(source) != group_of.get(unit)
        }
        makers = {
            "contract": self._contract,
            "scatter": self._scatter,
            "loop": self._loop,
            "branch": self._branch,
        }
        self.statements: list[Statement] = [
            makers[group[0].kind](group[0]) if group[0].kind in makers else self._kernel(group)
            for group in groups
        ]

    def _read(self, value: Value, scalars: dict[Value, Scalar]) -> Scalar:
        if value not in scalars:
            if value.kind == "literal":
                scalars[value] = constant(views.element_of(value).item(), value.dtype)
            else:
                scalars[value] = ramp(*value.detail) if value.kind == "ramp" else load(self.home(value))
        return scalars[value]

    def _address(self, owner: Value, indices: Sequence[Scalar]) -> tuple[View, Scalar | None]:
        """What a gather reads or a scatter writes: a view, and the checked offset that its indices add."""
        addressing: Addressing = owner.detail
        source = owner.arguments[0]
        home = self.home(source if owner.kind == "gather" else owner)
        extra = None
        for axis, index in zip(addressing.indirect, indices, strict=True):
            length, stride = (
                ramp(n, (0,) * len(owner.domain)) for n in (source.shape[axis], home.strides[axis])
            )
            wrapped = select(index < 0, index + length, index)
            offset = check(wrapped, (wrapped >= 0) & (wrapped < length)) * stride
            extra = offset if extra is None else extra + offset
        return viewed(home, addressing.where, len(owner.domain)), extra

    def _reducing(self, value: Value) -> View:
        """A reduction's home, over its domain."""
        home = self.home(value)
        kept = iter(home.strides)
        return home._replace(
            strides=tuple(0 if a in value.detail.axes else next(kept) for a in range(len(value.domain)))
        )

    def _kernel(self, members: Sequence[Value]) -> Map:
        scalars: dict[Value, Scalar] = {}
        stores = []
        for value in members:
            operands = [
                self._read(argument, scalars) for argument in value.arguments[value.kind == "gather" :]
            ]
            combine = self.placement.combines.get(value)
            if value.kind == "reduce":
                kind, axes = value.detail
                stores.append(Store(self._reducing(value), operands[0], kind, axes, combine is not None))
                continue
            is_map = value.kind == "map"
            scalars[value] = (
                formula(value.detail, value.dtype, operands)
                if is_map
                else load(*self._address(value, operands))
            )
            if value in self.shared or value in self.placement.homes:
                stores.append(Store(self.home(value), scalars[value], combine, (), combine is not None))
        return Map(members[0].domain, stores, nodes=_nodes(members))

    def _contract(self, value: Value) -> Contract:
        left, right = map(self.home, value.arguments)
        accumulate = value in self.placement.combines
        return Contract(
            value.domain,
            left,
            right,
            self._reducing(value),
            value.detail.axes,
            accumulate,
            nodes=_nodes([value]),
        )

    def _scatter(self, value: Value) -> Map:
        written, *indices = (self._read(operand, {}) for operand in value.arguments[1:])
        view, extra = self._address(value, indices)
        accumulate = value.detail.accumulate
        store = Store(view, written, "sum" if accumulate else None, (), accumulate, extra)
        return Map(value.domain, [store], _meeting_axes(value, value.domain), nodes=_nodes([value]))

    def _outer_homes(self, unit: Value) -> dict[Value, View]:
        return {source: self.home(source) for source in self.placement.reads(unit)}

    def _loop(self, loop: Value) -> Loop | Split:
        header, homes = loop.detail, self.placement.carry_homes[loop]
        carries = loops.carries_of(loop)
        destinations = [
            Destination(following, home, carry=carry)
            for carry, following, home in zip(carries, loops.nexts_of(loop), homes, strict=True)
        ]
        for result in self.placement.scope.results[loop]:
            if result.kind == "final":
                continue
            term, home = result.arguments[1], self.home(result)
            if result.kind == "stack":
                home = home.moved(0, header.counter.length).along(range(1, result.rank))
            elif result.kind == "blocks":
                home = home.moved(*result.detail)
            combine = result.detail if result.kind == "total" and result.detail != "last" else None
            destinations.append(Destination(term, home, combine))
        private, until = self.placement.private or header.parallel, None
        for condition in loops.until_of(loop):
            until = allocate("bool", (), private)
            destinations.append(Destination(condition, until))
        known = self._outer_homes(loop) | dict(zip(carries, homes, strict=True))
        body = _Body(
            destinations, known, private, self.in_loop or not (header.parallel or header.chunked)
        ).statements
        if header.parallel:
            return Split(header.counter, header.steps, body, nodes=_nodes([loop]))
        return Loop(header.counter, header.steps, body, header.reverse, until, nodes=_nodes([loop]))

    def _branch(self, branch: Value) -> If:
        results = self.placement.scope.results[branch]
        then, otherwise = (
            _Body(
                [Destination(result.arguments[side], self.home(result)) for result in results],
                self._outer_homes(branch),
                self.placement.private,
                self.in_loop,
            ).statements
            for side in (1, 2)
        )
        return If(self.home(branch.arguments[0]), then, otherwise, nodes=_nodes([branch]))


def _meeting_axes(scatter: Value, domain: Shape) -> tuple[int, ...]:
    """The axes along which two writes of a scatter may go to one element."""
    axes = range(len(domain))
    apart: set[int] = set()
    for entry in scatter.detail.where:
        if len(entry.axes) == 1:
            apart.update(entry.axes)
        elif len(entry.axes) == 2:
            position, window = entry.axes
            reach = entry.steps[position] - entry.steps[window] * (domain[window] - 1)
            apart.update(entry.axes if isinstance(reach, int) and reach > 0 else ())
    varying = {axis for axis in axes for index in scatter.arguments[2:] if views.varies(index, axis)}
    return tuple(axis for axis in axes if axis not in apart or axis in varying)
