"""A nest as LLVM IR: loops over its outer axes, and vectors with a tail along the last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from labgraph.compile.affine import Affine
from labgraph.compile.arithmetic import identity_of
from labgraph.compile.lengths import Length, Shape, remainder
from labgraph.compile.program import Store, View
from labgraph.cpu.nests import Nest, varying
from labgraph.cpu.text import Function, Integer
from labgraph.cpu.vectors import IN_MEMORY, IN_REGISTER, Lanes
from labgraph.graph.scalar import Scalar


class Environment(Protocol):
    """Where a kernel gets its lengths, its pointers and the word that marks a failed check."""

    function: Function

    def length(self, length: Length) -> Integer: ...

    def pointer(self, view: View) -> str: ...

    def status(self) -> str: ...


class Kernel:
    """Emits one nest into the environment's function."""

    def __init__(self, nest: Nest, environment: Environment, unrolled: bool = False) -> None:
        self.unrolled = unrolled
        self.nest, self.environment, self.function = nest, environment, environment.function
        self.scalars = nest.scalars()
        self.axis = len(nest.domain) - 1
        self.moving = varying(nest, self.axis) if nest.domain else set()
        self.single = Lanes(self.function, 1)
        self.indices: list[Integer] = []
        self.uniform: dict[Scalar, str] = {}
        self.reductions = [store for store in nest.stores if self.axis in store.reduced]

    def emit(self) -> None:
        if len(self.indices) >= self.axis:
            self._row()
            return

        def row(index: Integer, carried: list[str]) -> list[str]:
            self.indices.append(index)
            self.emit()
            self.indices.pop()
            return carried

        self._repeat(self.environment.length(self.nest.domain[len(self.indices)]), 1, [], row)

    def _repeat(
        self,
        stop: Integer,
        step: int,
        carried: Sequence[tuple[str, str]],
        body: Callable[[Integer, list[str]], list[str]],
    ) -> list[str]:
        """The carried values after the body has run for each index, in a loop or one after another."""
        if self.unrolled and isinstance(stop, int):
            values = [value for _, value in carried]
            for index in range(0, stop, step):
                values = body(index, values)
            return values
        with self.function.loop(0, stop, step, carried) as iteration:
            iteration.values = body(iteration.index, iteration.values)
        return iteration.values

    def _row(self) -> None:
        """What is the same all along the last axis is computed once, as scalars."""
        function, nest = self.function, self.nest
        for scalar in self.scalars:
            if scalar not in self.moving:
                operands = [self.uniform[operand] for operand in scalar.operands]
                self.uniform[scalar] = self._compute(scalar, operands, self.single, 0)
        if not nest.domain:
            self._elements(self.single, 0, [])
            return
        # Pointers and broadcasts are made before the loop, where the tail can use them too.
        whole = Lanes(function, nest.lanes)
        for view in (*nest.reads(), *nest.writes()):
            self._start(view)
        for scalar in self.scalars:
            for operand in scalar.operands if scalar in self.moving and scalar.primitive != "load" else ():
                if operand not in self.moving:
                    self._broadcast(operand, whole)
        totals = [
            whole.constant(identity_of(str(s.combine), self._dtype(s)), self._dtype(s))
            for s in self.reductions
        ]
        totals = self._vectors(whole, totals)
        for store, total in zip(self.reductions, totals, strict=True):
            dtype = self._dtype(store)
            total = whole.across(str(store.combine), dtype, total)
            total = total if dtype == store.value.dtype else self.single.cast(total, dtype, store.value.dtype)
            self._write(store, self.single, [self._start(store.view)], total)

    def _dtype(self, store: Store) -> str:
        """A long float32 sum is kept in float64, which is more accurate than summing it pairwise."""
        is_long = self.nest.long_rows and store.combine == "sum" and store.value.dtype == "float32"
        return "float64" if is_long else store.value.dtype

    def _vectors(self, whole: Lanes, totals: list[str]) -> list[str]:
        function, length = self.function, self.environment.length(self.nest.domain[-1])
        types = [whole.type(self._dtype(store)) for store in self.reductions]
        full = (
            length
            if remainder(self.nest.domain[-1], whole.count) == 0
            else function.round_down(length, whole.count)
        )

        def vector(index: Integer, totals: list[str]) -> list[str]:
            for view, distance in self.nest.ahead.items():
                shift = function.add(index, self.environment.length(distance))
                function.prefetch(
                    function.offset(self._start(view), IN_MEMORY[view.buffer.dtype], shift), level=2
                )
            return self._elements(whole, index, totals)

        if full != 0:
            totals = self._repeat(full, whole.count, list(zip(types, totals, strict=True)), vector)
        if full == length:
            return totals
        rest, carried = function.subtract(length, full), list(zip(types, totals, strict=True))
        if isinstance(rest, int):
            return self._elements(Lanes(function, rest), full, totals)
        if self._is_contiguous():
            with function.when(function.value(f"icmp ne i64 {rest}, 0"), carried) as totals:
                totals[:] = self._elements(whole.first(rest), full, totals)
            return totals
        with function.loop(full, length, 1, carried) as iteration:
            iteration.values = self._elements(self.single, iteration.index, iteration.values)
        return iteration.values

    def _is_contiguous(self) -> bool:
        loads = [scalar for scalar in self.scalars if scalar.primitive == "load"]
        gathers = any(not self.moving.isdisjoint(scalar.operands) for scalar in loads)
        return not gathers and all(
            view.strides[-1] in (0, 1) for view in (*self.nest.reads(), *self.nest.writes())
        )

    def _broadcast(self, scalar: Scalar, lanes: Lanes) -> str:
        if scalar.primitive == "constant":
            return lanes.constant(scalar.detail, scalar.dtype)
        return lanes.splat(self.uniform[scalar], IN_REGISTER[scalar.dtype])

    def _elements(self, lanes: Lanes, index: Integer, totals: Sequence[str]) -> list[str]:
        """One vector of the row, starting at the index. Returns the reductions' new totals."""
        values: dict[Scalar, str] = {}

        def value_of(scalar: Scalar) -> str:
            return values[scalar] if scalar in self.moving else self._broadcast(scalar, lanes)

        for scalar in self.scalars:
            if scalar in self.moving:
                is_offset = scalar.primitive == "load" and self.moving.isdisjoint(scalar.operands)
                operands = [self.uniform[o] if is_offset else value_of(o) for o in scalar.operands]
                values[scalar] = self._compute(scalar, operands, lanes, index)
        for store in self.nest.stores:
            if self.axis not in store.reduced:
                extra = None if store.extra is None else values.get(store.extra) or self.uniform[store.extra]
                pointers = self._pointers(store.view, lanes, index, extra, store.extra in self.moving)
                self._write(store, lanes, pointers, value_of(store.value))
        return [
            self._add(s, lanes, total, value_of(s.value))
            for s, total in zip(self.reductions, totals, strict=True)
        ]

    def _add(self, store: Store, lanes: Lanes, total: str, term: str) -> str:
        whole, dtype = Lanes(self.function, self.nest.lanes), self._dtype(store)
        identity = identity_of(str(store.combine), dtype)
        if dtype != store.value.dtype:
            term = lanes.cast(term, store.value.dtype, dtype)
        if lanes.mask:
            term = lanes.select(lanes.mask, dtype, term, lanes.constant(identity, dtype))
        elif lanes.count == 1 < whole.count:
            filler = whole.constant(identity, dtype)
            term = self.function.value(
                f"insertelement {whole.type(dtype)} {filler}, {IN_REGISTER[dtype]} {term}, i64 0"
            )
        elif lanes.count < whole.count:
            picks = [min(lane, lanes.count) for lane in range(whole.count)]
            term = lanes.shuffle(dtype, term, lanes.constant(identity, dtype), picks)
        return whole.combine(str(store.combine), dtype, total, term)

    def _compute(self, scalar: Scalar, operands: Sequence[str], lanes: Lanes, index: Integer) -> str:
        match scalar.primitive:
            case "constant":
                return lanes.constant(scalar.detail, scalar.dtype)
            case "load":
                scattered = not self.moving.isdisjoint(scalar.operands)
                return self._read(scalar.detail, lanes, index, operands[0] if operands else None, scattered)
            case "ramp":
                return self._ramp(Affine(*scalar.detail), lanes, index)
            case "check":
                value, valid = operands
                with self.function.when(
                    lanes.any(lanes.binary("xor", "bool", valid, lanes.constant(1, "bool")))
                ):
                    self.function.do(
                        f"store atomic i64 1, ptr {self.environment.status()} monotonic, align 8"
                    )
                return lanes.select(valid, scalar.dtype, value, "zeroinitializer")
        return lanes.apply(scalar, operands)

    def _outer(self, strides: Shape) -> Integer:
        offset: Integer = 0
        for index, stride in zip(self.indices, strides, strict=False):
            offset = self.function.add(offset, self.function.multiply(index, self.environment.length(stride)))
        return offset

    def _step(self, strides: Shape) -> Integer:
        return self.environment.length(strides[-1]) if strides else 0

    def _ramp(self, affine: Affine, lanes: Lanes, index: Integer) -> str:
        offset, strides = affine
        function, step = self.function, self._step(strides)
        first = function.add(self.environment.length(offset), self._outer(strides))
        first = lanes.splat(function.add(first, function.multiply(index, step)), "i64")
        if lanes.count == 1:
            return first
        return lanes.binary(
            "add",
            "int64",
            first,
            lanes.binary("multiply", "int64", lanes.splat(step, "i64"), lanes.numbers()),
        )

    def _start(self, view: View) -> str:
        """The pointer to the row's first element. Views a constant apart share a register."""
        shift = view.offset if isinstance(view.offset, int) else view.offset.terms.get((), 0)
        element = IN_MEMORY[view.buffer.dtype]
        base = self.environment.pointer(view._replace(offset=view.offset - shift))
        return self.function.offset(
            self.function.offset(base, element, self._outer(view.strides)), element, shift
        )

    def _pointers(
        self, view: View, lanes: Lanes, index: Integer, extra: str | None, scattered: bool
    ) -> list[str]:
        """One pointer if the lanes are consecutive in memory, else one for each lane."""
        function, element, step = self.function, IN_MEMORY[view.buffer.dtype], self._step(view.strides)
        first = function.offset(self._start(view), element, function.multiply(index, step))
        if extra is not None and not scattered:
            first = function.offset(first, element, extra)
        if step == 1 and not scattered:
            return [first]
        pointers = [
            function.offset(first, element, function.multiply(lane, step)) for lane in range(lanes.count)
        ]
        if extra is not None and scattered:
            return [
                function.offset(p, element, lanes.lane(extra, "int64", lane))
                for lane, p in enumerate(pointers)
            ]
        return pointers

    def _read(self, view: View, lanes: Lanes, index: Integer, extra: str | None, scattered: bool) -> str:
        pointers, dtype, count = (
            self._pointers(view, lanes, index, extra, scattered),
            view.buffer.dtype,
            lanes.count,
        )
        step = None if scattered or count == 1 else self._step(view.strides)
        if step == -1:
            return lanes.shuffle(dtype, lanes.load(pointers[-1], dtype), "poison", reversed(range(count)))
        if step == 2:
            # Two loads that overlap by one element, so that neither passes the last lane.
            low = lanes.load(pointers[0], dtype)
            high = lanes.load(self.function.offset(pointers[0], IN_MEMORY[dtype], count - 1), dtype)
            return lanes.shuffle(dtype, low, high, [2 * lane + (2 * lane >= count) for lane in range(count)])
        return self._load(lanes, pointers, dtype)

    def _load(self, lanes: Lanes, pointers: Sequence[str], dtype: str) -> str:
        if len(pointers) == 1:
            return lanes.load(pointers[0], dtype)
        return lanes.assemble([self.single.load(pointer, dtype) for pointer in pointers], dtype)

    def _write(self, store: Store, lanes: Lanes, pointers: Sequence[str], value: str) -> None:
        dtype = store.value.dtype
        if store.accumulate:
            value = lanes.combine(str(store.combine), dtype, self._load(lanes, pointers, dtype), value)
        if store.value.primitive == "select" or store.combine in ("max", "min"):
            # LLVM would turn a choice of the old element into a masked store, which is slow on AMD.
            value = self.function.value(f"freeze {lanes.type(dtype)} {value}")
        if len(pointers) == 1:
            lanes.store(pointers[0], dtype, value)
        else:
            for lane, pointer in enumerate(pointers):
                self.single.store(pointer, dtype, lanes.lane(value, dtype, lane))
