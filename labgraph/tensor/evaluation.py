"""`variable.eval()`: a convenience that points down to the runtime."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from labgraph.graph.errors import GraphError, MissingInputError
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.settings import config
from labgraph.graph.traversal import leaves, toposort
from labgraph.tensor.inputs import Unsaved, describe
from labgraph.tensor.shared import Shared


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
        _require_inputs(variable, inputs)
        # Holding the inputs keeps their ids, which are in the key, from being used again.
        functions[key] = import_module("labgraph.runtime").function(inputs, variable), inputs
    return functions[key][0](*given.values())


def _require_inputs(variable: Variable, inputs: list[Variable]) -> None:
    """The runtime would refuse these too, but with advice about arguments that `eval` does not have."""
    for x in inputs:
        if isinstance(x, Shared):
            raise GraphError(f"{describe(x)} is shared, so eval reads its own value", fix="use set_value()")
    names = {x.name for x in inputs}  # A namesake is a stale variable, which the runtime explains.
    for leaf in leaves([variable], set(inputs)):
        if not (isinstance(leaf, Shared | Constant) or leaf.of_step or leaf.name in names):
            fix = f"give it one, as in .eval({{{leaf.name or 'x'}: value}})"
            raise MissingInputError(f"eval needs a value for the input {describe(leaf)}", fix=fix)


def _named(variable: Variable, name: str) -> Variable:
    found = [leaf for leaf in leaves([variable]) if leaf.name == name]
    found = found or [v for node in toposort([variable]) for v in node.outputs if v.name == name]
    if len(found) != 1:
        raise ValueError(
            f"{len(found)} variables of this graph are named {name!r}: key by the variable itself"
        )
    return found[0]
