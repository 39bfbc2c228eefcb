"""Elementwise operations, reductions and products as values."""

from __future__ import annotations

from labgraph.compile import arithmetic, loops, shaping, views
from labgraph.compile.inline.vocabulary import INNERMOST
from labgraph.compile.shaping import broadcast_to, facts
from labgraph.compile.translation.translator import Translator, rule
from labgraph.compile.values import Header, Value
from labgraph.tensor import checks, elementwise, products, reductions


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


@rule(checks.Require)
def _require(translator: Translator, op: checks.Require, x: Value, holds: Value) -> Value:
    """A failed check hands the call to the reference, which raises the error."""
    facts().require(all(facts().at_least(length, 1) for length in x.shape))
    return arithmetic.apply("check", x, broadcast_to(holds, x.shape), dtype=x.dtype)


@rule(reductions.Reduce)
def _reduce(translator: Translator, op: reductions.Reduce, x: Value) -> Value:
    if op.needs_elements(x.dtype):
        facts().require(all(facts().at_least(x.shape[axis], 1) for axis in op.axes))
    return arithmetic.reduce(op.kind, [x], op.axes)


@rule(reductions.Cumulative)
def _cumulative(translator: Translator, op: reductions.Cumulative, x: Value) -> Value:
    term = views.element(x, INNERMOST.length, op.axis)
    shape = views.squeeze(term).shape
    so_far = loops.carry(INNERMOST, 0, shape, x.dtype)
    following = arithmetic.apply("add" if op.kind == "sum" else "multiply", so_far, views.squeeze(term))
    start = views.literal(-0.0 if op.kind == "sum" else 1, x.dtype, shape)
    loop = loops.loop(Header(INNERMOST, x.shape[op.axis]), [start], [following])
    others = [axis for axis in range(x.rank) if axis != op.axis]
    return views.spread(
        loops.stack(loop, views.unsqueeze(following, term.shape)), [op.axis, *others], x.shape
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
