"""A digest of all that a region's code depends on."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import labgraph
from labgraph.control.scan_op import Scan
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.traversal import toposort
from labgraph.graph.types import Array
from labgraph.tensor.elementwise import Elementwise

CODE_PACKAGES = ("graph", "tensor", "compile", "cpu", "cuda")


@cache
def source_digest() -> str:
    """Changes whenever the compiler does, in a release or in a checkout."""
    digest = hashlib.sha256()
    for package in CODE_PACKAGES:
        for path in sorted((Path(labgraph.__file__).parent / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class Fingerprint:
    """`digest` is equal for graphs that compile alike, whatever their constant `arrays` hold.

    It is None for a graph that uses a formula from outside labgraph.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.arrays: list[Array] = []
        self._positions: dict[int, int] = {}
        self._foreign = False
        text = self._describe(inputs, outputs)
        self.digest = None if self._foreign else hashlib.sha256(text.encode()).hexdigest()

    def position(self, array: Array) -> int:
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._positions[id(array)]

    def _describe(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> str:
        numbers = {variable: number for number, variable in enumerate(inputs)}
        lines: list[object] = [[(variable.type, variable.known) for variable in inputs]]

        def name(variable: Variable) -> object:
            if variable in numbers or not isinstance(variable, Constant):
                return numbers[variable]
            array = variable.value
            return variable.type, array.tobytes() if array.size <= 1 else self.position(array)

        for node in toposort(outputs, set(inputs)):
            op = node.op
            if isinstance(op, Elementwise):
                self._foreign |= not op.definition.built_in
            label = self._describe_scan(op) if isinstance(op, Scan) else op
            lines.append((label, node.origin.phase, [*map(name, node.inputs)], node.outputs[0].known))
            for variable in node.outputs:
                numbers.setdefault(variable, len(numbers))
        return repr([lines, [name(output) for output in outputs]])

    def _describe_scan(self, op: Scan) -> object:
        step = op.step
        counts = [len(group) for group in (step.constants, step.carries, step.stacks, step.sums)]
        inner = self._describe(step.inputs, step.outputs)
        return op.reverse, counts, hashlib.sha256(inner.encode()).hexdigest()
