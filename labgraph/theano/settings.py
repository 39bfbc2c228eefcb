"""`theano.config`. `floatX` and `device` are labgraph's own settings."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from labgraph.graph.settings import config as core
from labgraph.theano import eager, flags

MODE_NAMES = ("Mode", "FAST_RUN", "FAST_COMPILE", "DebugMode", "DEBUG_MODE", "NanGuardMode")
_BOOLEANS = {"true": True, "1": True, "yes": True, "on": True}
_BOOLEANS |= {"false": False, "0": False, "no": False, "off": False}


class IgnoredFlagWarning(UserWarning):
    """Flags were set that have no meaning in labgraph."""


def one_of(*choices: str) -> Callable[[Any], str]:
    """What reads one of these words, in any case."""

    def parse(value: Any) -> str:
        for choice in choices:
            if str(value).lower() == choice.lower():
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return parse


def as_boolean(value: Any) -> bool:
    """A switch, however it was spelled."""
    if str(value).lower() not in _BOOLEANS:
        raise ValueError("True or False")
    return _BOOLEANS[str(value).lower()]


def _guard(value: Any) -> bool | str:
    if value != "skip" and str(value).lower() not in _BOOLEANS:
        raise ValueError("True, False or skip")
    return _BOOLEANS.get(str(value).lower(), "skip")


def _mode(value: Any) -> Any:
    return one_of(*MODE_NAMES)(value) if isinstance(value, str) else value


def _device(value: Any) -> str:
    if not re.fullmatch(r"cpu|auto|(gpu|cuda):?[0-9]*", str(value).lower()):
        raise ValueError("cpu, gpu, cuda, or a numbered card such as gpu0 or cuda1")
    return str(value).lower()


def _core_device(device: str) -> str:
    return re.sub(r"(?:gpu|cuda):?([0-9]*)", lambda card: f"cuda:{card[1]}".rstrip(":"), device)


class Setting(NamedTuple):
    """A flag that has a meaning. `parse` reads a value, or raises `ValueError` with what it expects."""

    parse: Callable[[Any], Any]
    default: Any = None


_SETTINGS = {
    "floatX": Setting(one_of("float32", "float64")),
    "device": Setting(_device),
    "force_device": Setting(as_boolean, True),
    "mode": Setting(_mode, "Mode"),
    "compute_test_value": Setting(one_of("off", "ignore", "warn", "raise", "pdb"), "off"),
    "on_unused_input": Setting(one_of("raise", "warn", "ignore"), "raise"),
    "profile": Setting(as_boolean, False),
    "guard": Setting(_guard, True),
    "NanGuardMode.nan_is_error": Setting(as_boolean, True),
    "NanGuardMode.inf_is_error": Setting(as_boolean, True),
    "NanGuardMode.big_is_error": Setting(as_boolean, True),
    "NanGuardMode.action": Setting(one_of("raise", "warn", "skip", "pdb"), "raise"),
}
_CORE = ("floatX", "device")

# Flags that change nothing here, but that programs read, with Theano's defaults.
_INERT: dict[str, Any] = {
    "allow_gc": True, "assert_no_cpu_op": "ignore", "cast_policy": "custom", "check_input": True,
    "compute_test_value_opt": "off", "contexts": "", "cxx": "llvm", "cycle_detection": "regular",
    "deterministic": "default", "exception_verbosity": "low", "init_gpu_device": "",
    "int_division": "int", "linker": "cvm", "on_opt_error": "warn", "on_shape_error": "warn", "openmp": False,
    "optimizer": "o4", "optimizer_excluding": "", "optimizer_including": "", "optimizer_verbose": False,
    "print_active_device": True, "print_test_value": False, "profile_memory": False, "warn_float64": "ignore",
    "reoptimize_unpickled_function": False, "blas.ldflags": "", "cuda.root": "", "dnn.enabled": "False",
    "dnn.conv.algo_fwd": "small", "dnn.conv.algo_bwd_data": "none", "dnn.conv.algo_bwd_filter": "none",
    "gcc.cxxflags": "", "gpuarray.preallocate": 0.0, "lib.amdlibm": False, "lib.cnmem": 0.0,
    "nvcc.fastmath": False, "nvcc.flags": "", "scan.allow_gc": False, "scan.allow_output_prealloc": True,
    "tensor.cmp_sloppy": 0, "traceback.limit": 8, "unittests.rseed": "666", "vm.lazy": None,
    "warn.round": False, "warn.ignore_bug_before": "0.9", "DebugMode.check_finite": True,
    "DebugMode.check_py": True, "DebugMode.check_c": True, "DebugMode.patience": 10,
    "experimental.unpickle_gpu_on_cpu": False, "pickle_test_value": True, "conv.assert_shape": False,
    "openmp_elemwise_minsize": 200000, "profile_optimizer": False,
    "profiling.min_peak_memory": False, "profiling.n_apply": 20, "profiling.n_ops": 20,
}  # fmt: skip
_SPELLINGS = {name.lower(): name for name in (*_SETTINGS, *_INERT)}


class Section:
    """The flags whose names share a prefix, as `config.NanGuardMode` has them."""

    def __init__(self, prefix: str) -> None:
        vars(self)["_prefix"] = prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return config.get(self._prefix + name)

    def __setattr__(self, name: str, value: Any) -> None:
        caller = sys._getframe(1)
        source = f"assigned at {os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
        config.update([(self._prefix + name, value, source)])


class Config(Section):
    """Theano's flags. Printing it shows the files that were read, and where each value came from."""

    _values: dict[str, tuple[Any, str]]
    _files: list[str]
    _reported: set[str]

    def __init__(self) -> None:
        vars(self).update(_prefix="", _values={}, _files=[], _reported=set())

    def load(self) -> None:
        """Read `.theanorc`, then `THEANO_FLAGS`. A file yields to what was set for labgraph itself."""
        paths = flags.configuration_files()
        self._files[:] = map(str, paths)
        chosen = {name.lower() for name in _CORE if core.source(name) != "default"}
        read = [
            flag for path in paths for flag in flags.flags_in_file(path) if flag.name.lower() not in chosen
        ]
        self.update([*read, *flags.flags_in_environment()], stacklevel=4)
        if not self.get("force_device") and core.device.startswith("cuda"):
            self._fall_back()

    def _fall_back(self) -> None:
        """`force_device = False` allows the CPU in place of a GPU that cannot be used."""
        from labgraph.runtime.device import choose_device

        try:
            choose_device(core.device)
        except RuntimeError as error:
            warnings.warn(f"running on the CPU, as force_device = False allows: {error}", stacklevel=4)
            self.update([("device", "cpu", "force_device = False")])

    def get(self, name: str) -> Any:
        """The value of a flag, by its dotted name, or the section of that name."""
        if name == "floatX":
            return core.floatX
        if name == "device":
            return self._device()
        if name in self._values:
            return self._values[name][0]
        if name in _SETTINGS:
            return _SETTINGS[name].default
        if name in ("compiledir", "base_compiledir"):
            return core.cache_dir
        if name in _INERT:
            return _INERT[name]
        if any(known.startswith(f"{name}.") for known in self.names()):
            return Section(f"{name}.")
        if name.startswith("warn."):
            return False
        raise AttributeError(f"labgraph does not provide theano.config.{name}")

    def _device(self) -> str:
        written = self._values.get("device", ("auto",))[0]
        if written != "auto" and _core_device(written) == core.device:
            return str(written)
        from labgraph.runtime.device import choose_device

        return (choose_device(None).name if core.device == "auto" else core.device).replace(":", "")

    def update(self, settings: list[Any], stacklevel: int = 3) -> None:
        """Set flags from triples of a name, a value and where that came from. A bad value sets none."""
        parsed = [_parsed(_spelled(name), value, source) for name, value, source in settings]
        ignored = {}
        for name, value, source in parsed:
            self._values[name] = value, source
            if name in _CORE:
                core.set(name, _core_device(value) if name == "device" else value, source)
            elif name not in _SETTINGS and name not in self._reported:
                ignored[name] = source
        eager.set_policy(self.get("compute_test_value"))
        if ignored:
            self._reported.update(ignored)
            listed = "; ".join(f"{name} ({source})" for name, source in ignored.items())
            message = f"these Theano flags have no meaning in labgraph, and are ignored: {listed}"
            warnings.warn(message, IgnoredFlagWarning, stacklevel=stacklevel)

    @contextmanager
    def change_flags(self, given: Mapping[str, Any] | Any = (), **more: Any) -> Iterator[None]:
        """Set flags for a `with` block, or for each call of a decorated function."""
        values: dict[str, Any] = {_spelled(name): value for name, value in dict(given, **more).items()}
        before = {name: self._values.pop(name) for name in values if name in self._values}
        try:
            with core.override(**{name: getattr(core, name) for name in _CORE if name in values}):
                self.update([(name, value, "change_flags") for name, value in values.items()])
                yield
        finally:
            for name in values:
                self._values.pop(name, None)
            self._values.update(before)
            eager.set_policy(self.get("compute_test_value"))

    def add(self, name: str, setting: Setting) -> None:
        """Give a library's flag a meaning."""
        value, source = self._values.get(name, (setting.default, "default"))
        setting.parse(value)
        _SETTINGS[name], _SPELLINGS[name.lower()] = setting, name
        self.update([(name, value, source)])

    def names(self) -> list[str]:
        """The dotted names of all the flags."""
        return list(dict.fromkeys([*_SETTINGS, *_INERT, *self._values]))

    def __dir__(self) -> list[str]:
        return sorted({name.partition(".")[0] for name in self.names()})

    def __repr__(self) -> str:
        lines = [f"Read {', '.join(self._files)}" if self._files else "No .theanorc was found"]
        for name in dict.fromkeys([*_SETTINGS, *self._values]):
            source = core.source(name) if name in _CORE else self._values.get(name, (None, "default"))[1]
            ignored = "" if name in _SETTINGS else "; ignored"
            lines.append(f"{f'{name} = {self.get(name)}':40} ({source}{ignored})")
        return "\n".join(lines)


def _spelled(name: str) -> str:
    """A known flag's own spelling, in whatever case it was written."""
    return _SPELLINGS.get(name.lower(), name)


def _parsed(name: str, value: Any, source: str) -> tuple[str, Any, str]:
    if name not in _SETTINGS:
        is_switch = isinstance(_INERT.get(name), bool) and isinstance(value, str)
        return name, _BOOLEANS.get(value.lower(), value) if is_switch else value, source
    try:
        return name, _SETTINGS[name].parse(getattr(value, "__name__", value)), source
    except ValueError as choices:
        raise ValueError(f"{source}: {name} must be {choices}, not {value!r}") from None


config = Config()
change_flags = config.change_flags
version = "1.0.5"
