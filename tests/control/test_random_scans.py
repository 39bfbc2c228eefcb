"""Seeded random scans, with every option, against the same steps run as a Python loop and unrolled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import labgraph as lg
import labgraph.tensor as T

# Each takes two (batch, width) values, a square matrix and a row.
MOVES = [
    lambda a, b, W, row: T.tanh(a @ W + b),
    lambda a, b, W, row: T.sigmoid(a) * b + row,
    lambda a, b, W, row: a - b.sum(axis=1, keepdims=True) * 0.2,
    lambda a, b, W, row: a + T.sin(b).sum(axis=0) * 0.2,
    lambda a, b, W, row: T.softmax(a + row) - 0.3 * b,
    lambda a, b, W, row: T.switch(a > 0.05, T.log(a), b),
    lambda a, b, W, row: T.concatenate([a[:, 1:], b[:, :1]], axis=1),
    lambda a, b, W, row: T.tanh(a @ b.T) @ a * 0.2,
    lambda a, b, W, row: T.inc_subtensor(a[:, ::2], T.cos(b[:, ::2])),
    lambda a, b, W, row: lg.ifelse(a.sum() > 0.01, T.sin(a * b), b @ W.T),
    lambda a, b, W, row: lg.foldl(lambda column, c: T.tanh(c + column[:, None] * row), a.T, b)[0],
    lambda a, b, W, row: lg.map(lambda r: T.cumsum(r) @ W, a)[0] * 0.2 + b[::-1],
]


class RandomLoop:
    """A step with one plain output and two states, one of them with taps, and options for `scan`."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.moves = [
            (rng.integers(len(MOVES)), *rng.integers(100, size=2)) for _ in range(rng.integers(2, 6))
        ]
        self.direction = [None, "go_backwards", "reverse"][rng.integers(3)]
        self.checkpoint_every = [None, None, 2][rng.integers(3)]
        self.stops = rng.random() < 0.25
        self.last_only = rng.random() < 0.4
        self.steps, batch, width = rng.choice([1, 2, 5]), rng.choice([1, 2, 9]), rng.choice([1, 3, 11])
        shapes = [
            (self.steps + 1, batch, width),
            (batch, width),
            (2, batch, width),
            (width, width),
            (1, width),
        ]
        self.values = [rng.normal(size=shape) * 0.5 for shape in shapes]
        self.inputs = [T.tensor(dtype="float64", shape=[None] * len(shape)) for shape in shapes]

    def step(self, *values):
        values = list(values)
        for move, first, second in self.moves:
            values.append(MOVES[move](values[first % len(values)], values[-1 - second % 3], *self.inputs[3:]))
        return [values[-2].sum(axis=1), values[-1] + 0.1 * values[2], T.tanh(values[-2] + values[3])]

    def scanned(self):
        x, h0, c0 = self.inputs[:3]

        def step(before, now, h, older, newer, count):
            results = [*self.step(before, now, h, older, newer), count + 1]
            return (results, lg.until(count >= 2)) if self.stops else results

        options = {self.direction: True} if self.direction else {}
        states = [None, h0, {"initial": c0, "taps": [-2, -1]}, 0]
        sequence = {"input": x, "taps": [-1, 0]}
        return lg.scan(step, sequence, states, checkpoint_every=self.checkpoint_every, **options)[0][:3]

    def unrolled(self):
        x, h, c0 = self.inputs[:3]
        older, newer, rows = c0[0], c0[1], []
        for t in range(self.steps)[:: -1 if self.direction else 1][: 3 if self.stops else None]:
            rows.append(self.step(x[t], x[t + 1], h, older, newer))
            h, older, newer = rows[-1][1], newer, rows[-1][2]
        return [
            T.stack(column)
            for column in zip(*(rows[::-1] if self.direction == "reverse" else rows), strict=True)
        ]

    def results(self, stacks, **options):
        outputs = [stack[-1] for stack in stacks] if self.last_only else stacks
        cost = sum(T.sin(output).sum() for output in outputs)
        gradients = lg.grad(cost, self.inputs, disconnected_inputs="ignore")
        return lg.function(self.inputs, [*outputs, *gradients], **options)(*self.values)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(s, marks=pytest.mark.full) for s in range(4, 80))]
)
def test_a_scan_equals_its_unrolled_steps(seed, backend):
    loop = RandomLoop(seed)
    expected = loop.results(loop.unrolled(), mode="reference")
    for result, wanted in zip(loop.results(loop.scanned(), **backend), expected, strict=True):
        assert result.shape == wanted.shape
        assert_allclose(result, wanted, rtol=1e-8, atol=1e-10)
