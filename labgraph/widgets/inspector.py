"""`lg.inspect`, and the widget that it returns."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import traitlets

from labgraph import control
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import leaves, toposort
from labgraph.nn.model import Model
from labgraph.runtime.functions import Function, function
from labgraph.tensor.shared import Shared
from labgraph.widgets.base import MIME_TYPE, View, views_source
from labgraph.widgets.compiled import compiled_json, profile_json
from labgraph.widgets.document import Document, Shapes
from labgraph.widgets.drawing import standalone
from labgraph.widgets.locations import Json, marks

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>labgraph</title>
<body class="lg-saved"><script type="module">
const views = await import(URL.createObjectURL(new Blob([{source}], {{ type: "text/javascript" }})));
views.showGraph(document.body, {graph});
</script></body></html>
"""


class Inspector(View):
    """A graph to explore. It holds the drawing, and none of the variables or their values."""

    graph = traitlets.Dict().tag(sync=True)

    def __init__(self, document: Document) -> None:
        self._marks = marks(document.diagnostics)
        super().__init__(view="inspector", graph=document.to_json())

    @property
    def svg(self) -> str:
        """The top sheet, as a self-contained image."""
        return standalone(self.graph["sheets"]["0"]["svg"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole inspector as a self-contained page (.html), or its top sheet as an image (.svg)."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".html", ".svg"):
            raise ValueError(f"the file's name must end in .html or .svg, not {os.fspath(path)!r}")
        source, graph = (json.dumps(part).replace("<", "\\u003c") for part in (views_source(), self.graph))
        text = self.svg if suffix == ".svg" else _PAGE.format(source=source, graph=graph)
        Path(path).write_text(text, encoding="utf-8")

    def still(self) -> Json:
        """The top sheet, and the places for the editor to underline."""
        return {"image/svg+xml": self.svg, "text/plain": repr(self), MIME_TYPE: self._marks}

    def __repr__(self) -> str:
        values = sum(str(number) not in self.graph["sheets"] for number in range(len(self.graph["items"])))
        conflicts = len(self.graph["conflicts"])
        return f"<Inspector: {values} values{f', {conflicts} conflict(s)' if conflicts else ''}>"


@hide_frames
def inspect(target: Any, /, *arguments: Any, shapes: Shapes | None = None, **named: Any) -> Inspector:
    """Draw a variable, a list or dict of them, a function, a model, or the graph of a `GraphError`.

    Example arguments add each named value's statistics, a heat map of each state over time, and a
    function's compiled form. Give them as a function takes them or, for a graph, as `{input: value}`
    or by name. `shapes` gives only the inputs' shapes, as in `lg.check`.
    """
    if isinstance(target, GraphError):
        return Inspector(Document(target.outputs, (), target.diagnostics, shapes))
    if isinstance(target, Model) and arguments and not isinstance(arguments[0], Mapping):
        batch = target.layout.batch(arguments[0] if len(arguments) == 1 else arguments)
        target, arguments = target.predictor(batch), tuple(batch.inputs)
    elif isinstance(target, Model) and not target.outputs:
        raise ValueError("the model has seen no data yet: call inspect(model, x), or give it an input_shape")
    outputs, functions = graphs_in(target)
    if not outputs and not functions:
        raise TypeError(
            f"inspect takes a variable, a list or dict of them, a function or a model, not {target!r:.60}"
        )
    if not arguments and not named:
        return Inspector(describe(outputs, functions, shapes))
    example = (
        target if isinstance(target, Function) else function(_inputs(outputs), outputs, mode="reference")
    )
    if len(arguments) == 1 and isinstance(arguments[0], Mapping):
        given, arguments = arguments[0], ()
        named = {
            name: given[v] for v, name in zip(example.inputs, example.input_names, strict=True) if v in given
        }
    traced = example.trace(*arguments, **named)
    values = [*arguments, *(named[name] for name in example.input_names[len(arguments) :])]
    shapes = dict(zip(example.inputs, map(np.shape, values), strict=True))
    document = describe(outputs, functions, shapes, values)
    document.add_trace(traced)
    return Inspector(document)


def graphs_in(target: Any) -> tuple[list[Variable], list[Function]]:
    """The variables and the functions that a value is or directly holds."""
    if isinstance(target, Mapping):
        members = list(target.values())
    elif isinstance(target, list | tuple):
        members = list(target)
    else:
        members = [target] if isinstance(target, Variable | Function) else [*getattr(target, "outputs", ())]
    return [m for m in members if isinstance(m, Variable)], [m for m in members if isinstance(m, Function)]


def describe(
    outputs: Sequence[Variable],
    functions: Sequence[Function],
    shapes: Shapes | None = None,
    arguments: Sequence[Any] | None = None,
) -> Document:
    """Check and fold graphs and functions. The one that trains, or else the last, is shown as compiled."""
    main = max(reversed(functions), key=lambda f: (f.profile is not None, f.trains), default=None)
    updates = [value for f in functions for target, value in f.updates.items() if not target.is_random_state]
    results = main.outputs if main else []
    # Its graph holds these expressions already or, with givens or in another mode, a copy of them.
    drawn = {node.origin for node in toposort([*results, *updates])}
    others = [*outputs, *(output for f in functions for output in f.outputs)]
    outputs = [*results, *(v for v in others if v.owner is None or v.origin not in drawn)]
    shapes = shapes or (main and main.last_shapes) or {}
    document = Document(outputs, updates, control.check([*outputs, *updates], shapes=shapes), shapes)
    if main is not None:
        document.compiled = compiled_json(document, main, shapes, arguments)
        document.profile = profile_json(document, main.profile) if main.profile else None
    return document


def _inputs(outputs: Sequence[Variable]) -> list[Variable]:
    return sorted(
        (v for v in leaves(outputs) if not isinstance(v, Shared | Constant)), key=lambda v: v.serial
    )
