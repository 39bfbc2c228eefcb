"""The loop operation: its closed step, its type rule and its host loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TypeVar

import numpy as np

from labgraph.autodiff.backward import discards
from labgraph.control.sequences import require_count
from labgraph.control.stacks import Stacks
from labgraph.graph.evaluate import Evaluator
from labgraph.graph.nodes import Finder, Node, Op, Variable
from labgraph.graph.traversal import placeholder, placeholder_for_value, substitute, toposort
from labgraph.graph.types import Array, StaticShape, TensorType

Item = TypeVar("Item")
StepFunction = Callable[[Sequence[Array], int], Sequence[Array]]


def split(items: Sequence[Item], *groups: Sequence[object]) -> list[list[Item]]:
    """Consecutive runs of the items, each as long as one group, and then the rest."""
    remaining = iter(items)
    return [*(list(islice(remaining, len(group))) for group in groups), list(remaining)]


@dataclass(frozen=True, eq=False)
class Step:
    """One step of a loop, as a closed graph: its only other leaves are `Constant`s."""

    constants: tuple[Variable, ...] = ()
    carries: tuple[Variable, ...] = ()
    sequences: tuple[Variable, ...] = ()
    next_carries: tuple[Variable, ...] = ()
    stacks: tuple[Variable, ...] = ()
    sums: tuple[Variable, ...] = ()
    until: Variable | None = None

    @property
    def inputs(self) -> tuple[Variable, ...]:
        """The leaves, in the order of the node's inputs after the number of steps."""
        return (*self.constants, *self.carries, *self.sequences)

    @property
    def outputs(self) -> tuple[Variable, ...]:
        """The results, in the order of the node's outputs."""
        return (*self.next_carries, *self.stacks, *self.sums, *([] if self.until is None else [self.until]))

    @cached_property
    def discards(self) -> bool:
        """Whether the step holds a switch, or anything else that may ignore an operand."""
        return any(map(discards, toposort(self.outputs)))

    def split_inputs(self, items: Sequence[Item]) -> list[list[Item]]:
        """Items in the order of `inputs`, as constants, carries and sequences."""
        return split(items, self.constants, self.carries)

    def split_outputs(self, items: Sequence[Item]) -> list[list[Item]]:
        """Items in the order of `outputs`, as carries, stacks, sums and a list for `until`."""
        return split(items, self.next_carries, self.stacks, self.sums)

    def carry_of(self, index: int) -> int | None:
        """The carry whose every value is stacked in the output at `index`, if there is one."""
        return next((i for i, result in enumerate(self.next_carries) if result is self.outputs[index]), None)

    def with_outputs(self, outputs: Sequence[Variable]) -> Step:
        """The step with other results, computed from the same leaves."""
        carries, stacks, sums, until = map(tuple, self.split_outputs(outputs))
        return replace(self, next_carries=carries, stacks=stacks, sums=sums, until=next(iter(until), None))

    def with_inputs(self, inputs: Sequence[Variable]) -> Step:
        """The step rebuilt on other leaves, whose types may differ."""
        constants, carries, sequences = map(tuple, self.split_inputs(inputs))
        outputs = substitute(self.outputs, dict(zip(self.inputs, inputs, strict=True)))
        return replace(self, constants=constants, carries=carries, sequences=sequences).with_outputs(outputs)

    def leaves_for(self, outer: Sequence[Variable]) -> list[Variable]:
        """Leaves with the types that these outer inputs give them. One that has it already is reused."""
        constants, carries, sequences = self.split_inputs(outer)
        facts = [(v.type, v.known) for v in constants] + [(v.type, None) for v in carries]
        facts += [(v.type._replace(shape=v.type.shape[1:]), None) for v in sequences]
        return [
            leaf if (leaf.type, leaf.known) == fact else placeholder(leaf, *fact)
            for leaf, fact in zip(self.inputs, facts, strict=True)
        ]

    def specialized(self, outer: Sequence[Variable]) -> Step:
        """The step with the shapes that these outer inputs give it."""
        leaves = self.leaves_for(outer)
        unchanged = all(new is old for new, old in zip(leaves, self.inputs, strict=True))
        return self if unchanged else self.with_inputs(leaves)

    def output_types(self, n_steps: float | None) -> list[TensorType]:
        """The types of a loop's outputs, for a number of steps that may be unknown."""
        if n_steps is not None:
            require_count(n_steps)
        length = int(n_steps) if n_steps is not None and self.until is None else None
        # A state keeps its shape, or else the analysis reports a conflict.
        states = dict(zip(self.next_carries, self.carries, strict=True))
        stacks = [v.type._replace(shape=(length, *_refined(v, states.get(v, v)))) for v in self.stacks]
        count = [] if self.until is None else [TensorType("int64", ())]
        return [*(v.type for v in self.carries), *stacks, *(v.type for v in self.sums), *count]


