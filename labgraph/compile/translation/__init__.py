"""From the user's graph to values: every operation becomes a few kinds, and every shape a polynomial."""

# Importing a family registers its rules.
from labgraph.compile.translation import arithmetic, control, indexing, library, shapes  # noqa: F401
from labgraph.compile.translation.translator import RULES, Translator

__all__ = ["RULES", "Translator"]
