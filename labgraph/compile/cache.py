"""The disk cache of builds. A missing, damaged or unwritable entry only costs a new build."""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from labgraph.compile.fingerprint import source_digest
from labgraph.graph.settings import config

LARGEST_CACHE_BYTES = 256 << 20
# The share of writes after which the cache is measured. A listing at each one would slow small builds.
TRIM_ONE_IN = 16
CHECKSUM_BYTES = hashlib.sha256().digest_size


def _path(key: object) -> Path | None:
    """An entry's file, or None if someone else could write to its folder: entries hold code."""
    folder = Path(config.cache_dir) / "builds"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return None
    return folder / hashlib.sha256(repr((source_digest(), sys.version, key)).encode()).hexdigest()


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def read(key: object) -> Any:
    """What was written under the key, or None."""
    with suppress(OSError):
        if (path := _path(key)) is not None:
            content = path.read_bytes()
            payload = content[CHECKSUM_BYTES:]
            if content[:CHECKSUM_BYTES] == _checksum(path, payload):
                with suppress(OSError):
                    path.touch()
                return marshal.loads(payload)
    return None


def write(key: object, entry: Any) -> None:
    """Store plain data: numbers, text, bytes, and lists, tuples and dicts of them."""
    with suppress(OSError):
        if (path := _path(key)) is None:
            return
        payload = marshal.dumps(entry)
        partial = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        try:
            partial.write_bytes(_checksum(path, payload) + payload)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
        if int(path.name, 16) % TRIM_ONE_IN == 0 or len(payload) > LARGEST_CACHE_BYTES // 256:
            trim(path.parent)


def trim(folder: Path) -> None:
    """Delete the entries used longest ago, until the rest fit the limit."""
    entries = []
    for entry in os.scandir(folder):
        with suppress(OSError):
            entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > LARGEST_CACHE_BYTES:
            Path(path).unlink(missing_ok=True)
