"""Walking graphs: `theano.gof.graph`."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from labgraph.graph.errors import MissingInputError
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.postorder import postorder
from labgraph.graph.traversal import leaves, toposort

Variables = Sequence[Variable]


def stack_search(
    start: deque[Any], expand: Callable[[Any], Any], mode: str = "bfs", build_inv: bool = False
) -> Any:
    """Each item that `expand` leads to, once. With `build_inv`, also the items that led to each."""
    if mode not in ("bfs", "dfs"):
        raise ValueError(f"mode is 'bfs' or 'dfs', not {mode!r}")
    found: dict[int, Any] = {}
    parents: dict[Any, list[Any]] = {}
    while start:
        if id(item := start.popleft() if mode == "bfs" else start.pop()) not in found:
            found[id(item)], children = item, list(expand(item) or ())
            start += children
            for child in children if build_inv else ():
                parents.setdefault(child, []).append(item)
    return (list(found.values()), parents) if build_inv else list(found.values())


def ancestors(variable_list: Variables, blockers: Iterable[Variable] | None = None) -> list[Variable]:
    """The variables and all that they are computed from, depth first, going no further than the blockers."""
    stop = set(blockers or ())

    def operands(variable: Variable) -> Variables:
        return () if variable.owner is None or variable in stop else variable.owner.inputs[::-1]

    return list(stack_search(deque(variable_list), operands, "dfs"))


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
    return postorder(outputs, lambda item: list(deps(item) or ())[::-1])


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


def default_node_formatter(node: Node, arguments: Sequence[str]) -> str:
    """A node as a call."""
    return f"{node.op.label}({', '.join(arguments)})"


def as_string(
    i: Variables,
    o: Variables,
    leaf_formatter: Callable[[Variable], str] = str,
    node_formatter: Callable[[Node, list[str]], str] = default_node_formatter,
) -> list[str]:
    """Each output as a formula. A node that is used again is `*1 -> f(x)` at first, and then `*1`."""
    given = set(i)
    nodes = toposort(o, given)
    uses = Counter(x.owner for x in (*o, *(x for node in nodes for x in node.inputs)) if x not in given)
    numbers = {node: n for n, node in enumerate((node for node in nodes if uses[node] > 1), 1)}
    unwritten: dict[Node, str] = {}

    def text(variable: Variable) -> str:
        if (node := variable.owner) is None or variable in given:
            return leaf_formatter(variable)
        if node not in unwritten:
            return f"*{numbers[node]}" + (f"::{variable.index}" if len(node.outputs) > 1 else "")
        return (f"*{numbers[node]} -> " if node in numbers else "") + unwritten.pop(node)

    for node in nodes:
        unwritten[node] = node_formatter(node, list(map(text, node.inputs)))
    return list(map(text, o))


class FunctionGraph:
    """A read-only view of the graph between inputs and outputs."""

    name: str | None = None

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
