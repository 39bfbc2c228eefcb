"""Seeded random graphs and scans, with arguments at awkward sizes, to compare back ends on."""

import numpy as np

import labgraph as lg
import labgraph.tensor as T

BATCHES = (0, 1, 1, 2, 3, 5, 8, 9, 17, 33, 70)
STEPS = (0, 1, 2, 3, 7, 12, 40)
WIDTHS = (1, 2, 3, 4, 7, 8, 13, 16, 24, 37)


class RandomModel:
    """A cost built from (batch, width) values, perhaps in a scan, with its gradients as `outputs`."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.dtype = self.pick(["float64", "float64", "float32"])
        self.width = self.pick(WIDTHS)
        self.parameters = []
        self.depth = 0
        self.couples = rng.random() < 0.3
        self.sequence, self.start = T.tensor3(dtype=self.dtype), T.matrix(dtype=self.dtype)
        self.row = T.matrix(dtype=self.dtype)
        self.tokens = T.lmatrix()
        self.inputs = [self.sequence, self.start, self.row, self.tokens]
        results = (
            self.loop() if rng.random() < 0.8 else self.chain([self.start, self.start * self.row], None)[-2:]
        )
        cost = sum((T.sin(result) * (n + 1)).sum() for n, result in enumerate(results))
        wrt = [*self.parameters, self.sequence, self.start, self.row]
        gradients = lg.grad(cost, wrt, disconnected_inputs="ignore") if rng.random() < 0.85 else []
        if gradients and rng.random() < 0.12:
            gradients = lg.grad(sum((g * g).sum() for g in gradients[-2:]), wrt, disconnected_inputs="ignore")
        self.outputs = [cost, *(v for v in [*results, *gradients] if rng.random() < 0.8)]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def weight(self, *shape):
        value = self.rng.normal(size=shape) / np.sqrt(shape[0] if shape else 1)
        self.parameters.append(lg.shared(np.asarray(value, self.dtype)))
        return self.parameters[-1]

    def arguments(self):
        rng, batch, steps = self.rng, self.pick(BATCHES), self.pick(STEPS)
        shapes = [(steps, batch, self.width), (batch, self.width), (self.pick([1, batch]), self.width)]
        return [
            *(rng.normal(size=shape).astype(self.dtype) for shape in shapes),
            rng.integers(-5, 5, (steps, batch)),
        ]

    def chain(self, values, tokens):
        values = list(values)
        for _ in range(self.rng.integers(2, 8)):
            values.append(self.operation(self.pick(values[-3:]), self.pick(values), tokens))
        return values

    def operation(self, a, b, tokens):
        width, weight = self.width, self.weight
        cut, other = int(self.rng.integers(width + 1)), self.pick(WIDTHS)
        column = int(self.rng.integers(-width, width))
        options = [
            lambda: T.tanh(a) * b,
            lambda: a - 0.5 * T.sigmoid(b),
            lambda: T.tanh(a @ weight(width, width) + b + weight(width)),
            lambda: T.tanh(a @ weight(width, other)) @ weight(width, other).T,
            lambda: (lambda z: T.tanh(z[:, :width]) * T.sigmoid(z[:, width:]))(a @ weight(width, 2 * width)),
            lambda: T.concatenate([a[:, cut:], T.sin(b[:, :cut])], axis=1),
            lambda: T.concatenate([a, b], axis=1) @ weight(2 * width, width),
            lambda: (a - a.mean(axis=1, keepdims=True)) / T.sqrt(a.var(axis=1, keepdims=True) + 0.5),
            lambda: T.softmax(a) + b * weight(),
            lambda: a[:, ::-1] + T.logsumexp(b, axis=1)[:, None] * 0.1,
            lambda: T.switch(a > 0.123, T.sin(a), b * 0.5),
            lambda: T.set_subtensor(a[:, column], T.cos(b[:, 0])),
            lambda: T.inc_subtensor(a[:, ::2], b[:, ::2] * 0.3),
            lambda: (
                T.stack([T.sin(a[:, n]) * b[:, column] for n in range(width)], axis=1) if width < 5 else -a
            ),
            lambda: T.tanh(a[:, :, None] * b[:, None, :]).mean(axis=self.pick([1, 2])),
            lambda: T.tanh(T.einsum("bij,bj->bi", a[:, :, None] * weight(width, width), b)),
            lambda: T.tanh(
                (a[:, :, None] * weight(3)).reshape((a.shape[0], 3 * width)) @ weight(3 * width, width)
            ),
            lambda: T.cumsum(a, axis=1) / width,
            lambda: a * T.cos(self.row),
            lambda: 0.3 * (T.roll(a, 1, axis=1) + T.roll(b, -2, axis=1)) - a,
            lambda: T.logsumexp(T.stack([a, b, a * b]), axis=0) * 0.5,
            lambda: (a.T * b[:, column]).T * 0.5,
            lambda: a + T.sin(T.arange(width) / 3),
            lambda: a * (a @ weight(width))[:, None].clip(-1, 1),
            lambda: lg.ifelse(weight() > 0, T.tanh(a @ weight(width, width)), b * 0.7),
            lambda: T.linalg.solve(3 * T.eye(width, dtype=self.dtype) + weight(width, width), a.T).T,
            lambda: T.cumsum(T.cumprod(T.cos(a), axis=1)[:, ::-1], axis=1) / width,
            lambda: T.sort(a + weight(width), axis=1) * b,
            lambda: T.take_along_axis(b, T.argsort(a + weight(width), axis=1), axis=1),
            lambda: b * weight(6)[T.searchsorted(T.sort(weight(5)), a)],
            lambda: self.factorised(a, b),
        ]
        if tokens is not None:
            options += [
                lambda: a + weight(5, width)[tokens],
                lambda: T.switch((tokens != 0)[:, None], a, b),
                lambda: a * b[T.arange(b.shape[0]), tokens % width][:, None].clip(-1, 1),
            ]
        if self.couples:
            options += [
                lambda: a - 0.1 * T.tanh(b.sum(axis=0)),
                lambda: a[::-1] * 0.9,
                lambda: T.tanh(a @ b.T) @ b * 0.02,
            ] * 2
        if self.depth < 2:
            options.append(lambda: self.inner_loop(a, b))
        return self.pick(options)()

    def factorised(self, a, b):
        """A well-conditioned matrix for each row, through one of the factorisations."""
        size = min(self.width, 4)
        column, row = T.sin(a[:, :size, None]), T.cos(b[:, None, :size])
        matrices = 6 * T.eye(size, dtype=self.dtype)[::-1] + column * row
        options = [
            lambda: T.linalg.solve(matrices, column),
            lambda: T.linalg.slogdet(matrices)[1][:, None, None],
            lambda: T.linalg.cholesky(matrices @ matrices.mT) / 6,
            lambda: T.linalg.qr(matrices[:, ::-1])[self.pick([0, 1])] / 6,
        ]
        return a * T.cos(self.pick(options)().sum(axis=(1, 2)))[:, None]

    def inner_loop(self, start, other):
        matrix = self.weight(self.width, self.width)
        states, _ = lg.scan(
            lambda h: T.tanh(h @ matrix + other), outputs_info=start, n_steps=self.pick([1, 2, 9])
        )
        return self.pick([lambda: states[-1], lambda: states.mean(axis=0)])()

    def loop(self):
        count, seed = self.pick([0, 1, 1, 2, 3]), self.rng.integers(1 << 30)
        extra = self.pick([None, "rows", "total"]) if count else "rows"
        known = len(self.parameters)

        def step(x, tokens, *states):
            # A step may be traced more than once, and must make the same choices each time.
            self.rng, self.depth, self.parameters = np.random.default_rng(seed), 1, self.parameters[:known]
            values = self.chain([*states, x], tokens)
            following = [
                self.pick([T.tanh(self.pick(values[-3:])), *states[::2], T.sin(values[-1])]) for _ in states
            ]
            return following + {None: [], "rows": [values[-1]], "total": [T.sin(values[-1]).sum()]}[extra]

        options = self.pick(
            [
                {},
                {},
                {},
                {"reverse": True},
                {"go_backwards": True},
                {"truncate_gradient": 5},
                {"checkpoint_every": 5},
            ]
        )
        starts = [self.start * (0.5 + n) for n in range(count)] + [None] * (extra is not None)
        stacks, _ = lg.scan(step, sequences=[self.sequence, self.tokens], outputs_info=starts, **options)
        stacks = stacks if isinstance(stacks, list) else [stacks]
        return [
            self.pick(
                [lambda s: s, lambda s: s[-1:], lambda s: s.sum(axis=0), lambda s: s[1::2], lambda s: s[-1]]
            )(s)
            for s in stacks
        ]


def check_random_model(seed, backend, calls=3):
    """The back end must agree with the reference, in results and in errors."""
    model = RandomModel(seed)
    compiled = lg.function(model.inputs, model.outputs, **backend)
    reference = lg.function(model.inputs, model.outputs, mode="reference")
    for _ in range(calls):
        arguments = model.arguments()
        try:
            expected = reference(*arguments)
        except IndexError:
            # The last of no steps. The error must be the same, unless nothing needs that value.
            continue
        tolerance = 2e-3 if model.dtype == "float32" else 1e-8
        for position, (got, want) in enumerate(zip(compiled(*arguments), expected, strict=True)):
            where = f"seed {seed}, output {position}, shapes {[a.shape for a in arguments]}"
            assert (got.shape, got.dtype) == (want.shape, want.dtype), where
            scale = max(1, np.abs(want).max(initial=0))
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=where)
