"""Tracebacks that show the user's frames and hide ours. Only errors meant for users are trimmed."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

from labgraph.graph.origin import PACKAGE_FOLDER
from labgraph.graph.source import frame_source

SHOWN_FRAMES = 3

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class UserError(Exception):
    """An error whose message is the whole story, so that labgraph's own frames would only be noise."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        _install_hook()

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of its own traceback."""
        return short_traceback(self)


def short_traceback(error: BaseException) -> list[str]:
    """One line for each of the user's last few frames, then the error."""
    sources, entry = [], user_traceback(error.__traceback__)
    while entry is not None:
        sources.append(frame_source((entry.tb_frame.f_code, entry.tb_lasti)))
        entry = entry.tb_next
    calls = [f"{source}: {source.text.strip()}" for source in sources if not source.in_library]
    return [*calls[-SHOWN_FRAMES:], f"\x1b[31m{type(error).__name__}\x1b[0m: {error}"]


def user_traceback(traceback: TracebackType | None) -> TracebackType | None:
    """A copy of a traceback without labgraph's frames."""
    entries = []
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def hide_frames(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Trim the traceback of a `UserError` as it leaves a public function."""

    @wraps(function)
    def public(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except UserError as error:
            error.__traceback__ = user_traceback(error.__traceback__)
            raise

    return public


@cache
def _install_hook() -> None:
    """Trim also the errors that end a script without passing `hide_frames`, as those of operators do."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, UserError):
            traceback = error.__traceback__ = user_traceback(traceback)
        previous(kind, error, traceback)

    sys.excepthook = hook
