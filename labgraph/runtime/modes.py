"""The modes in which a function runs."""

from __future__ import annotations

import math
import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from labgraph.graph.rewriting import Rewrite

Action = Literal["raise", "warn", "skip"]
BIG = 1e10


@dataclass(frozen=True)
class NanGuardMode:
    """Checks the inputs and every operation for NaN, inf and magnitudes above `big`.

    `action` is "raise", "warn" (the call goes on) or "skip" (its updates are dropped).
    """

    nan_is_error: bool = True
    inf_is_error: bool = True
    big_is_error: bool = True
    big: float = BIG
    action: Action = "raise"

    def __post_init__(self) -> None:
        if self.action not in ("raise", "warn", "skip"):
            raise ValueError(f"action must be 'raise', 'warn' or 'skip', not {self.action!r}")
        if not self.big > 0:
            raise ValueError(f"big must be a positive number, not {self.big!r}")

    @property
    def limit(self) -> float:
        """The largest magnitude that the mode allows."""
        return min(self.big if self.big_is_error else math.inf, sys.float_info.max)


@dataclass(frozen=True, eq=False)
class DebugMode:
    """Checks each rewrite and the compiled kernels against NumPy, on the arguments of every call.

    `extra_rewrites`, made by `lg.rewrite`, are applied and checked before the built-in ones.
    """

    extra_rewrites: Sequence[Rewrite] = ()

    def __post_init__(self) -> None:
        rewrites = self.extra_rewrites
        if not isinstance(rewrites, Sequence) or not all(isinstance(each, Rewrite) for each in rewrites):
            raise TypeError(f"extra_rewrites must be a list of what lg.rewrite makes, not {rewrites!r:.60}")

    def __reduce__(self) -> tuple[Any, ...]:
        # A rewrite is usually made of lambdas, which plain pickle refuses.
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(tuple(self.extra_rewrites)),)


def _unpickled(rewrites: bytes) -> DebugMode:
    return DebugMode(pickle.loads(rewrites))


Mode: TypeAlias = Literal["fast", "reference"] | NanGuardMode | DebugMode
_NAMED: dict[str, Mode] = {
    "fast": "fast",
    "reference": "reference",
    "NanGuardMode": NanGuardMode(),
    "DebugMode": DebugMode(),
}


def resolve_mode(mode: object) -> Mode:
    """The mode that a name stands for, or the mode itself."""
    if isinstance(mode, NanGuardMode | DebugMode):
        return mode
    if isinstance(mode, str) and mode in _NAMED:
        return _NAMED[mode]
    names = ", ".join(map(repr, _NAMED))
    raise ValueError(f"mode must be one of {names}, lg.NanGuardMode(...) or lg.DebugMode(...), not {mode!r}")
