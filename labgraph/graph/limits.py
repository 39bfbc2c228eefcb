"""Refusing work that cannot fit in memory, before the system has to."""

from __future__ import annotations

import gc
from contextlib import suppress
from pathlib import Path

# Less than this is not worth asking the system about.
ALWAYS_FITS = 1 << 28
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ADVICE = "use a smaller batch, keep only the last state of a scan, or give the scan checkpoint_every"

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


def _shortage(needed: int) -> int | None:
    """The bytes that are available, if those are too few even once the garbage is collected."""
    if needed <= ALWAYS_FITS or needed <= available_memory():
        return None
    # A model that was built again is in cycles, and may hold the very memory that is needed.
    gc.collect()
    available = available_memory()
    return available if needed > available else None


def check_memory(needed: int) -> None:
    """Raise `MemoryError` unless this many bytes are available."""
    if (available := _shortage(needed)) is not None:
        amounts = f"{needed / 2**30:,.1f} GiB, and {available / 2**30:,.1f} GiB are available"
        raise MemoryError(f"this call needs {amounts}: {_ADVICE}")


def reserve(needed: int) -> None:
    """`check_memory` for one of many allocations, which may each be small and yet add up."""
    global _unchecked
    _unchecked += needed
    if _unchecked > ALWAYS_FITS:
        _unchecked = 0
        if needed > ALWAYS_FITS:
            check_memory(needed + ALWAYS_FITS)
        elif _shortage(needed + ALWAYS_FITS) is not None:
            raise MemoryError(f"this call needs more memory than is available: {_ADVICE}")
