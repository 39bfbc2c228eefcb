"""A compiled graph: its native regions, and the Python that runs between them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from labgraph.compile.assumptions import Unfit
from labgraph.compile.backend import Backend, Code, Options
from labgraph.compile.expansion import expand
from labgraph.compile.inline.vocabulary import TooLargeToInline
from labgraph.compile.native import REMEMBERED_SIGNATURES, NativeRegion, Statistics
from labgraph.compile.plan import load_planner
from labgraph.compile.program import Program
from labgraph.compile.regions import Hosted, Partition, Region, may_stop_early
from labgraph.compile.translation import RULES
from labgraph.control.ifelse import IfElse
from labgraph.control.rewrites import without_unread_rows
from labgraph.control.scan_op import Scan
from labgraph.graph.evaluate import evaluate, perform
from labgraph.graph.nodes import Constant, Node, Variable
from labgraph.graph.traversal import placeholder, substitute, toposort

Verify = Callable[[Sequence[Any]], None]


@dataclass
class Lowered:
    """The code of a call. `host_nodes` end a native region, and `library_nodes` are library calls."""

    programs: list[Program] = field(default_factory=list)
    codes: list[Code] = field(default_factory=list)
    host_nodes: list[Node] = field(default_factory=list)
    library_nodes: list[Node] = field(default_factory=list)
    launches: int = 0

    @property
    def source(self) -> str:
        """The generated text of every region."""
        return "\n".join(code.source for code in self.codes)

    def compile(self, arch: str | None = None) -> bytes:
        """The binaries of the regions, one after another."""
        return b"".join(code.compile(arch) for code in self.codes)


class Staged:
    """Maps a list of contiguous arrays, one for each input, to a list of fresh ones.

    `parameters` are the inputs whose shapes rarely change. `verify(values)` raises the user's error for
    shapes that do not fit; it runs before each build. `disabled` names passes to leave out.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        parameters: Collection[Variable],
        backend: Backend,
        verify: Verify,
        disabled: frozenset[str] = frozenset(),
        profile: bool = False,
    ) -> None:
        self._statistics = Statistics()
        self._graph = _Graph(
            inputs, expand(outputs), parameters, Options(backend, disabled, profile), self._statistics
        )
        self._verify = verify
        whole = self._graph.whole
        # The quick path: a graph that is one region, on a signature that it has seen.
        self._signature: Callable[[Sequence[Any]], Any] = whole.signature if whole else len
        self._runners = whole.runners if whole else {}

    @property
    def compilations(self) -> int:
        return self._statistics.compilations

    @property
    def compile_seconds(self) -> float:
        return self._statistics.compile_seconds

    @property
    def peak_bytes(self) -> int:
        return self._statistics.peak_bytes

    @property
    def timings(self) -> list[tuple[str, Sequence[Node], float, int]]:
        """With `profile`: the label, nodes, seconds and runs of each kernel."""
        return [
            (statement.label, statement.nodes, *timing)
            for build in self._statistics.builds
            for statement, timing in zip(build.timed, build.executable.timings(), strict=False)
        ]

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        runner = self._runners.get(self._signature(values))
        if runner is not None and (results := runner(values)) is not None:
            return results
        return self._graph.run(values, _Call(lambda: self._verify(values)))

    def lower(self, values: Sequence[Any]) -> Lowered:
        """The code for these arguments. Where later regions need values, the reference supplies them."""
        lowered = Lowered()
        self._verify(values)
        self._graph.run(values, _Call(lambda: None, lowered))
        return lowered


@dataclass
class _Call:
    """One call in progress. With `lowered`, code is collected there and not run."""

    verify: Callable[[], None]
    lowered: Lowered | None = None
    seen: set[object] = field(default_factory=set)

    def first_time(self, stage: object) -> Lowered | None:
        """Where to record the stage, unless an earlier step of a host loop did."""
        if self.lowered is None or stage in self.seen:
            return None
        self.seen.add(stage)
        return self.lowered


