"""`compute_test_value`: each node is evaluated on its inputs' `tag.test_value` as it is made."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any

import numpy as np

from labgraph.graph.errors import GraphError, GraphWarning
from labgraph.graph.evaluate import evaluate
from labgraph.graph.nodes import Constant, Node, Variable, node_hooks
from labgraph.graph.origin import PACKAGE_FOLDER
from labgraph.graph.traversal import Visit, placeholder_for_value, reapply
from labgraph.graph.types import Array, boxed
from labgraph.runtime.arrays import to_host
from labgraph.tensor.shared import Shared
from labgraph.theano.bases import OBJECT, unboxed

_COMPILING = tuple(PACKAGE_FOLDER + name + os.sep for name in ("runtime", "compile", "widgets", "kernel"))
_policy = "off"
_copying = ContextVar("copying", default=False)


class MissingTestValueError(GraphError, AttributeError):
    """An input has no `tag.test_value`."""


def set_policy(policy: str) -> None:
    """Choose what an input with no test value does, or turn test values "off"."""
    global _policy
    _policy = policy
    node_hooks[:] = [hook for hook in node_hooks if hook is not _compute] + [_compute] * (policy != "off")


def is_on() -> bool:
    """Whether test values are being computed."""
    return _policy != "off"


def inheriting_values(visit: Visit) -> Visit:
    """A way to copy a node in which, as in Theano, no test value is computed: each copy keeps the old one."""

    def copy(node: Node, inputs: Sequence[Variable]) -> Sequence[Variable]:
        token = _copying.set(True)
        try:
            results = visit(node, inputs)
        finally:
            _copying.reset(token)
        for new, old in zip(results, node.outputs, strict=True):
            if hasattr(vars(old).get("tag"), "test_value") and new.ndim == old.ndim:
                new.tag.test_value = old.tag.test_value
        return results

    return copy


def value_of(variable: Variable) -> Array | None:
    """A variable's own value or else its test value, in its dtype, if it has either."""
    if isinstance(variable, Shared):
        return np.array(to_host(variable.value))
    if isinstance(variable, Constant):
        return variable.value
    value = getattr(vars(variable).get("tag"), "test_value", None)
    if value is None:
        return None
    if variable.type.dtype == OBJECT:
        return boxed(value)
    array = np.asarray(value, variable.type.dtype)
    if array.ndim != variable.ndim:
        raise TypeError(
            f"{variable.name or 'a variable'} is {variable.type}, but its test value is {array.shape}"
        )
    return array


def get_test_value(variable: Any) -> Any:
    """The value of a constant or shared variable, or any other's test value."""
    value = value_of(variable) if isinstance(variable, Variable) else np.asarray(variable)
    if value is None:
        raise _missing(variable)
    return unboxed(value)


def get_debug_values(*variables: Any) -> list[Any]:
    """The test values as one item to loop over, or no item when they are off or missing."""
    try:
        values = list(map(get_test_value, variables)) if is_on() else []
    except MissingTestValueError as error:
        if _policy == "warn":
            warnings.warn(GraphWarning(str(error)), stacklevel=2)
        elif _policy != "ignore":
            raise
        return []
    return [tuple(values)] if len(values) > 1 else values


def debug_error_message(msg: str) -> None:
    """Report a fault that test values show: a warning if the policy is "warn", else an error."""
    if _policy != "warn":
        raise ValueError(msg)
    warnings.warn(GraphWarning(msg), stacklevel=2)


def debug_assert(condition: Any, msg: str | None = None) -> None:
    """`debug_error_message`, unless the condition holds."""
    if not condition:
        debug_error_message(msg or "debug_assert failed")


def _missing(variable: Variable) -> MissingTestValueError:
    name = variable.name or "an input"
    return MissingTestValueError(f"{name} has no test value", fix=f"set {name}.tag.test_value to an array")


def _callers() -> list[FrameType]:
    """labgraph's frames, from the node's constructor up to the user's call."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frames.append(frame)
        frame = frame.f_back
    return frames


def _compute(node: Node) -> None:
    if _copying.get():
        return
    callers = [frame.f_code for frame in _callers()]
    if any(code is _compute.__code__ or code.co_filename.startswith(_COMPILING) for code in callers):
        return
    # `x in some_list` compares variables only for their identity, which must not fail.
    is_comparison = any(code.co_name in ("__eq__", "__ne__") for code in callers)
    values = {variable: value_of(variable) for variable in node.inputs}
    given = {variable: value for variable, value in values.items() if value is not None}
    if len(given) < len(values):
        # Only a declared input is reported: any other follows from one, or is the leaf of an inner graph.
        declared = [v for v in values if v not in given and "dtype_is_default" in vars(v)]
        if declared and not is_comparison and _policy != "ignore":
            if _policy != "warn":
                raise _missing(declared[0])
            warnings.warn(GraphWarning(str(_missing(declared[0]))), stacklevel=len(callers) + 1)
        return
    try:
        # Inferring on the values' shapes first gives labgraph's message for a mismatch, not NumPy's.
        reapply(node, [placeholder_for_value(variable, given[variable]) for variable in node.inputs])
        results = evaluate(node.outputs, given)
    except ValueError:
        if is_comparison:
            return
        raise
    for output, result in zip(node.outputs, results, strict=True):
        output.tag.test_value = unboxed(result)
