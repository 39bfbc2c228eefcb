"""`theano.configparser`: the flags that a library adds to the configuration."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from labgraph.theano.settings import Setting, as_boolean, config, one_of


def ConfigParam(
    default: Any, filter: Callable[[Any], Any] | None = None, allow_override: bool = True
) -> Setting:
    """A flag whose values pass through `filter`. A default that is a function is called."""
    return Setting(filter or (lambda value: value), default() if callable(default) else default)


def EnumStr(default: str, *options: str, **keywords: Any) -> Setting:
    """A flag with one of some words."""
    return ConfigParam(default, one_of(default, *options))


def _typed(convert: Callable[[Any], Any]) -> Callable[..., Setting]:
    def parameter(
        default: Any, is_valid: Callable[[Any], bool] | None = None, allow_override: bool = True
    ) -> Setting:
        def parse(value: Any) -> Any:
            if is_valid and not is_valid(convert(value)):
                raise ValueError("a value that its check accepts")
            return convert(value)

        return ConfigParam(default, parse)

    return parameter


BoolParam, FloatParam, IntParam, StrParam = _typed(as_boolean), _typed(float), _typed(int), _typed(str)


def AddConfigVar(name: str, doc: str, configparam: Setting, root: Any = None, in_c_key: bool = True) -> None:
    """Add a flag. `THEANO_FLAGS` or `.theanorc` may have given it a value already."""
    config.add(name, configparam)


def TheanoConfigParser() -> Any:
    """The one configuration."""
    return config


class _Flag:
    """A flag as PyMC3 reads and sets it, which is through the methods of a descriptor."""

    def __init__(self, fullname: str) -> None:
        self.fullname = fullname

    def __get__(self, instance: Any, owner: Any) -> Any:
        return config.get(self.fullname)

    def __set__(self, instance: Any, value: Any) -> None:
        config.update([(self.fullname, value, "a library")])


settings = [_Flag(name) for name in config.names()]
