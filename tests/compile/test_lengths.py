"""Symbolic lengths evaluate as the integers do."""

import operator

import numpy as np

from labgraph.compile import lengths
from labgraph.compile.lengths import Atom

FUNCTIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (lengths.minimum, min),
    (lengths.maximum, max),
    (lambda a, b: lengths.quotient(a, lengths.maximum(b, 1)), lambda a, b: a // max(b, 1)),
    (lambda a, b: lengths.remainder(a, 8), lambda a, b: a % 8),
]


def test_random_expressions():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = {Atom("length", name): int(rng.integers(30)) for name in "abc"}
        pool = [*((atom.length, value) for atom, value in values.items()), (8, 8), (-2, -2), (1, 1)]
        for _ in range(6):
            symbolic, plain = FUNCTIONS[rng.integers(len(FUNCTIONS))]
            first, second = (pool[position] for position in rng.integers(len(pool), size=2))
            pool.append((symbolic(first[0], second[0]), plain(first[1], second[1])))
        for length, value in pool:
            assert lengths.evaluate(length, dict(values)) == lengths.substitute(length, values) == value
            assert value % (lengths.known_divisor(length) or 1) == 0
            assert value >= 0 or not lengths.never_negative(length)


def test_equal_polynomials_are_one_object():
    a, b = (Atom("length", name).length for name in "ab")
    assert (a + b) * (a - b) is a * a - b * b
    assert lengths.quotient(6 * a * b, 2 * b) is 3 * a
