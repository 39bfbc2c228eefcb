"""What a build takes for granted about a call's lengths, so that it can serve other calls too."""

from __future__ import annotations

from labgraph.compile.lengths import Atom, Length, Polynomial, substitute, upper_bound

THREADS = Atom("length", "threads")

# Schedules are chosen for lengths of at least this, so that a small first call does not spoil them.
TYPICAL_LENGTH = 32
LARGE_CALL = 1 << 14
TINY_LENGTH = 4


class Unfit(Exception):  # noqa: N818
    """The call's shapes have no native program: the reference gives the error or the result."""


class Assumptions:
    """Answers questions about lengths from the call at hand, and records each answer as a condition.

    `ties` holds the symbols that an operation proved equal to a constant or to another symbol.
    """

    def __init__(self, threads: int, call_size: int) -> None:
        self.actual: dict[Atom, int] = {THREADS: threads}
        self.conditions: dict[str, None] = {}
        self.ties: dict[Atom, Length] = {}
        self._typical: dict[Atom, int] = {}
        self._estimates: dict[Length, int] = {}
        self._floor = 1 if call_size >= LARGE_CALL else TYPICAL_LENGTH

    def symbol(self, kind: str, text: str, value: int) -> Length:
        """The length that `text` reads from a call, and that is `value` in this one."""
        atom = Atom(kind, text)
        self.actual[atom] = value
        return self._resolved(atom.length)

    def value(self, length: Length) -> int:
        """The length in this call. Whatever is decided from it needs a condition."""
        value = substitute(length, self.actual.get)
        assert isinstance(value, int)
        return value

    def at_least(self, first: Length, second: Length) -> bool:
        difference = first - second
        answer = self.value(difference) >= 0
        if not isinstance(difference, int):
            self.conditions[f"{difference} {'>=' if answer else '<'} 0"] = None
        return answer

    def equal(self, first: Length, second: Length) -> bool:
        difference = self._resolved(first - second)
        answer = self.value(difference) == 0
        if not isinstance(difference, int):
            self.conditions[f"{difference} {'==' if answer else '!='} 0"] = None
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
        if length not in self._estimates:
            value = substitute(upper_bound(length), self._typical_value)
            assert isinstance(value, int)
            self._estimates[length] = value
        return self._estimates[length]

    def classify(self, length: Length) -> None:
        """Give tiny values of a state's length a build of their own, since they want another schedule."""
        if isinstance(length, Polynomial) and length.atom in self.actual and length.atom is not None:
            actual = self.actual[length.atom]
            tiny = not self.at_least(length, TINY_LENGTH)
            self._typical[length.atom] = max(actual, 1 if tiny else TYPICAL_LENGTH)

    def _typical_value(self, atom: Atom) -> int | None:
        if atom == THREADS:
            return self.actual[atom]
        if atom in self.actual:
            return self._typical.get(atom, max(self.actual[atom], self._floor))
        return 0 if atom.kind == "counter" else None

    def _resolved(self, length: Length) -> Length:
        def tied(atom: Atom) -> Length | None:
            return self._resolved(self.ties[atom]) if atom in self.ties else None

        return substitute(length, tied) if self.ties else length

    def _tie(self, zero: Polynomial) -> None:
        """Solve `zero == 0` for one symbol, if it stands alone in a term."""
        for monomial, factor in reversed(zero.terms.items()):
            if len(monomial) == 1 and abs(factor) == 1 and monomial[0] in self.actual:
                rest = monomial[0].length - zero * factor
                if monomial[0].text not in str(rest):
                    self.ties[monomial[0]] = rest
                    return
