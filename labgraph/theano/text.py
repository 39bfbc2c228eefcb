"""`theano.printing`, and the two operations that act as a value passes: `Print` and `Assert`."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.printing import dprint
from labgraph.graph.traversal import leaves, toposort
from labgraph.graph.types import Array
from labgraph.tensor.inputs import Value, settle
from labgraph.tensor.promotion import Cast
from labgraph.theano.protocol import Apply, Op

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
# A graph that reuses its variables has a formula of exponential length.
_LONGEST_FORMULA = 100_000


def debugprint(obj: Any, depth: int = -1, print_type: bool = False, file: Any = None, **options: Any) -> Any:
    """`lg.dprint`, which always shows the whole graph with its types."""
    return dprint(list(obj.outputs) if isinstance(obj, Node) else obj, file)


def pprint(variable: Variable) -> str:
    """A variable as a formula."""
    texts = {
        leaf: leaf.name or (f"TensorConstant{{{_shown(leaf)}}}" if isinstance(leaf, Constant) else repr(leaf))
        for leaf in leaves([variable])
    }
    for node in toposort([variable]):
        operands, label = [texts[x] for x in node.inputs], node.op.label
        text = (
            f"({f' {_OPERATORS[label]} '.join(operands)})"
            if label in _OPERATORS
            else f"{label}({', '.join(operands)})"
        )
        if isinstance(node.op, Cast):
            text = operands[0]
        texts |= dict.fromkeys(node.outputs, text if len(text) < _LONGEST_FORMULA else f"{label}(...)")
    return texts[variable]


def _shown(constant: Constant) -> str:
    return (
        f"{constant.known:g}" if constant.known is not None else np.array2string(constant.value, threshold=8)
    )


def pydotprint(
    fct: Any,
    outfile: Any = None,
    *options: Any,
    return_image: bool = False,
    **keywords: Any,
) -> Any:
    """Draw a graph or a function with labgraph's inspector, as SVG whatever format is asked for."""
    from labgraph.widgets import inspect

    inspector = inspect(fct)
    if return_image:
        return inspector.svg
    path = Path(outfile or "theano.pydotprint")
    path = (
        path if path.suffix == ".html" else Path(f"{str(path).removesuffix('.png').removesuffix('.svg')}.svg")
    )
    inspector.save(path)
    print(f"The output file is available at {path}")
    return None


def hex_digest(x: Array) -> str:
    """A digest of an array's elements and shape."""
    return hashlib.sha256(x.tobytes() + repr(x.shape).encode()).hexdigest()


def _print(op: Print, value: Array) -> None:
    for name in op.attrs:
        attribute = getattr(value, name)
        print(op.message, name, "=", attribute() if callable(attribute) else attribute)


class _Passing(Op):
    """An operation whose result is its first input."""

    def make_node(self, *inputs: Value) -> Any:
        variables = [settle(x) for x in inputs]
        return Apply(self, variables, [variables[0].type()])

    def infer_shape(self, node: Node, shapes: Sequence[Any]) -> list[Any]:
        """That of the first input."""
        return [shapes[0]]

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> list[Any]:
        return [*output_gradients, *[None] * (len(inputs) - 1)]


class Print(_Passing):
    """`Print("message")(x)` is `x`, and prints some attributes of its value whenever that is computed."""

    __props__ = ("message", "attrs", "global_fn")

    def __init__(
        self, message: str = "", attrs: Sequence[str] = ("__str__",), global_fn: Callable[..., Any] = _print
    ) -> None:
        self.message, self.attrs, self.global_fn = message, tuple(attrs), global_fn

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = inputs[0]
        self.global_fn(self, inputs[0])


class Assert(_Passing):
    """`Assert("message")(x, *conditions)` is `x`, or an `AssertionError` if a condition is false."""

    __props__ = ("msg",)

    def __init__(self, msg: str = "Theano Assert failed!") -> None:
        self.msg = msg

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        if not all(np.all(condition) for condition in inputs[1:]):
            raise AssertionError(self.msg)
        output_storage[0][0] = inputs[0]


assert_op = Assert()
