"""Lengths, offsets and strides that are only known when a call is planned, as integer polynomials.

Equal atoms and equal polynomials are one object, so comparing and hashing them costs nothing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import lru_cache
from math import gcd, prod
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from labgraph.tensor.commit import Writers

Length: TypeAlias = "int | Polynomial"
Shape: TypeAlias = "tuple[Length, ...]"
Monomial: TypeAlias = "tuple[Atom, ...]"

NO_COUNTERS: frozenset[Atom] = frozenset()
remembered = lru_cache(maxsize=4096)

_interned: WeakValueDictionary[tuple[type, str], Any] = WeakValueDictionary()
_interning = Writers()  # Unlike a plain lock, it is free again after a fork.


def _intern(candidate: Atom | Polynomial) -> Any:
    with _interning.lock:
        return _interned.setdefault((type(candidate), candidate.text), candidate)


def _extent(start: int, block: int, total: int) -> int:
    return min(block, total - start)


# Divisors are positive, and a dividend that depends on a counter is never negative.
FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "quotient": int.__floordiv__,
    "extent": _extent,
}


class Atom:
    """A factor of a polynomial: a `length`, a signed `integer`, a loop `counter`, or one of FUNCTIONS.

    `text` is its identity, and Python source for its value. A function's is a short name for its
    `definition`, so that nested lengths do not spell each other out.
    """

    __slots__ = ("__weakref__", "arguments", "counters", "definition", "kind", "text")
    kind: str
    text: str
    definition: str
    arguments: Shape
    counters: frozenset[Atom]

    def __new__(cls, kind: str, definition: str, arguments: Shape = ()) -> Atom:
        self = super().__new__(cls)
        self.kind, self.definition, self.arguments = kind, definition, arguments
        self.text = definition
        if arguments:
            self.text = f"{kind}_{hashlib.blake2b(definition.encode(), digest_size=8).hexdigest()}"
        self.counters = frozenset([self]) if kind == "counter" else counters_in(arguments)
        atom: Atom = _intern(self)
        return atom

    def __lt__(self, other: Atom) -> bool:
        return self.text < other.text

    def __repr__(self) -> str:
        return self.text

    @property
    def length(self) -> Polynomial:
        return _alone(self)


class Polynomial:
    """A sum of products of atoms. One that is constant is always a plain `int` instead."""

    __slots__ = ("__weakref__", "counters", "terms", "text")
    terms: dict[Monomial, int]
    text: str
    counters: frozenset[Atom]

    def __new__(cls, terms: Mapping[Monomial, int]) -> Polynomial:
        self = super().__new__(cls)
        self.terms = dict(sorted(terms.items()))
        self.counters = NO_COUNTERS.union(*[atom.counters for monomial in terms for atom in monomial])
        self.text = " + ".join(
            "*".join([str(factor)] * (factor != 1 or not monomial) + [atom.text for atom in monomial])
            for monomial, factor in self.terms.items()
        )
        polynomial: Polynomial = _intern(self)
        return polynomial

    @property
    def atom(self) -> Atom | None:
        """The atom that this polynomial is, if it is nothing more."""
        ((monomial, factor), *others) = self.terms.items()
        return monomial[0] if len(monomial) == 1 and factor == 1 and not others else None

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: Length) -> Length:
        return self if other == 0 else _add(self, other)

    def __mul__(self, other: Length) -> Length:
        return self if other == 1 else _multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Length:
        return self * -1

    def __sub__(self, other: Length) -> Length:
        return self + -other

    def __rsub__(self, other: Length) -> Length:
        return -self + other


@remembered
def _alone(atom: Atom) -> Polynomial:
    return Polynomial({(atom,): 1})


@remembered
def _add(first: Polynomial, second: Length) -> Length:
    terms = dict(first.terms)
    for monomial, factor in terms_of(second).items():
        terms[monomial] = terms.get(monomial, 0) + factor
    return _normalized(terms)


@remembered
def _multiply(first: Polynomial, second: Length) -> Length:
    terms: dict[Monomial, int] = {}
    for left, left_factor in first.terms.items():
        for right, right_factor in terms_of(second).items():
            monomial = tuple(sorted(left + right))
            terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
    return _normalized(terms)


def terms_of(length: Length) -> Mapping[Monomial, int]:
    return {(): length} if isinstance(length, int) else length.terms


def atoms_of(length: Length) -> list[Atom]:
    return [atom for monomial in terms_of(length) for atom in monomial]


def _normalized(terms: dict[Monomial, int]) -> Length:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Polynomial(terms) if any(terms) else terms.get((), 0)


def counters_in(lengths: Iterable[Length]) -> frozenset[Atom]:
    """The loop counters that the lengths depend on."""
    return NO_COUNTERS.union(*[length.counters for length in lengths if not isinstance(length, int)])


@remembered
def call(function: str, *arguments: Length) -> Length:
    """One of FUNCTIONS, folded where its arguments are constant."""
    if all(isinstance(argument, int) for argument in arguments):
        return FUNCTIONS[function](*arguments)
    return Atom(function, f"{function}({', '.join(map(str, arguments))})", arguments).length


def minimum(first: Length, second: Length) -> Length:
    return first if first == second else call("min", first, second)


def maximum(first: Length, second: Length) -> Length:
    return first if first == second else call("max", first, second)


@remembered
def quotient(dividend: Length, divisor: Length) -> Length:
    """Floor division by a positive length, exact where every term holds the divisor."""
    ((atoms, scale), *others) = terms_of(divisor).items()
    exact: dict[Monomial, int] = {}
    for monomial, factor in terms_of(dividend).items():
        if others or factor % scale or any(monomial.count(atom) < atoms.count(atom) for atom in atoms):
            return call("quotient", dividend, divisor)
        rest = list(monomial)
        for atom in atoms:
            rest.remove(atom)
        exact[tuple(rest)] = factor // scale
    return _normalized(exact)


def remainder(dividend: Length, divisor: int) -> Length:
    return 0 if known_divisor(dividend) % divisor == 0 else dividend - quotient(dividend, divisor) * divisor


def ceiling(dividend: Length, divisor: Length) -> Length:
    """Division by a positive length, rounded up."""
    return quotient(dividend + divisor - 1, divisor)


def product(lengths: Iterable[Length]) -> Length:
    result: Length = 1
    for length in lengths:
        result = result * length
    return result


def _with_atoms(length: Length, value_of: Callable[[Atom], Length]) -> Length:
    total: Length = 0
    for monomial, factor in terms_of(length).items():
        total = total + product(map(value_of, monomial)) * factor
    return total


def substitute(length: Length, replacements: Mapping[Atom, Length]) -> Length:
    """The length with atoms replaced, inside functions too."""
    if isinstance(length, int):
        return length
    known = dict(replacements)

    def value_of(atom: Atom) -> Length:
        if atom.arguments and atom not in known:
            known[atom] = call(atom.kind, *(_with_atoms(argument, value_of) for argument in atom.arguments))
        return known.get(atom, atom.length)

    return _with_atoms(length, value_of)


def evaluate(length: Length, values: MutableMapping[Atom, int]) -> int:
    """The length's value, with each counter at 0. The values of functions are added to the mapping."""
    total = 0
    for monomial, term in terms_of(length).items():
        for atom in monomial:
            if atom.arguments and atom not in values:
                values[atom] = FUNCTIONS[atom.kind](*(evaluate(own, values) for own in atom.arguments))
            term *= 0 if atom.kind == "counter" else values[atom]
        total += term
    return total


