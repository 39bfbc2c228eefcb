"""Fixes for conflicts, with an exact edit of the user's source where one is certain."""

from __future__ import annotations

import ast
import re

from labgraph.control.facts import Facts
from labgraph.control.widening import LOOPS, Cause, argument_syntax
from labgraph.graph.diagnostics import Fix, TextEdit
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.postorder import postorder
from labgraph.graph.syntax import Syntax, syntax_of
from labgraph.graph.types import format_shape
from labgraph.tensor.elementwise import Cast, Elementwise
from labgraph.tensor.inputs import dtype_name
from labgraph.tensor.products import Contract
from labgraph.tensor.shapes import DimShuffle
from labgraph.tensor.shared import Shared
from labgraph.tensor.slicing import WHOLE, Slice

# The functions that take `dtype`, with its place among their positional arguments.
_DTYPE_POSITIONS = {
    **dict.fromkeys(["astype"], 0),
    **dict.fromkeys(
        ["scalar", "vector", "matrix", "row", "col", "tensor", "tensor3", "tensor4", "tensor5"], 1
    ),
    **dict.fromkeys(["zeros", "ones", "zeros_like", "ones_like", "cast", "array", "asarray", "identity"], 1),
    **dict.fromkeys(["shared", "constant", "full", "full_like", "one_hot"], 2),
    **dict.fromkeys(["eye", "arange"], 3),
}
_PREFIXED = re.compile(r"[bwilfd](scalars?|vectors?|matrix|matrices|rows?|cols?|tensor\ds?)")
_PREFIXES = {"int8": "b", "int16": "w", "int32": "i", "int64": "l", "float32": "f", "float64": "d"}
_NUMPY_SCALAR = re.compile(r"(u?int|float)\d+")


def _fix(syntax: Syntax | None, text: str | None, otherwise: str) -> Fix:
    if syntax is None or text is None or syntax.source.in_library:
        return Fix(otherwise)
    return Fix(ast.unparse(ast.parse(f"({text})")) if "\n" in text else text, TextEdit(syntax.source, text))


def _replaced(syntax: Syntax, part: ast.expr, text: str) -> str:
    """The text of an expression, with that of one of its parts replaced."""
    whole, span = syntax.source, syntax.at(part).source
    lines = whole.expression.split("\n")
    start = sum(len(line) + 1 for line in lines[: span.line - whole.line])
    start += span.column - (whole.column if span.line == whole.line else 0)
    return whole.expression[:start] + text + whole.expression[start + len(span.expression) :]


def _retyped(syntax: Syntax | None, dtype: str) -> str | None:
    """The text of an expression that gives the same values in another dtype."""
    if syntax is None or isinstance(syntax.node, ast.AugAssign | ast.List | ast.Tuple | ast.Constant):
        return None
    node, text, callee = syntax.node, syntax.source.expression, syntax.callee or ""
    if not isinstance(node, ast.Call):
        atom = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        return f'{text if atom else f"({text})"}.astype("{dtype}")'
    function = syntax.at(node.func).source.expression.removesuffix(callee)
    if _PREFIXED.fullmatch(callee) and dtype in _PREFIXES:
        return _replaced(syntax, node.func, function + _PREFIXES[dtype] + callee[1:])
    if _NUMPY_SCALAR.fullmatch(callee):
        return _replaced(syntax, node.func, function + dtype)
    position = _DTYPE_POSITIONS.get(callee)
    given = [keyword.value for keyword in node.keywords if keyword.arg == "dtype"]
    if given := given or ([] if position is None else node.args[position : position + 1]):
        return _replaced(syntax, given[0], f'"{dtype}"')
    if position is None:
        return f'{text}.astype("{dtype}")'
    opening = text[:-1].rstrip()
    comma = "" if opening.endswith("(") else " " if opening.endswith(",") else ", "
    # After a trailing comment, anything on the same line would be lost in it.
    return (
        None if "#" in opening.split("\n")[-1] else f'{opening}{comma}dtype="{dtype}"{text[len(opening) :]}'
    )


def _is_maker(syntax: Syntax | None) -> bool:
    callee = (syntax and syntax.callee) or ""
    return callee in _DTYPE_POSITIONS or bool(_PREFIXED.fullmatch(callee))


def retype_cause(cause: Cause, dtype: str) -> Fix:
    """The fix that gives one cause of a wide result this dtype."""
    root, syntax = cause.root, syntax_of(cause.root.origin)
    if cause.operand is not None:
        syntax = cause.operand.definition() or cause.operand
    elif syntax is not None and (syntax.callee in LOOPS or (root.owner is None and not _is_maker(syntax))):
        # A cast would make an input or a shared variable a computed one, which its other uses may not allow.
        syntax = syntax if isinstance(root, Constant) and syntax.callee not in LOOPS else None
    return _fix(syntax, _retyped(syntax, dtype), f"make {cause.subject or 'that operand'} {dtype}")


