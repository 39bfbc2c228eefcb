"""`theano.scan` and its kin. Sequences of unequal length are cut to the shortest."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from labgraph import control
from labgraph.autodiff.fitting import in_dtype_of
from labgraph.control.folds import last_steps
from labgraph.control.history import FirstRows
from labgraph.control.sequences import as_list, common_length, with_taps
from labgraph.control.step_results import StepResults, Until
from labgraph.graph.nodes import Variable, next_serial
from labgraph.graph.origin import inheriting
from labgraph.graph.postorder import postorder
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import substitute
from labgraph.tensor.arithmetic import minimum
from labgraph.tensor.creation import arange
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.shared import Shared
from labgraph.tensor.slicing import slice_axis
from labgraph.theano import eager
from labgraph.theano.modes import MonitorMode
from labgraph.theano.usage import count_as_used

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


def _as_in_theano(fn: Step, mode: Any) -> Step:
    """The step, with the default updates of the shared variables that it reads, and under a `MonitorMode`."""

    @wraps(fn)
    def step(*arguments: Variable) -> Any:
        start = next_serial()
        results = StepResults.read(fn(*arguments))
        outputs = mode.watched(results.outputs, start) if isinstance(mode, MonitorMode) else results.outputs
        stop = [] if results.until is None else [Until(results.until)]
        return outputs, _default_updates(results, start) | results.updates, *stop

    return step


def _default_updates(results: StepResults, start: int) -> dict[Variable, Variable]:
    def operands(x: Variable) -> Sequence[Variable]:
        return x.owner.inputs if x.owner and x.serial > start else ()

    found: dict[Variable, Variable] = {}
    for x in postorder([*results.outputs, *results.updates.values()], operands):
        if isinstance(x, Shared) and x.default_update is not None and not x.is_random_state:
            # What was written before the loop is constant in it, so the step needs a copy of its own.
            (found[x],) = substitute([as_variable(x.default_update)], {x: x.copy()})
    return found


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
    """`lg.scan`. The step runs in the mode of its function, and of `mode` only a `MonitorMode` counts."""
    sequences, outputs_info = _known_keys(sequences), _known_keys(outputs_info)
    options |= {"truncate_gradient": truncate_gradient, "go_backwards": go_backwards, "strict": strict}
    outputs, updates = _loop(fn, sequences, outputs_info, non_sequences, n_steps, mode, name=name, **options)
    entries = outputs_info or [None] * len(as_list(outputs))
    results = [_as_slice(steps, entry) for steps, entry in zip(as_list(outputs), entries, strict=True)]
    return results if return_list or len(results) > 1 else results[0] if results else None, updates


def _loop(
    fn: Step, sequences: Any, outputs_info: Any, non_sequences: Any, n_steps: Value, mode: Any, **options: Any
) -> tuple[Any, OrderedUpdates]:
    given = [*as_list(sequences), *as_list(outputs_info), *as_list(non_sequences), n_steps]
    count_as_used(x for entry in given for x in (entry.values() if isinstance(entry, Mapping) else [entry]))
    step = _with_test_values(fn, sequences, outputs_info)
    outputs, updates = control.scan(
        _as_in_theano(step, mode),
        sequences,
        outputs_info,
        non_sequences,
        _step_count(sequences, n_steps),
        **options,
    )
    return outputs, OrderedUpdates(updates)


def _as_slice(steps: Variable, entry: Any) -> Variable:
    """A state's steps as Theano gave them: a slice of an array that starts with the initial state.

    Programs undo that slice through `owner.inputs[0]`. Otherwise the first rewrite does, at no cost.
    """
    value, taps = with_taps(entry, "initial", -1)
    if value is None or not taps:
        return steps
    initial, depth = as_variable(value), -min(taps)
    # With one origin, the steps inherit the slice's name from the rewrite, and so any watch on it.
    with inheriting(steps.origin):
        initial = initial[None] if depth == 1 else FirstRows(depth, 0)(initial)
        result = slice_axis(Concatenate(0)(in_dtype_of(initial, steps), steps), 0, start=depth)
    result.type, result.result_path, steps.result_path = steps.type, steps.result_path, ()
    return result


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
    return scan(fn, sequences, None, non_sequences, None, truncate_gradient, go_backwards, mode, name)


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
    options = {"go_backwards": go_backwards, "name": name}
    outputs, updates = _loop(fn, sequences, outputs_info, non_sequences, None, mode, **options)
    return last_steps(outputs), updates


def foldl(
    fn: Step, sequences: Any, outputs_info: Any, non_sequences: Any = None, mode: Any = None, name: Any = None
) -> Any:
    """`reduce`, from the first row to the last."""
    return reduce(fn, sequences, outputs_info, non_sequences, False, mode, name)


def foldr(
    fn: Step, sequences: Any, outputs_info: Any, non_sequences: Any = None, mode: Any = None, name: Any = None
) -> Any:
    """`reduce`, from the last row to the first."""
    return reduce(fn, sequences, outputs_info, non_sequences, True, mode, name)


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
