"""`theano.function`: labgraph's, with `In`, `Out` and the check for unused inputs."""

from __future__ import annotations

import atexit
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from labgraph import runtime
from labgraph.graph.errors import GraphError, GraphWarning
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import leaves, substitute
from labgraph.runtime.arguments import ArgumentError
from labgraph.runtime.definition import as_pairs
from labgraph.tensor.shared import Shared
from labgraph.theano.graphs import FunctionGraph, not_as_in_theano, without_gradient_marks
from labgraph.theano.modes import core_mode, get_mode
from labgraph.theano.settings import config


class UnusedInputError(GraphError):
    """A function takes an input that none of its outputs or updates needs."""


@dataclass(eq=False)
class In:
    """An input with a name or a default `value`. With `update`, each call gives the default a new value."""

    variable: Variable
    name: str | None = None
    value: Any = None
    update: Variable | None = None
    mutable: bool | None = None
    strict: bool = False
    allow_downcast: bool | None = None
    autoname: bool = True
    implicit: bool | None = None
    borrow: bool | None = None
    shared: bool = False


def Param(variable: Variable, default: Any = None, name: str | None = None, **options: Any) -> In:
    """The older spelling of `In`."""
    return In(variable, name, default, **options)


@dataclass(eq=False)
class Out:
    """An output. Results are always fresh arrays, so `borrow` changes nothing."""

    variable: Variable
    borrow: bool = False


@dataclass
class _Slot:
    """How one input takes its argument. `state` holds the default of an input with an update."""

    name: str | None
    type: Any
    default: Any = None
    state: Shared | None = None
    strict: bool = False
    truncates: bool = False


