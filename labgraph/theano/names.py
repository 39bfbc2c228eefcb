"""Hiding Python names from Theano's libraries, which take any variable with a name for one of the model's."""

from __future__ import annotations

import sys
from types import FrameType

from labgraph.graph.nodes import Variable
from labgraph.theano.importer import TheanoModule

_with_python_name = vars(Variable)["name"]


def hide_python_names() -> None:
    """Give a module that imports Theano only declared names. A script, a notebook and labgraph see all."""
    Variable.name = _with_python_name.getter(_name)  # type: ignore[method-assign]


def _name(variable: Variable) -> str | None:
    if variable.declared_name is not None or _is_theano_library(sys._getframe(1)):
        return variable.declared_name
    return _with_python_name.fget(variable)  # type: ignore[no-any-return]


def _is_theano_library(frame: FrameType) -> bool:
    module = frame.f_globals
    if module.get("__name__", "__main__").partition(".")[0] in ("__main__", "labgraph"):
        return False
    return any(type(member) is TheanoModule for member in list(module.values()))
