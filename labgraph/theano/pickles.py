"""`theano.misc.pkl_utils`: a pickle in a zip file, beside its arrays, which `np.load` can read by name."""

from __future__ import annotations

import io
import pickle
import zipfile
from collections.abc import Callable
from itertools import count
from typing import IO, Any

import numpy as np

from labgraph.graph.nodes import Tag
from labgraph.graph.types import Array
from labgraph.tensor.shared import Shared

_PICKLE = "pkl"


def zipadd(func: Callable[[IO[bytes]], Any], zip_file: zipfile.ZipFile, name: str) -> None:
    """Add what a function writes to a zip file. It may add other members meanwhile."""
    member = io.BytesIO()
    func(member)
    zip_file.writestr(name, member.getbuffer())


class StripPickler(pickle.Pickler):
    """A pickler that leaves out test values, and any other notes in tags that are named."""

    def __init__(self, file: Any, protocol: int = 0, extra_tag_to_remove: Any = None) -> None:
        super().__init__(file, protocol)
        self.removed = {"test_value", *(extra_tag_to_remove or ())}

    def reducer_override(self, obj: Any) -> Any:
        """A tag without those notes."""
        if not isinstance(obj, Tag):
            return NotImplemented
        return Tag, (), {name: note for name, note in vars(obj).items() if name not in self.removed}


class PersistentNdarrayID:
    """A pickler's `persistent_id`, which writes each array to the zip file as `array_0` and so on."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self.zip_file, self._numbers = zip_file, count()
        # The arrays are kept, so that no other takes an id.
        self._written: dict[int, tuple[Array, str]] = {}

    def _resolve_name(self, obj: Array) -> str:
        return f"array_{next(self._numbers)}"

    def __call__(self, obj: Any) -> str | None:
        if type(obj) is not np.ndarray or obj.dtype.hasobject:
            return None
        if id(obj) not in self._written:
            name = self._resolve_name(obj)
            zipadd(lambda member: np.lib.format.write_array(member, obj), self.zip_file, name)
            self._written[id(obj)] = obj, f"ndarray.{name}"
        return self._written[id(obj)][1]


class PersistentSharedVariableID(PersistentNdarrayID):
    """The same, with the value of each shared variable under its name, then `name_2` and so on."""

    def __init__(
        self, zip_file: zipfile.ZipFile, allow_unnamed: bool = True, allow_duplicates: bool = True
    ) -> None:
        super().__init__(zip_file)
        self.allow_unnamed, self.allow_duplicates = allow_unnamed, allow_duplicates
        self.ndarray_names: dict[int, str] = {}
        self._taken = {_PICKLE}

    def _resolve_name(self, obj: Array) -> str:
        wanted = name = self.ndarray_names.get(id(obj)) or super()._resolve_name(obj)
        if name in self._taken and not self.allow_duplicates:
            raise ValueError(f"several shared variables are named {name!r}")
        numbers = count(2)
        while name in self._taken:
            name = f"{wanted}_{next(numbers)}"
        self._taken.add(name)
        return name

    def __call__(self, obj: Any) -> str | None:
        if isinstance(obj, Shared) and obj.declared_name:
            self.ndarray_names[id(obj.container.storage[0])] = obj.declared_name
        elif isinstance(obj, Shared) and not self.allow_unnamed:
            raise ValueError(f"the shared variable {obj!r} has no name")
        return super().__call__(obj)


class PersistentNdarrayLoad:
    """An unpickler's `persistent_load`, which reads those arrays."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self.zip_file = zip_file
        self._read: dict[str, Array] = {}

    def __call__(self, persid: str) -> Array:
        kind, _, name = persid.partition(".")
        if name not in self._read:
            with self.zip_file.open(name) as member:
                if kind == "gpuarray":  # Theano wrote the name of the card first.
                    pickle.load(member)
                self._read[name] = np.lib.format.read_array(member)
        return self._read[name]


def dump(
    obj: Any,
    file_handler: Any,
    protocol: int = pickle.DEFAULT_PROTOCOL,
    persistent_id: Any = PersistentSharedVariableID,
) -> None:
    """Write an object to a zip file."""

    def write(member: IO[bytes]) -> None:
        pickler = pickle.Pickler(member, protocol)
        pickler.persistent_id = persistent_id(archive)  # type: ignore[method-assign]
        pickler.dump(obj)

    with zipfile.ZipFile(file_handler, "w", zipfile.ZIP_DEFLATED) as archive:
        zipadd(write, archive, _PICKLE)


def load(f: Any, persistent_load: Any = PersistentNdarrayLoad) -> Any:
    """The object in a file that `dump` wrote. As with any pickle, the file can run code."""
    with zipfile.ZipFile(f) as archive:
        unpickler = pickle.Unpickler(io.BytesIO(archive.read(_PICKLE)), encoding="latin1")
        unpickler.persistent_load = persistent_load(archive)  # type: ignore[method-assign]
        return unpickler.load()
