"""`theano.function`: labgraph's, with Theano's inputs, modes and errors."""

from __future__ import annotations

import atexit
import inspect
import pickle
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labgraph import runtime
from labgraph.autodiff.derivatives import arranged_like
from labgraph.graph.errors import MissingInputError
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import toposort
from labgraph.runtime.definition import as_pairs
from labgraph.tensor.inputs import as_variable
from labgraph.theano.bases import OBJECT
from labgraph.theano.compiled import Function, extended
from labgraph.theano.graphs import clone
from labgraph.theano.inputs import In, Out, Slot, listed_outputs
from labgraph.theano.modes import MonitorMode, core_mode, get_mode
from labgraph.theano.settings import config
from labgraph.theano.sparse_functions import has_sparse, sparse_function
from labgraph.theano.usage import (
    MisplacedInputError,
    UnusedInputError,
    count_as_used,
    report_unused,
    unused_among,
)
from labgraph.theano.walks import ancestors


@hide_frames
def function(
    inputs: Sequence[Any],
    outputs: Any = None,
    mode: Any = None,
    updates: Any = None,
    givens: Any = None,
    no_default_updates: Any = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: Any = None,
    on_unused_input: str | None = None,
    *,
    guard: Any = None,
    device: Any = None,
) -> Function:
    """`lg.function`, with Theano's order of arguments. `guard` defaults to the flag of that name."""
    if not isinstance(inputs, list | tuple):
        raise TypeError("inputs must be a list of variables, as in theano.function([x], y)")
    if not isinstance(no_default_updates, bool | list | tuple):
        raise TypeError("no_default_updates must be a boolean or a list of shared variables")
    updates, givens, outputs = as_pairs(updates, "updates"), as_pairs(givens, "givens"), _unwrapped(outputs)
    options = {"name": name, "guard": config.guard if guard is None else guard, "device": device}
    if has_sparse(inputs, outputs, *updates, *givens):
        options |= {"mode": mode, "no_default_updates": no_default_updates, "profile": profile}
        dense = partial(function, allow_input_downcast=allow_input_downcast, **options)
        return sparse_function(dense, inputs, outputs, updates, givens)  # type: ignore[return-value]
    entries = [entry if isinstance(entry, In) else In(entry) for entry in inputs]
    slots = [Slot.of(entry, allow_input_downcast) for entry in entries]
    _check_distinct([slot.variable for slot in slots], givens)
    count_as_used(value for _, value in givens)
    updates = [(target, _exactly_in_dtype(value, target)) for target, value in updates]
    updates += [
        (slot.store, entry.update) for entry, slot in zip(entries, slots, strict=True) if slot.updates
    ]
    if not rebuild_strict:
        results = clone(
            [*listed_outputs(outputs), *(as_variable(value) for _, value in updates)], givens, False
        )
        (outputs, updates), givens = _arranged(results, outputs, [target for target, _ in updates]), []
    givens += [(slot.variable, slot.store) for slot in slots if slot.updates]
    arguments = [slot.variable for slot in slots if not slot.updates]
    roots = [
        x for x in (*listed_outputs(outputs), *(x for _, x in (*updates, *givens))) if isinstance(x, Variable)
    ]
    mode, policy = get_mode(mode), on_unused_input or config.on_unused_input
    build: Any = partial(
        runtime.function,
        mode="reference" if _holds_objects(arguments, roots) else core_mode(mode),
        profile=bool(config.profile if profile is None else profile),
        **options,
    )
    try:
        made = build(arguments, outputs, updates, givens, no_default_updates=no_default_updates)
    except MissingInputError as error:
        if policy == "raise" and not set(arguments) <= set(ancestors(roots)):
            error.__class__ = MisplacedInputError
        raise
    unused = set(unused_among(made.inputs, made.definition.results))
    report_unused([made.input_names[place] for place, x in enumerate(made.inputs) if x in unused], policy)
    if isinstance(mode, MonitorMode):
        watched = _arranged(mode.watched(made.definition.stable), outputs, made.definition.targets)
        made = build(made.inputs, *watched, no_default_updates=True)
    if profile is None and config.profile:
        atexit.register(lambda: made.profile and print(made.profile, file=sys.stderr))
    if isinstance(profile, ProfileStats):
        profile.functions.append(made)
    return extended(made, slots)


def pfunc(params: Sequence[Any], *arguments: Any, **keywords: Any) -> Function:
    """`function`, whose first argument has another name."""
    return function(params, *arguments, **keywords)


def function_dump(filename: Any, *arguments: Any, extra_tag_to_remove: Any = None, **keywords: Any) -> None:
    """Pickle the arguments of `function`, as a dict of its keywords."""
    named = inspect.signature(function).bind(*arguments, **keywords).arguments
    Path(filename).write_bytes(pickle.dumps(dict(named)))


class ProfileStats:
    """Given as `profile=`, it collects the profiles of those functions."""

    def __init__(self, atexit_print: bool = True, *options: Any, **keywords: Any) -> None:
        self.functions: list[runtime.Function] = []
        if atexit_print:
            atexit.register(self.summary)

    def summary(self, file: Any = None, **options: Any) -> None:
        """Print the profile of each function that was called."""
        for made in self.functions:
            if made.profile:
                made.profile.summary(file or sys.stderr)


def _check_distinct(inputs: Sequence[Variable], givens: Sequence[tuple[Any, Any]]) -> None:
    """The two mistakes for which Theano has other classes of error than labgraph."""
    seen: set[Variable] = set()
    for variable in inputs:
        if variable in seen:
            raise UnusedInputError(f"{variable!r} is listed twice among the inputs")
        seen.add(variable)
    for variable, _ in givens:
        if isinstance(variable, Variable) and variable in seen:
            raise RuntimeError(f"{variable!r} is both an input and replaced by givens; choose one")


def _exactly_in_dtype(value: Any, target: Any) -> Any:
    """Numbers in the dtype of the variable that they update, if it holds them: `0.0` resets a counter."""
    if not isinstance(target, Variable) or not isinstance(value, int | float | np.generic | np.ndarray):
        return value
    with np.errstate(all="ignore"):
        converted = np.asarray(value).astype(target.type.dtype)
    return converted if np.array_equal(converted, value) else value


def _holds_objects(inputs: Sequence[Variable], results: Sequence[Variable]) -> bool:
    """Whether any variable holds a Python object, which only NumPy can pass along."""
    operands = (x for node in toposort(results) for x in node.inputs)
    return any(x.type.dtype == OBJECT for x in (*inputs, *results, *operands))


def _unwrapped(outputs: Any) -> Any:
    if isinstance(outputs, Mapping):
        keys = sorted(outputs) if all(isinstance(key, str) for key in outputs) else outputs
        return {key: _unwrapped(outputs[key]) for key in keys}
    if isinstance(outputs, list | tuple):
        return list(map(_unwrapped, outputs))
    return [] if outputs is None else outputs.variable if isinstance(outputs, Out) else outputs


def _arranged(results: Sequence[Variable], outputs: Any, targets: Sequence[Any]) -> tuple[Any, list[Any]]:
    """A function's results as outputs in the form of these, and the updates of the targets."""
    count = len(results) - len(targets)
    arranged = arranged_like(outputs if isinstance(outputs, dict | list) else results[0], results[:count])
    return arranged, list(zip(targets, results[count:], strict=True))
