"""The derivative of a scan: a scan in the other direction that recomputes each step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from labgraph.autodiff.backward import backpropagate, dependents
from labgraph.control.scan_op import Scan, Step
from labgraph.control.tracing import row_of
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import placeholder, substitute, toposort
from labgraph.tensor.arithmetic import minimum
from labgraph.tensor.creation import zeros_like
from labgraph.tensor.lengths import as_length, lengths_of
from labgraph.tensor.logic import switch
from labgraph.tensor.promotion import Cotangents
from labgraph.tensor.shapes import BroadcastTo, Reshape
from labgraph.tensor.slicing import WHOLE, SetSlice, on_axis, slice_axis, write_block


@dataclass
class _Seeds:
    """The cotangents of a scan's outputs, each by its position among the outputs of its kind."""

    finals: dict[int, Variable]
    stacks: dict[int, Variable]
    sums: dict[int, Variable]


def scan_vjp(node: Node, cotangents: Cotangents, wanted: Sequence[bool], guarded: bool) -> Cotangents:
    """A cotangent, or None, for each input of a scan node."""
    op = node.op
    assert isinstance(op, Scan)
    seeds = _Seeds(*map(_present, op.step.split_outputs(cotangents)[:3]))
    # Only part of the rows may take part: those of the steps that ran, and of these the last few.
    count = node.inputs[0] if op.step.until is None else node.outputs[-1]
    if op.step.until is not None:
        seeds.stacks = {position: _first_rows(g, count) for position, g in seeds.stacks.items()}
    _move_last_rows_to_finals(op, seeds)
    # What one step discards was carried out of the step before.
    guarded = guarded or op.step.discards
    if op.checkpoint_every is None:
        found = _backward(node, count, seeds, wanted[1:], guarded)
    elif op.truncate is None:
        return [None, *_checkpointed(node, count, seeds, wanted[1:], guarded)]
    else:
        found = _checkpointed_end(node, count, seeds, wanted[1:], guarded)
    return [None, *_for_whole_loop(node, count, found)]


def _present(cotangents: Cotangents) -> dict[int, Variable]:
    return {position: g for position, g in enumerate(cotangents) if g is not None}


def _written_into_zeros(g: Variable, entry: object) -> Sequence[Variable] | None:
    """The block and its scalars, if a cotangent is that of indexing only the first axis in this way."""
    node = g.owner
    if node is None or node.op != SetSlice((entry, *[WHOLE] * (g.ndim - 1)), True):  # type: ignore[arg-type]
        return None
    base, block, *scalars = node.inputs
    fill = base.owner.inputs[0] if base.owner and isinstance(base.owner.op, BroadcastTo) else None
    # Written by a user, the block might broadcast, so only the backward pass is trusted.
    is_zero = isinstance(fill, Constant) and fill.known == 0 and node.origin.phase == "backward"
    return [block, *scalars] if is_zero else None


def _move_last_rows_to_finals(op: Scan, seeds: _Seeds) -> None:
    """The cotangent of `states[-1]` is that of the final carry, and needs no stack of zeros."""
    for position, g in list(seeds.stacks.items()):
        written = _written_into_zeros(g, "index")
        carry = op.step.carry_of(len(op.step.carries) + position)
        if written and carry is not None and written[1].known == (0 if op.reverse else -1):
            del seeds.stacks[position]
            seeds.finals[carry] = seeds.finals[carry] + written[0] if carry in seeds.finals else written[0]


def _first_rows(g: Variable, count: Variable) -> Variable:
    written = _written_into_zeros(g, (False, True, 1))
    return written[0] if written and written[1] is count else slice_axis(g, 0, stop=count)


def _carries_to_run(step: Step, seeds: _Seeds, wanted: Sequence[bool]) -> list[int]:
    """The carries that both vary with a wanted input and lead to an output with a cotangent."""
    nodes = toposort(step.outputs)
    sources = {leaf for leaf, want in zip(step.inputs, wanted, strict=True) if want}
    while True:
        active = dependents(nodes, sources)
        reached = {c for c, result in zip(step.carries, step.next_carries, strict=True) if result in active}
        if reached <= sources:
            break
        sources |= reached
    chosen = {position for position in seeds.finals if step.carries[position] in active}
    while True:
        needed = {step.next_carries[position] for position in chosen}
        needed |= {step.stacks[position] for position in seeds.stacks}
        needed |= {step.sums[position] for position in seeds.sums}
        for node in reversed(nodes):
            if any(output in needed and output in active for output in node.outputs):
                needed.update(node.inputs)
        found = {position for position, leaf in enumerate(step.carries) if leaf in needed and leaf in active}
        if found <= chosen:
            return sorted(chosen)
        chosen |= found


