"""Theano's module paths and spellings over labgraph. `install()` makes `import theano` give them."""

from __future__ import annotations

import sys

from labgraph.theano.callers import answer_theano_code
from labgraph.theano.importer import Finder, TheanoModule
from labgraph.theano.legacy import KerasWatcher, restore_removed_names
from labgraph.theano.truth import answer_as_theano


def install() -> None:
    """Make `import theano` give labgraph in this process, even where a real Theano is installed.

    `THEANO_FLAGS` and `.theanorc` are read by that import. Calling this again does nothing.
    """
    if any(isinstance(finder, Finder) for finder in sys.meta_path):
        return
    if (loaded := sys.modules.get("theano")) is not None and not isinstance(loaded, TheanoModule):
        raise RuntimeError(
            f"another Theano is already imported ({getattr(loaded, '__file__', loaded)}): "
            "call labgraph.theano.install() before anything imports theano"
        )
    restore_removed_names()
    answer_as_theano()
    answer_theano_code()
    sys.meta_path[:0] = [Finder(), KerasWatcher()]
