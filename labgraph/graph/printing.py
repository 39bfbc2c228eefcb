"""A graph as text: a line for each operation, in the order of computing."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, TextIO

from labgraph.graph.naming import names_in
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.source import user_source_of
from labgraph.graph.traversal import leaves, toposort

_WIDEST_ALIGNED = 64


def dprint(graph: Any, file: TextIO | str | None = None) -> str | None:
    """Print a variable, a list or dict of them, or a function. With `file="str"`, return the text instead."""
    updates: Mapping[Variable, Variable] = getattr(graph, "updates", {})
    outputs = getattr(graph, "outputs", graph)
    outputs = list(outputs.values()) if isinstance(outputs, Mapping) else outputs
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    if not all(isinstance(output, Variable) for output in outputs):
        raise TypeError(f"dprint takes variables or a function, not {type(graph).__name__}")
    listing = _Listing(Counter())
    rows = list(listing.rows([*outputs, *updates, *updates.values()], ""))
    rows += [(f"update {listing.labels[old]} <- {listing.label(new)}", "") for old, new in updates.items()]
    rows += [(f"return {', '.join(map(listing.label, outputs))}".rstrip(), "")]
    width = max((len(code) for code, note in rows if note and len(code) <= _WIDEST_ALIGNED), default=0)
    text = "\n".join(f"{code:{width}}  # {note}" if note else code for code, note in rows)
    if isinstance(file, str):
        return text
    print(text, file=file or sys.stdout)
    return None


class _Listing:
    """The labels of one graph. Inner graphs have listings of their own, and share the count of names."""

    def __init__(self, used: Counter[str]) -> None:
        self.used = used
        self.labels: dict[Variable, str] = {}

    def label(self, variable: Variable) -> str:
        return str(variable.known) if _is_number(variable) else self.labels[variable]

    def define(self, variable: Variable, name: str | None) -> str:
        """A label that no other variable has: %7 for one with no name, h' or h'2 for another h."""
        key = name or ""
        self.used[key] += 1
        count = self.used[key]
        suffix = "" if count == 1 else "'" if count == 2 else f"'{count - 1}"
        self.labels[variable] = name + suffix if name else f"%{count}"
        return self.labels[variable]

    def rows(self, outputs: Sequence[Variable], indent: str) -> Iterator[tuple[str, str]]:
        names = names_in(outputs)
        for leaf in leaves(outputs):
            if leaf not in self.labels and not _is_number(leaf):
                kind = "input" if type(leaf) is Variable else type(leaf).__name__.lower()
                yield f"{indent}{self.define(leaf, names.get(leaf))} = {kind}", _note(leaf, [leaf])
        for node in toposort(outputs):
            operands = [*map(self.label, node.inputs), *_settings(node)]
            results = ", ".join(self.define(output, names.get(output)) for output in node.outputs)
            yield (
                f"{indent}{results} = {node.op.label}({', '.join(operands)})",
                _note(node.outputs[0], node.outputs),
            )
            if node.op.inner_outputs:
                yield from self._inner_rows(node, indent + "    ")

    def _inner_rows(self, node: Node, indent: str) -> Iterator[tuple[str, str]]:
        inner = _Listing(self.used)
        for leaf, role, outer in node.op.inner_bindings(node):
            if role == "constant":
                inner.labels[leaf] = self.label(outer)
            else:
                yield f"{indent}{inner.define(leaf, leaf.name)} = {role} {self.label(outer)}", str(leaf.type)
        yield from inner.rows(node.op.inner_outputs, indent)
        yield f"{indent}yield {', '.join(map(inner.label, node.op.inner_outputs))}", ""


def _is_number(variable: Variable) -> bool:
    return isinstance(variable, Constant) and not variable.type.ndim


def _settings(node: Node) -> list[str]:
    """The operation's fields that are plain data, and neither its label nor a default."""
    op: Any = node.op
    settings = [(field, getattr(op, field.name)) for field in (fields(op) if is_dataclass(op) else ())]
    return [
        f"{field.name}={value!r}"
        for field, value in settings
        if field.repr
        and isinstance(value, int | float | str | tuple)
        and value not in (field.default, node.op.label)
    ]


def _note(variable: Variable, results: Sequence[Variable]) -> str:
    source = user_source_of(variable.origin)
    phase = "gradient of " if variable.origin.phase == "backward" else ""
    types = ", ".join(str(result.type) for result in results)
    return types if source is None else f"{types}  {phase}{source}"
