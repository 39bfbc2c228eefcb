"""Inferring every shape of a graph from those of its leaves, and finding what is wrong with it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from labgraph.autodiff.derivatives import as_variables
from labgraph.control.facts import Facts, unequal
from labgraph.control.scan_op import Scan
from labgraph.graph.diagnostics import Diagnostic
from labgraph.graph.errors import GraphError, announce
from labgraph.graph.nodes import Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.postorder import postorder
from labgraph.graph.source import source_of
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import leaves, placeholder, placeholder_for_value, reapply, toposort
from labgraph.graph.types import TensorType, format_shape
from labgraph.tensor.pitfalls import column_meets_vector
from labgraph.tensor.shared import Shared

# For each leaf a shape, or an example value, which for an integer scalar also settles lengths.
Shapes = Mapping[Any, Any]


class _Finding(NamedTuple):
    node: Node
    diagnostic: Diagnostic


class _Analysis(Facts):
    """Gives each variable a twin with all that the leaves' shapes settle. A failed node keeps its types."""

    def walk(self, outputs: Sequence[Variable]) -> list[Diagnostic]:
        findings = [_Finding(node, found) for node in toposort(outputs) for found in self.visit(node)]
        if findings:
            certain = set(postorder([v.owner for v in outputs if v.owner], self._certain_producers))
            findings = [finding for finding in findings if finding.node in certain]
        return [finding.diagnostic for finding in findings]

    def _certain_producers(self, node: Node) -> list[Node]:
        """A branch that may not be taken may hold anything."""
        inputs: Sequence[Variable] = node.inputs
        if node.op.lazy:
            condition = self.twin(inputs[0]).known
            taken = () if condition is None else node.op.select(np.array(condition))
            inputs = [inputs[position] for position in (0, *taken)]
        return [variable.owner for variable in inputs if variable.owner]

    def visit(self, node: Node) -> list[Diagnostic]:
        inputs = [self.twin(variable) for variable in node.inputs]
        try:
            if isinstance(node.op, Scan):
                return self._visit_scan(node, node.op, inputs)
            self.twins.update(zip(node.outputs, reapply(node, inputs), strict=True))
        except GraphError as error:
            return [replace(d, variable=node.outputs[0], path=node.outputs[:1]) for d in error.diagnostics]
        return column_meets_vector(node, self.shape)

    def _visit_scan(self, node: Node, op: Scan, inputs: Sequence[Variable]) -> list[Diagnostic]:
        step = op.step
        self.enter(node)
        self.twins.update(zip(step.inputs, step.leaves_for(inputs[1:]), strict=True))
        found = [_with_roles(diagnostic, node) for diagnostic in self.walk(step.outputs)]
        if node.origin.phase == "forward":
            found += self._review_states(op)
        twins = {name: tuple(map(self.twin, getattr(step, name))) for name in _TYPED_FIELDS}
        with inheriting(node.origin):
            types = replace(step, **twins).output_types(inputs[0].known)  # type: ignore[arg-type]
        # What follows a conflict would only repeat it.
        if not any(diagnostic.severity == "error" for diagnostic in found):
            self.twins.update((v, placeholder(v, type)) for v, type in zip(node.outputs, types, strict=True))
        return found

    def _review_states(self, op: Scan) -> list[Diagnostic]:
        # Most loops have nothing to explain, and do not load the code that explains.
        pairs = list(zip(op.step.carries, op.step.next_carries, strict=True))
        if any(c.type.dtype != r.type.dtype or unequal(self.shape(c), self.shape(r)) for c, r in pairs):
            from labgraph.control.conflicts import conflicts

            return conflicts(op, self)
        if {"float32", "float64"} <= {leaf.type.dtype for leaf in op.step.inputs}:
            from labgraph.control.precision_warning import needless_float64

            return needless_float64(op, self)
        return []


def _with_roles(diagnostic: Diagnostic, loop: Node) -> Diagnostic:
    """An error in an operation on a step's parameters says what they receive, as they may be swapped."""
    assert isinstance(loop.op, Scan)
    node = diagnostic.variable.owner if diagnostic.variable is not None else None
    if node is None or diagnostic.severity != "error" or diagnostic.state is not None:
        return diagnostic
    step = loop.op.step
    roles = dict.fromkeys(step.sequences, "a row of a sequence") | dict.fromkeys(step.carries, "a state")
    label = " and ".join(f"{v.name} is {roles[v]}" for v in node.inputs if v in roles and v.declared_name)
    call = source_of(loop.origin)
    notes = [n._replace(label=n.label or label or None) if n.source == call else n for n in diagnostic.notes]
    return replace(diagnostic, notes=notes)


