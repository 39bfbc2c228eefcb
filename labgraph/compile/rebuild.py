"""Making values anew from other arguments: the machinery under every pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from labgraph.compile import arithmetic, loops, views
from labgraph.compile.affine import Affine, Index
from labgraph.compile.lengths import Atom, Length, substitute
from labgraph.compile.values import Value, context, make
from labgraph.graph.postorder import postorder

Rule = Callable[[Value], Value]


def remake(value: Value, arguments: Sequence[Value]) -> Value:
    """The value with other arguments. Their shapes may differ only where those settle the result's."""
    kind, detail = value.kind, value.detail
    if all(new is old for new, old in zip(arguments, value.arguments, strict=True)):
        return value
    context().node = value.node
    match kind:
        case "view":
            return views.view(arguments[0], detail, value.shape)
        case "reshape":
            return views.merge_axes(arguments[0], detail)
        case "concatenate":
            return views.concatenate(arguments, detail)
        case "map":
            return arithmetic.apply(detail, *arguments, dtype=value.dtype)
        case "reduce" | "contract":
            return arithmetic.reduce(detail.combine, arguments, detail.axes)
        case "gather":
            return arithmetic.gather(arguments[0], arguments[1:], detail, value.shape)
        case "final":
            return loops.final(arguments[0], detail)
        case "stack":
            return loops.stack(*arguments)
        case "total":
            return loops.total(arguments[0], arguments[1], detail)
        case "blocks":
            axis, start = detail
            return loops.blocks(arguments[0], arguments[1], axis, start, value.shape[axis])
        case "scatter" | "choice":
            return make(kind, tuple(arguments), detail, arguments[kind == "choice"].shape, value.dtype)
    return make(kind, tuple(arguments), detail, value.shape, value.dtype)


def rewrite(roots: Sequence[Value], rule: Rule) -> list[Value]:
    """The roots with the rule applied to every value, after its arguments."""
    copies: dict[Value, Value] = {}
    for value in postorder(roots, lambda value: value.arguments):
        copy = remake(value, [copies[argument] for argument in value.arguments])
        context().node = value.node
        copies[value] = rule(copy)
    return [copies[root] for root in roots]


def replace(roots: Sequence[Value], replacements: Mapping[Value, Value]) -> list[Value]:
    """The roots with values replaced, also within the replacements."""
    if not replacements:
        return list(roots)
    copies: dict[Value, Value] = {}
    for value in postorder(roots, lambda v: (replacements[v],) if v in replacements else v.arguments):
        if value in replacements:
            copies[value] = copies[replacements[value]]
        else:
            copies[value] = remake(value, [copies[argument] for argument in value.arguments])
    return [copies[root] for root in roots]


class Retimer:
    """Copies values from one loop to another: `counter` becomes `position`, and `given` values are known."""

    def __init__(self, counter: Atom, position: Length, given: Mapping[Value, Value]) -> None:
        self.counter = counter
        self.copies = dict(given)
        self._replacement = {counter: position}

    def __call__(self, root: Value) -> Value:
        for value in postorder(self._pending([root]), lambda value: self._pending(value.arguments)):
            self.copies[value] = self.copy(value, [self.copies.get(a, a) for a in value.arguments])
        return self.copies.get(root, root)

    def _pending(self, values: Iterable[Value]) -> list[Value]:
        return [value for value in values if self.counter in value.free and value not in self.copies]

    def copy(self, value: Value, arguments: Sequence[Value]) -> Value:
        """One value at the new position, on arguments that are copied already."""
        context().node = value.node
        if value.kind == "view":
            return views.view(arguments[0], self.index(value.detail), value.shape)
        if value.kind == "ramp":
            return views.ramp(self.index((value.detail,))[0], value.shape)
        if value.kind in ("gather", "scatter"):
            detail = value.detail._replace(where=self.index(value.detail.where))
            return make(value.kind, tuple(arguments), detail, value.shape, value.dtype)
        return remake(value, arguments)

    def index(self, index: Index) -> Index:
        return tuple(Affine(substitute(entry.offset, self._replacement), entry.steps) for entry in index)
