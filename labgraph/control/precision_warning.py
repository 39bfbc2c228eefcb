"""The warning for a loop that runs in float64 by accident."""

from __future__ import annotations

from labgraph.control.edits import retype_cause, retype_initial
from labgraph.control.facts import Facts
from labgraph.control.scan_op import Scan
from labgraph.control.widening import Cause, causes_of
from labgraph.graph.diagnostics import Diagnostic, notes_at
from labgraph.graph.nodes import Variable
from labgraph.graph.postorder import postorder
from labgraph.graph.source import source_of
from labgraph.graph.traversal import toposort
from labgraph.tensor.elementwise import Cast
from labgraph.tensor.shared import Shared


def needless_float64(op: Scan, facts: Facts) -> list[Diagnostic]:
    """A loop with float32 weights that is float64 only through an initial state or an undeclared input."""
    step = op.step
    wide = [(c, r) for c, r in zip(step.carries, step.next_carries, strict=True) if _is_float64(c)]
    if not wide or (weight := _promoted_weight([result for _, result in wide], facts)) is None:
        return []
    carries = {carry for carry, _ in wide if facts.outer.get(carry) is not None}
    starts = {carry for carry, result in wide if facts.outer.get(carry) is not result} & carries
    causes = causes_of([result for _, result in wide], _is_float64, step, facts, starts)
    if not all(cause.root in starts or cause.root.dtype_is_default for cause in causes):
        return []
    first = causes[0]
    subjects = list(dict.fromkeys(_subject(cause, cause.root in starts) for cause in causes))
    message = f"this loop has float32 weights, such as {weight.name or 'one'}, but runs in float64 "
    message += f"only because of {' and '.join(subjects[:3])}"
    notes = notes_at(first.guilty.origin, "first float64 here")
    for cause in causes[:3]:
        root = facts.outer[cause.root] if cause.root in starts else cause.root
        notes += notes_at(root.origin)[-1:]
    fixes = [
        retype_initial(cause.root, facts, "float32")
        if cause.root in starts
        else retype_cause(cause, "float32")
        for cause in causes
    ]
    state = next((cause.root.name for cause in causes if cause.root in starts), wide[0][0].name)
    source, unique = source_of(first.guilty.origin), list(dict.fromkeys(fixes))
    return [
        Diagnostic("dtype", "warning", message, source, state, unique, notes, None, first.guilty, first.path)
    ]


def _is_float64(variable: Variable) -> bool:
    return variable.type.dtype == "float64" and not variable.type.weak


def _subject(cause: Cause, is_state: bool) -> str:
    name = cause.root.name
    return f"the initial state of '{name}'" if is_state else f"{name or 'an input'}, which declares no dtype"


def _promoted_weight(results: list[Variable], facts: Facts) -> Variable | None:
    """A float32 shared variable whose values the step casts to float64 on the way to these results."""

    def narrow_sources(variable: Variable) -> list[Variable]:
        return [source for source in facts.sources(variable) if source.type.dtype == "float32"]

    casts = [node for node in toposort(results) if node.op == Cast("float64")]
    promoted = [variable for node in casts for variable in narrow_sources(node.outputs[0])]
    return next((v for v in postorder(promoted, narrow_sources) if isinstance(v, Shared)), None)
