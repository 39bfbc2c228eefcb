"""Tracing a dtype that is too wide back to where it came from."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from labgraph.control.facts import Facts
from labgraph.control.scan_op import Scan, Step
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.origin import Origin
from labgraph.graph.source import Source, source_of, user_source_of
from labgraph.graph.syntax import Syntax, syntax_of
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.linalg import Solve, SolveTriangular
from labgraph.tensor.products import Contract

LOOPS = ("scan", "map", "reduce", "foldl", "foldr")
# The operations whose inputs are in the order of their expression's operands.
_OPERANDS_AS_WRITTEN = (Elementwise, Contract, Concatenate, Solve, SolveTriangular)
_LOOP_PARAMETERS = ("fn", "sequences", "outputs_info", "non_sequences")


@dataclass
class Cause:
    """The way from a wide variable with no wide operand to a result, and where it meets a narrow one."""

    path: Sequence[Variable]
    guilty: Variable

    @property
    def root(self) -> Variable:
        """The variable that was wide first."""
        return self.path[0]

    @cached_property
    def operand(self) -> Syntax | None:
        """For a NumPy or Python value, which is no expression of the graph's, the operand that spelled it."""
        if (argument := argument_syntax(self.root)) is not None:
            return argument
        syntax, node = syntax_of(self.root.origin), self.path[1].owner if len(self.path) > 1 else None
        if (
            not isinstance(self.root, Constant)
            or syntax is None
            or node is None
            or node.origin != self.root.origin
        ):
            return None
        if not isinstance(node.op, _OPERANDS_AS_WRITTEN):
            return None
        joins = isinstance(node.op, Concatenate)
        match syntax.node:
            case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
                operands = [left, right]
            case ast.Call(args=[ast.List(elts=operands) | ast.Tuple(elts=operands), *_]) if joins:
                pass
            case ast.Call(args=[ast.Constant(value=str()), *operands] | operands) if not joins:
                pass
            case _:
                return None
        if len(operands) != len(node.inputs) or len(operands) < 2:
            return None
        return syntax.at(operands[next(i for i, v in enumerate(node.inputs) if v is self.root)])

    @property
    def subject(self) -> str | None:
        """What the user calls the root, or else the first named variable that is made from it."""
        if self.operand is not None and "\n" not in self.operand.source.expression:
            return self.operand.source.expression
        before = self.path[: next(i for i, v in enumerate(self.path) if v is self.guilty)]
        return next((v.name for v in before if v.origin != self.guilty.origin and v.name), None)

    def definition(self) -> list[Source]:
        """The line that made the root, if it is known."""
        if self.operand is not None:
            assignment = self.operand.definition()
            return [] if assignment is None else [assignment.source]
        source = user_source_of(self.root.origin) or source_of(self.root.origin)
        return [] if source is None else [source]


def argument_syntax(variable: Variable) -> Syntax | None:
    """For an array that was passed straight to a loop, its expression in that call."""
    keyword, position = vars(variable).get("scan_argument", (None, 0))
    call = syntax_of(variable.origin) if keyword else None
    if call is None or not isinstance(call.node, ast.Call) or call.callee not in LOOPS:
        return None
    order = [name for name in _LOOP_PARAMETERS if (call.callee, name) != ("map", "outputs_info")]
    entries = _keyword(call.node, keyword) or call.node.args[order.index(keyword) :][:1]
    if entries and isinstance(entries[0], ast.List | ast.Tuple):
        entries = entries[0].elts
    if position >= len(entries) or any(isinstance(e, ast.Starred) for e in (*entries, *call.node.args)):
        return None
    entry = entries[position]
    if isinstance(entry, ast.Call):
        entry = next(iter(_keyword(entry, "initial") or _keyword(entry, "input")), entry)
    # Anything else may be a list of entries, or a dict with taps.
    made = call.at(entry).definition() or call.at(entry)
    return call.at(entry) if made.callee not in (None, "dict", "list", "tuple") else None


def _keyword(call: ast.Call, name: str) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg == name]


def causes_of(
    results: Sequence[Variable],
    is_wide: Callable[[Variable], bool],
    step: Step,
    facts: Facts,
    stop: Collection[Variable] = (),
) -> list[Cause]:
    """Every reason why a step's results are wide, in the order in which the step meets them."""
    toward: dict[Variable, Variable | None] = dict.fromkeys(results)
    queue = deque(toward)
    roots: list[Variable] = []
    # An expression with a wide operand casts its other operands itself, and those casts are no causes.
    excused: set[Origin] = set()
    while queue:
        variable = queue.popleft()
        sources = [] if variable in stop else [v for v in facts.sources(variable) if is_wide(v)]
        if not sources:
            roots.append(variable)
        for source in sources:
            given = source.origin != variable.origin or (isinstance(source, Constant) and source.ndim)
            if given and variable.owner and not isinstance(variable.owner.op, Scan):
                excused.add(variable.origin)
            if source not in toward:
                toward[source] = variable
                queue.append(source)
    meetings = {root.origin for root in roots if _is_cast(root)}
    real = [
        root for root in roots if root in stop or root.origin not in excused or not _may_be_implicit(root)
    ]
    scalars = {root.origin for root in real if isinstance(root, Constant)}
    real = [root for root in real if not (_is_cast(root) and root.origin in scalars)]
    causes = [_cause(root, toward, step, meetings) for root in real or roots or results]
    return sorted(causes, key=lambda cause: (cause.guilty.serial, cause.root.serial))


def _is_cast(variable: Variable) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, Cast)


def _may_be_implicit(root: Variable) -> bool:
    return _is_cast(root) or (isinstance(root, Constant) and not root.ndim)


def _cause(
    root: Variable, toward: dict[Variable, Variable | None], step: Step, meetings: Collection[Origin]
) -> Cause:
    path = [root]
    while (following := toward[path[-1]]) is not None:
        path.append(following)
    boundary = set(step.inputs)
    entry = max((position for position, variable in enumerate(path) if variable in boundary), default=-1)
    inside = [variable for variable in path[entry + 1 :] if variable.owner] or path[-1:]
    origin = next((v.origin for v in inside if v.origin in meetings), inside[0].origin)
    return Cause(path, [variable for variable in inside if variable.origin == origin][-1])
