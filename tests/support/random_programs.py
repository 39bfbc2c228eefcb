"""Seeded random programs over arrays of any rank, in which constants and ranges stand anywhere."""

import numpy as np

import labgraph as lg
import labgraph.tensor as T
from labgraph.graph.evaluate import evaluate

LENGTHS = (0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 9, 9, 17, 35)
LARGEST = 6000


class RandomProgram:
    """Variables with example values, from which the reference tells the shape of each new one."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.values, self.inputs, self.pool, self.depth = {}, [], [], 0
        self.pool += [self.fresh(self.some_shape(), kinds=1) for _ in range(2)]
        self.grow(self.rng.integers(3, 12))
        self.outputs = [*self.pool[-2:], self.pick(self.pool)]
        if self.rng.random() < 0.6:
            wrt = [v for v in self.inputs if v.dtype == "float64"]
            cost = sum(T.sin(output).sum() for output in self.outputs)
            self.outputs += lg.grad(cost, wrt, disconnected_inputs="ignore")

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def some_shape(self):
        return tuple(self.pick(LENGTHS) for _ in range(self.pick([0, 1, 2, 2, 3, 3, 4])))

    def shape(self, variable):
        (self.values[variable],) = evaluate([variable], self.values)
        return self.values[variable].shape

    def input(self, value):
        variable = T.tensor(dtype=value.dtype.name, shape=[self.pick([None, None, n]) for n in value.shape])
        self.values[variable] = value
        self.inputs.append(variable)
        return variable

    def fresh(self, shape, kinds=6):
        size = int(np.prod(shape))
        return self.pick(
            [
                lambda: self.input(np.asarray(self.rng.normal(size=shape))),
                lambda: T.constant(np.asarray(self.rng.normal(size=shape))),
                lambda: T.zeros(shape),
                lambda: T.full(shape, 0.75),
                lambda: T.arange(size).reshape(shape).astype("float64") / max(size, 1),
                lambda: T.broadcast_to(self.fresh(tuple(self.pick([n, 1]) for n in shape), 1), shape),
            ][:kinds]
        )()

    def like(self, shape):
        """Something that broadcasts to the shape."""
        same = [variable for variable in self.pool if self.shape(variable) == shape]
        if same and self.rng.random() < 0.6:
            return self.pick(same)
        return self.fresh(tuple(self.pick([n, n, 1]) for n in shape[self.rng.integers(len(shape) + 1) :]))

    def indices(self, length, shape):
        data = np.asarray(self.rng.integers(-length, length, size=shape))
        ranged = T.arange(int(np.prod(shape))).reshape(shape)
        options = [lambda: self.input(data), lambda: T.constant(data), lambda: ranged % length]
        return self.pick(options + [lambda: ranged] * (data.size <= length))()

    def key(self, shape):
        parts, index_shape = [], self.pick([(), (3,), (2, 2)])
        for length in shape:
            bounds = [self.pick([None, None, int(self.rng.integers(-length - 1, length + 2))]) for _ in "ab"]
            options = [slice(None), slice(*bounds), slice(*bounds, self.pick([-1, 2, -2, 3]))]
            if length and self.rng.random() < 0.35:
                options = [int(self.rng.integers(-length, length)), self.indices(length, index_shape)]
            parts.append(self.pick(options))
        return tuple(parts)

    def grow(self, count):
        for _ in range(count):
            x = self.pick(self.pool[-3:]) if self.rng.random() < 0.85 else self.fresh(self.some_shape())
            result = self.operation(x, self.shape(x))
            if np.prod(self.shape(result)) <= LARGEST:
                self.pool.append(result)

    def operation(self, x, shape):
        rank, rng = len(shape), self.rng
        axis = int(rng.integers(rank)) if rank else None
        axes = tuple(int(a) for a in rng.permutation(rank)[: rng.integers(rank + 1)])

        def written(write):
            part = x[self.key(shape)]
            return write(part, self.like(self.shape(part)))

        def contracted():
            other = [*rng.permutation(rank)[: rng.integers(rank + 1)], rank]
            lengths = (*shape, self.pick(LENGTHS))
            kept = [label for label in rng.permutation(rank + 1) if rng.random() < 0.6]
            left, right, out = (
                "".join("abcdefghijklmnop"[n] for n in own) for own in (range(rank), other, kept)
            )
            return T.einsum(f"{left},{right}->{out}", x, self.fresh(tuple(lengths[n] for n in other))) / 4

        options = [
            lambda: T.tanh(x) + self.like(shape),
            lambda: T.sin(x * self.like(shape)) - x,
            lambda: T.where(self.like(shape) > 0.1234, x, self.like(shape)),
            lambda: x.sum(axis=axes, keepdims=bool(rng.integers(2))) / 3,
            lambda: x.transpose(*map(int, rng.permutation(rank))),
            lambda: x.reshape(tuple(map(int, rng.permutation([*shape, 1])))),
            lambda: x.flatten(),
            lambda: x[self.key(shape)],
            lambda: x[self.key(shape)],
            lambda: written(T.set_subtensor),
            lambda: written(T.inc_subtensor),
            lambda: T.stack([x, x + self.like(shape), self.fresh(shape)], axis=int(rng.integers(rank + 1))),
            contracted,
            lambda: x * (self.indices(3, shape) // 2 + (x > 0.321).sum()).astype("float64") / (x.size + 1),
            lambda: lg.ifelse(self.fresh(()) > 0.1, T.cos(x), x + self.like(shape)),
        ]
        if rank:
            longer = (*shape[:axis], self.pick(LENGTHS), *shape[axis + 1 :])
            options += [
                lambda: T.concatenate([self.fresh(longer), x, T.sin(x)][:: self.pick([1, -1])], axis=axis),
                lambda: T.cumsum(x, axis=axis) / 3,
                lambda: T.roll(x, int(rng.integers(-3, 4)), axis=axis),
                lambda: T.repeat(x, 2, axis=axis),
                lambda: T.pad(x, 1),
                lambda: x.max(axis=axis) if shape[axis] else -x,
            ]
        return self.pick(options + [lambda: self.loop(x, shape)] * (6 if self.depth < 2 else 0))()

    def loop(self, start, shape):
        steps, seed, outer = self.pick([0, 1, 3, 9, 12]), self.rng.integers(1 << 30), self.pool
        sequence = self.fresh((steps, *self.pick([shape, self.some_shape()[:2]])))
        row = np.zeros(self.shape(sequence)[1:])

        def step(x_t, t, h):
            self.rng, self.pool = np.random.default_rng(seed), [*outer[-2:], x_t, h]
            self.values |= {x_t: row, t: np.asarray(0), h: self.values[start]}
            if shape and shape[0]:
                self.pool.append(T.inc_subtensor(h[t % shape[0]], 0.5) + h[t % shape[0]])
            self.grow(self.rng.integers(1, 5))
            # The state contracts, so that rounding does not grow.
            return T.sin((self.like(shape) + self.like(shape) + h) / 8), self.pool[-1]

        self.depth += 1
        results, _ = lg.scan(step, [sequence, T.arange(steps)], [start, None], reverse=bool(seed % 2))
        self.depth, self.pool = self.depth - 1, outer
        self.pool.append(results[0][-1] if steps else results[0])
        return self.pick([results[0], results[1], results[1].sum(axis=0) / 9])


def check_random_program(seed, backend):
    """The back end must agree with the reference."""
    program = RandomProgram(seed)
    arguments = [program.values[variable] for variable in program.inputs]
    compiled, reference = (
        lg.function(program.inputs, program.outputs, **options)(*arguments)
        for options in (backend, {"mode": "reference"})
    )
    for position, (got, want) in enumerate(zip(compiled, reference, strict=True)):
        where = f"program {seed}, output {position}"
        assert (got.shape, got.dtype) == (want.shape, want.dtype), where
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-7, err_msg=where)
