"""The helpers for Python 2 that programs import from `theano.compat` and `theano.gof.utils`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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


def decode(text: bytes) -> str:
    """Bytes as text."""
    return text.decode()


def decode_iter(lines: Iterable[bytes]) -> Iterator[str]:
    """Each line as text."""
    return map(decode, lines)


def get_unbound_function(method: Any) -> Any:
    """A method, as it was read from its class."""
    return getattr(method, "__func__", method)


def flatten(nested: Any) -> list[Any]:
    """The items of lists, tuples and sets, to any depth."""
    is_nested = isinstance(nested, list | tuple | set)
    return [item for part in nested for item in flatten(part)] if is_nested else [nested]


def ignore(*arguments: Any, **keywords: Any) -> None:
    """Stands for the functions of Theano's lock on its cache. labgraph's cache needs none."""