class Function(runtime.Function):
    """A compiled graph whose inputs may have defaults. `f[name]` reads or sets one."""

    trust_input = False
    _slots: list[_Slot]
    _variables: list[Variable]
    _is_plain: bool

    def __call__(self, *arguments: Any, output_subset: Any = None, **keywords: Any) -> Any:
        if keywords or not self._is_plain or len(arguments) != len(self.inputs):
            results = self._call_with_defaults(arguments, keywords)
        else:
            results = super().__call__(*arguments)
        if output_subset is None:
            return results
        return (
            {k: results[k] for k in output_subset}
            if isinstance(results, dict)
            else [results[k] for k in output_subset]
        )

    @hide_frames
    def _call_with_defaults(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        slots = self._slots
        if len(arguments) > len(slots):
            raise ArgumentError(f"the function takes {len(slots)} argument(s), but got {len(arguments)}")
        given = dict(enumerate(arguments))
        for name, value in keywords.items():
            if (position := self._position(name)) in given:
                raise ArgumentError(f"input '{name}' was given twice")
            given[position] = value
        values = []
        for position, slot in enumerate(slots):
            value = given.get(position, slot.default)
            if slot.state is not None:
                if position in given:
                    slot.state.set_value(value)
            elif value is None:
                raise ArgumentError(f"no argument was given for input '{self._name(position)}'")
            else:
                values.append(
                    self._converted(
                        value.get_value() if value is slot.default and isinstance(value, Shared) else value,
                        position,
                    )
                )
        return super().__call__(*values)

    def _converted(self, value: Any, position: int) -> Any:
        slot = self._slots[position]
        if slot.strict and getattr(value, "dtype", None) != slot.type.dtype:
            raise ArgumentError(
                f"input '{self._name(position)}' is strict, so it needs an array of {slot.type.dtype}"
            )
        return np.asarray(value).astype(slot.type.dtype, copy=False) if slot.truncates else value

    def _name(self, position: int) -> str:
        return self._slots[position].name or self._variables[position].name or f"#{position + 1}"

    def _position(self, key: Any) -> int:
        positions = range(len(self._variables))
        if isinstance(key, int):
            return positions[key]
        found = [
            p
            for p in positions
            if (self._variables[p] is key if isinstance(key, Variable) else self._name(p) == key)
        ]
        if len(found) != 1:
            names = ", ".join(map(self._name, positions))
            raise ArgumentError(f"{len(found) or 'none'} of the inputs ({names}) match {key!r}")
        return found[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Shared):
            return key.get_value()
        slot = self._slots[self._position(key)]
        return slot.default if slot.state is None else slot.state.get_value()

    def __setitem__(self, key: Any, value: Any) -> None:
        slot = _Slot(None, None, state=key) if isinstance(key, Shared) else self._slots[self._position(key)]
        if slot.state is None:
            slot.default = value
        else:
            slot.state.set_value(value)

    @property
    def value(self) -> Function:
        """`f.value[name]` is `f[name]`."""
        return self

    @property
    def container(self) -> dict[Any, Shared]:
        """The storage of each input that has an update, for another function's `In` to share."""
        pairs = enumerate(zip(self._variables, self._slots, strict=True))
        return {
            key: slot.state
            for n, (x, slot) in pairs
            for key in (n, x, self._name(n))
            if slot.state is not None
        }

    @cached_property
    def maker(self) -> SimpleNamespace:
        """`maker.fgraph` is the graph as it was written, since the compiled one has no Theano operations."""
        graph = FunctionGraph(self.definition.leaves, without_gradient_marks(self.definition.results))
        updates: dict[Any, Variable] = self.updates
        inputs = [In(variable, update=updates.get(variable)) for variable in graph.inputs]
        outputs = list(map(Out, self.outputs))
        return SimpleNamespace(
            fgraph=graph, inputs=inputs, expanded_inputs=inputs, outputs=outputs, mode=get_mode(self.mode)
        )

    def get_shared(self) -> list[Shared]:
        """The shared variables that the function reads or updates."""
        return list(self.shared)

    def free(self) -> None:
        """Nothing: a call keeps no intermediate values."""

    sync_shared = free

    def copy(
        self,
        share_memory: bool = False,
        swap: Mapping[Shared, Shared] | None = None,
        delete_updates: bool = False,
        name: str | None = None,
        profile: Any = None,
    ) -> Function:
        """The same function, perhaps on other shared variables or with no updates."""
        swapped: dict[Any, Any] = dict(swap or {})
        if strangers := set(swapped) - set(self.shared):
            raise ValueError(f"cannot swap {strangers.pop()!r}, which this function does not use")
        results, count = substitute(self.definition.results, swapped), len(self.outputs)
        targets = [swapped.get(target, target) for target in self.updates]
        made = runtime.function(
            self.inputs,
            self._packed(results[:count]),
            [] if delete_updates else list(zip(targets, results[count:], strict=True)),
            mode=self.mode,
            device=self.device,
            guard=self.guard,
            profile=bool(profile),
            name=name or self.name,
            no_default_updates=True,
        )
        return _extended(made, self._variables, self._slots)

    def __reduce__(self) -> tuple[Any, ...]:
        return _loaded, (super().__reduce__(), self._variables, self._slots)


def _loaded(core: tuple[Any, ...], variables: list[Variable], slots: list[_Slot]) -> Function:
    return _extended(core[0](*core[1]), variables, slots)


def _extended(made: Any, variables: list[Variable], slots: list[_Slot]) -> Function:
    """The very function that labgraph made, which a notebook cell may already know, with Theano's methods."""
    made.__class__, made._variables, made._slots = Function, variables, slots
    made._is_plain = not any(slot.state is not None or slot.strict or slot.truncates for slot in slots)
    return made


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
    entries = [entry if isinstance(entry, In) else In(entry) for entry in inputs]
    variables = [entry.variable for entry in entries]
    updates, givens = as_pairs(updates, "updates"), as_pairs(givens, "givens")
    slots = [_slot(entry, allow_input_downcast) for entry in entries]
    states = {
        entry.variable: slot.state
        for entry, slot in zip(entries, slots, strict=True)
        if slot.state is not None
    }
    updates += [(states[entry.variable], entry.update) for entry in entries if entry.update is not None]
    made = runtime.function(
        [variable for variable, slot in zip(variables, slots, strict=True) if slot.state is None],
        _unwrapped(outputs),
        updates,
        [*givens, *states.items()],
        core_mode(mode),
        device,
        config.guard if guard is None else guard,
        bool(config.profile if profile is None else profile),
        allow_input_downcast,
        name=name,
        no_default_updates=no_default_updates,
    )
    if profile is None and config.profile:
        atexit.register(lambda: made.profile and print(made.profile, file=sys.stderr))
    _report_unused(made, on_unused_input or config.on_unused_input)
    return _extended(made, variables, slots)


def _slot(entry: In, allow_input_downcast: bool | None) -> _Slot:
    variable, state = entry.variable, None
    if not isinstance(variable, Variable):
        raise TypeError(f"inputs must be variables, such as T.matrix(), not {type(variable).__name__}")
    if isinstance(variable, Shared):
        raise TypeError(f"{variable!r} is shared, so it cannot be an input: replace it through givens=")
    if entry.update is not None:
        empty = np.zeros((0,) * variable.ndim)
        value = empty if entry.value is None else entry.value
        state = (
            value
            if isinstance(value, Shared)
            else Shared(np.array(value, variable.type.dtype), variable.name)
        )
    downcast = allow_input_downcast if entry.allow_downcast is None else entry.allow_downcast
    truncates = bool(downcast) and not variable.type.is_float
    return _Slot(entry.name, variable.type, entry.value, state, entry.strict, truncates)


def _unwrapped(outputs: Any) -> Any:
    if isinstance(outputs, Mapping):
        return {key: _unwrapped(output) for key, output in outputs.items()}
    if isinstance(outputs, list | tuple):
        return list(map(_unwrapped, outputs))
    return outputs.variable if isinstance(outputs, Out) else outputs


def _report_unused(made: runtime.Function, policy: str) -> None:
    if policy not in ("raise", "warn", "ignore"):
        raise ValueError(f"on_unused_input is 'raise', 'warn' or 'ignore', not {policy!r}")
    if policy == "ignore":
        return
    if not_as_in_theano(made.definition.results):
        return
    used = set(leaves(made.definition.results))
    unused = [f"'{made.input_names[position]}'" for position, x in enumerate(made.inputs) if x not in used]
    if unused:
        fix = "leave it out, or pass on_unused_input='ignore'"
        error = UnusedInputError(f"no output or update needs the input {', '.join(unused)}", fix=fix)
        if policy == "raise":
            raise error
        warnings.warn(GraphWarning(str(error)), stacklevel=4)