def _states_before(node: Node, count: Variable) -> Sequence[Variable]:
    """For each carry, a stack of its value before each step."""
    op = node.op
    assert isinstance(op, Scan)
    if not op.step.carries:
        return []
    step = replace(op.step, stacks=op.step.carries, sums=())
    inputs = node.inputs
    if step.until is not None and not step.sequences:
        # n_steps is then only a bound, and may be far more rows than memory holds.
        step, inputs = replace(step, until=None), (count, *inputs[1:])
    with inheriting(node.origin):
        recorder = Node(replace(op, step=step, truncate=None), inputs)
    return step.split_outputs(recorder.outputs)[1]


def _backward(
    node: Node, count: Variable, seeds: _Seeds, wanted: Sequence[bool], guarded: bool
) -> Cotangents:
    op = node.op
    assert isinstance(op, Scan)
    step = op.step
    constants, initials, sequences = step.split_inputs(node.inputs[1:])
    running = _carries_to_run(step, seeds, wanted)
    finals = [seeds.finals[i] if i in seeds.finals else zeros_like(initials[i]) for i in running]

    final_leaves = [Variable(final.type) for final in finals]
    stack_leaves = [row_of(g) for g in seeds.stacks.values()]
    sum_leaves = [Variable(g.type) for g in seeds.sums.values()]
    inner_seeds = [
        *zip((step.next_carries[i] for i in running), final_leaves, strict=True),
        *zip((step.stacks[i] for i in seeds.stacks), stack_leaves, strict=True),
        *zip((step.sums[i] for i in seeds.sums), sum_leaves, strict=True),
    ]
    wants_constant, _, wants_sequence = step.split_inputs(wanted)
    carried = [step.carries[i] for i in running]
    targets = [
        *(leaf for leaf, want in zip(step.constants, wants_constant, strict=True) if want),
        *carried,
        *(leaf for leaf, want in zip(step.sequences, wants_sequence, strict=True) if want),
    ]
    inner = dict(zip(targets, backpropagate(inner_seeds, targets, guarded=guarded), strict=True))
    summed = {leaf: g for leaf in step.constants if (g := inner.get(leaf)) is not None}
    stacked = {leaf: g for leaf in step.sequences if (g := inner.get(leaf)) is not None}
    if not (carried or summed or stacked):
        return [None] * len(wanted)
    backward = Step(
        constants=(*step.constants, *sum_leaves),
        carries=tuple(final_leaves),
        sequences=(*step.carries, *step.sequences, *stack_leaves),
        next_carries=tuple(zeros_like(leaf) if (g := inner[leaf]) is None else g for leaf in carried),
        stacks=tuple(stacked.values()),
        sums=tuple(summed.values()),
    )

    rows = [*_states_before(node, count), *sequences, *seeds.stacks.values()]
    length, part = _part_to_run(op, count)
    if part is not None:
        rows = [slice_axis(row, 0, part.start, part.stop) for row in rows]
    loop = Scan(backward, not op.reverse, op.name, function_name=op.function_name)
    outputs = Node(loop, [length, *constants, *seeds.sums.values(), *finals, *rows]).outputs
    found = dict(zip([*carried, *stacked, *summed], outputs, strict=True))
    return [found.get(leaf) if want else None for leaf, want in zip(step.inputs, wanted, strict=True)]


def _for_whole_loop(node: Node, count: Variable, found: Cotangents) -> Cotangents:
    """The cotangents of a loop's inputs, from those of the part of it that was run backwards."""
    op = node.op
    assert isinstance(op, Scan)
    constants, initials, rows = op.step.split_inputs(found)
    if op.truncate is not None:
        initials = [None if g is None else switch(count <= op.truncate, g, 0) for g in initials]
    if (part := _part_to_run(op, count)[1]) is not None:
        rows = [
            None if g is None else write_block(zeros_like(sequence), on_axis(sequence, 0, part), g, True)
            for g, sequence in zip(rows, op.step.split_inputs(node.inputs[1:])[2], strict=True)
        ]
    return [*constants, *initials, *rows]


def _part_to_run(op: Scan, count: Variable) -> tuple[Variable, slice | None]:
    """How many steps the backward scan runs, and on which rows, unless on all."""
    if op.truncate is None:
        return count, None if op.step.until is None else slice(None, count)
    length = minimum(count, op.truncate)
    return length, slice(None, length) if op.reverse else slice(count - length, count)


