"""A graph as plain data, so that a model can be saved with no pickle.

Records come producers first, and number their variables in order. Only labgraph's own operations are known,
and since their fields reach generated code, the reader takes no text for them but single words.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labgraph.autodiff.overrides import Rule
from labgraph.control.scan_op import Step
from labgraph.graph.nodes import Constant, Node, Op, Variable
from labgraph.graph.origin import current_origin, inheriting
from labgraph.graph.traversal import leaves, toposort
from labgraph.graph.types import Array, TensorType
from labgraph.nn.choices import count
from labgraph.tensor.inputs import dtype_name, frozen
from labgraph.tensor.shared import Shared

PACKAGES = ("labgraph.tensor", "labgraph.autodiff", "labgraph.control", "labgraph.nn")
SHARED_FLAGS = ("is_random_state", "trainable", "frozen")
# The fields that hold a user's own words, which only messages show.
CAPTIONS = ("name", "function_name", "layer")
# The closed graphs that an operation may hold, by their key in a record.
INNER_GRAPHS = {"step": Step, "rule": Rule}


class Indescribable(Exception):
    """Something that only Python code could make again. The message says what."""


def _operations() -> dict[str, type[Op]]:
    kinds: list[type[Op]] = [Op]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {kind.__name__: kind for kind in kinds if kind.__module__.startswith(PACKAGES)}


def plain(value: Any) -> Any:
    """A number, text or None as JSON holds it."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise Indescribable(getattr(value, "__name__", None) or f"a {type(value).__name__}")


class GraphWriter:
    """Collects the records of variables, and the arrays of their constants."""

    def __init__(self, keys: Mapping[Shared, str]) -> None:
        self.records: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}
        self._keys, self._operations = keys, _operations()
        self._numbers: dict[Variable, int] = {}

    def add(self, outputs: Sequence[Variable]) -> list[int]:
        """Record all that these variables need, and give their numbers."""
        new = [leaf for leaf in leaves(outputs, self._numbers) if leaf not in self._numbers]
        for leaf in new:
            self._record(self._leaf(leaf), [leaf])
        for node in toposort(outputs, self._numbers):
            self._record(self._node(node), node.outputs)
        for leaf in new:
            if isinstance(leaf, Shared) and leaf.default_update is not None:
                self.records.append({"default_update": self.add([leaf, leaf.default_update])})
            for pair in getattr(leaf, "implied_updates", {}).items():
                self.records.append({"implied_update": self.add([leaf, *pair])})
        return [self._numbers[output] for output in outputs]

    def _record(self, record: dict[str, Any], variables: Sequence[Variable]) -> None:
        names = [
            variable.name if variable.owner is None else variable.declared_name for variable in variables
        ]
        self.records.append(record | ({"names": names} if any(names) else {}))
        for variable in variables:
            self._numbers[variable] = len(self._numbers)

    def _leaf(self, leaf: Variable) -> dict[str, Any]:
        if isinstance(leaf, Shared):
            flags = {flag: vars(leaf)[flag] for flag in SHARED_FLAGS if flag in vars(leaf)}
            return {"shared": self._keys[leaf], "flags": flags}
        if isinstance(leaf, Constant) and leaf.ndim:
            key = f"#constant/{len(self.arrays)}"
            self.arrays[key] = np.ascontiguousarray(leaf.value)
            return {"constant": key, "type": leaf.type}
        return {"scalar" if isinstance(leaf, Constant) else "input": leaf.known, "type": leaf.type}

    def _node(self, node: Node) -> dict[str, Any]:
        kind = type(node.op)
        if self._operations.get(kind.__name__) is not kind:
            raise Indescribable(f"the operation {node.op.label}")
        inputs = [self._numbers[variable] for variable in node.inputs]
        return {
            "op": kind.__name__,
            "fields": self._fields(node.op),
            "inputs": inputs,
            "groups": node.origin.groups,
        }

    def _fields(self, holder: Any) -> dict[str, Any]:
        fields = dataclasses.fields(holder) if dataclasses.is_dataclass(holder) else ()
        return {field.name: self._field(getattr(holder, field.name)) for field in fields}

    def _field(self, value: Any) -> Any:
        for key, kind in INNER_GRAPHS.items():
            if isinstance(value, kind):
                return {key: self._fields(value)}
        if isinstance(value, Variable):
            return {"variable": self.add([value])[0]}
        return list(map(self._field, value)) if isinstance(value, tuple | list) else plain(value)


def read_graph(
    records: Sequence[Mapping[str, Any]], shared: Mapping[str, Shared], arrays: Mapping[str, Array]
) -> list[Variable]:
    """The variables of some records, by number. Every type is inferred again."""
    variables: list[Variable] = []
    operations, origin = _operations(), current_origin()

    def field(value: Any) -> Any:
        if isinstance(value, dict):
            ((key, content),) = value.items()
            return variables[content] if key == "variable" else INNER_GRAPHS[key](**fields(content))
        if isinstance(value, str) and not value.isidentifier():
            raise ValueError(f"{value!r:.40} is no setting of an operation")
        return tuple(map(field, value)) if isinstance(value, list) else value

    def fields(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: plain(value) if name in CAPTIONS else field(value) for name, value in values.items()}

    for record in records:
        made: Sequence[Variable] = ()
        with inheriting(origin._replace(groups=tuple(record.get("groups", ())))):
            if "op" in record:
                op = operations[record["op"]](**fields(record["fields"]))
                made = Node(op, [variables[number] for number in record["inputs"]]).outputs
            elif "shared" in record:
                made = [shared[record["shared"]]]
                vars(made[0]).update(
                    {flag: record["flags"][flag] for flag in SHARED_FLAGS if flag in record["flags"]}
                )
            elif "default_update" in record:
                target, value = (variables[number] for number in record["default_update"])
                vars(target)["default_update"] = value
            elif "implied_update" in record:
                leaf, target, value = (variables[number] for number in record["implied_update"])
                vars(leaf).setdefault("implied_updates", {})[target] = value
            else:
                made = [_leaf(record, arrays)]
        # An empty name, unlike None, is not looked for in the line that called `nn.load`.
        for variable, name in zip(made, record.get("names", [None] * len(made)), strict=True):
            variable.name = name or ""
        variables += made
    return variables


def _leaf(record: Mapping[str, Any], arrays: Mapping[str, Array]) -> Variable:
    dtype, shape, weak = record["type"]
    if "input" in record:
        lengths = tuple(None if length is None else count(length, "a length", 0) for length in shape)
        leaf = Variable(TensorType(dtype_name(dtype), lengths, bool(weak)))
        leaf.known = None if record["input"] is None else np.array(record["input"], leaf.dtype).item()
        return leaf
    value = (
        arrays[record["constant"]] if "constant" in record else np.array(record["scalar"], dtype_name(dtype))
    )
    return frozen(value, weak=bool(weak))
