"""`theano.printing`, and the operations that act as a value passes, such as `Print` and `Assert`."""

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
from labgraph.tensor.promotion import Cast
from labgraph.theano.protocol import Passing

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
# A graph that reuses its variables has a formula of exponential length.
_LONGEST_FORMULA = 100_000
# Programs ask this before they draw.
pydot_imported = True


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
    print_output_file: bool = True,
    return_image: bool = False,
    **keywords: Any,
) -> Any:
    """Draw a graph or a function with labgraph's inspector, as SVG whatever format is asked for."""
    from labgraph.widgets import inspect

    inspector = inspect(list(fct.outputs) if isinstance(fct, Node) else fct)
    if return_image:
        return inspector.svg
    path = Path(outfile or "theano.pydotprint")
    path = (
        path if path.suffix == ".html" else Path(f"{str(path).removesuffix('.png').removesuffix('.svg')}.svg")
    )
    inspector.save(path)
    if print_output_file:
        print(f"The output file is available at {path}")
    return None


def hex_digest(x: Array) -> str:
    """A digest of an array's elements and shape."""
    return hashlib.sha256(x.tobytes() + repr(x.shape).encode()).hexdigest()


def _print(op: Print, value: Array) -> None:
    for name in op.attrs:
        attribute = getattr(value, name)
        print(op.message, name, "=", attribute() if callable(attribute) else attribute)


class Print(Passing):
    """`Print("message")(x)` is `x`, and prints some attributes of its value whenever that is computed."""

    __props__ = ("message", "attrs", "global_fn")

    def __init__(
        self, message: str = "", attrs: Sequence[str] = ("__str__",), global_fn: Callable[..., Any] = _print
    ) -> None:
        self.message, self.attrs, self.global_fn = message, tuple(attrs), global_fn

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = inputs[0]
        self.global_fn(self, inputs[0])


class PdbBreakpoint(Passing):
    """`PdbBreakpoint("name")(condition, *values)` is the values, and enters the debugger if it holds."""

    def __init__(self, name: str, count: int = 1) -> None:
        self.name, self.count = name, count

    def make_node(self, *inputs: Any) -> Any:
        return Passing.make_node(PdbBreakpoint(self.name, len(inputs) - 1), *inputs[1:], inputs[0])

    def connection_pattern(self, node: Node) -> list[list[bool]]:
        """Each value reaches only its own result."""
        return [[place == y.index for y in node.outputs] for place in range(len(node.inputs))]

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        *monitored, condition = inputs
        if condition:
            print(f"Breakpoint '{self.name}': the values are in the list `monitored`, and may be changed")
            breakpoint()
        super().perform(node, monitored, output_storage)


class Assert(Passing):
    """`Assert("message")(x, *conditions)` is `x`, or an `AssertionError` if a condition is false."""

    __props__ = ("msg",)

    def __init__(self, msg: str = "Theano Assert failed!") -> None:
        self.msg = msg

    def perform(self, node: Node, inputs: list[Array], output_storage: list[list[Any]]) -> None:
        if not all(np.all(condition) for condition in inputs[1:]):
            raise AssertionError(self.msg)
        output_storage[0][0] = inputs[0]


assert_op = Assert()
