"""`variable.eval()`: a convenience that points down to the runtime."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from labgraph.graph.nodes import Variable
from labgraph.graph.settings import config
from labgraph.graph.traversal import leaves, toposort
from labgraph.tensor.inputs import Unsaved


class _Functions(Unsaved, dict[Any, Any]):
    """The functions that `eval` has built for one variable. They die with it."""


def evaluate_once(variable: Variable, given: Mapping[Variable | str, Any]) -> Any:
    """The variable's value. The function is built once for each set of inputs."""
    functions = vars(variable).get("_functions")
    if functions is None:
        functions = vars(variable)["_functions"] = _Functions()
    key = (*(entry if isinstance(entry, str) else id(entry) for entry in given), config.device, config.floatX)
    if key not in functions:
        inputs = [_named(variable, entry) if isinstance(entry, str) else entry for entry in given]
        # Holding the inputs keeps their ids, which are in the key, from being used again.
        functions[key] = import_module("labgraph.runtime").function(inputs, variable), inputs
    return functions[key][0](*given.values())


def _named(variable: Variable, name: str) -> Variable:
    from labgraph.graph.source import name_of

    found = [leaf for leaf in leaves([variable]) if name_of(leaf) == name]
    found = found or [v for node in toposort([variable]) for v in node.outputs if v.name == name]
    if len(found) != 1:
        raise ValueError(
            f"{len(found)} variables of this graph are named {name!r}: key by the variable itself"
        )
    return found[0]
