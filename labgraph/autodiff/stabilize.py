"""Running the stabilising rewrites, as both `grad` and `function` do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from labgraph.graph.nodes import Variable
from labgraph.graph.rewriting import Observer, Rewrite, apply_rewrites
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.slicing import WHOLE, Slice
from labgraph.tensor.stabilize import STABILIZING


def last_piece_of_join(result: Variable) -> Variable | None:
    """`concatenate([a, b])[len(a):]` is `b`. Theano's scan gives each state in this form."""
    node = result.owner
    if node is None or not isinstance(node.op, Slice) or (join := node.inputs[0].owner) is None:
        return None
    if join.op != Concatenate(0) or node.op.pattern != ((True, False, 1), *[WHOLE] * (result.ndim - 1)):
        return None
    first, last = join.inputs[0], join.inputs[-1]
    is_last = len(join.inputs) == 2 and first.type.shape[0] == node.inputs[1].known is not None
    return last if is_last and last.type.weak == result.type.weak else None


REWRITES = (Rewrite("last_piece_of_join", last_piece_of_join), *STABILIZING)


def stabilize(
    outputs: Sequence[Variable], keep: Iterable[Variable] = (), observe: Observer | None = None
) -> list[Variable]:
    """The outputs with unstable forms, such as `log(softmax(x))`, replaced. `keep` stays connected."""
    return apply_rewrites(outputs, REWRITES, keep, observe)
