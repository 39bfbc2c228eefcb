"""Refusing work that cannot fit in memory, before the system has to."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

# Less than this is not worth asking the system about.
ALWAYS_FITS = 1 << 28
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_unchecked = 0


def available_memory() -> int:
    """The bytes that this process may still take."""
    import psutil

    available: int = psutil.virtual_memory().available
    # A container's limit may be far below the machine's memory. With no limit, the file says "max".
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            available = min(available, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return available


def check_memory(needed: int) -> None:
    """Raise `MemoryError` unless this many bytes are available."""
    if needed > ALWAYS_FITS and needed > (available := available_memory()):
        raise MemoryError(
            f"this call needs {needed / 2**30:,.1f} GiB, and {available / 2**30:,.1f} GiB are available: "
            "use a smaller batch, keep only the last state of a scan, or give the scan checkpoint_every"
        )


def reserve(needed: int) -> None:
    """`check_memory` for one of many allocations, which may each be small and yet add up."""
    global _unchecked
    _unchecked += needed
    if _unchecked > ALWAYS_FITS:
        _unchecked = 0
        check_memory(needed + ALWAYS_FITS)
