"""Fixes for conflicts, with an exact edit of the user's source where one is certain."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from labgraph.control.facts import Facts
from labgraph.control.scan_op import Scan
from labgraph.control.widening import Cause
from labgraph.graph.diagnostics import Fix, TextEdit
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.source import Syntax, syntax_of
from labgraph.graph.types import format_shape
from labgraph.tensor.inputs import dtype_name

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
_LOOPS = ("scan", "reduce", "foldl", "foldr")


def _fix(syntax: Syntax | None, text: str | None, otherwise: str) -> Fix:
    if syntax is None or text is None or syntax.source.in_library:
        return Fix(otherwise)
    return Fix(" ".join(text.split()), TextEdit(syntax.source, text))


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
    elif syntax is not None and (syntax.callee in _LOOPS or (root.owner is None and not _is_maker(syntax))):
        # A draw casts its own bits; any other leaf must stay the leaf that it is.
        syntax = syntax if isinstance(root, Constant) and syntax.callee not in _LOOPS else None
    return _fix(syntax, _retyped(syntax, dtype), f"make {cause.subject or 'that operand'} {dtype}")


def retype_initial(op: Scan, carry: Variable, facts: Facts, dtype: str) -> Fix:
    """The fix that starts a state in this dtype."""
    dtype, initial = dtype_name(dtype), facts.outer.get(carry)
    syntax = None if initial is None else syntax_of(initial.origin)
    if syntax is not None and syntax.callee in _LOOPS:
        result = op.step.next_carries[next(i for i, leaf in enumerate(op.step.carries) if leaf is carry)]
        positions = [position for position, stack in enumerate(op.step.stacks) if stack is result]
        syntax = _initial_argument(syntax, positions[0]) if len(positions) == 1 else None
    elif initial is not None and initial.owner is None and not _is_maker(syntax):
        syntax = None
    return _fix(syntax, _retyped(syntax, dtype), f"start '{carry.name}' as {dtype}")


def _initial_argument(call: Syntax, position: int) -> Syntax | None:
    """The expression for one initial state, in a call of `scan`."""
    assert isinstance(call.node, ast.Call)
    entries: Sequence[ast.expr] = _keyword(call.node, "outputs_info") or call.node.args[2:3]
    if entries and isinstance(entries[0], ast.List | ast.Tuple):
        entries = entries[0].elts
    elif entries and isinstance(entries[0], ast.Name):
        assignment = call.at(entries[0]).definition()
        if assignment is None or not isinstance(assignment.node, ast.Call):
            return None
    if position >= len(entries) or any(isinstance(entry, ast.Starred | ast.Dict) for entry in entries):
        return None
    entry = entries[position]
    if isinstance(entry, ast.Call):
        entry = next(iter(_keyword(entry, "initial")), entry)
    found = call.at(entry).definition() or call.at(entry)
    return found if isinstance(found.node, ast.Call) and found.callee != "dict" else None


def _keyword(call: ast.Call, name: str) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg == name]


def with_shape(carry: Variable, result: Variable, root: Variable | None, facts: Facts) -> Fix:
    """The fix that starts a state with the shape that the step broadcasts it to."""
    before, after = facts.shape(carry), facts.shape(result)
    otherwise = f"start '{carry.name}' with shape {format_shape(after)}"
    initial = facts.outer.get(carry)
    syntax = None if initial is None else syntax_of(initial.origin)
    if initial is None or syntax is None or syntax.callee not in ("zeros", "ones", "full"):
        return Fix(otherwise)
    assert isinstance(syntax.node, ast.Call)
    written = syntax.node.args[:1]
    parts = written[0].elts if written and isinstance(written[0], ast.Tuple | ast.List) else written
    is_spelled_out = parts is not written or (written and isinstance(written[0], ast.Constant))
    if not is_spelled_out or len(parts) != len(before):
        return Fix(otherwise)
    lengths = []
    for axis in range(-len(after), 0):
        if axis >= -len(before) and (before[axis] == after[axis] or before[axis] != 1):
            lengths.append(syntax.at(parts[axis]).source.expression)
        elif (length := _length_text(result, axis, root, syntax, facts)) is not None:
            lengths.append(length)
        else:
            return Fix(otherwise)
    shape = f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"
    return _fix(syntax, _replaced(syntax, written[0], shape), otherwise)


def _length_text(
    result: Variable, axis: int, root: Variable | None, place: Syntax, facts: Facts
) -> str | None:
    """An expression, valid at that place, for a length of the result in every call."""
    if result.type.shape[axis] is not None:
        return str(result.type.shape[axis])
    if root is None or (made := syntax_of(root.origin)) is None:
        return None
    name = place.name_for(made)
    shape, length = facts.shape(root), facts.shape(result)[axis]
    axes = [position for position, each in enumerate(shape) if each == length]
    # Elementwise work keeps axes in place, counted from the end.
    if len(axes) > 1 and length is None and len(shape) + axis >= 0 and root.ndim == result.ndim + 1:
        axes = [len(shape) + axis]
    return f"{name}.shape[{axes[0]}]" if name and len(axes) == 1 else None
