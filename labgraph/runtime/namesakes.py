"""Telling apart the values that share a name."""

from __future__ import annotations

from collections import Counter


class Namesakes:
    """Gives each name as it is the first time, and then in a `pattern`, with the numbers from 2."""

    def __init__(self, pattern: str = "{} ({})") -> None:
        self._pattern = pattern
        self._counts: Counter[str] = Counter()

    def label(self, name: str) -> str:
        """A label that has not been given before."""
        label = name
        while label in self._counts:
            self._counts[name] += 1
            label = self._pattern.format(name, self._counts[name])
        self._counts[label] = 1
        return label