_TYPED_FIELDS = ("carries", "next_carries", "stacks", "sums")


def _reported(diagnostics: Iterable[Diagnostic], outputs: Sequence[Variable]) -> list[Diagnostic]:
    """Each mistake once, errors first, and none that is only the gradient's echo of another."""
    unique: dict[object, Diagnostic] = {}
    for diagnostic in sorted(diagnostics, key=_is_backward):
        if not (_is_backward(diagnostic) and any(d.severity == "error" for d in unique.values())):
            key = (diagnostic.source, diagnostic.message)
            unique.setdefault(key, replace(diagnostic, outputs=tuple(outputs)))
    return sorted(unique.values(), key=lambda d: (d.severity != "error", d.follows is not None))


def _is_backward(diagnostic: Diagnostic) -> bool:
    return diagnostic.variable is not None and diagnostic.variable.origin.phase == "backward"


def review_loops(nodes: Sequence[Node], nested: Sequence[Node]) -> None:
    """Announce what declared types prove of new scans, then of those in their steps, used or not."""
    for group in (nodes, nested):
        analysis = _Analysis()
        found = [diagnostic for node in group for diagnostic in analysis.visit(node)]
        # Broadcasting was warned of as the step was built.
        found = [d for d in found if d.severity == "error" or (d.kind == "dtype" and group is nodes)]
        announce(_reported(found, [output for node in group for output in node.outputs]))


def _analyse(outputs: Sequence[Variable], shapes: Shapes) -> tuple[_Analysis, list[Diagnostic]]:
    analysis, found = _Analysis(), []
    used = leaves(outputs)
    sized = [leaf for leaf in used if isinstance(leaf, Shared) and (leaf.value.size or not leaf.deferred)]
    for key, example in ({leaf: leaf.value for leaf in sized} | dict(shapes)).items():
        try:
            leaf = key if isinstance(key, Variable) else _named(key, used)
            analysis.twins[leaf] = _example(leaf, example)
        except GraphError as error:
            found += error.diagnostics
    return analysis, _reported([*found, *analysis.walk(outputs)], outputs)


def _named(name: str, candidates: Sequence[Variable]) -> Variable:
    matches = [leaf for leaf in candidates if leaf.name == name]
    if len(matches) != 1:
        raise GraphError(
            f"{len(matches)} inputs are named {name!r}", fix="use the variable itself as the key"
        )
    return matches[0]


def _example(leaf: Variable, example: Any) -> Variable:
    if isinstance(example, int) and leaf.ndim == 1:
        example = (example,)
    if isinstance(example, tuple | list):
        if not all(n is None or (isinstance(n, int | np.integer) and n >= 0) for n in example):
            raise GraphError(f"{example!r} is no shape", fix="give each length as an integer, or None")
        twin = placeholder(leaf, leaf.type._replace(shape=tuple(n if n is None else int(n) for n in example)))
    else:
        twin = placeholder_for_value(leaf, example if hasattr(example, "shape") else np.asarray(example))
    declared, shape = leaf.type.shape, twin.type.shape
    if unequal(shape, declared):
        with inheriting(leaf.origin):
            raise GraphError(
                f"{leaf.name or 'this input'} is declared {format_shape(declared)}, not {format_shape(shape)}"
            )
    return twin


def check(outputs: Any, shapes: Shapes | None = None) -> list[Diagnostic]:
    """Every error and warning that the declared types and these example shapes prove. Raises nothing.

    `shapes` maps inputs, or their names, to shapes, or to example values.
    Shared variables have their present shapes.
    """
    try:
        return _analyse(as_variables(outputs, "outputs"), shapes or {})[1]
    except GraphError as error:
        return error.diagnostics


def infer_shapes(outputs: Any, shapes: Shapes | None = None) -> dict[Variable, TensorType]:
    """The type that these example shapes give each variable, those inside scans too."""
    analysis, _ = _analyse(as_variables(outputs, "outputs"), shapes or {})
    return {variable: twin.type for variable, twin in analysis.twins.items()}


def input_shapes(outputs: Sequence[Variable], shapes: Shapes) -> dict[Variable, Any]:
    """The shape that these examples give each input of a graph, and each argument of the steps in it."""
    types = infer_shapes(outputs, shapes).items()
    return {v: type.shape for v, type in types if v.owner is None and not isinstance(v, Shared)}


@hide_frames
def verify(outputs: Sequence[Variable], values: Mapping[Variable, Any]) -> None:
    """Raise the error, or issue the warnings, that the shapes and integer scalars of these values prove."""
    found = _analyse(outputs, values)[1]
    # Dtypes do not depend on the call, so scan has given those warnings already.
    announce([d for d in found if (d.kind, d.severity) != ("dtype", "warning")])
