"""What `theano.function` returns: labgraph's function, with defaults, containers and copies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from labgraph import runtime
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import substitute
from labgraph.runtime.arguments import ArgumentError
from labgraph.runtime.profiles import Profile
from labgraph.tensor.shared import Shared
from labgraph.theano.bases import OBJECT, unboxed
from labgraph.theano.graphs import without_marks
from labgraph.theano.inputs import In, Out, Slot
from labgraph.theano.modes import mode_of
from labgraph.theano.walks import FunctionGraph


class Function(runtime.Function):
    """A compiled graph whose inputs may have defaults. `f[name]` reads or sets one."""

    trust_input = False
    # No call writes to an argument, so arguments may share memory.
    _check_for_aliased_inputs = False
    _slots: list[Slot]
    _is_plain: bool

    def __call__(self, /, *arguments: Any, output_subset: Any = None, **keywords: Any) -> Any:
        if keywords or not self._is_plain or len(arguments) != len(self.inputs):
            results = self._call_with_defaults(arguments, keywords)
        else:
            results = super().__call__(*arguments)
        if output_subset is None:
            return results
        chosen = {key: results[key] for key in output_subset}
        return chosen if isinstance(results, dict) else [chosen[key] for key in output_subset]

    @hide_frames
    def _call_with_defaults(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        slots = self._slots
        if len(arguments) > len(slots):
            raise ArgumentError(f"the function takes {len(slots)} argument(s), but got {len(arguments)}")
        given = dict(zip(slots, arguments, strict=False))
        for name, value in keywords.items():
            if (slot := self._slot(name)) in given:
                raise ArgumentError(f"input '{name}' was given twice")
            given[slot] = value
        values = []
        for position, slot in enumerate(slots):
            if slot not in given and not slot.has_default:
                raise ArgumentError(f"no argument was given for input '{slot.name or f'#{position + 1}'}'")
            if not slot.updates:
                value = given[slot] if slot in given else self[position]
                values.append(slot.converted(value))
        for slot in slots:
            if slot.updates and slot in given:
                slot.store.set_value(given[slot])
        results = super().__call__(*values)
        if isinstance(results, dict):
            return {key: unboxed(result) for key, result in results.items()}
        return list(map(unboxed, results)) if isinstance(results, list) else unboxed(results)

    @cached_property
    def _by_key(self) -> dict[Any, Slot | None]:
        """Each slot by position, variable and name. A name that several have gives None."""
        found: dict[Any, Slot | None] = {}
        for position, slot in enumerate(self._slots):
            found |= {position: slot, slot.variable: slot}
            if name := slot.name:
                found[name] = None if name in found else slot
        return found

    def _slot(self, key: Any) -> Slot:
        if (slot := self._by_key.get(key)) is None:
            names = ", ".join(slot.name or "unnamed" for slot in self._slots)
            how_many = "several" if key in self._by_key else "none"
            raise ArgumentError(f"{how_many} of the inputs ({names}) match {key!r}")
        return slot

    def __contains__(self, key: Any) -> bool:
        return key in self._by_key or key in set(self.shared)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Shared):
            return key.get_value()
        slot = self._slot(key)
        return slot.container.data if slot.has_default else None

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, Shared):
            slot = self._slot(key)
            key, slot.has_default = slot.container.variable, True
        key.set_value(value)

    @property
    def value(self) -> Function:
        """`f.value[name]` is `f[name]`."""
        return self

    @property
    def container(self) -> dict[Any, Any]:
        """The storage of each input and shared variable, for another function's `In` to share."""
        containers = {key: slot.container for key, slot in self._by_key.items() if slot}
        return containers | {variable: variable.container for variable in self.shared}

    @property
    def input_storage(self) -> list[Any]:
        """The containers of the inputs, and then of the shared variables."""
        return [*(slot.container for slot in self._slots), *(x.container for x in self._implicit)]

    @property
    def defaults(self) -> list[tuple[bool, bool, Any]]:
        """For each input: whether it needs an argument, whether each call restores its default, and that."""
        kept = [slot.has_default and not slot.updates for slot in self._slots]
        return [
            (not slot.has_default, keeps, slot.container.data if keeps else None)
            for slot, keeps in zip(self._slots, kept, strict=True)
        ]

    @property
    def _implicit(self) -> list[Shared]:
        stores = {slot.store for slot in self._slots if slot.updates}
        return [variable for variable in self.shared if variable not in stores]

    @property
    def profile(self) -> Profile | None:
        """The times of the profiled calls."""
        return vars(self)["profile"]

    @profile.setter
    def profile(self, profile: Any) -> None:
        vars(self)["profile"] = profile
        if profile is not None:
            profile.__class__ = _Profile

    @cached_property
    def fn(self) -> _Machine:
        """`f.fn()` calls a function that needs no arguments."""
        return _Machine(self)

    @cached_property
    def maker(self) -> SimpleNamespace:
        """`maker.fgraph` is the graph that the compiler starts from."""
        graph = FunctionGraph(self.definition.leaves, without_marks(self.definition.stable))
        graph.name = self.name
        inputs = [In(slot.variable, slot.declared_name, implicit=False) for slot in self._slots]
        inputs += [
            In(x, value=x.container, update=self.updates.get(x), implicit=True, shared=True)
            for x in self._implicit
        ]
        outputs = list(map(Out, self.outputs))
        return SimpleNamespace(
            fgraph=graph, inputs=inputs, expanded_inputs=inputs, outputs=outputs, mode=mode_of(self.mode)
        )

    def get_shared(self) -> list[Shared]:
        """The shared variables that the function reads or updates."""
        return self._implicit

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
        """The same function, perhaps on other shared variables or with no updates.

        As in Theano, a copy returns a list even of one output.
        """
        swapped: dict[Any, Any] = dict(swap or {})
        if strangers := set(swapped) - set(self.shared):
            raise ValueError(f"cannot swap {strangers.pop()!r}, which this function does not use")
        slots = [slot.copy() for slot in self._slots]
        swapped |= {old.store: new.store for old, new in zip(self._slots, slots, strict=True) if old.updates}
        results, count = substitute(self.definition.results, swapped), len(self.outputs)
        targets = [swapped.get(target, target) for target in self.updates]
        made = runtime.function(
            self.inputs,
            results[:count] if self._layout == "one" else self._packed(results[:count]),
            [] if delete_updates else list(zip(targets, results[count:], strict=True)),
            mode=self.mode,
            device=self.device,
            guard=self.guard,
            profile=bool(profile),
            name=name or self.name,
            no_default_updates=True,
        )
        return extended(made, slots)

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return _loaded, (super().__reduce__(), self._slots), {"trust_input": self.trust_input}


