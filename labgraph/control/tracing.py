"""Calling a step function on symbolic leaves, and closing what it built into a `Step`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from labgraph.control.scan_op import Step, split
from labgraph.control.states import State, widened
from labgraph.control.step_results import StepResults
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Variable, next_serial
from labgraph.graph.traversal import close, placeholder, substitute
from labgraph.graph.types import TensorType
from labgraph.tensor.lengths import as_length
from labgraph.tensor.philox import state_for_step
from labgraph.tensor.shapes import Iota
from labgraph.tensor.shared import Shared


@dataclass
class Loop:
    """A step, the outer inputs that go with its leaves, and the shared variables that it updates."""

    step: Step
    inputs: list[Variable]
    updated: list[Variable]


def row_of(sequence: Variable) -> Variable:
    """A leaf for one step's row of a sequence."""
    return Variable(sequence.type._replace(shape=sequence.type.shape[1:]))


class Trace:
    """One call of a step function. What the call created is inside the step; all that is older is outside."""

    def __init__(
        self,
        function: Callable[..., Any],
        sequences: Sequence[Variable],
        states: Sequence[State],
        extras: Sequence[Variable],
    ) -> None:
        self.sequences, self.states = sequences, states
        self.initials = [state.initial_carries() for state in states]
        self.start = next_serial()
        self.rows = [row_of(sequence) for sequence in sequences]
        self.carries = [[Variable(initial.type) for initial in initials] for initials in self.initials]
        past = [state.arguments(carries) for state, carries in zip(states, self.carries, strict=True)]
        own = [*self.rows, *chain(*past)]
        names = _parameter_names(function, len(self.rows), len(own) - len(self.rows), len(extras))
        for leaf in chain(self.rows, *self.carries):
            leaf.of_step = True
        for argument, name in zip(own, names, strict=False):
            argument.name = name
        for state, carries, arguments in zip(states, self.carries, past, strict=True):
            newest = arguments[state.taps.index(max(state.taps))]
            carries[-1].name = newest.declared_name or state.initial.name or f"outputs_info[{state.position}]"
        self.results = StepResults.read(function(*own, *extras))

    def closed(self, n_steps: Variable) -> Loop:
        """The step as a closed graph. Its stacks are the function's outputs."""
        results, stacks = self.results, list(self.results.outputs)
        next_carries: list[Variable] = []
        for state, group in zip(self.states, self.carries, strict=True):
            stacks[state.position] = widened(stacks[state.position], group[-1])
            next_carries += state.next_carries(group, stacks[state.position])
        next_carries += [widened(value, target) for target, value in results.updates.items()]
        carries, initials = list(chain(*self.carries)), list(chain(*self.initials))
        own = {*self.rows, *carries}

        def is_outer(variable: Variable) -> bool:
            if isinstance(variable, Constant):
                # A gradient may be asked for with respect to one that was there before.
                return variable.serial < self.start and variable.type.is_float
            return variable not in own and (variable.serial < self.start or variable.owner is None)

        outputs, captured = close(
            [*next_carries, *stacks, *([] if results.until is None else [results.until])],
            is_outer,
        )
        for target in results.updates:
            carries.append(captured.pop(target) if target in captured else placeholder(target))
            initials.append(target)
        rows, sequences = list(self.rows), list(self.sequences)
        # Each draw makes its own state, so the age of the state tells where the draw was made.
        drawn = [v for v in captured if isinstance(v, Shared) and v.is_random_state and v.serial > self.start]
        streams = [captured[state] for state in drawn]
        if streams:
            index = Variable(TensorType("int64", ()), "step")
            outputs = substitute(outputs, {stream: state_for_step(stream, index) for stream in streams})
            if results.until is None:
                rows.append(index)
                sequences.append(Iota()(n_steps))
            else:
                # With a stop condition, n_steps may be far more than memory could count up to.
                outputs.insert(len(carries), index + 1)
                carries.append(index)
                initials.append(as_length(0))
        next_carries, stacks, until = split(outputs, carries, stacks)
        step = Step(*map(tuple, (captured.values(), carries, rows, next_carries, stacks, ())), *until)  # type: ignore[arg-type]
        return Loop(step, [n_steps, *captured, *initials, *sequences], list(results.updates))


def function_name(function: Callable[..., Any]) -> str | None:
    """The name that messages give a step function, if it has one."""
    name = getattr(getattr(function, "func", function), "__name__", None)
    return name if isinstance(name, str) and name.isidentifier() else None


def _parameter_names(function: Callable[..., Any], sequences: int, states: int, extras: int) -> list[str]:
    """The names of the function's positional parameters, once it is known to take this many arguments."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return []
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [name for name, parameter in signature.parameters.items() if parameter.kind in positional]
    try:
        signature.bind(*range(sequences + states + extras))
    except TypeError:
        raise GraphError(
            f"{function_name(function) or 'the step'}({', '.join(names)}) cannot take what scan passes: "
            f"{sequences} from sequences, {states} from outputs_info and {extras} from non_sequences",
            fix="give it a parameter for each, in that order, and one for each tap",
        ) from None
    return names
