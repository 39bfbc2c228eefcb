"""`scan`: from a step function and its arguments to a loop node."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

from labgraph.control.analysis import review_loops
from labgraph.control.scan_op import Scan
from labgraph.control.sequences import as_argument, as_list, prepare_sequences
from labgraph.control.states import State
from labgraph.control.tracing import Loop, Trace, function_name
from labgraph.graph.errors import GraphError, MissingInputError
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import leaves, toposort
from labgraph.tensor.inputs import Value
from labgraph.tensor.shared import Shared
from labgraph.tensor.slicing import slice_axis

StepFunction: TypeAlias = Callable[..., Any]


_UNPACK = "write outputs, updates = lg.scan(...), or (a, b), updates = lg.scan(...) for several outputs"


class Updates(dict[Variable, Variable]):
    """A loop's updates of shared variables. Taken for an output by mistake, they say so."""

    advice = f"these are a loop's updates, its second result: {_UNPACK}"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a dict has no {name}; {self.advice}")


class Result(NamedTuple):
    """What a loop returns: one variable, a list of them or None, and the updates for `function`."""

    outputs: Any
    updates: dict[Variable, Variable]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a loop returns a pair, which has no {name}: {_UNPACK}")


# The scans made by the step that is being traced. The outermost scan reports all their conflicts at once.
_nested: ContextVar[list[Node] | None] = ContextVar("nested_scans", default=None)


@hide_frames
def scan(
    fn: StepFunction,
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Value = None,
    truncate_gradient: int | None = -1,
    go_backwards: bool = False,
    *,
    reverse: bool = False,
    name: str | None = None,
    strict: bool = False,
    checkpoint_every: int | None = None,
) -> Result:
    """Run a step over time, and return `(outputs, updates)`. Time is the first axis.

    `fn` receives a row of each sequence, then the previous value of each state, then `non_sequences`.
    It returns a value for each entry of `outputs_info`, which holds an initial state or None, and may
    add a dict of shared updates and `until(condition)`. `dict(input=x, taps=[-1, 0])` and
    `dict(initial=h, taps=[-2, -1])` pass several rows. `fn` may be called more than once.

    `go_backwards` returns steps in the order they ran, and `reverse` in input order. Gradients go
    through only the last `truncate_gradient` steps, and store only every `checkpoint_every`th state.
    `strict` refuses shared variables that are not passed in. Give `updates` to `function`.
    """
    if go_backwards and reverse:
        raise GraphError("go_backwards and reverse both run backwards", fix="pass only one of them")
    truncate = _count(None if truncate_gradient == -1 else truncate_gradient, "truncate_gradient")
    checkpoint_every = _count(checkpoint_every, "checkpoint_every")
    count, rows = prepare_sequences(sequences, n_steps, go_backwards)
    entries = as_list(outputs_info)
    states = [state for i, entry in enumerate(entries) if (state := State.from_entry(i, entry))]
    extras = [as_argument(value, "non_sequences", i) for i, value in enumerate(as_list(non_sequences))]
    trace, nested = _settled_trace(fn, rows, states, extras, len(entries))
    # A loop that stops early has rows at one end only, so it runs forwards over flipped sequences.
    flipped = reverse and trace.results.until is not None
    if flipped:
        trace.sequences = [slice_axis(sequence, 0, step=-1) for sequence in rows]
    loop = trace.closed(count)
    if strict:
        _require_passed(loop, extras)
    first_update = sum(len(carries) for carries in trace.carries)
    updated = tuple(range(first_update, first_update + len(loop.updated)))
    label = function_name(fn)
    op = Scan(
        loop.step,
        reverse and not flipped,
        name or label or "scan",
        truncate,
        checkpoint_every,
        label,
        updated,
    )
    node = Node(op, loop.inputs)
    finals, outputs, _, steps_run = loop.step.split_outputs(node.outputs)
    if steps_run:
        outputs = [slice_axis(output, 0, stop=steps_run[0]) for output in outputs]
    if flipped:
        outputs = [slice_axis(output, 0, step=-1) for output in outputs]
    if (siblings := _nested.get()) is None:
        review_loops([node], nested)
    else:
        siblings.extend([node, *nested])
    return Result(as_returned(outputs), Updates(zip(loop.updated, finals[first_update:], strict=False)))


def is_tracing() -> bool:
    """Whether the step of a scan is being traced."""
    return _nested.get() is not None


def _count(value: Any, subject: str) -> int | None:
    if value is None:
        return None
    if isinstance(value, Variable) or not hasattr(value, "__index__") or value < 1:
        raise GraphError(f"{subject} must be a positive Python integer, not {value!r}")
    return operator.index(value)


def _settled_trace(
    fn: StepFunction, rows: list[Variable], states: list[State], extras: list[Variable], expected: int
) -> tuple[Trace, list[Node]]:
    """Trace the step until no Python number among the states takes another dtype. They only ever widen."""
    while True:
        nested: list[Node] = []
        token = _nested.set(nested)
        try:
            trace = Trace(fn, rows, states, extras)
        except Exception:
            # An inner conflict that was held back is the likelier cause.
            review_loops([], nested)
            raise
        finally:
            _nested.reset(token)
        outputs = trace.results.outputs
        if expected and len(outputs) != expected:
            raise _miscounted(fn, outputs, expected)
        adapted = [state.adapt(outputs[state.position]) for state in states]
        if not any(adapted):
            return trace, nested


def _miscounted(fn: StepFunction, outputs: Sequence[Variable], expected: int) -> GraphError:
    label = function_name(fn)
    fix = "give outputs_info an initial state for each value, or None for one that is no state"
    if not outputs:
        fix = "end it with a return of the new states"
    elif len(outputs) == expected + 1 and outputs[-1].type[:2] == ("bool", ()):
        fix = f"if the last is a stop condition, wrap it in lg.until(...); else {fix}"
    return GraphError(
        f"{f'{label}()' if label else 'the step'} returns {len(outputs)} "
        f"value{'s' * (len(outputs) != 1)}, but outputs_info has {expected}",
        fix=fix,
    )


def _require_passed(loop: Loop, extras: Sequence[Variable]) -> None:
    passed = set(extras)
    for leaf in leaves(loop.step.split_inputs(loop.inputs[1:])[0], passed):
        if isinstance(leaf, Shared) and leaf not in passed and not leaf.is_random_state:
            subject = leaf.name or "a shared variable"
            message = f"the step uses {subject}, which strict=True wants passed in"
            raise MissingInputError(message, fix=f"add {subject} to non_sequences, and a parameter for it")


def as_returned(outputs: Sequence[Variable]) -> Any:
    """One output by itself, several in a list, or None."""
    for position, output in enumerate(outputs):
        output.result_path = (0,) if len(outputs) == 1 else (0, position)
    return outputs[0] if len(outputs) == 1 else list(outputs) or None


def scan_updates(outputs: Sequence[Variable]) -> dict[Variable, Node]:
    """The shared variables that the scans under these outputs update, each with its scan's node."""
    found: dict[Variable, Node] = {}
    pending: list[tuple[Sequence[Variable], dict[Variable, Variable]]] = [(outputs, {})]
    while pending:
        results, outer = pending.pop()
        for node in toposort(results):
            if isinstance(node.op, Scan):
                step = node.op.step
                inputs = [outer.get(variable, variable) for variable in node.inputs[1:]]
                targets = [step.split_inputs(inputs)[1][position] for position in node.op.updated]
                found |= {target: node for target in targets if isinstance(target, Shared)}
                pending.append((step.outputs, dict(zip(step.inputs, inputs, strict=True))))
    return found
