"""From the user's graph to values: every operation becomes a few kinds, and every shape a polynomial."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from labgraph.compile import arithmetic, linear_algebra, loops, shaping, views
from labgraph.compile.affine import Affine, along
from labgraph.compile.assumptions import Unfit
from labgraph.compile.lengths import Atom, Length, Shape, quotient
from labgraph.compile.shaping import broadcast_to, facts, with_shape
from labgraph.compile.values import Addressing, Header, Value, context, make, new_counter
from labgraph.compile.windowed import Windowed, key_of
from labgraph.control.ifelse import IfElse
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import Array
from labgraph.tensor import (
    elementwise,
    gathering,
    joins,
    linalg,
    products,
    reductions,
    shapes,
    slicing,
    windows,
)
from labgraph.tensor.lengths import Length as LengthOp
from labgraph.tensor.lengths import MakeVector

Rule = Callable[..., Value | Sequence[Value]]
RULES: dict[type, Rule] = {}


def rule(*operations: type) -> Callable[[Rule], Rule]:
    """Register how a primitive is translated: `rule(translator, op, *inputs)`."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(operations, function))
        return function

    return register


class Translator:
    """Translates one region. `tables` collects the constant arrays, which follow the inputs in a call."""

    def __init__(self, inputs: Sequence[Value], integers: dict[Value, Callable[[], Length]]) -> None:
        self.integers = integers
        self.first_table = len(inputs)
        self.tables: list[Array] = []
        self.counters: dict[tuple[Any, ...], Atom] = {}
        self.depth = 0
        self._constants: dict[int, Value] = {}

    def graph(self, outputs: Sequence[Variable], given: dict[Variable, Value]) -> list[Value]:
        values = dict(given)

        def value_of(variable: Variable) -> Value:
            if variable not in values:
                assert isinstance(variable, Constant)
                values[variable] = self._constant(variable.value)
            return values[variable]

        for node in toposort(outputs, given):
            results = self._node(node, [value_of(variable) for variable in node.inputs])
            for variable, result in zip(node.outputs, results, strict=True):
                values.setdefault(variable, result)
        return [value_of(output) for output in outputs]

    def length(self, scalar: Value) -> Length:
        length = shaping.static_length(scalar, self.integers)
        if length is None:
            raise Unfit
        return length

    def _node(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        first = node.outputs[0]
        if (
            first.known is not None
            and not first.type.is_float
            and not isinstance(node.op, shapes.SpecifyShape)
        ):
            return [views.literal(first.known, first.type.dtype)]
        context().node = node
        results = RULES[type(node.op)](self, node.op, *inputs)
        return [results] if isinstance(results, Value) else results

    def _constant(self, array: Array) -> Value:
        if array.size <= 1:
            return views.literal(array.flat[0] if array.size else 0, array.dtype.name, array.shape)
        if id(array) not in self._constants:
            position = self.first_table + len(self.tables)
            self._constants[id(array)] = make("array", (), position, array.shape, array.dtype.name)
            self.tables.append(array)
        return self._constants[id(array)]


@rule(elementwise.Elementwise)
def _elementwise(translator: Translator, op: elementwise.Elementwise, *inputs: Value) -> Value:
    shape = shaping.common_shape(inputs)
    operands = [broadcast_to(value, shape) for value in inputs]
    if op.function in ("add", "subtract"):
        return getattr(arithmetic, op.function)(*operands)
    return arithmetic.apply(op.function, *operands, dtype=op.definition.result)


@rule(elementwise.Cast, elementwise.Bitcast)
def _cast(translator: Translator, op: elementwise.Cast | elementwise.Bitcast, x: Value) -> Value:
    return arithmetic.apply("cast" if isinstance(op, elementwise.Cast) else "bitcast", x, dtype=op.dtype)


@rule(reductions.Reduce)
def _reduce(translator: Translator, op: reductions.Reduce, x: Value) -> Value:
    if op.needs_elements(x.dtype):
        facts().require(all(facts().at_least(x.shape[axis], 1) for axis in op.axes))
    return arithmetic.reduce(op.kind, [x], op.axes)


@rule(reductions.Cumulative)
def _cumulative(translator: Translator, op: reductions.Cumulative, x: Value) -> Value:
    counter = new_counter()
    term = views.element(x, counter.length, op.axis)
    shape = views.squeeze(term).shape
    so_far = loops.carry(counter, 0, shape, x.dtype)
    following = arithmetic.apply("add" if op.kind == "sum" else "multiply", so_far, views.squeeze(term))
    start = views.literal(-0.0 if op.kind == "sum" else 1, x.dtype, shape)
    loop = loops.loop(Header(counter, x.shape[op.axis]), [start], [following])
    others = [axis for axis in range(x.rank) if axis != op.axis]
    return views.spread(
        loops.stack(loop, views.unsqueeze(following, term.shape)), [op.axis, *others], x.shape
    )


@rule(LengthOp)
def _length(translator: Translator, op: LengthOp, x: Value) -> Value:
    return views.scalar_length(x.shape[op.axis])


@rule(MakeVector)
def _make_vector(translator: Translator, op: MakeVector, *scalars: Value) -> Value:
    pieces = [views.spread(scalar, (), (1,)) for scalar in scalars]
    return views.concatenate(pieces, 0) if pieces else views.literal(0, "int64", (0,))


@rule(shapes.DimShuffle)
def _dimshuffle(translator: Translator, op: shapes.DimShuffle, x: Value) -> Value:
    axes = [op.order.index(axis) if axis in op.order else None for axis in range(x.rank)]
    facts().require(all(facts().equal(x.shape[axis], 1) for axis in range(x.rank) if axes[axis] is None))
    return views.spread(x, axes, tuple(x.shape[axis] if isinstance(axis, int) else 1 for axis in op.order))


@rule(shapes.Reshape)
def _reshape(translator: Translator, op: shapes.Reshape, x: Value, *lengths: Value) -> Value:
    return shaping.reshape(x, [translator.length(length) for length in lengths])


def _shape(translator: Translator, lengths: Sequence[Value]) -> Shape:
    return shaping.valid_shape([translator.length(length) for length in lengths])


@rule(shapes.BroadcastTo)
def _broadcast(translator: Translator, op: shapes.BroadcastTo, x: Value, *lengths: Value) -> Value:
    return broadcast_to(x, _shape(translator, lengths))


@rule(shapes.SumToShape)
def _sum_to_shape(translator: Translator, op: shapes.SumToShape, x: Value, *lengths: Value) -> Value:
    shape = _shape(translator, lengths)
    padded = (1,) * (x.rank - len(shape)) + shape
    summed = [axis for axis, n in enumerate(padded) if n == 1 or not facts().equal(n, x.shape[axis])]
    facts().require(all(facts().equal(padded[axis], 1) for axis in summed))
    kept = [axis - x.rank + len(shape) for axis in range(x.rank) if axis not in summed]
    return views.spread(arithmetic.reduce("sum", [x], summed), kept, shape)


@rule(shapes.SpecifyShape)
def _specify_shape(translator: Translator, op: shapes.SpecifyShape, x: Value, *lengths: Value) -> Value:
    asked = map(translator.length, lengths)
    return with_shape(x, tuple(own if n == -1 else n for own, n in zip(x.shape, asked, strict=True)))


@rule(shapes.Iota)
def _iota(translator: Translator, op: shapes.Iota, count: Value) -> Value:
    return views.ramp(along(0, 1), _shape(translator, [count]))


@rule(joins.Concatenate)
def _concatenate(translator: Translator, op: joins.Concatenate, *pieces: Value) -> Value:
    shape = pieces[0].shape
    fitted = [with_shape(piece, views.replaced(shape, op.axis, piece.shape[op.axis])) for piece in pieces]
    return views.concatenate(fitted, op.axis)


def _block(
    translator: Translator, x: Value, key: Sequence[Any], widths: Mapping[int, Value]
) -> tuple[Addressing, list[Value], Shape]:
    """Where a slice lies in `x`, the indices of it that are data, and its shape. Windows have `widths`."""
    rank = sum(isinstance(part, slice) for part in key)
    where, shape, indices, windows = [], list[Length](), {}, {}
    for axis, (part, length) in enumerate(zip(key, x.shape, strict=True)):
        if axis in widths:
            facts().require(facts().at_least(length, 1))
            # A start below zero counts from the end and may be clipped, so it is made to fail the check.
            negative = arithmetic.apply("less", part.start, views.literal(0, "int64"), dtype="bool")
            indices[axis] = arithmetic.apply("switch", negative, views.scalar_length(length), part.start)
            windows[axis] = along(len(shape), rank)
            where.append(along(None, rank))
            shape += _shape(translator, [widths[axis]])
        elif isinstance(part, slice):
            start, stop = (
                None if bound is None else translator.length(bound) for bound in (part.start, part.stop)
            )
            first, count = shaping.clamp_slice(length, start, stop, part.step)
            where.append(along(len(shape), rank, first, part.step))
            shape.append(count)
        elif (index := shaping.static_length(part, {})) is not None:
            where.append(along(None, rank, shaping.wrap_index(index, length)))
        else:
            facts().require(facts().at_least(length, 1))
            where.append(along(None, rank))
            indices[axis] = part
    spread = {axis: views.spread(index, (), tuple(shape)) for axis, index in indices.items()}
    for axis, positions in windows.items():
        spread[axis] = arithmetic.apply("add", spread[axis], views.ramp(positions, tuple(shape)))
    return Addressing(tuple(where), tuple(spread)), list(spread.values()), tuple(shape)


@rule(slicing.Slice, slicing.SetSlice, Windowed)
def _slice(translator: Translator, op: slicing.Slice | slicing.SetSlice | Windowed, *inputs: Value) -> Value:
    widths: dict[int, Value] = {}
    if isinstance(op, Windowed):
        widths = dict(zip(op.axes, inputs[-len(op.axes) :], strict=True))
        op = op.slicing
    addressing, indices, shape = _block(translator, inputs[0], key_of(op, inputs), widths)
    if isinstance(op, slicing.Slice):
        return arithmetic.gather(inputs[0], indices, addressing, shape)
    return _set_slice(op, inputs[0], broadcast_to(inputs[1], shape), addressing, indices)


def _set_slice(
    op: slicing.SetSlice, x: Value, y: Value, addressing: Addressing, indices: list[Value]
) -> Value:
    shape = y.shape
    dense = not indices and all(step in (0, 1) for entry in addressing.where for step in entry.steps)
    if not (dense and views.is_literal(x, 0)):
        return arithmetic.scatter(x, y, indices, addressing._replace(accumulate=op.accumulate))
    # A block among zeros is a concatenation, which later slices and sums can see through.
    sliced = [axis for axis, entry in enumerate(op.pattern) if entry != "index"]
    y = views.spread(y, sliced, tuple(shape[sliced.index(a)] if a in sliced else 1 for a in range(x.rank)))
    for axis in reversed(range(x.rank)):
        start = addressing.where[axis].offset
        before, after = (
            views.spread(x, [None] * x.rank, views.replaced(y.shape, axis, length))
            for length in (start, x.shape[axis] - start - y.shape[axis])
        )
        y = views.concatenate([before, y, after], axis)
    return y


def _rows(x: Value, indices: Sequence[Value]) -> tuple[Addressing, list[Value], Shape]:
    """Where index arrays point on the leading axes of `x`, the arrays at full shape, and that shape."""
    facts().require(all(facts().at_least(length, 1) for length in x.shape[: len(indices)]))
    leading = shaping.common_shape(indices)
    shape = leading + x.shape[len(indices) :]
    where = [along(None, len(shape))] * len(indices) + [
        along(a, len(shape)) for a in range(len(leading), len(shape))
    ]
    spread = [views.spread(broadcast_to(index, leading), range(len(leading)), shape) for index in indices]
    return Addressing(tuple(where), tuple(range(len(indices)))), spread, shape


@rule(gathering.Gather)
def _gather(translator: Translator, op: gathering.Gather, x: Value, *indices: Value) -> Value:
    addressing, spread, shape = _rows(x, indices)
    return arithmetic.gather(x, spread, addressing, shape)


@rule(gathering.Scatter)
def _scatter(translator: Translator, op: gathering.Scatter, x: Value, y: Value, *indices: Value) -> Value:
    addressing, spread, shape = _rows(x, indices)
    return arithmetic.scatter(
        x, broadcast_to(y, shape), spread, addressing._replace(accumulate=op.accumulate)
    )


@rule(products.Contract)
def _contract(translator: Translator, op: products.Contract, left: Value, right: Value) -> Value:
    lengths = dict(zip(op.left, left.shape, strict=True))
    for label, length in zip(op.right, right.shape, strict=True):
        if label not in op.output:
            facts().require(facts().equal(lengths[label], length))
        lengths[label] = shaping.common_length(lengths.get(label, 1), length)
    labels = [*op.output, *(label for label in op.left if label not in op.output)]
    domain = tuple(lengths[label] for label in labels)
    operands = [
        shaping.align(operand, [labels.index(label) for label in own], domain)
        for operand, own in ((left, op.left), (right, op.right))
    ]
    return arithmetic.reduce("sum", operands, range(len(op.output), len(labels)))


def _window_index(op: windows.Windows | windows.OverlapAdd, leading: int) -> tuple[Affine, ...]:
    count = len(op.strides)
    rank = leading + 2 * count
    index = [along(axis, rank) for axis in range(leading)]
    for axis, (stride, dilation) in enumerate(zip(op.strides, op.dilations, strict=True), leading):
        steps = {axis: stride, axis + count: dilation}
        index.append(Affine(0, tuple(steps.get(other, 0) for other in range(rank))))
    return tuple(index)


def _window_positions(op: windows.Windows | windows.OverlapAdd, lengths: Shape, sizes: Shape) -> Shape:
    positions = []
    for length, size, stride, dilation in zip(lengths, sizes, op.strides, op.dilations, strict=True):
        room = length - dilation * (size - 1) - 1
        facts().require(facts().at_least(size, 1) and facts().at_least(room, 0))
        positions.append(quotient(room, stride) + 1)
    return tuple(positions)


@rule(windows.Windows)
def _windows(translator: Translator, op: windows.Windows, x: Value, *lengths: Value) -> Value:
    sizes, leading = _shape(translator, lengths), x.rank - len(lengths)
    shape = x.shape[:leading] + _window_positions(op, x.shape[leading:], sizes) + sizes
    return views.view(x, _window_index(op, leading), shape)


@rule(windows.OverlapAdd)
def _overlap_add(translator: Translator, op: windows.OverlapAdd, x: Value, *lengths: Value) -> Value:
    spatial, leading = _shape(translator, lengths), x.rank - 2 * len(lengths)
    sizes = x.shape[-len(lengths) :]
    x = with_shape(x, x.shape[:leading] + _window_positions(op, spatial, sizes) + sizes)
    zeros = views.literal(0, x.dtype, x.shape[:leading] + spatial)
    return arithmetic.scatter(zeros, x, [], Addressing(_window_index(op, leading), (), accumulate=True))


@rule(linalg.Solve, linalg.SolveTriangular)
def _solve(translator: Translator, op: linalg.Solve | linalg.SolveTriangular, a: Value, b: Value) -> Value:
    a, b = linear_algebra.system(a, b, translator.depth > 0)
    if isinstance(op, linalg.SolveTriangular):
        return linear_algebra.solve_triangular(a, b, op.lower)
    return linear_algebra.solve(a, b)


@rule(linalg.Cholesky)
def _cholesky(translator: Translator, op: linalg.Cholesky, a: Value) -> Value:
    return linear_algebra.cholesky(linear_algebra.square(a, translator.depth > 0))


@rule(linalg.SignLogDet)
def _sign_log_det(translator: Translator, op: linalg.SignLogDet, a: Value) -> Sequence[Value]:
    return linear_algebra.sign_log_determinant(linear_algebra.square(a, translator.depth > 0))


@rule(IfElse)
def _if_else(translator: Translator, op: IfElse, condition: Value, *sides: Value) -> Sequence[Value]:
    then, otherwise = sides[: op.count], sides[op.count :]
    if condition.kind == "literal":
        return then if views.element_of(condition) else otherwise
    branch = make("branch", (condition,), next(context().numbers), (), "bool")
    return [loops.choice(branch, a, with_shape(b, a.shape)) for a, b in zip(then, otherwise, strict=True)]


@rule(Scan)
def _scan(translator: Translator, op: Scan, count: Value, *inputs: Value) -> Sequence[Value]:
    node, step = context().node, op.step
    (steps,) = _shape(translator, [count])
    facts().expect_many(steps)
    constants, initials, sequences = step.split_inputs(inputs)
    facts().require(all(facts().equal(sequence.shape[0], steps) for sequence in sequences))
    # A gradient repeats its forward scan on the same inputs. With one counter, the two become one loop.
    counter = translator.counters.setdefault((translator.depth, op.reverse, steps, inputs), new_counter())
    starts = [views.squeeze(initial) for initial in initials]
    for length in {length for start in starts for length in start.shape}:
        facts().classify(length)
    carries = [
        views.unsqueeze(loops.carry(counter, position, start.shape, start.dtype), initial.shape)
        for position, (start, initial) in enumerate(zip(starts, initials, strict=True))
    ]
    leaves = [*constants, *carries, *(views.element(sequence, counter.length) for sequence in sequences)]
    translator.depth += 1
    results = translator.graph(step.outputs, dict(zip(step.inputs, leaves, strict=True)))
    translator.depth -= 1
    context().node = node
    following, stacked, summed, until = step.split_outputs(results)
    nexts = [views.squeeze(with_shape(new, old.shape)) for new, old in zip(following, initials, strict=True)]
    if until:
        # The number of steps that ran is one more carry.
        ran = loops.carry(counter, len(starts), (), "int64")
        starts.append(views.literal(0, "int64"))
        nexts.append(arithmetic.apply("add", ran, views.literal(1, "int64")))
    loop = loops.loop(Header(counter, steps, reverse=op.reverse), starts, nexts, until)
    return [
        *(views.unsqueeze(loops.final(loop, position), old.shape) for position, old in enumerate(initials)),
        *(loops.stack(loop, value) for value in stacked),
        *(loops.total(loop, value, "sum") for value in summed),
        *([loops.final(loop, len(initials))] if until else []),
    ]
