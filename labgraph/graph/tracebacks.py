"""Tracebacks that show the user's frames and hide ours. A fault of labgraph's own keeps them all."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from dis import opmap
from functools import wraps
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from labgraph.graph.origin import PACKAGE_FOLDER
from labgraph.graph.source import frame_source

SHOWN_FRAMES = 3

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class UserError(Exception):
    """An error whose message is the whole story, so that labgraph's own frames would only be noise."""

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


def is_for_user(error: BaseException) -> bool:
    """Whether an error is an interrupt, a refusal that labgraph worded, or one from the user's own code."""
    entry = error.__traceback__
    if isinstance(error, UserError | KeyboardInterrupt) or entry is None:
        return True
    while entry.tb_next is not None:
        entry = entry.tb_next
    code = entry.tb_frame.f_code
    if not code.co_filename.startswith(PACKAGE_FOLDER):
        return not frame_source((code, entry.tb_lasti)).in_library
    is_refusal = isinstance(error, TypeError | ValueError | IndexError | MemoryError)
    return is_refusal and code.co_code[entry.tb_lasti] == opmap["RAISE_VARARGS"]


def hide_frames(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Trim the traceback of an error that is for the user, as it leaves a public function."""

    @wraps(function)
    def public(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except (Exception, KeyboardInterrupt) as error:
            if is_for_user(error):
                error.__traceback__ = user_traceback(error.__traceback__)
            raise

    return public


def _trim_last_error(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """Trim also the errors that end a script without passing `hide_frames`, as those of operators do."""
    if isinstance(error, Exception | KeyboardInterrupt) and is_for_user(error):
        traceback = error.__traceback__ = user_traceback(traceback)
    _earlier_hook(kind, error, traceback)


def _resend_interrupt(unraisable: Any) -> None:
    """Python drops an interrupt that lands in a finaliser, and a build runs thousands. Send it again."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt) and not sys.is_finalizing():
        _thread.start_new_thread(_thread.interrupt_main, ())  # From this thread it would land here.
    else:
        _earlier_unraisable_hook(unraisable)


_earlier_hook, sys.excepthook = sys.excepthook, _trim_last_error
_earlier_unraisable_hook, sys.unraisablehook = sys.unraisablehook, _resend_interrupt
