"""Where each of Theano's names comes from.

A module maps each source to the names that it takes from there: `name`, `spelling=name`, or `*` for all.
A source with a leading dot is in `labgraph.theano`. `"also"` lists other modules whose names it has too.
Later sources win.
"""

from __future__ import annotations

from labgraph.theano.layout import graphs, tensors

ALSO = "also"
NOT_EXPORTED = ("Any", "INPUT_MAKERS", "import_module")

MODULES = {
    f"theano.{path}".rstrip("."): sources for path, sources in (graphs.MODULES | tensors.MODULES).items()
}
# Why some names are missing, and what to use.
ABSENT = graphs.ABSENT | tensors.ABSENT
