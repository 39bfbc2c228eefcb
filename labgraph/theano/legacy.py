"""Names that Python, NumPy and h5py have dropped since the programs for Theano were written."""

from __future__ import annotations

import collections
import collections.abc
import fractions
import inspect
import math
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

# The attributes of a file that Keras decodes, which its later versions wrote as text.
_DECODED = ("model_config", "training_config", "keras_version", "backend", "layer_names", "weight_names")


class ArgSpec(NamedTuple):
    """What `inspect.getargspec` returned."""

    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


class _Casts:
    """`np.cast[dtype](value)`."""

    def __getitem__(self, dtype: Any) -> Callable[[Any], Any]:
        return lambda value: np.asarray(value).astype(dtype)


def _common_type(array_types: Any, scalar_types: Any) -> np.dtype[Any]:
    """`np.find_common_type`, in which only the kind of a scalar counts, as that of a Python number does."""
    return np.result_type(*array_types, *(np.dtype(dtype).type(0).item() for dtype in scalar_types))


def restore_removed_names() -> None:
    """Put back each removed name. None that a module still has is touched."""
    _restore(collections, {name: getattr(collections.abc, name) for name in collections.abc.__all__
                           if name != "ByteString"})  # fmt: skip
    _restore(inspect, {"ArgSpec": ArgSpec, "getargspec": lambda f: ArgSpec(*inspect.getfullargspec(f)[:4])})
    _restore(fractions, {"gcd": math.gcd})
    _restore(time, {"clock": time.perf_counter})
    types = {
        "int": int, "float": float, "complex": complex, "object": object, "str": str, "unicode": str,
        "float_": np.float64, "complex_": np.complex128, "string_": np.bytes_, "unicode_": np.str_,
        "bool8": np.bool_, "VisibleDeprecationWarning": np.exceptions.VisibleDeprecationWarning,
        "ComplexWarning": np.exceptions.ComplexWarning, "AxisError": np.exceptions.AxisError,
    }  # fmt: skip
    numbers = {**dict.fromkeys(["Inf", "Infinity", "infty", "PINF"], np.inf), "NINF": -np.inf}
    numbers |= {"NaN": np.nan, "NAN": np.nan, "MAXDIMS": 32}
    functions = {
        "product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any,
        "round_": np.round, "row_stack": np.vstack, "trapz": np.trapezoid, "mat": np.asmatrix,
        "in1d": lambda a, b, **options: np.isin(a, b, **options).ravel(), "asscalar": lambda a: a.item(),
        "asfarray": partial(np.asarray, dtype=float), "cast": _Casts(), "math": math,
        "find_common_type": _common_type, "MachAr": partial(np.finfo, float), "warnings": warnings,
    }  # fmt: skip
    _restore(np.linalg, {"linalg": np.linalg})
    _restore(np, {**types, **numbers, **functions})


def _restore(module: ModuleType, names: dict[str, Any]) -> None:
    for name, value in names.items():
        vars(module).setdefault(name, value)


class KerasWatcher:
    """An import hook that finds nothing, but prepares for Keras 2 as it is about to choose its back end."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """Theano becomes the default back end, and h5py, which Keras has imported by then, gives it bytes."""
        if name == "keras.backend.load_backend":
            os.environ.setdefault("KERAS_BACKEND", "theano")
        elif name == "keras.backend.theano_backend" and "h5py" in sys.modules:
            h5py = sys.modules["h5py"]
            h5py.AttributeManager.__getitem__ = _bytes_for_keras(h5py.AttributeManager.__getitem__)
            h5py.File.fid = h5py.File.id
            h5py.File.__init__ = _writable_for_keras(h5py.File.__init__)


def _keras_is_calling() -> bool:
    return bool(sys._getframe(2).f_globals.get("__name__", "").startswith("keras."))


def _writable_for_keras(open_file: Callable[..., None]) -> Callable[..., None]:
    """Keras saves to a stream through a file in memory, for which it counts on h5py 2's default mode."""

    @wraps(open_file)
    def initialise(file: Any, name: Any, *arguments: Any, **keywords: Any) -> None:
        if not arguments and keywords.get("driver") == "core" and _keras_is_calling():
            keywords.setdefault("mode", "w")
        open_file(file, name, *arguments, **keywords)

    return initialise


def _bytes_for_keras(read: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    """h5py 3 decodes text attributes, which Keras then decodes again. Other callers see no change."""

    @wraps(read)
    def read_attribute(attributes: Any, name: str) -> Any:
        value = read(attributes, name)
        if not _keras_is_calling() or not (name.startswith(_DECODED) or _was_bytes(attributes, name)):
            return value
        if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
            return np.array(list(map(_encoded, value)))
        return _encoded(value)

    return read_attribute


def _was_bytes(attributes: Any, name: str) -> bool:
    text = sys.modules["h5py"].check_string_dtype(attributes.get_id(name).dtype)
    return text is not None and bool(text.encoding == "ascii")


def _encoded(value: Any) -> Any:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value
