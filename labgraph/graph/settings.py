"""`lg.config`: the settings, and where each one's value came from."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


def _float_dtype(value: Any) -> str:
    for name in ("float32", "float64"):
        if isinstance(value, str | type | np.dtype) and value in (name, np.dtype(name).type):
            return name
    raise ValueError("'float32' or 'float64'")


def _device(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", value):
        return value
    raise ValueError("'auto', 'cpu', 'cuda' or a numbered card such as 'cuda:1'")


def _thread_count(value: Any) -> int:
    if re.fullmatch(r"[1-9][0-9]*", str(value)):
        return int(value)
    raise ValueError("a whole number of at least 1")


def _folder(value: Any) -> str:
    if isinstance(value, str | os.PathLike) and value:
        return os.path.abspath(os.path.expanduser(value))
    raise ValueError("the path of a folder")


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container's quota may be far below the cores that it sees. No quota reads "max" or -1.
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(n) for f in files for n in Path("/sys/fs/cgroup", f).read_text().split())
            cores = min(cores, max(1, quota // period)) if quota > 0 else cores
    return cores


def _user_cache() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("labgraph")


class _Setting(NamedTuple):
    parse: Callable[[Any], Any]
    default: Callable[[], Any]


_SETTINGS = {
    "floatX": _Setting(_float_dtype, lambda: "float64"),
    "device": _Setting(_device, lambda: "auto"),
    "threads": _Setting(_thread_count, _usable_cores),
    "cache_dir": _Setting(_folder, _user_cache),
}


class Config:
    """The settings: set one by assignment, with `override`, or by `LABGRAPH_FLOATX` and the like."""

    floatX: str
    device: str
    threads: int
    cache_dir: str
    _sources: dict[str, str]

    names = tuple(_SETTINGS)

    def __init__(self) -> None:
        vars(self)["_sources"] = {}

    def __getattr__(self, name: str) -> Any:
        default = _setting(name).default
        variable = f"LABGRAPH_{name.upper()}"
        if os.environ.get(variable):
            self.set(name, os.environ[variable], variable)
        else:
            self.set(name, default(), "default")
        return vars(self)[name]

    def __setattr__(self, name: str, value: Any) -> None:
        caller = sys._getframe(1)
        self.set(name, value, f"assigned at {os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}")

    def set(self, name: str, value: Any, source: str) -> None:
        """Change a setting, recording `source` as where the value came from. Text is parsed."""
        vars(self)[name] = self.parse(name, value, source)
        self._sources[name] = source

    @staticmethod
    def parse(name: str, value: Any, source: str | None = None) -> Any:
        """The value that a setting would take, or an error that lists those it accepts."""
        try:
            return _setting(name).parse(value)
        except ValueError as choices:
            where = f" ({source})" if source else ""
            raise ValueError(f"{name} must be {choices}, not {value!r}{where}") from None

    def source(self, name: str) -> str:
        """Where a setting's value came from."""
        getattr(self, name)
        return self._sources[name]

    @contextmanager
    def override(self, source: str = "override", /, **values: Any) -> Iterator[Config]:
        """Change settings until the block ends."""
        parsed = {name: self.parse(name, value) for name, value in values.items()}
        before = {name: (getattr(self, name), self.source(name)) for name in parsed}
        try:
            for name, value in parsed.items():
                self.set(name, value, source)
            yield self
        finally:
            for name, (value, earlier_source) in before.items():
                self.set(name, value, earlier_source)

    def __dir__(self) -> list[str]:
        return [*self.names, "override", "set", "source"]

    def __repr__(self) -> str:
        lines = [f"{name:9} = {getattr(self, name)}" for name in self.names]
        width = max(map(len, lines))
        return "\n".join(
            f"{line:{width}}  ({self.source(name)})" for line, name in zip(lines, self.names, strict=True)
        )


def _setting(name: str) -> _Setting:
    if name not in _SETTINGS:
        raise AttributeError(f"labgraph has no setting {name!r}; the settings are {', '.join(_SETTINGS)}")
    return _SETTINGS[name]


config = Config()
