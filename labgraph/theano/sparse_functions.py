"""`theano.function` for graphs with sparse inputs, outputs, updates or givens."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from labgraph.theano.inputs import listed_outputs
from labgraph.theano.sparse import SparseVariable, as_sparse_variable, parts_of


class SparseFunction:
    """Takes and gives matrices of SciPy, through a function of their parts, whose attributes it has."""

    def __init__(self, dense: Any, inputs: Sequence[Any], outputs: Any) -> None:
        self._dense, self._inputs, self._outputs = dense, list(inputs), outputs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dense, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > len(self._inputs):
            raise TypeError(f"the function takes {len(self._inputs)} argument(s), but got {len(arguments)}")
        given = zip(self._inputs, arguments, strict=False)
        values = [part for x, value in given for part in SparseVariable.arguments_for(x, value)]
        for x in self._inputs:
            if isinstance(x, SparseVariable) and x.name in keywords:
                arrays = SparseVariable.arguments_for(x, keywords.pop(x.name))
                keywords |= {part.name: array for part, array in zip(parts_of(x), arrays, strict=True)}
        arrays_left = iter(self._dense(*values, **keywords))
        results = [
            y.assembled([next(arrays_left) for _ in parts_of(y)])
            if isinstance(y, SparseVariable)
            else next(arrays_left)
            for y in listed_outputs(self._outputs)
        ]
        if isinstance(self._outputs, Mapping):
            return dict(zip(self._outputs, results, strict=True))
        return results if isinstance(self._outputs, list | tuple | None) else results[0]


def _in_parts(pairs: Sequence[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return [
        pair
        for x, value in pairs
        for pair in zip(
            parts_of(x),
            parts_of(as_sparse_variable(value) if isinstance(x, SparseVariable) else value),
            strict=True,
        )
    ]


def has_sparse(inputs: Sequence[Any], outputs: Any, *pairs: tuple[Any, Any]) -> bool:
    """Whether any input, output, or target of an update or a given is sparse."""
    return any(
        isinstance(x, SparseVariable) for x in (*inputs, *listed_outputs(outputs), *(x for x, _ in pairs))
    )


def sparse_function(
    build: Callable[..., Any],
    inputs: Sequence[Any],
    outputs: Any,
    updates: Sequence[tuple[Any, Any]],
    givens: Sequence[tuple[Any, Any]],
) -> SparseFunction:
    """The function, from `build`, which makes one of dense variables."""
    dense = build(
        [part for x in inputs for part in parts_of(x)],
        [part for y in listed_outputs(outputs) for part in parts_of(y)],
        updates=_in_parts(updates),
        givens=_in_parts(givens),
        on_unused_input="ignore",
    )
    return SparseFunction(dense, inputs, outputs)
