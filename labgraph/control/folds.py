"""The simpler loops that are built on `scan`."""

from __future__ import annotations

from typing import Any

from labgraph.control.loops import Result, StepFunction, as_returned, scan
from labgraph.control.scan_op import Scan
from labgraph.control.sequences import as_list
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import hide_frames


@hide_frames
def map(
    fn: StepFunction,
    sequences: Any,
    non_sequences: Any = None,
    truncate_gradient: int | None = -1,
    go_backwards: bool = False,
    *,
    name: str | None = None,
) -> Result:
    """`fn` applied to each row of the sequences: a scan with no state."""
    return scan(fn, sequences, None, non_sequences, None, truncate_gradient, go_backwards, name=name)


@hide_frames
def reduce(
    fn: StepFunction,
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    go_backwards: bool = False,
    *,
    name: str | None = None,
) -> Result:
    """A scan that returns only its last step. With no steps, a state keeps its initial value."""
    outputs, updates = scan(fn, sequences, outputs_info, non_sequences, go_backwards=go_backwards, name=name)
    return Result(last_steps(outputs), updates)


def last_steps(outputs: Any) -> Any:
    """The last row of each of a scan's outputs, or the initial value of a state if there was no step."""
    return as_returned([_last(output) for output in as_list(outputs)])


def _last(output: Variable) -> Variable:
    stack = output
    while stack.owner is not None and not isinstance(stack.owner.op, Scan):
        stack = stack.owner.inputs[0]
    node = stack.owner
    assert node is not None and isinstance(node.op, Scan)
    final = node.op.step.carry_of(stack.index)
    return output[-1] if final is None else node.outputs[final]


def foldl(
    fn: StepFunction, sequences: Any, outputs_info: Any, non_sequences: Any = None, *, name: str | None = None
) -> Result:
    """`reduce`, from the first row to the last."""
    return reduce(fn, sequences, outputs_info, non_sequences, name=name)


def foldr(
    fn: StepFunction, sequences: Any, outputs_info: Any, non_sequences: Any = None, *, name: str | None = None
) -> Result:
    """`reduce`, from the last row to the first."""
    return reduce(fn, sequences, outputs_info, non_sequences, go_backwards=True, name=name)
