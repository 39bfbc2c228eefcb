"""One build of a region: from its graph and one call's shapes to generated code and a plan."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from math import prod

from labgraph.compile.assumptions import Assumptions
from labgraph.compile.backend import Code, Options, Signature
from labgraph.compile.lengths import Length
from labgraph.compile.lower import lower
from labgraph.compile.pipeline import optimize
from labgraph.compile.plan import Table, integer_text, shape_text
from labgraph.compile.program import Program
from labgraph.compile.regions import Region
from labgraph.compile.translation import Translator
from labgraph.compile.values import Value, building, make
from labgraph.graph.types import Array


@dataclass
class Generated:
    """`tables` are the constant arrays that follow a call's inputs, and `plan` is the planner's source."""

    program: Program
    code: Code
    plan: str
    tables: list[Array]


def generate(
    region: Region, signature: Signature, fixed: Collection[tuple[int, int]], threads: int, options: Options
) -> Generated:
    """Code for every call that is like this one. The `fixed` (input, axis) pairs become constants."""
    assumptions = Assumptions(threads, sum(prod(shape) for shape in signature[: len(region.inputs)]))
    # Lengths that turn out to be equal become one symbol, which takes a fresh translation.
    while True:
        with building(assumptions):
            inputs, integers = _inputs(region, signature, fixed, assumptions)
            ties = len(assumptions.ties)
            translator = Translator(inputs, integers)
            outputs = translator.graph(region.outputs, dict(zip(region.inputs, inputs, strict=True)))
            if len(assumptions.ties) > ties:
                continue
            assumptions.confine_tiny_lengths()
            shapes = [output.shape for output in outputs]
            tables = [
                make("array", (), len(inputs) + n, t.shape, t.dtype.name)
                for n, t in enumerate(translator.tables)
            ]
            program = lower([*inputs, *tables], optimize(outputs, options.backend.target, options.disabled))
            table = Table()
            code = options.backend.render(program, table, options.profile)
            return Generated(program, code, table.source(assumptions, shapes), translator.tables)


def _inputs(
    region: Region, signature: Signature, fixed: Collection[tuple[int, int]], assumptions: Assumptions
) -> tuple[list[Value], dict[Value, Callable[[], Length]]]:
    values: list[Value] = []
    integers: dict[Value, Callable[[], Length]] = {}
    for position, variable in enumerate(region.inputs):
        shape = []
        for axis, actual in enumerate(signature[position]):
            length = assumptions.symbol("length", shape_text(position, axis), actual)
            is_fixed = (position, axis) in fixed or variable.type.shape[axis] is not None
            shape.append(actual if is_fixed and assumptions.equal(length, actual) else length)
        values.append(make("array", (), position, tuple(shape), variable.type.dtype))
        if variable in region.integers:
            entry = len(region.inputs) + len(integers)
            integers[values[-1]] = partial(
                assumptions.symbol, "integer", integer_text(entry), signature[entry]
            )
    return values, integers