def upper_bound(length: Length) -> Length:
    """The largest that a size gets in any block of the loops around it."""
    return length if isinstance(length, int) or not length.counters else _upper_bound(length)


@remembered
def _upper_bound(length: Polynomial) -> Length:
    def bound(atom: Atom) -> Length:
        if atom.kind == "extent":
            return minimum(*map(upper_bound, atom.arguments[1:]))
        return call(atom.kind, *map(upper_bound, atom.arguments)) if atom.arguments else atom.length

    return _with_atoms(length, bound)


@remembered
def known_divisor(length: Length) -> int:
    """A number that the length is always a multiple of."""

    def of_atom(atom: Atom) -> int:
        return gcd(*map(known_divisor, atom.arguments)) if atom.kind in ("min", "max", "extent") else 1

    return gcd(*(factor * prod(map(of_atom, monomial)) for monomial, factor in terms_of(length).items()))


def never_negative(length: Length) -> bool:
    """Whether the form of the length proves that it is at least zero."""
    return all(
        factor >= 0 and all(atom.kind in ("length", "counter", "extent") for atom in monomial)
        for monomial, factor in terms_of(length).items()
    )


def blocks_of(total: Length, block: Length, counter: Atom) -> tuple[Length, Length, Length]:
    """Cutting `total` into blocks: their number, and the start and extent of block `counter`."""
    start = counter.length * block
    return ceiling(total, block), start, call("extent", start, block, total)
