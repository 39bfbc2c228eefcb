"""Running one operation with NumPy: within memory, open to interrupts, and with errors at the user's line."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np

from labgraph.graph.diagnostics import format_notes, notes_at
from labgraph.graph.errors import GraphError
from labgraph.graph.limits import reserve
from labgraph.graph.nodes import Node
from labgraph.graph.traversal import placeholder_for_value
from labgraph.graph.types import Array, TensorType

Result = TypeVar("Result")

# On fewer elements than this, even a factorisation ends before an interrupt is missed.
LARGE = 1 << 19
# NumPy's temporaries are about as large again as its result.
WORKING_COPIES = 2


def perform(node: Node, arguments: Sequence[Array]) -> list[Array]:
    """A node's reference results, as arrays of its declared dtypes."""
    op = node.op
    try:
        bound = 0 if op.views or op.runs_python else _most_elements(arguments)
        if bound < LARGE:
            reserve(bound * 8)
            results = op.perform(*arguments)
        else:
            results = _perform_large(node, arguments)
    except IndexError as error:
        if op.runs_python or "\n" in str(error):
            raise
        raise IndexError(f"{error}\n\n{format_notes(notes_at(node.origin, ''))}".rstrip()) from None
    if not isinstance(results, (list, tuple)):
        return [np.asarray(results, node.outputs[0].type.dtype)]
    return [np.asarray(r, output.type.dtype) for r, output in zip(results, node.outputs, strict=True)]


def interruptibly(work: Callable[[], Result]) -> Result:
    """Run work that cannot be interrupted on another thread, which an interrupt leaves to finish alone."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    results: list[Result] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        done.set()

    threading.Thread(target=run, daemon=True).start()
    # Jupyter may ask for an interrupt without a signal, which would not end an unlimited wait.
    while not done.wait(0.05):
        pass
    if errors:
        raise errors.pop()
    return results.pop()


def _most_elements(arguments: Sequence[Array]) -> int:
    """A quick bound on the size of a result, for which any integer scalar may be a length."""
    bound = 1
    for argument in arguments:
        bound *= (argument.size if argument.ndim or argument.dtype.kind != "i" else abs(int(argument))) or 1
    return bound


def _perform_large(node: Node, arguments: Sequence[Array]) -> Any:
    try:
        inferred = node.op.infer(*map(placeholder_for_value, node.inputs, arguments))
    except GraphError:
        return node.op.perform(*arguments)
    types = [inferred] if isinstance(inferred, TensorType) else inferred
    sizes = [prod(length or 0 for length in type.shape) for type in types]
    reserve(WORKING_COPIES * sum(n * np.dtype(t.dtype).itemsize for n, t in zip(sizes, types, strict=True)))
    if max(*sizes, *(argument.size for argument in arguments)) < LARGE:
        return node.op.perform(*arguments)
    return interruptibly(np.errstate(all="ignore")(lambda: node.op.perform(*arguments)))
