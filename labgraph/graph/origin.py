"""Where a node came from. Recorded cheaply here; `source.py` turns it into lines and names."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from labgraph.graph.source import SavedCode

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
MAXIMUM_FRAMES = 12

Phase = Literal["forward", "backward"]


class Origin(NamedTuple):
    """The frames outside labgraph that made a node, innermost first, as (code, instruction offset)."""

    frames: tuple[tuple[CodeType | SavedCode, int], ...]
    phase: Phase = "forward"
    groups: tuple[str, ...] = ()
    differentiated: str = ""  # in the backward phase, the label of the operation whose derivative this is


_inherited: ContextVar[Origin | None] = ContextVar("inherited_origin", default=None)
_groups: ContextVar[tuple[str, ...]] = ContextVar("groups", default=())


def current_origin() -> Origin:
    """The origin of a node that is made now."""
    inherited = _inherited.get()
    if inherited is not None:
        return inherited
    frames: list[tuple[CodeType, int]] = []
    frame: FrameType | None = sys._getframe(1)
    only_libraries = True
    # However deep in an installed library a node is made, the user's own line is among its frames.
    while frame is not None and (only_libraries or len(frames) < MAXIMUM_FRAMES):
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE_FOLDER):
            frames.append((code, frame.f_lasti))
            only_libraries = only_libraries and "-packages" in code.co_filename
            if code.co_name == "<module>":
                break
        frame = frame.f_back
    return Origin(tuple(frames), "forward", _groups.get())


class inheriting:
    """Give every node made in the block this origin. The rewrite and gradient drivers use it.

    It is entered for each node, and a class does that faster than a generator.
    """

    __slots__ = ("origin", "token")

    def __init__(self, origin: Origin | None) -> None:
        self.origin = origin

    def __enter__(self) -> None:
        self.token = _inherited.set(self.origin)

    def __exit__(self, *exception: object) -> None:
        _inherited.reset(self.token)


@contextmanager
def group(label: str) -> Iterator[None]:
    """Label the nodes made in the block, so that the inspector folds them into one box."""
    token = _groups.set((*_groups.get(), label))
    try:
        yield
    finally:
        _groups.reset(token)