class _Profile(Profile):
    """labgraph's profile, whose totals also have Theano's names."""

    fct_call_time = vm_call_time = Profile.seconds
    compile_time = Profile.compile_seconds
    fct_callcount = property(attrgetter("calls"))


class _Machine:
    """Stands for Theano's virtual machine, which programs call to save the checks of arguments."""

    allow_gc = True

    def __init__(self, function: Function) -> None:
        self.function = function

    @property
    def storage_map(self) -> dict[Variable, Any]:
        """The storage of the shared variables, which is all that outlasts a call."""
        return {variable: variable.container.storage for variable in self.function.shared}

    def __call__(self, n_calls: int = 1) -> list[Any]:
        results = []
        for _ in range(n_calls):
            results = self.function()
        return results if isinstance(results, list) else [results]


def _loaded(core: tuple[Any, ...], slots: list[Slot]) -> Function:
    return extended(core[0](*core[1]), slots)


def extended(made: Any, slots: list[Slot]) -> Function:
    """The very function that labgraph made, which a notebook cell may already know, with Theano's methods."""
    made.__class__, made._slots = Function, slots
    has_objects = any(output.type.dtype == OBJECT for output in made.outputs)
    made._is_plain = all(slot.is_plain for slot in slots) and not has_objects
    return made