def retype_initial(carry: Variable, facts: Facts, dtype: str) -> Fix:
    """The fix that starts a state in this dtype."""
    dtype, initial = dtype_name(dtype), _given_initial(carry, facts)
    syntax = None if initial is None else syntax_of(initial.origin)
    if initial is not None and (argument := argument_syntax(initial)) is not None:
        syntax = argument.definition() or argument
    elif initial is not None and initial.owner is None and not _is_maker(syntax):
        syntax = None
    return _fix(syntax, _retyped(syntax, dtype), f"start '{carry.name}' as {dtype}")


def _given_initial(carry: Variable, facts: Facts) -> Variable | None:
    """A state's initial value as the user gave it, before scan took a row of it for a tap."""
    initial = facts.outer.get(carry)
    while initial is not None and initial.owner is not None and initial.origin == carry.origin:
        initial = initial.owner.inputs[0]
    return initial


def with_shape(carry: Variable, result: Variable, facts: Facts) -> Fix:
    """The fix that starts a state with the shape that the step broadcasts it to."""
    before, after = facts.shape(carry), facts.shape(result)
    # The outer value of a Python number is the step's own result.
    initial = facts.outer.get(carry, result)
    syntax = syntax_of(carry.origin if initial is result else initial.origin)
    written = _written_lengths(syntax, len(before))
    lengths = []
    for axis in range(-len(after), 0):
        traced = None if syntax is None else _length_text(result, axis, syntax, facts)
        if axis < -len(before) or (before[axis] == 1 and after[axis] != 1):
            lengths.append(traced)
        else:
            kept = written[axis] if written else None if before[axis] is None else str(before[axis])
            # When the rank grows, an unknown length may have been meant for another axis.
            in_place = before[axis] is not None or len(before) == len(after) or traced == kept
            lengths.append(kept if in_place else None)
    if None in lengths:
        return Fix(f"start '{carry.name}' with the shape of the result, {format_shape(after)}")
    shape = f"({', '.join(map(str, lengths))}{',' * (len(lengths) == 1)})"
    call = syntax.node if syntax is not None and written is not None else None
    text = _replaced(syntax, call.args[0], shape) if syntax and isinstance(call, ast.Call) else None
    return _fix(syntax, text, f"start '{carry.name}' with shape {shape}")


def _written_lengths(syntax: Syntax | None, rank: int) -> list[str] | None:
    """The text of each length, in a call such as `T.zeros((1, n))`."""
    if (
        syntax is None
        or not isinstance(syntax.node, ast.Call)
        or syntax.callee not in ("zeros", "ones", "full")
    ):
        return None
    match syntax.node.args:
        case [ast.Tuple(elts=lengths) | ast.List(elts=lengths), *_] if len(lengths) == rank:
            return [syntax.at(length).source.expression for length in lengths]
        case [ast.Constant() as length, *_]:
            return [syntax.at(length).source.expression]
    return None


def _length_text(result: Variable, axis: int, place: Syntax, facts: Facts) -> str | None:
    """An expression, valid at that place, for a length of the result in every call."""
    if result.type.shape[axis] not in (None, 1):
        return str(result.type.shape[axis])
    for variable, position in postorder([(result, axis)], lambda each: _same_length(*each, facts)):
        shape = variable.value.shape if isinstance(variable, Shared) else facts.shape(variable)
        is_given = variable.owner is None and variable not in facts.outer and shape[position] != 1
        made = syntax_of(variable.origin) if is_given else None
        if made is not None and (name := place.name_for(made)) is not None:
            return f"{name}.shape[{variable.ndim + position}]"
    return None


def _same_length(variable: Variable, axis: int, facts: Facts) -> list[tuple[Variable, int]]:
    """The axes of a variable's sources that give it this one. All are counted from the end."""
    op = variable.owner.op if variable.owner else None
    sources = facts.sources(variable)
    if isinstance(op, Contract):
        operands = zip(sources, (op.left, op.right), strict=True)
        label = op.output[axis]
        found = [(v, labels.index(label) - len(labels)) for v, labels in operands if label in labels]
    elif isinstance(op, DimShuffle):
        found = [(sources[0], old - sources[0].ndim) for old in [op.order[axis]] if isinstance(old, int)]
    elif isinstance(op, Slice) and op.pattern[axis] == WHOLE and "index" not in op.pattern[axis:]:
        found = [(sources[0], axis)]
    else:
        found = (
            [(v, axis) for v in sources if v.ndim >= -axis]
            if op is None or isinstance(op, Elementwise | Cast)
            else []
        )
    return [(v, position) for v, position in found if facts.shape(v)[position] != 1]
