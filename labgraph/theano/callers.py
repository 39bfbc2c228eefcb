"""The answers that code written for Theano gets from a variable, where other code gets labgraph's."""

from __future__ import annotations

import sys
import traceback
from itertools import islice, takewhile
from types import FrameType
from typing import Any

from labgraph.graph.nodes import Variable
from labgraph.graph.operators import Operators
from labgraph.graph.types import Array, boxed
from labgraph.theano.importer import TheanoModule

# A library's helper need not import Theano itself, so a few of its callers count too.
_CALLERS = 4
_with_python_name = vars(Variable)["name"]


def answer_theano_code() -> None:
    """Hide Python names from libraries, let NumPy keep variables in arrays, and skip needless casts."""
    Variable.name = _with_python_name.getter(_name)  # type: ignore[method-assign]
    Variable.__array__ = _array  # type: ignore[method-assign, assignment]
    Variable.astype = _astype


def _astype(variable: Variable, *arguments: Any, **keywords: Any) -> Variable:
    """Programs update `shared(value).astype(floatX)`, which was the shared variable itself."""
    result = Operators.astype(variable, *arguments, **keywords)
    return variable if result.type == variable.type and _is_theano_code(sys._getframe(1)) else result


def _name(variable: Variable) -> str | None:
    """Libraries take any variable with a name for one of the model's. A script or a notebook sees all."""
    caller = sys._getframe(1)
    if variable.declared_name is not None or (_package(caller) != "__main__" and _is_theano_code(caller)):
        return variable.declared_name
    return _with_python_name.fget(variable)


def _array(variable: Variable, dtype: Any = None, copy: Any = None) -> Array:
    """Programs write `np.atleast_1d(variable)` and `np.sum(list_of_variables)`."""
    caller = sys._getframe(1)
    is_kept = dtype in (None, object) and _is_theano_code(caller)
    return boxed(variable) if is_kept else variable._as_array(dtype, caller)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "__main__")).partition(".")[0]


def _is_theano_code(frame: FrameType) -> bool:
    """Whether a frame is outside labgraph, and its module or that of a near caller has imported Theano."""
    stack = (caller for caller, _ in traceback.walk_stack(frame) if _package(caller) != "numpy")
    callers = takewhile(lambda caller: _package(caller) != "labgraph", islice(stack, _CALLERS))
    return any(type(member) is TheanoModule for caller in callers for member in [*caller.f_globals.values()])
