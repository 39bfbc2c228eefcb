"""`lg.function`: a graph that can be called."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import starmap
from typing import TYPE_CHECKING, Any, Literal

from numpy import ndarray

from labgraph.control.analysis import input_shapes
from labgraph.graph.errors import GraphWarning
from labgraph.graph.nodes import Variable
from labgraph.graph.origin import current_origin
from labgraph.graph.settings import config
from labgraph.graph.source import source_of
from labgraph.graph.tracebacks import hide_frames, is_for_user, user_traceback
from labgraph.runtime import session
from labgraph.runtime.arguments import Signature
from labgraph.runtime.arrays import to_host
from labgraph.runtime.calls import Caller
from labgraph.runtime.definition import Definition, define
from labgraph.runtime.device import choose_device, offline_device
from labgraph.runtime.modes import Mode, resolve_mode
from labgraph.runtime.program import Program, Variant
from labgraph.runtime.row_updates import worth_writing_by_rows
from labgraph.runtime.session import cells, monitors
from labgraph.tensor.commit import read, writers_of
from labgraph.tensor.shared import Shared

if TYPE_CHECKING:
    from labgraph.runtime.profiles import Profile

Guard = bool | Literal["skip"]
Layout = Literal["one", "list"] | tuple[Any, ...]  # a tuple holds the keys of a dict


@hide_frames
def function(
    inputs: Sequence[Variable],
    outputs: Any = None,
    updates: Any = None,
    givens: Any = None,
    mode: object = None,
    device: Any = None,
    guard: Guard = True,
    profile: bool = False,
    allow_input_downcast: bool | None = None,
    *,
    name: str | None = None,
    no_default_updates: bool | Collection[Shared] = False,
    device_outputs: bool = False,
) -> Function:
    """Make a callable that computes `outputs` (one variable, a list or a dict) from `inputs`.

    `updates` gives shared variables their next values, all or none. `givens` replaces variables in the graph.
    `mode` is "fast", "reference", `lg.NanGuardMode(...)` or `lg.DebugMode(...)`. The guard refuses an update
    that makes NaN or inf: True raises, "skip" drops it, False allows it. `allow_input_downcast=False` refuses
    to round arguments. With `device_outputs`, results stay on the GPU.
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError("inputs must be a list of variables, as in lg.function([x], y)")
    if guard not in (True, False, "skip"):
        raise ValueError(f"guard must be True, False or 'skip', not {guard!r}")
    layout: Layout = "one"
    listed = [outputs]
    if isinstance(outputs, Mapping):
        layout, listed = tuple(outputs), list(outputs.values())
    elif outputs is None or isinstance(outputs, list | tuple):
        layout, listed = "list", list(outputs or ())
    definition = define(inputs, listed, updates, givens, no_default_updates)
    cell = session.current_cell()
    if mode is None:
        mode = cell.mode if cell and cell.mode else "fast"
    profile = bool(profile or (cell and cell.profile))
    may_round = allow_input_downcast is None or bool(allow_input_downcast)
    made = Function(
        definition, layout, resolve_mode(mode), device, guard, profile, may_round, name, device_outputs
    )
    if cell:
        cell.built.add(made)
    return made


