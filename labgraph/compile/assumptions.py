"""What a build takes for granted about a call's lengths, so that it can serve other calls too."""

from __future__ import annotations

from labgraph.compile.lengths import Atom, Length, Polynomial, atoms_of, evaluate, substitute

THREADS = Atom("length", "threads")

# Schedules are chosen for lengths of at least this, so that a small first call does not spoil them.
TYPICAL_LENGTH = 32
LARGE_CALL = 1 << 14
TINY_LENGTH = 4


class Unfit(Exception):
    """The call's shapes have no native program: the reference gives the error or the result."""


class Assumptions:
    """Answers questions about lengths from the call at hand, and records each answer as a condition.

    `ties` holds the symbols that an operation proved equal to a constant or to another symbol.
    """

    def __init__(self, threads: int, call_size: int) -> None:
        self.conditions: dict[tuple[Length, str], None] = {}
        self.ties: dict[Atom, Length] = {}
        self._actual: dict[Atom, int] = {THREADS: threads}
        self._typical: dict[Atom, int] = {THREADS: threads}
        self._floor = 1 if call_size >= LARGE_CALL else TYPICAL_LENGTH

    def symbol(self, kind: str, text: str, value: int) -> Length:
        """The length that `text` reads from a call, and that is `value` in this one."""
        atom = Atom(kind, text)
        self._actual[atom] = value
        self._typical.setdefault(atom, max(value, self._floor) if kind == "length" else value)
        return self._resolved(atom.length)

    def value(self, length: Length) -> int:
        """The length in this call. Whatever is decided from it needs a condition."""
        return length if isinstance(length, int) else evaluate(length, self._actual)

    def at_least(self, first: Length, second: Length) -> bool:
        difference = first - second
        answer = self.value(difference) >= 0
        if not isinstance(difference, int):
            self.conditions[difference, ">=" if answer else "<"] = None
        return answer

    def equal(self, first: Length, second: Length) -> bool:
        if first == second:
            return True
        difference = self._resolved(first - second)
        answer = self.value(difference) == 0
        if not isinstance(difference, int):
            self.conditions[difference, "==" if answer else "!="] = None
            if answer:
                self._tie(difference)
        return answer

    def require(self, holds: bool) -> None:
        if not holds:
            raise Unfit

    def estimate(self, length: Length) -> int:
        """A typical value, for choices that affect speed alone."""
        if isinstance(length, int):
            return length
        try:
            return evaluate(length, self._typical)
        except ZeroDivisionError:
            # The conditions keep a divisor positive in real calls, but not at typical lengths.
            return self.value(length)

    def classify(self, length: Length) -> None:
        """Give tiny values of a state's length a build of their own, since they want another schedule."""
        if isinstance(length, Polynomial) and (atom := length.atom) is not None and atom.kind == "length":
            tiny = not self.at_least(length, TINY_LENGTH)
            self._typical[atom] = max(self._actual[atom], 1 if tiny else TYPICAL_LENGTH)

    def expect_many(self, steps: Length) -> None:
        """Plan for a loop of some length, however short this call's is."""
        for atom in atoms_of(steps):
            if not atom.arguments:
                self._typical[atom] = max(self._typical[atom], TYPICAL_LENGTH)

    def confine_tiny_lengths(self) -> None:
        """A schedule made for a tiny length, as of a list of pairs, must not serve a large one."""
        for atom, typical in self._typical.items():
            if (
                atom.kind == "length"
                and atom is not THREADS
                and atom not in self.ties
                and typical < TINY_LENGTH
            ):
                self.at_least(atom.length, TINY_LENGTH)

    def _resolved(self, length: Length) -> Length:
        if isinstance(length, int) or not any(a.arguments or a in self.ties for a in atoms_of(length)):
            return length
        return substitute(length, self.ties)

    def _tie(self, zero: Polynomial) -> None:
        """Solve `zero == 0` for one symbol, if it stands alone in a term."""
        for monomial, factor in reversed(zero.terms.items()):
            if len(monomial) == 1 and abs(factor) == 1 and not monomial[0].arguments:
                (symbol,) = monomial
                rest = symbol.length - zero * factor
                if substitute(rest, {symbol: self._actual[symbol]}) == rest:
                    self.ties = {tied: substitute(own, {symbol: rest}) for tied, own in self.ties.items()}
                    self.ties[symbol] = rest
                    return
