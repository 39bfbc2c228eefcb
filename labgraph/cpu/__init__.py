"""The CPU back end: the loop program as vectorised, threaded LLVM IR."""

from labgraph.cpu.backend import Backend

__all__ = ["Backend"]
