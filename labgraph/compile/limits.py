"""Refusing a call that cannot fit in memory, before the system has to."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

# Smaller plans are not worth asking the system about.
ALWAYS_FITS = 1 << 28


def check_memory(needed: int) -> None:
    """Raise `MemoryError` unless this many bytes are available."""
    if needed <= ALWAYS_FITS:
        return
    import psutil

    available = psutil.virtual_memory().available
    # A container's limit may be far below the machine's memory. With no limit, the file says "max".
    with suppress(OSError, ValueError):
        available = min(
            available, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss
        )
    if needed > available:
        raise MemoryError(
            f"this call needs {needed / 2**30:,.1f} GiB, and {available / 2**30:,.1f} GiB are available: "
            "use a smaller batch, keep only the last state of a scan, or give the scan checkpoint_every"
        )
