"""`lg.objective`: a cost as the flat function that `scipy.optimize.minimize` wants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from labgraph.autodiff import grad
from labgraph.graph.nodes import Variable
from labgraph.graph.traversal import leaves, placeholder
from labgraph.graph.types import Array, format_shape
from labgraph.runtime.arrays import to_host
from labgraph.runtime.functions import function
from labgraph.tensor.commit import assign
from labgraph.tensor.shared import Shared, parameters


class Objective:
    """`objective(flat, *data)` gives the cost and its flat gradient, in float64. It changes no variable."""

    def __init__(
        self, cost: Variable, wrt: Sequence[Variable], inputs: Sequence[Variable], **options: Any
    ) -> None:
        self.wrt = list(wrt)
        stand_ins: dict[Variable, Variable] = {v: placeholder(v) for v in self.wrt if isinstance(v, Shared)}
        givens = {**dict(options.pop("givens", None) or {}), **stand_ins}
        arguments = [*(stand_ins.get(v, v) for v in self.wrt), *inputs]
        self.function = function(arguments, [cost, *grad(cost, self.wrt)], givens=givens, **options)
        self._shapes = [v.value.shape if isinstance(v, Shared) else v.type.shape for v in self.wrt]
        self._open = [position for position, shape in enumerate(self._shapes) if None in shape]
        if sum(self._shapes[position].count(None) for position in self._open) > 1:
            names = ", ".join(str(self.wrt[position].name) for position in self._open)
            raise ValueError(
                f"a flat vector cannot be split without the shapes of {names}: "
                "make them shared variables, or declare them with T.tensor(shape=...)"
            )

    def __call__(self, flat: Any, *data: Any) -> tuple[float, Array]:
        cost, *gradients = self.function(*self.unflatten(flat), *data)
        return float(cost), _flattened(gradients)

    @property
    def x0(self) -> Array:
        """The present values of the shared variables, flat: the point to start from."""
        return _flattened([to_host(variable.value) for variable in self._shared()])

    def unflatten(self, flat: Any) -> list[Array]:
        """A flat vector's part for each variable, in its shape."""
        flat = np.ravel(flat)
        sizes = [math.prod(length for length in shape if length is not None) for shape in self._shapes]
        for position in self._open:
            rest = len(flat) - sum(sizes) + sizes[position]
            sizes[position] = max(rest - rest % max(sizes[position], 1), 0)
        if sum(sizes) != len(flat):
            shapes = ", ".join(map(format_shape, self._shapes))
            raise ValueError(f"a vector of {len(flat)} numbers does not fill the shapes {shapes}")
        parts = np.split(flat, np.cumsum(sizes)[:-1])
        return [
            part.reshape([-1 if length is None else length for length in shape])
            for part, shape in zip(parts, self._shapes, strict=True)
        ]

    def set(self, flat: Any) -> None:
        """Put a flat vector, such as the optimiser's `result.x`, into the shared variables."""
        variables = self._shared()
        parts = zip(variables, self.unflatten(flat), strict=True)
        assign(variables, [np.array(part, variable.type.dtype) for variable, part in parts])

    def _shared(self) -> list[Shared]:
        shared = [variable for variable in self.wrt if isinstance(variable, Shared)]
        if len(shared) < len(self.wrt):
            raise AttributeError("only an objective of shared variables has values to read or to set")
        return shared


def objective(
    cost: Variable,
    wrt: Variable | Sequence[Variable] | None = None,
    inputs: Sequence[Variable] | None = None,
    **options: Any,
) -> Objective:
    """A value-and-gradient function of one flat vector, for `scipy.optimize.minimize(..., jac=True)`.

    `wrt` defaults to the cost's parameters. The cost's other `inputs`, by default in the order in which they
    were made, take SciPy's `args=`. Other options go to `lg.function`.
    """
    wrt = parameters(cost) if wrt is None else [wrt] if isinstance(wrt, Variable) else list(wrt)
    if inputs is None:
        taken = {*wrt, *dict(options.get("givens") or {})}
        free = [leaf for leaf in leaves([cost], taken) if type(leaf) is Variable and leaf not in taken]
        inputs = sorted(free, key=lambda leaf: leaf.serial)
    return Objective(cost, wrt, inputs, **options)


def _flattened(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float64)
