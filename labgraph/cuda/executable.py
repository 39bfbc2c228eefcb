"""Running a launch plan."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from time import perf_counter
from typing import Any

import numpy as np

from labgraph.compile.backend import Runner, Timing
from labgraph.cuda.arrays import DeviceArray, allocated, resident
from labgraph.cuda.driver import Driver, Product
from labgraph.cuda.errors import CudaError
from labgraph.cuda.plan import FAILED, FIRST_ARRAY, Plan, Scope, Step

WORD = 8
# Results of no more bytes come back with the word that marks a failed check.
LARGEST_SMALL_RESULT = 512
RESULT_ALIGNMENT = 16
MOST_BLOCKS = (1 << 31) - 1


class Executable:
    """Loaded kernels and their plan. With `profile`, the host waits for each launch and times it."""

    def __init__(self, driver: Driver, binary: bytes, plan: Plan, profile: bool) -> None:
        self.driver, self.plan = driver, plan
        if any(shared > driver.card.shared_bytes for _, _, shared in plan.kernels):
            raise CudaError(f"a kernel needs more shared memory than {driver.card.name} has")
        functions = (
            driver.load(binary, [(name, shared) for name, _, shared in plan.kernels]) if plan.kernels else []
        )
        self.kernels = [
            (function, *sizes) for function, (_, *sizes) in zip(functions, plan.kernels, strict=True)
        ]
        self.spent = [(0.0, 0)] * plan.timers if profile else []

    def peak_bytes(self, table: Sequence[int]) -> int:
        return table[self.plan.arena]

    def timings(self) -> Sequence[Timing]:
        return self.spent

    def prepare(
        self, table: Sequence[int], shapes: Sequence[tuple[int, ...]], dtypes: Sequence[str]
    ) -> Runner:
        outputs: list[tuple[tuple[int, ...], np.dtype[Any], slice | None]] = []
        reply_bytes = RESULT_ALIGNMENT
        for shape, dtype in zip(shapes, map(np.dtype, dtypes), strict=True):
            size = prod(shape) * dtype.itemsize
            is_small = size <= LARGEST_SMALL_RESULT
            outputs.append((shape, dtype, slice(reply_bytes, reply_bytes + size) if is_small else None))
            reply_bytes += _aligned(size) * is_small
        return lambda arrays: self._run(table, arrays, outputs, reply_bytes)

    def _run(
        self,
        table: Sequence[int],
        arrays: Sequence[Any],
        outputs: Sequence[tuple[tuple[int, ...], np.dtype[Any], slice | None]],
        reply_bytes: int,
    ) -> list[Any] | None:
        """One block holds the pointers, the lengths, and the reply: the status and the small results."""
        driver = self.driver
        inputs = [resident(driver, array) for array in arrays]
        pointer_count = FIRST_ARRAY + len(inputs) + len(outputs)
        request_bytes = _aligned(WORD * (pointer_count + len(table)))
        block, arena = driver.alloc(request_bytes + reply_bytes), driver.alloc(max(1, self.peak_bytes(table)))
        status = block.ptr + request_bytes
        results = [
            allocated(driver, shape, dtype)
            if place is None
            else DeviceArray(driver, block, status + place.start, shape, dtype)
            for shape, dtype, place in outputs
        ]
        pointers = [arena.ptr, status, *(array.address for array in (*inputs, *results))]
        request = np.zeros(request_bytes // WORD + 1, np.int64)
        request[: pointer_count + len(table)] = *pointers, *table
        driver.upload(block.ptr, request)
        _Call(self, Scope(table, pointers), block.ptr, block.ptr + WORD * pointer_count).run(self.plan.steps)
        reply = np.empty(reply_bytes, np.uint8)
        driver.download(status, reply)
        if reply[:WORD].any():
            return None
        for result, (shape, dtype, place) in zip(results, outputs, strict=True):
            result.host = None if place is None else reply[place].view(dtype).reshape(shape)
        return results


def _aligned(size: int) -> int:
    return -(-size // RESULT_ALIGNMENT) * RESULT_ALIGNMENT


class _Call:
    """Queues one call's launches. `tables` are the addresses of its pointers and its lengths."""

    def __init__(self, executable: Executable, scope: Scope, *tables: int) -> None:
        self.executable, self.driver, self.scope, self.tables = executable, executable.driver, scope, tables

    def run(self, steps: Sequence[Step]) -> None:
        spent = self.executable.spent
        for step in steps:
            if step[0] == "repeat":
                self._repeat(*step[1:])
            elif spent:
                start = perf_counter()
                self._start(step)
                self._has_failed()  # Reading from the device waits for the launch.
                seconds, runs = spent[step[1]]
                spent[step[1]] = seconds + perf_counter() - start, runs + 1
            else:
                self._start(step)

    def _start(self, step: Step) -> None:
        kind, _, subject, text = step
        if kind == "library":
            self.driver.library(Product(*subject, *self.scope.value(text)))
            return
        blocks, *counters = self.scope.value(text)
        if blocks > MOST_BLOCKS:
            raise CudaError(f"a loop over {blocks:,} rows has more than one launch can hold: split the batch")
        function, threads, shared_bytes = self.executable.kernels[subject]
        self.driver.launch(function, max(1, blocks), threads, shared_bytes, (*self.tables, *counters))

    def _byte(self, address: int) -> int:
        """Read from the device, which waits for all that is queued."""
        byte = np.empty(1, np.uint8)
        self.driver.download(address, byte)
        return int(byte[0])

    def _has_failed(self) -> bool:
        """After a failed check the results are of no use, however many steps remain."""
        return bool(self._byte(self.scope.value(f"pointers[{FAILED}]")))

    def _repeat(
        self,
        counter: str,
        numbers: str,
        reverse: bool,
        flags: Sequence[tuple[str, bool]],
        body: Sequence[Step],
    ) -> None:
        count, period = self.scope.value(numbers)
        for done in self.scope.iterations(counter, count, reverse):
            if done and done % period == 0:
                # Short waits keep the queue short, so an interrupt leaves little work behind.
                if self._has_failed():
                    return
                if any(bool(self._byte(self.scope.value(address))) != wanted for address, wanted in flags):
                    return
            self.run(body)
