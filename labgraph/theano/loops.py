"""`theano.scan` and its kin. Sequences of unequal length are cut to the shortest."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from labgraph import control
from labgraph.control.loops import last_steps
from labgraph.control.sequences import as_list, common_length, with_taps
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.tensor.arithmetic import minimum
from labgraph.tensor.creation import arange
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.shared import Shared
from labgraph.theano import eager

Step = Callable[..., Any]


class OrderedUpdates(OrderedDict[Any, Any]):
    """Updates of shared variables, which `+` joins. Two different updates of one variable are an error."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, Shared):
            raise TypeError(f"only a shared variable can be updated, not {key!r}")
        super().__setitem__(key, value)

    def update(self, other: Any = None) -> None:  # type: ignore[override]
        """Add the other's updates."""
        for key, value in dict(other or ()).items():
            if self.setdefault(key, value) is not value and self[key] != value:
                raise KeyError(f"{key!r} has two different updates")

    def __add__(self, other: Any) -> OrderedUpdates:
        joined = OrderedUpdates(self)
        joined.update(other)
        return joined

    def __radd__(self, other: Any) -> OrderedUpdates:
        return OrderedUpdates(other) + self


def _known_keys(entries: Any) -> list[Any]:
    """The entries without `inplace`, which Theano once read, and later ignored."""
    return [
        {name: value for name, value in entry.items() if name != "inplace"}
        if isinstance(entry, Mapping)
        else entry
        for entry in as_list(entries)
    ]


def _step_count(sequences: Any, n_steps: Value) -> Value:
    number = n_steps.known if isinstance(n_steps, Variable) else n_steps
    if n_steps is not None and not (isinstance(number, float) and not math.isfinite(number)):
        return n_steps
    return common_length(sequences) if len(as_list(sequences)) > 1 else None


def _with_test_values(fn: Step, sequences: Any, outputs_info: Any) -> Step:
    """The step, whose arguments first get the test values of the first step."""
    if not eager.is_on():
        return fn
    examples = []
    for entries, key, default in ((sequences, "input", 0), (outputs_info, "initial", -1)):
        for given, taps in (with_taps(entry, key, default) for entry in as_list(entries)):
            value = None if given is None else eager.value_of(as_variable(given))
            for tap in taps if given is not None else ():
                is_whole = value is None or (key == "initial" and taps == [-1])
                row = tap - min(0, *taps)
                examples.append(value if is_whole else value[row] if row < len(value) else None)  # type: ignore[index, arg-type]

    @wraps(fn)
    def step(*arguments: Variable) -> Any:
        for argument, value in zip(arguments, examples, strict=False):
            argument.tag.test_value = value
        return fn(*arguments)

    return step


@hide_frames
def scan(
    fn: Step,
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Value = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
    profile: Any = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
    **options: Any,
) -> tuple[Any, OrderedUpdates]:
    """`lg.scan`. The step runs in the mode of its function, whatever `mode` says."""
    sequences, outputs_info = _known_keys(sequences), _known_keys(outputs_info)
    outputs, updates = control.scan(
        _with_test_values(fn, sequences, outputs_info),
        sequences,
        outputs_info,
        non_sequences,
        _step_count(sequences, n_steps),
        truncate_gradient,
        go_backwards,
        name=name,
        strict=strict,
        **options,
    )
    return as_list(outputs) if return_list else outputs, OrderedUpdates(updates)


@hide_frames
def map(
    fn: Step,
    sequences: Any,
    non_sequences: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """A scan with no state."""
    return scan(fn, sequences, None, non_sequences, None, truncate_gradient, go_backwards, name=name)


@hide_frames
def reduce(
    fn: Step,
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """A scan that returns only its last step."""
    outputs, updates = scan(fn, sequences, outputs_info, non_sequences, go_backwards=go_backwards, name=name)
    return last_steps(outputs), updates


def foldl(
    fn: Step, sequences: Any, outputs_info: Any, non_sequences: Any = None, mode: Any = None, name: Any = None
) -> Any:
    """`reduce`, from the first row to the last."""
    return reduce(fn, sequences, outputs_info, non_sequences, name=name)


def foldr(
    fn: Step, sequences: Any, outputs_info: Any, non_sequences: Any = None, mode: Any = None, name: Any = None
) -> Any:
    """`reduce`, from the last row to the first."""
    return reduce(fn, sequences, outputs_info, non_sequences, go_backwards=True, name=name)


@hide_frames
def scan_checkpoints(
    fn: Step,
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    name: str = "checkpointscan_fn",
    n_steps: Value = None,
    save_every_N: int = 10,
    padding: bool = True,
) -> tuple[Any, OrderedUpdates]:
    """A scan that stores, and returns, only every `save_every_N`th step and the last."""
    if any(isinstance(entry, Mapping) and "taps" in entry for entry in as_list(outputs_info)):
        raise RuntimeError("scan_checkpoints takes no taps: use lg.scan(..., checkpoint_every=)")
    outputs, updates = scan(
        fn, sequences, outputs_info, non_sequences, n_steps, name=name, checkpoint_every=save_every_N
    )
    kept = [as_variable(stack)[_checkpoints(stack.shape[0], save_every_N)] for stack in as_list(outputs)]
    return kept if isinstance(outputs, list) else kept[0], updates


def _checkpoints(count: Variable, spacing: int) -> Variable:
    return minimum(arange(spacing, count + spacing, spacing), count) - 1