def _checkpointed_end(
    node: Node, count: Variable, seeds: _Seeds, wanted: Sequence[bool], guarded: bool
) -> Cotangents:
    """Run the steps that a truncated gradient skips with nothing stored, and the rest with checkpoints."""
    op = node.op
    assert isinstance(op, Scan)
    constants, initials, sequences = op.step.split_inputs(node.inputs[1:])
    length, part = _part_to_run(op, count)
    assert part is not None
    skipped = slice(length, count) if op.reverse else slice(None, count - length)

    def run(step: Step, steps: Variable, states: Sequence[Variable], span: slice) -> Node:
        rows = [slice_axis(sequence, 0, span.start, span.stop) for sequence in sequences]
        loop = replace(op, step=replace(step, until=None), truncate=None)
        return Node(loop, [steps, *constants, *states, *rows])

    with inheriting(node.origin):
        states = run(replace(op.step, stacks=(), sums=()), count - length, initials, skipped).outputs
        end = run(op.step, length, states, part)
    stacks = {position: slice_axis(g, 0, part.start, part.stop) for position, g in seeds.stacks.items()}
    return _checkpointed(end, length, replace(seeds, stacks=stacks), wanted, guarded)


def _checkpointed(
    node: Node, count: Variable, seeds: _Seeds, wanted: Sequence[bool], guarded: bool
) -> Cotangents:
    """Differentiate the same loop written as whole chunks, each a scan of its own, and then the rest.

    The outer scan stores a state for each chunk, and its backward step runs that chunk again.
    """
    op = node.op
    assert isinstance(op, Scan) and op.checkpoint_every is not None
    stacks, sums = [op.step.stacks[i] for i in seeds.stacks], [op.step.sums[i] for i in seeds.sums]
    step = replace(op.step, stacks=tuple(stacks), sums=tuple(sums), until=None)
    plain = replace(op, step=step, checkpoint_every=None, updated=())
    # The node's inputs may repeat or depend on each other, so leaves stand for them meanwhile.
    leaves = [placeholder(outer, known=outer.known) for outer in node.inputs[1:]]
    constants, initials, sequences = step.split_inputs(leaves)
    size = as_length(op.checkpoint_every)
    chunks, rest = count // size, count % size
    # The chunks run first, so the rest is at the far end.
    border = rest if op.reverse else count - rest
    before, after = (None, border), (border, count)
    whole, remainder = (after, before) if op.reverse else (before, after)

    def chunked(rows: Variable) -> Variable:
        return Reshape()(slice_axis(rows, 0, *whole), chunks, size, *lengths_of(rows)[1:])

    with inheriting(node.origin):
        blocks = [chunked(sequence) for sequence in sequences]
        chunk_leaves = [
            [placeholder(leaf, known=leaf.known) for leaf in constants],
            [placeholder(leaf) for leaf in initials],
            [row_of(block) for block in blocks],
        ]
        inner = Node(plain, [size, *(leaf for group in chunk_leaves for leaf in group)]).outputs
        chunk = Step(*map(tuple, (*chunk_leaves, *step.split_outputs(inner)[:3])))  # type: ignore[arg-type]
        head = Node(plain.with_step(chunk), [chunks, *constants, *initials, *blocks]).outputs
        carries, head_stacks, head_sums, _ = step.split_outputs(head)
        last_rows = [slice_axis(sequence, 0, *remainder) for sequence in sequences]
        finals, tail_stacks, tail_sums, _ = step.split_outputs(
            Node(plain, [rest, *constants, *carries, *last_rows]).outputs
        )
    pairs = [
        *((finals[i], g) for i, g in seeds.finals.items()),
        *zip(head_stacks, map(chunked, seeds.stacks.values()), strict=True),
        *zip(tail_stacks, (slice_axis(g, 0, *remainder) for g in seeds.stacks.values()), strict=True),
        *zip(head_sums + tail_sums, [*seeds.sums.values()] * 2, strict=True),
    ]
    targets = [leaf for leaf, want in zip(leaves, wanted, strict=True) if want]
    found = {
        t: g
        for t, g in zip(targets, backpropagate(pairs, targets, guarded=guarded), strict=True)
        if g is not None
    }
    actual = substitute(list(found.values()), dict(zip(leaves, node.inputs[1:], strict=True)))
    results = dict(zip(found, actual, strict=True))
    return [results.get(leaf) for leaf in leaves]
