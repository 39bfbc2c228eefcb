"""Checkpoint files: safetensors, with a versioned description in the metadata, written atomically."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from labgraph.graph.tracebacks import UserError
from labgraph.graph.types import Array

FORMAT_VERSION = 1
FilePath = str | os.PathLike[str]


class CheckpointError(UserError, ValueError):
    """A file that is damaged, or that does not fit what it is to be loaded into. Nothing was changed."""

    __module__ = "labgraph.nn"


class Contents(NamedTuple):
    """A file's arrays by key, and its description."""

    path: str
    arrays: dict[str, Array]
    description: dict[str, Any]


def destination(path: FilePath) -> Path:
    """The file that a save would replace, once it is known that it may."""
    target, refusal = Path(path).resolve(), f"cannot save '{os.fspath(path)}'"
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{refusal}: its folder does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"{refusal}: it is a folder")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"{refusal}: its folder is read-only")
    # A rename would replace even a protected file, or a device.
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"{refusal}: it is read-only, or is no ordinary file")
    return target


def write(path: FilePath, arrays: Mapping[str, Array], description: Mapping[str, Any]) -> None:
    """Write a new file beside the old one, and put it in that one's place only when it is on the disk."""
    target, text = destination(path), json.dumps(description, separators=(",", ":"))
    metadata = {
        "labgraph_format": str(FORMAT_VERSION),
        "description": text,
        "checksum": _checksum(arrays, text),
    }
    # A folder, since safetensors has drafts of its own.
    with TemporaryDirectory(".partial", f".{target.name[:50]}.", target.parent) as folder:
        draft = Path(folder, "draft")
        # safetensors makes a private file, where the user expects the old file's mode or the usual one.
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        try:
            save_file(dict(arrays), draft, metadata)
        except SafetensorError as error:
            raise OSError(f"cannot save '{os.fspath(path)}': {error}") from None
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)


def read(path: FilePath) -> Contents:
    """The whole of a file, once it is known to be ours and undamaged."""
    name = os.fspath(path)
    open(name, "rb").close()  # for Python's errors, which name the file
    try:
        with safe_open(name, "np") as file:
            metadata = file.metadata() or {}
            _check_version(name, metadata.get("labgraph_format"))
            arrays = {key: file.get_tensor(key) for key in list(file.keys())}
    except (SafetensorError, TypeError) as error:  # NumPy lacks some of the format's dtypes.
        raise CheckpointError(f"'{name}' is truncated or is not a safetensors file ({error})") from None
    text = metadata.get("description", "")
    if metadata.get("checksum") != _checksum(arrays, text):
        raise CheckpointError(f"'{name}' is damaged: its contents do not match its checksum")
    return Contents(name, arrays, json.loads(text))


def _check_version(name: str, version: str | None) -> None:
    if version is None:
        raise CheckpointError(f"'{name}' was not written by lg.save or model.save")
    if version != str(FORMAT_VERSION):
        raise CheckpointError(
            f"'{name}' has format {version}, and this labgraph reads format {FORMAT_VERSION}"
        )


def _checksum(arrays: Mapping[str, Array], text: str) -> str:
    total = zlib.crc32(text.encode())
    for key, array in sorted(arrays.items()):
        total = zlib.crc32(f"{key} {array.dtype.name} {array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).data, total)
    return f"{total:08x}"
