"""Reading what a step function returns: outputs, shared updates and a stop condition, in any order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from labgraph.control.ifelse import as_condition
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.shared import Shared


@dataclass(frozen=True, eq=False)
class Until:
    """A stop condition, as `until` returns it."""

    condition: Variable


@hide_frames
def until(condition: Value) -> Until:
    """Return this from a step, after its outputs, to end the scan. The step that meets it is kept."""
    return Until(as_condition(condition, "until", "reduce it with .all() or .any()"))


@dataclass
class StepResults:
    """What a step function returned."""

    outputs: list[Variable] = field(default_factory=list)
    updates: dict[Variable, Variable] = field(default_factory=dict)
    until: Variable | None = None

    @classmethod
    def read(cls, returned: Any) -> StepResults:
        """Sort a step's return value into its parts."""
        results = cls()
        several = isinstance(returned, list | tuple) and not _is_updates(returned)
        parts = list(returned) if several else [] if returned is None else [returned]
        for part in parts:
            for item in part if isinstance(part, list | tuple) and not _is_updates(part) else [part]:
                results._add(item)
        return results

    def _add(self, item: Any) -> None:
        if isinstance(item, Until):
            if self.until is not None:
                raise GraphError("a step returns only one lg.until", fix="join the conditions with |")
            self.until = item.condition
        elif _is_updates(item):
            for target, value in item.items() if isinstance(item, Mapping) else item:
                if not isinstance(target, Shared):
                    raise GraphError(
                        f"a dict from a step holds updates of shared variables, but has the key {target!r}",
                        fix="return the outputs as a list, with an entry of outputs_info for each",
                    )
                if target in self.updates:
                    raise GraphError(f"the step updates {target.name or 'a shared variable'} twice")
                self.updates[target] = as_variable(value)
        elif item is None:
            raise GraphError(
                "the step returns None among its outputs", fix="return a variable, or leave it out"
            )
        else:
            self.outputs.append(as_variable(item))


def _is_updates(part: Any) -> bool:
    if isinstance(part, Mapping):
        return True
    return isinstance(part, list | tuple) and bool(part) and all(map(_is_update, part))


def _is_update(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], Shared)
