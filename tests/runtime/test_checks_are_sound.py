"""On random graphs, NanGuardMode's fused checks trip whenever the replay has something to report."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.runtime.device import CPU
from labgraph.runtime.engines import Reference
from labgraph.runtime.guards import verdicts
from labgraph.runtime.program import Program, Variant

OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / b,
    lambda a, b: a * 1e3,
    lambda a, b: a @ b,
    lambda a, b: T.tanh(a),
    lambda a, b: T.exp(a),
    lambda a, b: T.log(a),
    lambda a, b: T.sqrt(a),
    lambda a, b: T.maximum(a, b),
    lambda a, b: T.softmax(a),
    lambda a, b: a.T[::-1],
    lambda a, b: T.sort(a),
    lambda a, b: T.linalg.solve(a, b),
    lambda a, b: a.max(axis=1) * b,
    lambda a, b: a.sum(axis=0) + b,
    lambda a, b: T.switch(b > 0, a, b),
    lambda a, b: T.switch(T.isnan(a), 0, a),
    lambda a, b: T.switch(T.isfinite(a).all(axis=1, keepdims=True), b, 1),
    lambda a, b: T.softmax(T.switch(T.eye(2), -np.inf, a) + b),
    lambda a, b: lg.ifelse(b[0, 0] > 0, T.log(a), a * a),
]
PLANTS = [np.nan, np.inf, -np.inf, 0, -1, 50, 3e5, 1e8, 9e9, 1e-9]
MODES = [lg.NanGuardMode(), lg.NanGuardMode(big_is_error=False), lg.NanGuardMode(inf_is_error=False)]


def grown(random, pool, count):
    pool = list(pool)
    for _ in range(count):
        operation = OPERATIONS[random.integers(len(OPERATIONS))]
        pool.append(operation(pool[-1 - random.integers(2)], pool[random.integers(len(pool))]))
    return pool[-1]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(s, marks=pytest.mark.full) for s in range(6, 24))]
)
@pytest.mark.parametrize("native", [False, pytest.param(True, marks=pytest.mark.full)])
def test_no_bad_value_is_missed(seed, native):
    random = np.random.default_rng(seed)
    xs, a, b = T.tensor3(), T.matrix(), T.matrix()
    weight = grown(random, [a, b], 2)

    def step(x, h):
        return grown(np.random.default_rng(seed), [weight, x, h], 4)

    hs, _ = lg.scan(step, xs * 2, b)
    cost = grown(random, [a, hs[0], hs[-1]], 2).sum()
    mode = MODES[seed % len(MODES)]
    f = lg.function([xs, a, b], [cost, lg.grad(cost, a, disconnected_inputs="ignore")], mode=mode)
    programs = [Program(f.definition, Variant(mode, True, exact=exact), CPU) for exact in (False, True)]
    for program in () if native else programs:
        program.engine = Reference(f.definition.leaves, program.graph, f.definition.verify)
    for _ in range(25):
        values = [random.uniform(0.5, 1.5, shape) for shape in ((3, 2, 2), (2, 2), (2, 2))]
        for _ in range(random.integers(1, 3)):
            value = values[random.integers(3)]
            value.flat[random.integers(value.size)] = random.choice(PLANTS)
        report = verdicts.mode_report(f, values, mode)
        for program in programs:
            outcome = program.outcome(values, program.engine(values))
            if report:
                assert verdicts.may_have_tripped(program, outcome, mode), (program.variant, report)
            else:
                assert not any(np.isnan(output).any() for output in outcome.outputs)
