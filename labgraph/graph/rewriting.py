"""The rewrite engine: one pass over a graph, producers first, that also enters inner graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from labgraph.graph.nodes import Node, Op, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.patterns import Pattern
from labgraph.graph.traversal import reapply, substitute, toposort

# How many times in a row the result of a rewrite may itself be rewritten.
MAXIMUM_CHAIN = 50


@dataclass(frozen=True)
class Rewrite:
    """A named rule. `transform` gives an equal variable for a computed one, or None to leave it.

    The nodes of a replacement are rewritten in turn, by this rule too unless `repeats` is false.
    """

    name: str
    transform: Callable[[Variable], Variable | None]
    repeats: bool = True


# Hears of each replacement as (rule, old, new), and may return a variable to stand in for the new one.
Observer = Callable[[Rewrite, Variable, Variable], Variable | None]


def rewrite(
    pattern: Callable[..., Variable], replacement: Callable[..., Variable], name: str | None = None
) -> Rewrite:
    """A rewrite from two functions of the same variables: what to look for, and what to put there.

    For example `rewrite(lambda a: T.exp(T.log(a)), lambda a: a, name="exp_log")`.
    """
    return Rewrite(name or pattern.__name__, Pattern(pattern, replacement), repeats=False)


def apply_rewrites(
    outputs: Sequence[Variable],
    rewrites: Sequence[Rewrite],
    keep: Iterable[Variable] = (),
    observe: Observer | None = None,
) -> list[Variable]:
    """The outputs after rewriting. What no rewrite touches stays the very same variable.

    No rule looks into or replaces a variable in `keep`.
    """
    masks = {v: Variable(v.type, v.declared_name) for v in keep if v.owner is not None}
    if not masks:
        return _Pass(observe).run(outputs, rewrites, 0)
    masked = substitute(outputs, masks)
    results = _Pass(observe).run(masked, rewrites, 0)
    if _same(results, masked):
        return list(outputs)
    return substitute(results, {mask: variable for variable, mask in masks.items()})


def _same(first: Sequence[Variable], second: Sequence[Variable]) -> bool:
    return all(a is b for a, b in zip(first, second, strict=True))


# grad and function each rewrite the same loop, and the compiler merges the two only if they get one step.
# None stands for an operation that the rewrites leave as it is.
_rewritten_ops: WeakKeyDictionary[Op, dict[Sequence[Rewrite], Op | None]] = WeakKeyDictionary()


class _Pass:
    def __init__(self, observe: Observer | None) -> None:
        self.observe = observe
        self.settled: set[Variable] = set()

    def run(self, outputs: Sequence[Variable], rewrites: Sequence[Rewrite], chain: int) -> list[Variable]:
        copies: dict[Variable, Variable] = {}
        for node in toposort(outputs, self.settled):
            results = self._copy(node, [copies.get(v, v) for v in node.inputs], rewrites)
            self.settled.update(results)
            for old, new in zip(node.outputs, results, strict=True):
                copies[old] = self._replace(new, rewrites, chain) if chain < MAXIMUM_CHAIN else new
        return [copies.get(output, output) for output in outputs]

    def _copy(self, node: Node, inputs: list[Variable], rewrites: Sequence[Rewrite]) -> Sequence[Variable]:
        inner = node.op.inner_outputs
        if not inner:
            return reapply(node, inputs)
        is_kept = self.observe is None and isinstance(rewrites, tuple)
        known, key = _rewritten_ops.setdefault(node.op, {}) if is_kept else {}, tuple(rewrites)
        if key not in known:
            rewritten = apply_rewrites(inner, rewrites, (), self.observe)
            known[key] = None if _same(inner, rewritten) else node.op.with_inner_outputs(rewritten)
        return reapply(node, inputs, known[key])

    def _replace(self, old: Variable, rewrites: Sequence[Rewrite], chain: int) -> Variable:
        with inheriting(old.origin):
            for rule in rewrites:
                new = rule.transform(old)
                if new is None or new is old:
                    continue
                if (new.type.dtype, new.type.ndim) != (old.type.dtype, old.type.ndim):
                    continue
                if self.observe is not None and (observed := self.observe(rule, old, new)) is not None:
                    new = observed
                others = rewrites if rule.repeats else [other for other in rewrites if other is not rule]
                (new,) = self.run([new], others, chain + 1)
                if new.origin is old.origin and new.declared_name is None:
                    new.declared_name = old.declared_name
                return new
        return old
