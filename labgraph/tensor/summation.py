"""`einsum`, taken apart into diagonals, sums and products of two operands."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.tensor.diagonals import diagonal
from labgraph.tensor.inputs import Value, describe
from labgraph.tensor.lengths import as_length, length_of
from labgraph.tensor.products import contract
from labgraph.tensor.promotion import promote
from labgraph.tensor.reductions import Reduce
from labgraph.tensor.shapes import DimShuffle, SpecifyShape

# The length that an unknown axis is taken to have, in choosing the order of the products.
GUESSED_LENGTH = 64


class _Term(NamedTuple):
    value: Variable
    labels: str


def einsum(subscripts: str, *operands: Value, optimize: Any = True) -> Variable:
    """NumPy's `einsum`. Operands are multiplied in pairs, in a cheap order, whatever `optimize` says."""
    if not isinstance(subscripts, str):
        raise TypeError("einsum takes its subscripts as text, as in T.einsum('ij,jk->ik', a, b)")
    terms, output = _parse(subscripts, promote(*operands))
    terms = [_without_repeats(term) for term in terms]
    for pair in _order(terms, output):
        chosen = [terms.pop(position) for position in sorted(pair, reverse=True)]
        result = chosen.pop()
        while chosen:
            other = chosen.pop()
            result = _multiplied(result, other, output + "".join(term.labels for term in terms + chosen))
        terms.append(result)
    value, labels = _summed(terms[0], output)
    return DimShuffle(tuple(map(labels.index, output)))(value)


def _parse(subscripts: str, operands: Sequence[Variable]) -> tuple[list[_Term], str]:
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    parts = left.split(",")
    if not all(re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", part) for part in (*parts, output)):
        raise ValueError(f"cannot read the subscripts {subscripts!r}: write them as in 'ij,...jk->...ik'")
    if len(parts) != len(operands):
        raise ValueError(f"{subscripts!r} is for {len(parts)} operands, not {len(operands)}")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    terms, widest = [], 0
    for part, x in zip(parts, operands, strict=True):
        extra = x.ndim - len(part.replace("...", ""))
        if extra < 0 or (extra and "..." not in part):
            raise ValueError(f"the subscripts {part!r} do not fit {describe(x)}")
        terms.append(_Term(x, part.replace("...", spare[:extra][::-1])))
        widest = max(widest, extra)
    counts = Counter(filter(str.isalpha, left))
    if not arrow:
        output = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    letters = output.replace("...", "")
    if len(set(letters)) != len(letters) or not set(letters) <= set(counts):
        raise ValueError(f"the output of {subscripts!r} must have distinct letters that the operands have")
    return terms, output.replace("...", spare[:widest][::-1])


def _without_repeats(term: _Term) -> _Term:
    x, labels = term
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            lengths = [length_of(x, first) if axis == last else as_length(-1) for axis in range(x.ndim)]
            x = diagonal(SpecifyShape()(x, *lengths), 0, first, last)
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return _Term(x, labels)


def _order(terms: Sequence[_Term], output: str) -> list[Sequence[int]]:
    if len(terms) <= 2:
        return [range(len(terms))]
    lengths = {
        label: length
        for x, labels in terms
        for label, length in zip(labels, x.type.shape, strict=True)
        if length
    }
    examples = [
        np.broadcast_to(0.0, [lengths.get(label, GUESSED_LENGTH) for label in t.labels]) for t in terms
    ]
    equation = f"{','.join(term.labels for term in terms)}->{output}"
    return np.einsum_path(equation, *examples, optimize=("greedy", 2**62))[0][1:]


def _summed(term: _Term, needed: Collection[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    if not axes:
        return term
    total = Reduce("max" if term.value.type.dtype == "bool" else "sum", axes)(term.value)
    return _Term(total, "".join(label for label in term.labels if label in needed))


def _multiplied(a: _Term, b: _Term, needed: str) -> _Term:
    # A summed axis of declared length 1 broadcasts, which is the same as summing each side alone.
    single = {label for x, labels in (a, b) for label, n in zip(labels, x.type.shape, strict=True) if n == 1}
    kept = set(needed) | (set(a.labels) & set(b.labels) - single)
    a, b = _summed(a, kept), _summed(b, kept)
    labels = "".join(label for label in dict.fromkeys(needed) if label in a.labels + b.labels)
    return _Term(contract(a.value, a.labels, b.value, b.labels, labels), labels)
