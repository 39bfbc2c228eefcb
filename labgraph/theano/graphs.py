"""Walking and copying graphs: `theano.gof.graph` and `theano.clone`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from labgraph.autodiff.derivatives import arranged_like, as_variables
from labgraph.autodiff.overrides import CustomGradient, StopGradient
from labgraph.graph.errors import MissingInputError
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.origin import inheriting
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import leaves, reapply, rebuild, substitute, toposort
from labgraph.runtime.definition import as_pairs, fitted
from labgraph.tensor.inputs import Value, as_variable
from labgraph.tensor.lengths import is_shape_vector
from labgraph.tensor.shared import Shared
from labgraph.theano.storage import Alias

Variables = Sequence[Variable]


def ancestors(variable_list: Variables, blockers: Iterable[Variable] | None = None) -> list[Variable]:
    """The variables and all that they are computed from, depth first, going no further than the blockers."""
    stop, pending = set(blockers or ()), list(reversed(variable_list))
    found: dict[Variable, None] = {}
    while pending:
        if (variable := pending.pop()) not in found:
            found[variable] = None
            if variable.owner is not None and variable not in stop:
                pending += reversed(variable.owner.inputs)
    return list(found)


def inputs(variable_list: Variables, blockers: Iterable[Variable] | None = None) -> list[Variable]:
    """The inputs, constants and shared variables under these variables."""
    return [variable for variable in ancestors(variable_list, blockers) if variable.owner is None]


def io_toposort(
    inputs: Variables, outputs: Variables, orderings: Any = None, clients: Any = None
) -> list[Node]:
    """The nodes between the inputs and the outputs, producers first."""
    return toposort(outputs, set(inputs))


def general_toposort(
    outputs: Sequence[Any], deps: Callable[[Any], Any], *options: Any, **keywords: Any
) -> list[Any]:
    """Items and what `deps` gives for them, each after all that it depends on."""
    return postorder(outputs, lambda item: list(deps(item) or ()))


def variables_and_orphans(i: Variables, o: Variables) -> tuple[list[Variable], list[Variable]]:
    """All the variables between inputs and outputs, and the leaves among them that are not inputs."""
    given = set(i)
    made = [output for node in toposort(o, given) for output in node.outputs]
    found = list(dict.fromkeys([*ancestors(o, given), *made]))
    return found, [variable for variable in found if variable.owner is None and variable not in given]


def variables(i: Variables, o: Variables) -> list[Variable]:
    """All the variables between inputs and outputs."""
    return variables_and_orphans(i, o)[0]


def orphans(i: Variables, o: Variables) -> list[Variable]:
    """The leaves that the outputs need besides the inputs."""
    return variables_and_orphans(i, o)[1]


def ops(i: Variables, o: Variables) -> set[Node]:
    """The nodes between inputs and outputs."""
    return set(io_toposort(i, o))


def is_in_ancestors(l_node: Node, f_node: Node) -> bool:
    """Whether the first node needs the second."""
    return f_node in toposort(l_node.inputs)


def _copy_of_leaf(leaf: Variable) -> Variable:
    if isinstance(leaf, Shared):
        twin: Variable = Alias(leaf)
    else:
        twin = object.__new__(type(leaf))
        vars(twin).update(vars(leaf), owner=None, declared_name=leaf.name)
    twin.tag = copy.copy(leaf.tag)
    return twin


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
    memo.update(rebuild(outputs, memo, _copy_of_node))
    memo.update({node: memo[node.outputs[0]].owner for node in nodes})
    return memo


def clone_graph(
    i: Variables, o: Variables, copy_inputs: bool = True, copy_orphans: bool | None = None
) -> tuple[list[Variable], list[Variable]]:
    """The inputs and the outputs of a copy of a graph."""
    copies = clone_get_equiv(i, o, copy_inputs, copy_inputs if copy_orphans is None else copy_orphans)
    return [copies[x] for x in i], [copies[y] for y in o]


def clone(output: Any, replace: Any = None, strict: bool = True, share_inputs: bool = True) -> Any:
    """A copy of a graph, with some variables replaced. With `strict`, each keeps its dtype and rank."""
    outputs = as_variables(output, "output")
    copies = {
        old: fitted(new, old, "replacement") if strict else as_variable(new)
        for old, new in as_pairs(replace, "replace")
    }
    if not share_inputs:
        fresh = {
            x: _copy_of_leaf(x) for x in leaves([*outputs, *copies.values()]) if not isinstance(x, Constant)
        }
        copies = fresh | dict(zip(copies, substitute(list(copies.values()), fresh), strict=True))
    copies = rebuild(outputs, copies)
    return arranged_like(output, [copies.get(variable, variable) for variable in outputs])


def equal_computations(xs: Variables, ys: Variables, in_xs: Variables = (), in_ys: Variables = ()) -> bool:
    """Whether two lists apply the same operations to the same leaves, counting `in_xs` as `in_ys`."""
    classes: dict[Any, int] = {}

    def classify(outputs: Variables, given: Variables) -> list[int]:
        found = {x: classes.setdefault((position, x.type), len(classes)) for position, x in enumerate(given)}
        for leaf in leaves(outputs, found):
            key = (leaf.type, leaf.value.tobytes()) if isinstance(leaf, Constant) else id(leaf)
            found.setdefault(leaf, classes.setdefault(key, len(classes)))
        for node in toposort(outputs, set(given)):
            for y in node.outputs:
                found.setdefault(
                    y, classes.setdefault((node.op, y.index, *map(found.get, node.inputs)), len(classes))
                )
        return [found[output] for output in outputs]

    return classify(xs, in_xs or ()) == classify(ys, in_ys or ())


def is_same_graph(var1: Variable, var2: Variable, givens: Any = None, debug: bool = False) -> bool:
    """Whether two variables are computed alike, once the givens are put in."""
    first, second = clone([var1, var2], givens, strict=False)
    return equal_computations([first], [second])


def not_as_in_theano(outputs: Variables) -> bool:
    """Whether Theano's graph for these results could read more variables than ours does.

    Its gradients keep the whole cost, its loops their unused arguments, and its shapes their tensor. What
    looks unused in such a graph was no error there, and so must be none here.
    """
    if any(y.type.dtype == "int64" and (y.known is not None or is_shape_vector(y)) for y in outputs):
        return True
    return any(
        x.origin.phase == "backward" or (x.owner and x.owner.op.inner_outputs) for x in ancestors(outputs)
    )


def without_gradient_marks(outputs: Variables) -> list[Variable]:
    """The outputs without the operations that only steer derivatives."""

    def visit(node: Node, operands: Variables) -> Variables:
        is_mark = isinstance(node.op, StopGradient | CustomGradient)
        return operands[: len(node.outputs)] if is_mark else reapply(node, operands)

    copies = rebuild(outputs, {}, visit)
    return [copies.get(output, output) for output in outputs]


class FunctionGraph:
    """A read-only view of the graph between inputs and outputs."""

    def __init__(
        self, inputs: Variables, outputs: Variables, features: Any = None, clone: bool = True
    ) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        found, extra = variables_and_orphans(inputs, outputs)
        if missing := [leaf for leaf in extra if not isinstance(leaf, Constant)]:
            raise MissingInputError(f"the graph needs {missing[0]!r}, which is not an input")
        self.variables, self.apply_nodes = set(found), ops(inputs, outputs)

    def toposort(self) -> list[Node]:
        """The nodes, producers first."""
        return io_toposort(self.inputs, self.outputs)


def sort_apply_nodes(inputs: Variables, outputs: Variables, cmps: Any = ()) -> list[Node]:
    """The nodes between the inputs and the outputs, producers first."""
    return io_toposort(inputs, outputs)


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
