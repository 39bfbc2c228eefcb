"""Theano's built-in operations as classes, which programs call as `Softmax()(x)` or test a node against."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

from labgraph.theano.bases import StandIn

_PROTOCOL = ("perform", "grad", "L_op", "R_op", "make_node", "make_thunk")


class Operation(metaclass=StandIn):
    """Holds settings, and applies `function` to the operands and to those settings that it has a name for."""

    function: ClassVar[Callable[..., Any]]
    defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, *settings: Any, **named: Any) -> None:
        cls = type(self)
        if strangers := [*settings[len(cls.defaults) :], *(named.keys() - cls.defaults.keys())]:
            raise TypeError(f"{cls.__name__} takes ({', '.join(cls.defaults)}), not {strangers[0]!r}")
        for name in _PROTOCOL:
            if getattr(cls, name, None) is not getattr(Operation, name, None):
                raise NotImplementedError(
                    f"labgraph would not call {cls.__name__}.{name}: subclass theano.Op"
                )
        vars(self).update(cls.defaults | dict(zip(cls.defaults, settings, strict=False)) | named)

    def __call__(self, *operands: Any, return_list: bool = False, **keywords: Any) -> Any:
        function = type(self).function
        names = inspect.signature(function).parameters if self.defaults else ()
        result = function(
            *operands, **keywords, **{k: v for k, v in self._props_dict().items() if k in names}
        )
        if isinstance(result, list | tuple):
            return list(result) if return_list or len(result) != 1 else result[0]
        return [result] if return_list else result

    def make_node(self, *operands: Any) -> SimpleNamespace:
        """The operands and the results, as on a node. labgraph may use several nodes to compute them."""
        outputs = self(*operands, return_list=True)
        return SimpleNamespace(op=self, inputs=list(operands), outputs=outputs, out=outputs[0])

    def _props_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name, default) for name, default in self.defaults.items()}

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Operation):
            return type(other) is type(self) and self._props_dict() == other._props_dict()
        return not self.defaults and isinstance(other, type(self))

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return type(self).__name__


def operation_class(function: Callable[..., Any], *counterparts: type, **defaults: Any) -> Any:
    """The class for a function, with these settings. labgraph's counterparts count as its instances."""
    members = {
        "function": function,
        "defaults": defaults,
        "includes": lambda op: isinstance(op, counterparts),
    }
    return StandIn("", (Operation,), {**members, "__doc__": function.__doc__})


def name_classes(module: dict[str, Any]) -> None:
    """Give each class in a module's namespace the first name that it has there, by which it pickles."""
    for name, cls in module.items():
        if isinstance(cls, StandIn) and not cls.__name__:
            cls.__name__, cls.__qualname__, cls.__module__ = name, name, module["__name__"]
