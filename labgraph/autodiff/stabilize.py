"""The stabilising rewrites, also where a logarithm is outside a loop and its argument is made inside."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from labgraph.graph.nodes import Variable
from labgraph.graph.rewriting import Observer, Rewrite, apply_rewrites
from labgraph.tensor.elementwise import Elementwise
from labgraph.tensor.stabilize import STABILIZING, Finder, split_views, stable_log, stable_log_complement


def _inside_loops(x: Variable, find: Finder) -> Variable | None:
    """What `find` makes of the rows of a loop's output that `x` rearranges, stacked by the loop itself."""
    base, redo = split_views(x)
    map_stack: Callable[[Variable, Finder], Variable | None] | None
    map_stack = getattr(base.owner and base.owner.op, "map_stack", None)
    stack = None if map_stack is None else map_stack(base, find)
    return None if stack is None else redo(stack)


def _log(x: Variable) -> Variable | None:
    """A stable `log(x)`, from however deep in a nest of loops."""
    if (stable := stable_log(x)) is not None:
        return stable
    base, redo = split_views(x)
    if base.owner and base.owner.op == Elementwise("subtract") and base.owner.inputs[0].known == 1:
        stable = _log_complement(base.owner.inputs[1])
        return None if stable is None else redo(stable)
    return _inside_loops(x, _log)


def _log_complement(x: Variable) -> Variable | None:
    stable = stable_log_complement(x)
    return _inside_loops(x, _log_complement) if stable is None else stable


def log_into_loop(result: Variable) -> Variable | None:
    """`log(p)`, `log(1 - p)` and `log1p(-p)`, where a loop's step makes p."""
    assert result.owner is not None
    op, operands = result.owner.op, result.owner.inputs
    if not isinstance(op, Elementwise):
        return None
    if op.function == "log":
        return _log(operands[0])
    negation = operands[0].owner
    if op.function == "log1p" and negation and negation.op == Elementwise("negative"):
        return _log_complement(negation.inputs[0])
    return None


REWRITES = (*STABILIZING, Rewrite("log_into_loop", log_into_loop))


def stabilize(
    outputs: Sequence[Variable], keep: Iterable[Variable] = (), observe: Observer | None = None
) -> list[Variable]:
    """The outputs with unstable forms, such as `log(softmax(x))`, replaced. `keep` stays connected."""
    return apply_rewrites(outputs, REWRITES, keep, observe)