class _Graph:
    """The stages of one graph. `whole` is its region, if that is all there is to run."""

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        parameters: Collection[Variable],
        options: Options,
        statistics: Statistics,
        hosted: frozenset[Hosted] = frozenset(),
    ) -> None:
        if any(variable.owner for variable in inputs):
            leaves = {variable: placeholder(variable, variable.type, variable.known) for variable in inputs}
            parameters = {leaves[variable] for variable in inputs if variable in parameters}
            inputs, outputs = [leaves[variable] for variable in inputs], substitute(outputs, leaves)
        self.inputs, self.outputs, self.parameters = list(inputs), list(outputs), parameters
        self.options, self.statistics, self.hosted = options, statistics, hosted
        self.partition = Partition(outputs, hosted)
        stages = self.partition.stages or [Region([], [], set())]
        is_whole = len(stages) == 1 and isinstance(stages[0], Region)
        if isinstance(stages[0], Region) and is_whole:
            stages = [Region(self.inputs, self.outputs, stages[0].integers)]
        self.stages = [
            NativeRegion(s, parameters, options, statistics) if isinstance(s, Region) else s for s in stages
        ]
        self.whole = self.stages[0] if is_whole and isinstance(self.stages[0], NativeRegion) else None
        self._inner: dict[object, _Graph] = {}
        self._too_large: dict[object, Hosted] = {}

    def run(self, arguments: Sequence[Any], call: _Call) -> list[Any]:
        if self.whole:
            return self._run_region(self.whole, arguments, call)
        values = dict(zip(self.inputs, arguments, strict=True))
        fresh: set[Variable] = set()

        def value_of(variable: Variable) -> Any:
            return _contiguous(variable.value) if isinstance(variable, Constant) else values[variable]

        for stage, finished in zip(self.stages, self._finished, strict=True):
            if isinstance(stage, NativeRegion):
                results = self._run_region(
                    stage, [values[variable] for variable in stage.region.inputs], call
                )
                values.update(zip(stage.region.outputs, results, strict=True))
                fresh.update(stage.region.outputs)
            else:
                computed = self._run_node(stage, [value_of(v) for v in self.partition.needs(stage)], call)
                values.update(zip(stage.outputs, map(_contiguous, computed), strict=True))
                if getattr(stage.op, "library", False):  # Its results are new, unlike those of `as_op`.
                    fresh.update(stage.outputs)
            for variable in finished:
                values.pop(variable, None)
        results = []
        for output in self.outputs:
            results.append(value_of(output) if output in fresh else value_of(output).copy())
            fresh.discard(output)
        return results

    @cached_property
    def _finished(self) -> list[list[Variable]]:
        """For each stage, the values that nothing needs after it."""
        needed, finished = set(self.outputs), []
        for stage in reversed(self.stages):
            reads = stage.region.inputs if isinstance(stage, NativeRegion) else self.partition.needs(stage)
            finished.append([variable for variable in reads if variable not in needed])
            needed.update(reads)
        return finished[::-1]

    def _subgraph(
        self,
        key: object,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        *hosted: Hosted,
    ) -> _Graph:
        if key not in self._inner:
            self._inner[key] = _Graph(
                inputs, outputs, self.parameters, self.options, self.statistics, self.hosted.union(hosted)
            )
        return self._inner[key]

    def _run_region(self, native: NativeRegion, arguments: Sequence[Any], call: _Call) -> list[Any]:
        region, signature = native.region, native.signature(arguments)
        if hosted := self._too_large.get((native, signature)):
            return self._subgraph((native, hosted), region.inputs, region.outputs, hosted).run(
                arguments, call
            )
        try:
            if call.lowered is None:
                results = (native.runners.get(signature) or native.plan(signature, call.verify))(arguments)
                if results is not None:
                    return results
            elif lowered := call.first_time(native):
                _record(lowered, native, signature)
                if self.whole and len(call.seen) == 1:
                    return []
        except TooLargeToInline as error:
            return self._run_hosted(native, (error.kind, error.in_step), arguments, call)
        except MemoryError:
            # A loop with `until` is planned for its most steps. In Python it takes only what it uses.
            if not any(may_stop_early(node.op) for node in toposort(region.outputs, set(region.inputs))):
                raise
            return self._run_hosted(native, (Scan, False), arguments, call)
        except Unfit:
            pass
        # A shape or an index is out of place. The reference names the error, or finds that no step or
        # branch that runs ever meets it.
        call.verify()
        given = dict(zip(region.inputs, map(self.options.backend.to_host, arguments), strict=True))
        outputs = without_unread_rows(region.outputs, region.inputs)
        return [np.array(result, order="C") for result in evaluate(outputs, given)]

    def _run_hosted(
        self, native: NativeRegion, hosted: Hosted, arguments: Sequence[Any], call: _Call
    ) -> list[Any]:
        """Run a region with one more kind of operation in Python, now and whenever these shapes return."""
        if len(self._too_large) >= REMEMBERED_SIGNATURES:
            self._too_large.clear()
        self._too_large[native, native.signature(arguments)] = hosted
        return self._run_region(native, arguments, call)

    def _run_node(self, node: Node, arguments: Sequence[Any], call: _Call) -> Sequence[Any]:
        op, to_host = node.op, self.options.backend.to_host
        if isinstance(op, IfElse):
            branch = op.select(to_host(arguments[0]))
            outputs = [node.inputs[position] for position in branch]
            return self._subgraph((node, branch), self.partition.needs(node)[1:], outputs).run(
                arguments[1:], call
            )
        if lowered := call.first_time(node):
            is_library = getattr(op, "library", False) or (type(op) in RULES and not isinstance(op, Scan))
            (lowered.library_nodes if is_library else lowered.host_nodes).append(node)
        values = [to_host(argument) for argument in arguments]
        if isinstance(op, Scan):
            step = self._subgraph(node, op.step.inputs, op.step.outputs)
            return op.run(
                values, lambda inner, _: [*map(to_host, step.run([*map(_contiguous, inner)], call))]
            )
        try:
            with np.errstate(all="ignore"):
                return perform(node, values)
        except ValueError:
            call.verify()
            raise


def _record(lowered: Lowered, native: NativeRegion, signature: tuple[Any, ...]) -> None:
    generated = native.generate(signature)
    planned = load_planner(generated.plan)(signature[-1], signature)
    assert planned is not None
    lowered.programs.append(generated.program)
    lowered.codes.append(generated.code)
    lowered.launches += generated.code.launches(planned[0])


def _contiguous(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
    return np.asarray(array) if isinstance(array, np.generic) else array
