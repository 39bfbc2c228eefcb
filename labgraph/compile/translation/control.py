"""Branches and scans as values."""

from __future__ import annotations

from collections.abc import Sequence

from labgraph.compile import arithmetic, loops, views
from labgraph.compile.shaping import facts, with_shape
from labgraph.compile.translation.translator import Translator, rule
from labgraph.compile.values import Header, Value, context, make, new_counter
from labgraph.control.ifelse import IfElse
from labgraph.control.scan_op import Scan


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
    (steps,) = translator.shape([count])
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
