"""Lengths, offsets and strides that are only known when a call is planned, as integer polynomials."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

Length: TypeAlias = "int | Polynomial"
Shape: TypeAlias = "tuple[Length, ...]"
Monomial: TypeAlias = "tuple[Atom, ...]"

NO_COUNTERS: frozenset[Atom] = frozenset()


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

    `text` is Python source for its value, and is also its identity.
    """

    __slots__ = ("arguments", "counters", "kind", "text")

    def __init__(self, kind: str, text: str, arguments: Shape = ()) -> None:
        self.kind = kind
        self.text = text
        self.arguments = arguments
        self.counters: frozenset[Atom] = frozenset([self]) if kind == "counter" else counters_in(arguments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __lt__(self, other: Atom) -> bool:
        return self.text < other.text

    def __repr__(self) -> str:
        return self.text

    @property
    def length(self) -> Polynomial:
        return Polynomial({(self,): 1})


class Polynomial:
    """A sum of products of atoms. One that is constant is always a plain `int` instead."""

    __slots__ = ("counters", "terms", "text")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items()))
        self.counters = NO_COUNTERS.union(*[atom.counters for monomial in terms for atom in monomial])
        self.text = " + ".join(
            "*".join([str(factor)] * (factor != 1 or not monomial) + [atom.text for atom in monomial])
            for monomial, factor in self.terms.items()
        )

    @property
    def atom(self) -> Atom | None:
        """The atom that this polynomial is, if it is nothing more."""
        ((monomial, factor), *others) = self.terms.items()
        return monomial[0] if len(monomial) == 1 and factor == 1 and not others else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: Length) -> Length:
        if isinstance(other, int) and not other:
            return self
        terms = dict(self.terms)
        for monomial, factor in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return _normalized(terms)

    def __mul__(self, other: Length) -> Length:
        if isinstance(other, int) and other in (0, 1):
            return self if other else 0
        terms: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in terms_of(other).items():
                monomial = tuple(sorted(left + right))
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return _normalized(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Length:
        return self * -1

    def __sub__(self, other: Length) -> Length:
        return self + -other

    def __rsub__(self, other: Length) -> Length:
        return -self + other


def terms_of(length: Length) -> Mapping[Monomial, int]:
    return {(): length} if isinstance(length, int) else length.terms


def _normalized(terms: dict[Monomial, int]) -> Length:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Polynomial(terms) if any(terms) else terms.get((), 0)


def counters_in(lengths: Iterable[Length]) -> frozenset[Atom]:
    """The loop counters that the lengths depend on."""
    return NO_COUNTERS.union(*[length.counters for length in lengths if not isinstance(length, int)])


def call(function: str, *arguments: Length) -> Length:
    """One of FUNCTIONS, folded where its arguments are constant."""
    if all(isinstance(argument, int) for argument in arguments):
        return FUNCTIONS[function](*arguments)
    return Atom(function, f"{function}({', '.join(map(str, arguments))})", arguments).length


def minimum(first: Length, second: Length) -> Length:
    return first if first == second else call("min", first, second)


def maximum(first: Length, second: Length) -> Length:
    return first if first == second else call("max", first, second)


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


def ceiling(dividend: Length, divisor: Length) -> Length:
    """Division by a positive length, rounded up."""
    return quotient(dividend + divisor - 1, divisor)


def product(lengths: Iterable[Length]) -> Length:
    result: Length = 1
    for length in lengths:
        result = result * length
    return result


def substitute(length: Length, replace: Callable[[Atom], Length | None]) -> Length:
    """The length with each atom that `replace` answers for replaced, inside functions too."""
    if isinstance(length, int):
        return length
    total: Length = 0
    for monomial, factor in length.terms.items():
        term: Length = factor
        for atom in monomial:
            value = replace(atom)
            if value is None and atom.arguments:
                value = call(atom.kind, *(substitute(argument, replace) for argument in atom.arguments))
            term = term * (atom.length if value is None else value)
        total = total + term
    return total


def upper_bound(length: Length) -> Length:
    """The largest that a size gets in any block of the loops around it."""

    def bound(atom: Atom) -> Length | None:
        if atom.kind != "extent":
            return None
        _, block, total = atom.arguments
        return minimum(upper_bound(block), upper_bound(total))

    return length if isinstance(length, int) or not length.counters else substitute(length, bound)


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
