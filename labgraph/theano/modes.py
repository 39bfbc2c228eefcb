"""Theano's modes. Each stands for one of labgraph's; the choice of optimisations is not the user's here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

from labgraph.graph.nodes import Variable
from labgraph.runtime import modes
from labgraph.theano.monitoring import watched
from labgraph.theano.settings import MODE_NAMES, config


class Mode:
    """The native compiler or, with `linker="py"`, NumPy."""

    def __init__(self, linker: Any = None, optimizer: Any = "default") -> None:
        self.linker, self.optimizer = linker, optimizer
        self.core: modes.Mode | None = "reference" if linker == "py" else None

    def including(self, *tags: Any, **options: Any) -> Self:
        """This mode: Theano's optimisations have no counterparts to turn on or off."""
        return self

    excluding = requiring = register = including

    def clone(self, link_kwargs: Any = None, optimizer: Any = "", **options: Any) -> Self:
        """This mode, as with `including`."""
        return self


class MonitorMode(Mode):
    """Runs with NumPy, and calls `pre_func(i, node, fn)` and `post_func(i, node, fn)` for each operation."""

    def __init__(
        self,
        pre_func: Callable[..., Any] | None = None,
        post_func: Callable[..., Any] | None = None,
        optimizer: Any = "default",
        linker: Any = None,
    ) -> None:
        super().__init__("py", optimizer)
        self.pre_func, self.post_func = pre_func, post_func

    def watched(self, outputs: Sequence[Variable], since: int = 0) -> list[Variable]:
        """The outputs, from a graph that calls the two functions for what was made after a serial."""
        return watched(outputs, self.pre_func, self.post_func, since)


class NanGuardMode(Mode):
    """`lg.NanGuardMode`, with defaults from the `[NanGuardMode]` flags."""

    def __init__(
        self,
        nan_is_error: bool | None = None,
        inf_is_error: bool | None = None,
        big_is_error: bool | None = None,
        optimizer: Any = "default",
        linker: Any = None,
    ) -> None:
        super().__init__(linker, optimizer)
        given = {"nan_is_error": nan_is_error, "inf_is_error": inf_is_error, "big_is_error": big_is_error}
        options = {
            name: config.get(f"NanGuardMode.{name}") if on is None else on for name, on in given.items()
        }
        action = config.NanGuardMode.action
        self.core = modes.NanGuardMode(**options, action="raise" if action == "pdb" else action)


class DebugMode(Mode):
    """`lg.DebugMode`. Theano's options for it are accepted, and change nothing."""

    def __init__(self, optimizer: Any = "fast_run", *options: Any, **keywords: Any) -> None:
        super().__init__(None, optimizer)
        self.core = modes.DebugMode()


FAST_RUN, FAST_COMPILE = Mode("cvm", "fast_run"), Mode("py", "fast_compile")
predefined_modes = {"FAST_RUN": FAST_RUN, "FAST_COMPILE": FAST_COMPILE}


def get_mode(mode: Any) -> Any:
    """The mode that a name stands for, or with None the configured one."""
    mode = config.mode if mode is None else mode
    if not isinstance(mode, str) or mode in ("fast", "reference"):
        return mode
    if mode not in MODE_NAMES:
        raise ValueError(f"mode must be one of {', '.join(MODE_NAMES)} or a Mode, not {mode!r}")
    if mode == "NanGuardMode":
        return NanGuardMode()
    return DebugMode() if mode in ("DebugMode", "DEBUG_MODE") else predefined_modes.get(mode, FAST_RUN)


def mode_of(core: modes.Mode) -> Mode:
    """Theano's mode for one of labgraph's."""
    if isinstance(core, str):
        return FAST_COMPILE if core == "reference" else FAST_RUN
    mode = DebugMode() if isinstance(core, modes.DebugMode) else NanGuardMode()
    mode.core = core
    return mode


def get_default_mode() -> Any:
    """The configured mode."""
    return get_mode(None)


def core_mode(mode: Any) -> Any:
    """What `lg.function` takes for a mode of either library. None leaves the choice to a notebook cell."""
    mode = get_mode(mode)
    return mode.core if isinstance(mode, Mode) else mode
