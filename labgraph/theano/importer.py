"""Theano's modules, made from the table in `layout.py`. Each name loads when it is first used."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from labgraph.theano import layout

_ADVICE = "docs/theano.md lists what labgraph's Theano has"


@cache
def names_of(path: str) -> dict[str, tuple[str, str]]:
    """For each name of a Theano module, the module of labgraph that defines it, and its name there."""
    names: dict[str, tuple[str, str]] = {}
    for source, listed in layout.MODULES[path].items():
        if source == layout.ALSO:
            for other in listed.split():
                names |= names_of(other)
            continue
        module = f"labgraph.theano{source}" if source.startswith(".") else source
        for entry in _public_names(module) if listed == "*" else listed.split():
            spelling, _, name = entry.partition("=")
            names[spelling] = module, name or spelling
    return names


def _public_names(module: str) -> list[str]:
    members = vars(import_module(module)).items()
    return [
        name
        for name, value in members
        if name[0] != "_" and not isinstance(value, ModuleType) and name not in layout.NOT_EXPORTED
    ]


class TheanoModule(ModuleType):
    """A module whose names and submodules resolve as attributes."""

    def __getattr__(self, name: str) -> Any:
        names, path = names_of(self.__name__), f"{self.__name__}.{name}"
        if name == "__all__":
            # `from theano import *` gave `tensor` too. Deeper submodules would hide names such as `type`.
            listed = dir(self) if self.__name__ == "theano" else names
            return [public for public in listed if not public.startswith("_")]
        if name in names:
            module, attribute = names[name]
            value = vars(self)[name] = getattr(import_module(module), attribute)
            return value
        if path in layout.MODULES or path == "theano.theano":
            return import_module(path.replace("theano.theano", "theano"))
        raise AttributeError(_lack(path))

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing `theano.tensor.sort` must not replace the function of that name.
        if not (isinstance(value, TheanoModule) and name in names_of(self.__name__)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        children = [path.rpartition(".") for path in layout.MODULES]
        submodules = [child for parent, _, child in children if parent == self.__name__]
        return sorted({*vars(self), *names_of(self.__name__), *submodules})


class Finder:
    """Finds and loads `theano` and all that is under it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """The specification of a module in the table. Any other under `theano` is an error."""
        if name in layout.MODULES:
            return ModuleSpec(name, self, origin="labgraph", is_package=True)  # type: ignore[arg-type]
        if name.startswith("theano."):
            # Without `name=`, Python keeps this message for `from theano import x` too.
            raise ModuleNotFoundError(_lack(name))
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """An empty module."""
        return TheanoModule(spec.name, f"{spec.name}, provided by labgraph.")

    def exec_module(self, module: ModuleType) -> None:
        """Importing `theano` itself reads the flags."""
        module.__file__ = layout.__file__
        if module.__name__ == "theano":
            import_module("labgraph.theano.settings").config.load()


def _lack(path: str) -> str:
    reasons = (reason for prefix, reason in layout.ABSENT.items() if f"{path}.".startswith(f"{prefix}."))
    return f"labgraph does not provide {path}: {next(reasons, _ADVICE)}"
