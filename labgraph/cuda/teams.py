"""Whole-loop kernels: who owns a part, where its state lives, and how a very long loop is cut."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from labgraph.compile.domains import kept_axes, over
from labgraph.compile.lengths import Length, ceiling, counters_in, maximum, minimum, upper_bound
from labgraph.compile.memory import assign_slots
from labgraph.compile.program import (
    Buffer,
    Loop,
    Map,
    Program,
    Split,
    Statement,
    Store,
    View,
    allocate,
    load,
    walk,
    work,
)
from labgraph.compile.target import RowLoop
from labgraph.compile.values import context, estimate, new_counter
from labgraph.cuda.expressions import BYTES
from labgraph.cuda.layouts import BUSY_THREADS, is_product, power_of_two
from labgraph.cuda.statements import (
    BLOCK,
    WARP,
    Kernel,
    Once,
    Repeat,
    Window,
    buffers_in,
    constant_bound,
    edited,
    elements,
    never_above,
    views_in,
    written_in,
)

# Scalar instructions in a step beyond which launches for each step beat one block.
LARGEST_STEP = 1 << 21
# Each block reads what does not stay on chip at every step, where cuBLAS would read it once for all.
LARGEST_RESIDENT_WEIGHT = 1 << 16
LARGEST_STREAMED_STEP = 1 << 26
# Elements of the totals of which each part keeps a copy.
MOST_COPIED_TOTALS = 1 << 26
# A thread owns a part whose statements have no more indices than this; more, if parts are plentiful.
WIDEST_FOR_A_THREAD = 8
WIDEST_FOR_MANY_THREADS = 64
MOST_THREAD_BYTES = 1024
PRODUCT_TERMS_OF_A_THREAD = 16
# With a product's tiles this still fits the 64 KB of sm_75.
MOST_PRIVATE_BYTES = 40 << 10
LARGEST_PRIVATE_BUFFER = 16 << 10
# A launch runs about this many instructions of a part, or this many steps, so that an interrupt gets in.
WINDOW_WORK = 1 << 34
LONGEST_WINDOW = 1 << 20


def row_block(loop: RowLoop) -> Length | None:
    """One row to a part, which spreads a batch over most of a card, unless the step is too large."""
    rows, step = max(1, estimate(loop.rows)), estimate(loop.step_work)
    streams = loop.weight_size > LARGEST_RESIDENT_WEIGHT
    if loop.rows == 1 or step // rows > LARGEST_STEP or (streams and step > LARGEST_STREAMED_STEP):
        return None
    return max(1, -(-rows * loop.total_size // MOST_COPIED_TOTALS))


def kernel_of(split: Split, elsewhere: Collection[Buffer]) -> Statement:
    """A split as a launch, or as one for each window of its loop. Other launches use `elsewhere`."""
    body = split.body
    if split.count == 1:
        own = {
            b: Buffer(b.dtype, b.size, "private")
            for b in buffers_in(body)
            if b.role == "scratch" and b not in elsewhere
        }
        body = edited(body, lambda view: view._replace(buffer=own.get(view.buffer, view.buffer)))
    loops = [position for position, statement in enumerate(body) if isinstance(statement, Loop)]
    if not loops:
        return _placed(replace(split, body=body), ())
    before, loop, after = body[: loops[-1]], body[loops[-1]], body[loops[-1] + 1 :]
    assert isinstance(loop, Loop)
    step_work = estimate(sum((work(statement) for statement in loop.body), start=1))
    length = max(1, min(LONGEST_WINDOW, WINDOW_WORK // step_work))
    is_alone = split.count == 1 and len(body) == 1
    is_whole = split.counter in counters_in([loop.count]) or (loop.until is not None and not is_alone)
    if is_whole or never_above(loop.count, length):
        return _placed(replace(split, body=[*before, *_promoted(loop, is_alone), *after]), ())
    counter, windows = new_counter(), maximum(1, ceiling(loop.count, length))
    start = counter.length * length
    stop = minimum(loop.count, start + length)
    window = Window(loop.counter, loop.count, loop.body, loop.reverse, loop.until, start, stop)
    lasting = buffers_in([*before, *after]).keys()
    early, late = buffers_in([*before, loop]), buffers_in([loop, *after])
    crossing = [b for b in early if b.role == "private" and b in late and b in lasting]
    later, unfinished = minimum(1, counter.length), minimum(1, windows - 1 - counter.length)
    body = [*_once(1 - later, before), *_promoted(window, is_alone), *_once(1 - unfinished, after)]
    kernel = _placed(replace(split, body=body), crossing)
    # What is on chip waits in global memory from one window to the next. A single window needs none.
    saves, restores = [], []
    on_chip = buffers_in(kernel.body)
    for buffer in (buffer for buffer in crossing if buffer in on_chip):
        size = constant_bound(buffer.size) or 0
        saved = allocate(buffer.dtype, (split.count * minimum(1, windows - 1), size), private=False)
        ends = View(buffer, 0, (1,)), saved.moved(0, split.counter.length).along([1])
        saves.append(_copy((size,), *ends))
        restores.append(_copy((size,), *reversed(ends)))
    kernel.body[:0] = _once(later, restores)
    kernel.body += _once(unfinished, saves)
    return Repeat(counter, windows, [kernel], until=loop.until)


def _once(count: Length, body: Sequence[Statement]) -> list[Statement]:
    return [Once(new_counter(), count, list(body))] if body else []


def _copy(domain: tuple[Length, ...], source: View, target: View) -> Map:
    return Map(domain, [Store(target, load(source))])


def _promoted(loop: Loop, is_alone: bool) -> list[Statement]:
    """The loop on private copies of the global memory that every step rewrites.

    A loop that `is_alone` on the card takes whole buffers, its state among them. A part takes its totals.
    """
    counters = {inner.counter for inner in walk([loop]) if isinstance(inner, Loop)}
    views = list(views_in([loop]))
    moving = {view.buffer for view in views if counters_in((view.offset, *view.strides)) & counters}
    steady = {buffer for buffer in written_in([loop]) if buffer.role != "private"} - moving
    uses = Counter(view.buffer for view in views)
    copies: dict[View | Buffer, View] = {}
    fetches: list[Map] = []
    if is_alone:
        for buffer in buffers_in([loop]):
            if buffer in steady and isinstance(buffer.size, int) and _is_small(buffer):
                copies[buffer] = allocate(buffer.dtype, (buffer.size,), private=True)
                fetches.append(_copy((buffer.size,), View(buffer, 0, (1,)), copies[buffer]))
    for statement in (inner for inner in loop.body if isinstance(inner, Map) and not is_alone):
        for store in statement.stores:
            buffer, kept = store.view.buffer, kept_axes(statement, store)
            shape = tuple(statement.domain[axis] for axis in kept)
            is_total = store.accumulate and store.extra is None and not statement.ordered
            copy = allocate(buffer.dtype, shape, private=True)
            is_steady = buffer in steady and uses[buffer] == 1 and not counters_in(shape) & counters
            if is_total and is_steady and _is_small(copy.buffer):
                copies[store.view] = over(copy, kept, len(statement.domain))
                fetches.append(_copy(shape, store.view.along(kept), copy))

    def promote(view: View) -> View:
        whole = copies.get(view.buffer)
        return view._replace(buffer=whole.buffer) if whole else copies.get(view, view)

    returns = [_copy(fetch.domain, *fetch.writes(), *fetch.reads()) for fetch in fetches]
    return [*fetches, *(edited([loop], promote) if copies else [loop]), *returns]


def _bytes(buffer: Buffer) -> int:
    return (constant_bound(buffer.size) or 0) * BYTES[buffer.dtype]


def _is_small(buffer: Buffer) -> bool:
    return never_above(buffer.size * BYTES[buffer.dtype], LARGEST_PRIVATE_BUFFER)


def _team(split: Split, private: Collection[Buffer]) -> int:
    maps = [statement for statement in walk(split.body) if isinstance(statement, Map)]
    widest = WIDEST_FOR_MANY_THREADS if estimate(split.count) * 8 >= BUSY_THREADS else WIDEST_FOR_A_THREAD
    is_narrow = all(never_above(elements(own), widest * (4 if is_product(own) else 1)) for own in maps)
    if is_narrow and all(map(_is_small, private)) and sum(map(_bytes, private)) <= MOST_THREAD_BYTES:
        return 1
    widths = [
        estimate(elements(own)) // (PRODUCT_TERMS_OF_A_THREAD if is_product(own) else 1) for own in maps
    ]
    return min(BLOCK, max(WARP, power_of_two(2 * max(widths, default=1) - 1)))


def _placed(split: Split, lasting: Collection[Buffer]) -> Kernel:
    """The kernel, with the private buffers that do not fit on chip in global memory.

    The `lasting` ones share their memory with no other.
    """
    private = [buffer for buffer in buffers_in(split.body) if buffer.role == "private"]
    team = _team(split, private)
    kernel = Kernel(split.counter, split.count, split.body, team, nodes=split.nodes)
    if team == 1:
        return kernel
    spilled = dict.fromkeys(buffer for buffer in private if not _is_small(buffer))
    slots = assign_slots(Program([split], [], context().assumptions), "private", {*spilled, *lasting})
    groups = [slot.buffers for slot in slots] + [[buffer] for buffer in lasting if buffer not in spilled]
    for size, buffers in sorted(
        ((max(map(_bytes, group)), group) for group in groups), key=lambda pair: pair[0]
    ):
        if kernel.shared_bytes + size > MOST_PRIVATE_BYTES:
            spilled |= dict.fromkeys(buffers)
        else:
            kernel.offsets |= dict.fromkeys(buffers, kernel.shared_bytes)
            kernel.shared_bytes += -(-max(size, 1) // 16) * 16
    homes = {b: Buffer(b.dtype, upper_bound(split.count) * b.size, "scratch") for b in spilled}

    def spill(view: View) -> View:
        if view.buffer not in homes:
            return view
        return View(homes[view.buffer], view.offset + split.counter.length * view.buffer.size, view.strides)

    if homes:
        kernel.body = edited(kernel.body, spill)
    return kernel