class Function:
    """A compiled graph, made by `lg.function`. Call it with arguments by position or by name."""

    def __init__(
        self,
        definition: Definition,
        layout: Layout,
        mode: Mode,
        device: Any,
        guard: Guard,
        profiled: bool,
        may_round: bool,
        name: str | None,
        device_outputs: bool,
    ) -> None:
        self.definition, self.mode, self.guard, self.name = definition, mode, guard, name
        self.inputs, self.outputs, self.shared = definition.inputs, definition.outputs, definition.shared
        self.updates = dict(zip(definition.targets, definition.new_values, strict=True))
        self.trains = any(not target.is_random_state for target in definition.targets)
        self.origin = current_origin()
        self.profile: Profile | None = None
        self._layout, self._profiled, self._device_outputs = layout, profiled, device_outputs
        self._pinned_to_cpu = device == "cpu"
        self._device = choose_device("cpu" if mode == "reference" and device is None else device)
        self._signature = Signature(self.inputs, may_round, self._device.accelerator is not None)
        self._quick = self._signature.quick
        self._caller = Caller(definition, self._device, guard)
        self._shapes: list[tuple[int, ...]] | None = None
        # The shortest way from arguments to outputs, once a call has shown that there is one.
        self._direct: Any = None
        self._warned_of: set[Shared] = set()
        self._may_be_stale = True
        session.functions.add(self)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        quick = self._quick
        by_position = not keywords and len(arguments) == len(quick)
        values = [*arguments] if by_position else self._signature.bind(arguments, keywords)
        position = 0
        for value in values:
            dtype, ndim = quick[position]
            if not (
                type(value) is ndarray and value.dtype is dtype and value.ndim == ndim and value.flags.carray
            ):
                values[position] = self._signature.convert(position, value)
            position += 1  # noqa: SIM113 (quicker than enumerate)
        direct = self._direct
        if direct is None or cells or monitors:
            return self._call(values)
        try:
            return direct(values)[0] if self._layout == "one" else self._packed(direct(values))
        except (Exception, KeyboardInterrupt) as error:
            if is_for_user(error):
                error.__traceback__ = user_traceback(error.__traceback__)
            raise

    @property
    def device(self) -> str:
        """Where the function runs: "cpu", "cuda" or such as "cuda:1"."""
        return self._device.name

    @property
    def compilations(self) -> int:
        """How many times native code was built for this function."""
        return self._caller.compilations

    @property
    def skipped(self) -> int:
        """How many calls have had their updates dropped by a guard."""
        return self._caller.judge.skipped

    @property
    def last_shapes(self) -> dict[Variable, tuple[int, ...]] | None:
        """The shapes of the arguments of some recent call, or None before the first."""
        return None if self._shapes is None else dict(zip(self.inputs, self._shapes, strict=True))

    @cached_property
    def output_names(self) -> list[str]:
        """Each output's key, or its declared or Python name, or else its position."""
        if isinstance(self._layout, tuple):
            return [str(key) for key in self._layout]
        unnamed = "output" if len(self.outputs) == 1 else "output {}"
        return [output.name or unnamed.format(position) for position, output in enumerate(self.outputs)]

    @property
    def input_names(self) -> list[str]:
        """The names by which arguments may be passed."""
        return self._signature.names

    def trace(self, /, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        """Every named value for these arguments, stacked over time inside a scan. Commits nothing."""
        from labgraph.runtime.tracing import trace

        return trace(self.definition, self._host_values(arguments, keywords))

    def lower(self, /, *arguments: Any, device: Any = None, **keywords: Any) -> Any:
        """The program for these arguments, with `source`, `launches` and `compile()`. Needs no GPU."""
        target = self._device if device is None else offline_device(device)
        values = self._host_values(arguments, keywords)
        by_rows = worth_writing_by_rows(self.definition, values[: len(self.inputs)])
        return Program(self.definition, Variant(self.mode, bool(self.guard), by_rows=by_rows), target).lower(
            values
        )

    def notice_replaced(self) -> None:
        """Look, at the next call, for shared variables that a notebook cell has replaced."""
        self._may_be_stale, self._direct = True, None

    def __repr__(self) -> str:
        updates = f", {len(self.updates)} update(s)" if self.updates else ""
        signature = f"({', '.join(self.input_names)}) -> ({', '.join(self.output_names)})"
        return f"<Function {self.name or ''}{signature}{updates} on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        options = self.guard, self._profiled, self._signature.may_round, self.name, self._device_outputs
        return _loaded, (self.definition, self._layout, self.mode, self._pinned_to_cpu, *options)

    @hide_frames
    def _call(self, arguments: list[Any]) -> Any:
        mode, profiled = self.mode, self._profiled
        cell = session.current_cell() if cells else None
        if cell is not None:
            cell.called.add(self)
            mode, profiled = cell.mode or mode, cell.profile or profiled
        if self._may_be_stale:
            self._size_waiting_variables(arguments)
            self._warn_of_replaced()
        self._shapes = [argument.shape for argument in arguments]
        program, outputs = self._caller.call(self, arguments, mode, profiled, cell)
        if not program.on_host:
            outputs = list(map(self._device.accelerator.export if self._device_outputs else to_host, outputs))
        if self._direct is None and cell is None and program.variant.watches is None:
            self._direct = self._caller.shortcut(self, program)
        return self._packed(outputs)

    def _packed(self, outputs: list[Any]) -> Any:
        if isinstance(self._layout, tuple):
            return dict(zip(self._layout, outputs, strict=True))
        return outputs[0] if self._layout == "one" else outputs

    def _host_values(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        converted = list(
            starmap(self._signature.convert, enumerate(self._signature.bind(arguments, keywords)))
        )
        self._size_waiting_variables(converted)
        return list(map(to_host, [*converted, *read(self.shared)]))

    def _size_waiting_variables(self, arguments: Sequence[Any]) -> None:
        """A layer's weights may wait for the first data to show their shape."""
        if not any(variable.deferred for variable in self.shared):
            return
        shapes = {v: argument.shape for v, argument in zip(self.inputs, arguments, strict=True)}
        shapes = input_shapes(self.definition.results, shapes)
        for variable in self.shared:
            if fill := variable.deferred:
                writers_of([variable]).exclusively(fill, shapes)

    def _warn_of_replaced(self) -> None:
        self._may_be_stale = False
        stale = [v for v in self.shared if hasattr(v, "replaced_name") and v not in self._warned_of]
        if stale:
            self._warned_of.update(stale)
            names = ", ".join(f"'{vars(variable)['replaced_name']}'" for variable in stale)
            warnings.warn(
                f"this function still uses the old {names}, which a later cell replaced. Run again the cells "
                f"that build its graph, up to {source_of(self.origin)}.",
                GraphWarning,
                stacklevel=5,
            )


def _loaded(
    definition: Definition, layout: Layout, mode: Mode, pinned_to_cpu: bool, *options: Any
) -> Function:
    """A pickled function goes to the device that the loading process has chosen."""
    device = "cpu" if pinned_to_cpu and config.device == "auto" else None
    return Function(definition, layout, mode, device, *options)
