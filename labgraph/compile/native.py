"""Running one region: finding or making the build that serves each call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from labgraph.compile import cache
from labgraph.compile.backend import Executable, Options, Runner, Signature
from labgraph.compile.fingerprint import Fingerprint
from labgraph.compile.plan import Planner, load_planner
from labgraph.compile.program import Statement
from labgraph.compile.regions import Region
from labgraph.graph.nodes import Variable
from labgraph.graph.settings import config
from labgraph.graph.types import Array
from labgraph.tensor.commit import Writers

if TYPE_CHECKING:
    from labgraph.compile.build import Generated

REMEMBERED_SIGNATURES = 512
CACHED_BUILDS_OF_A_REGION = 16


@dataclass
class Build:
    """Loaded code, with the planner that says which calls it serves."""

    planner: Planner
    executable: Executable
    tables: list[Array]
    timed: Sequence[Statement] = ()


@dataclass
class Statistics:
    """What the regions of one function have cost, and their builds."""

    compilations: int = 0
    compile_seconds: float = 0.0
    peak_bytes: int = 0
    builds: list[Build] = field(default_factory=list)


class NativeRegion:
    """A region, its builds, and in `runners` the planned call for each signature that it has seen."""

    def __init__(
        self, region: Region, parameters: Collection[Variable], options: Options, statistics: Statistics
    ):
        self.region, self.options, self.statistics = region, options, statistics
        self.integers = [position for position, v in enumerate(region.inputs) if v in region.integers]
        self.runners: dict[Signature, Runner] = {}
        self._parameters = [position for position, v in enumerate(region.inputs) if v in parameters]
        self._fixed: dict[tuple[int, int], int] | None = None
        self._builds: list[Build] = []
        self._verified: set[tuple[bool, ...]] = set()
        self._planners = Writers()  # Threads that arrive together wait for one build.

    def signature(self, values: Sequence[Any]) -> Signature:
        return (*[value.shape for value in values], *[int(values[p]) for p in self.integers], config.threads)

    def plan(self, signature: Signature, verify: Callable[[], None]) -> Runner:
        """The runner for a signature. Raises `Unfit` or `TooLargeToInline` where there is none."""
        return self._planners.exclusively(self._plan, signature, verify)

    def _plan(self, signature: Signature, verify: Callable[[], None]) -> Runner:
        for build in self._candidates(signature, verify):
            if (planned := build.planner(signature[-1], signature)) is not None:
                break
        else:
            raise AssertionError("a build does not serve the call that it was made for")
        table, shapes = planned
        runner = build.executable.prepare(
            table, shapes, [output.type.dtype for output in self.region.outputs]
        )
        self.statistics.peak_bytes = max(self.statistics.peak_bytes, build.executable.peak_bytes(table))
        if build.tables:
            runner = _with_tables(runner, build.tables)
        if len(self.runners) >= REMEMBERED_SIGNATURES:
            self.runners.clear()
        self.runners[signature] = runner
        return runner

    def generate(self, signature: Signature) -> Generated:
        from labgraph.compile.build import generate  # A call that the cache serves needs no passes.

        return generate(self.region, signature, self._fixed_axes(signature), signature[-1], self.options)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return Fingerprint(self.region.inputs, self.region.outputs)

    def _fixed_axes(self, signature: Signature) -> dict[tuple[int, int], int]:
        """The parameters' axes, less any whose length has been seen to change, as a data set's does."""
        if self._fixed is None:
            self._fixed = {(p, axis): n for p in self._parameters for axis, n in enumerate(signature[p])}
        self._fixed = {(p, axis): n for (p, axis), n in self._fixed.items() if signature[p][axis] == n}
        return self._fixed

    def _candidates(self, signature: Signature, verify: Callable[[], None]) -> Iterator[Build]:
        # Some warnings, as of a column that meets a vector, are silent while a length is 1.
        unit_axes = tuple(length == 1 for shape in signature[: len(self.region.inputs)] for length in shape)
        if is_new := unit_axes not in self._verified:
            verify()
            self._verified.add(unit_axes)
        yield from list(self._builds)
        if not is_new:
            verify()
        start = perf_counter()
        build = self._make(signature)
        self._builds.append(build)
        self.statistics.builds.append(build)
        self.statistics.compile_seconds += perf_counter() - start
        yield build

    def _make(self, signature: Signature) -> Build:
        backend, fingerprint = self.options.backend, self._fingerprint
        fixed = sorted(self._fixed_axes(signature).items())
        key = (fingerprint.digest, backend.identity, sorted(self.options.disabled), self.integers, fixed)
        cacheable = fingerprint.digest is not None and not self.options.profile
        entries = (cache.read(key) if cacheable else None) or []
        for plan, artifact, tables in entries:
            planner = load_planner(plan)
            if planner(signature[-1], signature) is not None:
                return Build(planner, backend.load(artifact), self._tables(tables))
        generated = self.generate(signature)
        artifact, tables = (
            generated.code.artifact(),
            [fingerprint.position(table) for table in generated.tables],
        )
        self.statistics.compilations += 1
        if cacheable:
            cache.write(key, [(generated.plan, artifact, tables), *entries][:CACHED_BUILDS_OF_A_REGION])
        timed = generated.code.timed if self.options.profile else ()
        return Build(load_planner(generated.plan), backend.load(artifact), self._tables(tables), timed)

    def _tables(self, positions: Sequence[int]) -> list[Array]:
        upload, arrays = self.options.backend.upload, self._fingerprint.arrays
        return [upload(np.ascontiguousarray(arrays[position])) for position in positions]


def _with_tables(runner: Runner, tables: Sequence[Array]) -> Runner:
    return lambda values: runner([*values, *tables])
