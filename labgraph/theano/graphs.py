"""Copying graphs: `theano.clone` and its kin."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from labgraph.autodiff.derivatives import arranged_like, as_variables
from labgraph.autodiff.overrides import CustomGradient, StopGradient
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.traversal import close, leaves, reapply, rebuild, substitute, toposort
from labgraph.runtime.definition import as_pairs, fitted
from labgraph.tensor import elementwise
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.shared import Shared
from labgraph.theano.eager import inheriting_values
from labgraph.theano.monitoring import Watch
from labgraph.theano.storage import Alias
from labgraph.theano.usage import count_as_used
from labgraph.theano.walks import Variables, equal_computations, orphans


def _copy_of_leaf(leaf: Variable) -> Variable:
    return Alias(leaf) if isinstance(leaf, Shared) else Variable.clone(leaf)


def _copy_of_node(node: Node, inputs: Variables) -> Variables:
    with inheriting(node.origin):
        outputs = Node(node.op, inputs).outputs
    for new, old in zip(outputs, node.outputs, strict=True):
        new.declared_name, new.result_path = old.declared_name, old.result_path
        vars(new.tag).update(vars(old.tag.inherited()))
    return outputs


def clone_get_equiv(
    inputs: Variables,
    outputs: Variables,
    copy_inputs: bool = True,
    copy_orphans: bool = True,
    memo: dict[Any, Any] | None = None,
) -> dict[Any, Any]:
    """A copy of a graph, as a dict from each old variable and node to the new one."""
    memo = {} if memo is None else memo
    for group, copied in ((inputs, copy_inputs), (orphans(inputs, outputs), copy_orphans)):
        for leaf in group:
            memo.setdefault(leaf, _copy_of_leaf(leaf) if copied else leaf)
    nodes = toposort(outputs, memo)
    memo.update(rebuild(outputs, memo, inheriting_values(_copy_of_node)))
    memo.update({node: memo[node.outputs[0]].owner for node in nodes})
    return memo


def clone_graph(
    i: Variables, o: Variables, copy_inputs: bool = True, copy_orphans: bool | None = None
) -> tuple[list[Variable], list[Variable]]:
    """The inputs and the outputs of a copy of a graph."""
    copies = clone_get_equiv(i, o, copy_inputs, copy_inputs if copy_orphans is None else copy_orphans)
    return [copies[x] for x in i], [copies[y] for y in o]


def clone(
    output: Any, replace: Any = None, strict: bool = True, share_inputs: bool = True, copy_inputs: Any = None
) -> Any:
    """A copy of a graph, with some variables replaced. With `strict`, each keeps its dtype and rank."""
    outputs = as_variables(output, "output")
    copies = {old: _replacement(new, old, strict) for old, new in as_pairs(replace, "replace")}
    count_as_used(copies.values())
    # `copy_inputs` is the older name, and meant the opposite of what it says.
    if not (share_inputs if copy_inputs is None else copy_inputs):
        fresh = {
            x: _copy_of_leaf(x) for x in leaves([*outputs, *copies.values()]) if not isinstance(x, Constant)
        }
        copies = fresh | dict(zip(copies, substitute(list(copies.values()), fresh), strict=True))
    return arranged_like(output, substitute(outputs, copies, inheriting_values(_retyped)))


def _replacement(new: Value, old: Variable, strict: bool) -> Variable:
    is_number = isinstance(new, int | float) and not old.ndim
    return fitted(new, old, "replacement") if strict or is_number else as_variable(new)


def _retyped(node: Node, inputs: Variables) -> Variables:
    """The node on inputs whose dtypes may have changed, which an operation expects to agree."""
    op, pairs = node.op, list(zip(inputs, node.inputs, strict=True))
    if all(new.type.dtype == old.type.dtype for new, old in pairs) or isinstance(op, elementwise.Cast):
        return reapply(node, inputs)
    with inheriting(node.origin):
        if isinstance(op, elementwise.Elementwise):
            return [elementwise.apply(op.function, *inputs)]
        kept = 1 if op.views or len(inputs) == 1 else 0
        return reapply(node, [*inputs[:kept], *(_in_dtype(new, old) for new, old in pairs[kept:])])


def _in_dtype(new: Variable, old: Variable) -> Variable:
    return new.astype(old.type.dtype) if old.type.is_float else fitted(new, old, "replacement")


def map_variables(
    replacer: Callable[[Variable], Variable], graphs: Variables, additional_inputs: Any = None
) -> list[Variable]:
    """The graphs, with each variable replaced by what a function gives for it, in the steps of loops too."""

    def visit(node: Node, inputs: Variables) -> Variables:
        op = node.op
        if isinstance(op, Scan):
            own, mapped = set(op.step.inputs), map_variables(replacer, op.step.outputs)
            closed, captured = close(mapped, lambda x: not (x.owner or x in own or isinstance(x, Constant)))
            step = dataclasses.replace(
                op.step, constants=(*captured.values(), *op.step.constants)
            ).with_outputs(closed)
            op, inputs = op.with_step(step), [inputs[0], *captured, *inputs[1:]]
        pairs = zip(node.outputs, reapply(node, inputs, op), strict=True)
        return [new if (chosen := replacer(old)) is old else chosen for old, new in pairs]

    return substitute(graphs, {leaf: replacer(leaf) for leaf in leaves(graphs)}, visit)


def is_same_graph(var1: Variable, var2: Variable, givens: Any = None, debug: bool = False) -> bool:
    """Whether two variables are computed alike, once the givens are put in."""
    first, second = clone([var1, var2], givens, strict=False)
    return equal_computations([first], [second])


def without_marks(outputs: Variables) -> list[Variable]:
    """The outputs without the operations that only steer derivatives, or show values to `MonitorMode`."""

    def visit(node: Node, operands: Variables) -> Variables:
        is_mark = isinstance(node.op, StopGradient | CustomGradient | Watch)
        return operands[: len(node.outputs)] if is_mark else reapply(node, operands)

    return substitute(outputs, {}, visit)


def rebuild_collect_shared(
    outputs: Any,
    inputs: Variables | None = None,
    replace: Mapping[Variable, Value] | None = None,
    **options: Any,
) -> tuple[list[Variable], Any, list[Any]]:
    """The inputs, the outputs after the replacements, and last of four items the shared variables."""
    results = clone(outputs, replace)
    shared = [leaf for leaf in leaves(as_variables(results, "outputs")) if isinstance(leaf, Shared)]
    return list(inputs or ()), results, [{}, {}, [], shared]
