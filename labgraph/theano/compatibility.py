"""The helpers for Python 2 that programs import from `theano.compat`."""

from __future__ import annotations

from typing import Any

PY3 = True
# Programs ask this before they convolve.
imported_scipy_signal = True


def exc_message(error: BaseException) -> Any:
    """An exception's message."""
    return error.args[0]


def python_int_bitwidth() -> int:
    """The bits in the integer dtype that a Python integer becomes."""
    return 64


def cmp(first: Any, second: Any) -> int:
    """Python 2's three-way comparison."""
    return int(first > second) - int(first < second)