@dataclass(frozen=True)
class Scan(Op):
    """A loop: `(n_steps, *constants, *initial_carries, *sequences) -> (*final_carries, *stacks, *sums)`.

    Every sequence has n_steps rows. `reverse` visits them last to first, and stacks stay in input
    order. With `until` a last output counts the steps that ran, and only so many rows are defined.
    The remaining fields do not affect the values: `truncate` and `checkpoint_every` shape the gradient,
    `function_name` is for messages, and `updated` lists the carries that stand for shared variables.
    """

    step: Step
    reverse: bool = False
    name: str | None = None
    truncate: int | None = None
    checkpoint_every: int | None = None
    function_name: str | None = field(default=None, repr=False)
    updated: tuple[int, ...] = ()

    @property
    def inputs(self) -> list[Variable]:
        """The step's leaves, for programs that walk into loops as they did in Theano."""
        return list(self.step.inputs)

    @property
    def outputs(self) -> list[Variable]:
        """The step's results."""
        return list(self.step.outputs)

    exact_cotangents = True
    runs_python = True

    @property
    def subject(self) -> str:
        """What messages call the step function."""
        return f"{self.function_name}()" if self.function_name else "the step"

    @property
    def discards(self) -> bool:
        """Whether the loop may ignore part of an input, as a switch does."""
        return self.step.until is not None or self.truncate is not None or self.step.discards

    @property
    def inner_outputs(self) -> Sequence[Variable]:
        return self.step.outputs

    def inner_bindings(self, node: Node) -> Sequence[tuple[Variable, str, Variable]]:
        step = self.step
        roles = ["constant"] * len(step.constants) + ["state from"] * len(step.carries)
        roles += ["row of"] * len(step.sequences)
        return list(zip(step.inputs, roles, node.inputs[1:], strict=True))

    def with_inner_outputs(self, outputs: Sequence[Variable]) -> Scan:
        return self.with_step(self.step.with_outputs(outputs))

    def with_step(self, step: Step) -> Scan:
        """The same loop around another step."""
        return replace(self, step=step)

    def infer(self, *inputs: Variable) -> list[TensorType]:
        return self.step.specialized(inputs[1:]).output_types(inputs[0].known)

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs[:1]

    def perform(self, *values: Array) -> list[Array]:
        evaluator = Evaluator(self.step.inputs, self.step.outputs)
        return self.run(values, lambda inner, _: evaluator(inner))

    def run(self, values: Sequence[Array], step_function: StepFunction) -> list[Array]:
        """The loop in Python. `step_function(values, index)` maps `step.inputs` to `step.outputs`."""
        step, n_steps = self.step, int(values[0])
        constants, carries, sequences = step.split_inputs(values[1:])
        if n_steps <= 0:
            return self._no_steps(values)
        rows: Stacks | None = None
        totals: list[Array] = []
        steps_run = 0
        for index in reversed(range(n_steps)) if self.reverse else range(n_steps):
            inner = [*constants, *carries, *(sequence[index, ...] for sequence in sequences)]
            following, stacked, terms, until = step.split_outputs(step_function(inner, index))
            if _shapes(following) != _shapes(carries):
                from labgraph.control.step_faults import changed_state

                raise changed_state(self, inner, index)
            rows = rows or Stacks(stacked, n_steps, may_stop=bool(until))
            if _shapes(stacked) != _shapes(rows.first):
                from labgraph.control.step_faults import changed_output

                raise changed_output(self, rows.first, stacked, index)
            carries = following
            rows.append(stacked)
            if totals:
                with np.errstate(all="ignore"):
                    totals = list(map(np.add, totals, terms))
            else:
                totals = terms
            steps_run += 1
            if until and until[0]:
                break
        stacks = rows.arrays(self.reverse) if rows else []
        count = [] if step.until is None else [np.asarray(steps_run, np.int64)]
        return [*carries, *stacks, *map(np.asarray, totals), *count]

    def _no_steps(self, values: Sequence[Array]) -> list[Array]:
        """With no step to run, the shapes come from the type rules. One that depends on data is 0."""
        outer = list(map(placeholder_for_value, self.step.inputs, values[1:]))
        types = self.step.specialized(outer).output_types(int(values[0]))
        carries = self.step.split_inputs(values[1:])[1]
        rest = types[len(carries) :]
        return [*carries, *(np.zeros([length or 0 for length in t.shape], t.dtype) for t in rest)]

    def vjp(
        self, node: Node, cotangents: Sequence[Variable | None], wanted: Sequence[bool]
    ) -> Sequence[Variable | None]:
        from labgraph.control.scan_gradient import scan_vjp

        return scan_vjp(node, cotangents, wanted, guarded=False)

    def guarded_vjp(
        self, node: Node, cotangents: Sequence[Variable | None], wanted: Sequence[bool]
    ) -> Sequence[Variable | None]:
        """The derivative upstream of a switch, where a zero cotangent absorbs NaN inside the step too."""
        from labgraph.control.scan_gradient import scan_vjp

        return scan_vjp(node, cotangents, wanted, guarded=True)

    def map_output(self, output: Variable, function: Finder, plain: Finder) -> Variable | None:
        from labgraph.control.logarithms import map_output

        return map_output(output, function, plain)

    def with_logs_outside(self, node: Node) -> Sequence[Variable]:
        from labgraph.control.logarithms import with_logs_outside

        return with_logs_outside(node)


def _shapes(values: Sequence[Array]) -> list[tuple[int, ...]]:
    return [value.shape for value in values]


def _refined(variable: Variable, twin: Variable) -> StaticShape:
    """A variable's shape, with the unknown lengths that another of the same shape supplies."""
    if variable.type.ndim != twin.type.ndim:
        return variable.type.shape
    return tuple(b if a is None else a for a, b in zip(variable.type.shape, twin.type.shape, strict=True))
