"""The passes do their work, and each can be left out."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.compile.listing import listing
from labgraph.compile.pipeline import PASSES
from labgraph.compile.program import Contract, Loop, Map, Split, walk
from labgraph.compile.staged import Staged
from labgraph.cpu import Backend
from labgraph.graph.evaluate import evaluate

rng = np.random.default_rng(0)


def recurrent(couple=lambda h: h):
    x = T.dtensor3()
    weights = [lg.shared(rng.normal(size=shape) / 5) for shape in [(10, 24), (24, 24)]]
    states, _ = lg.scan(
        lambda x_t, h: T.tanh(x_t @ weights[0] + couple(h) @ weights[1]),
        sequences=x,
        outputs_info=T.zeros((x.shape[1], 24)),
    )
    return x, weights, states


def statements(inputs, outputs, *arguments):
    (program,) = lg.function(inputs, outputs, device="cpu").lower(*arguments).programs
    return program.body


def innermost_loops(body):
    loops = [s for s in walk(body) if isinstance(s, Loop)]
    return [loop for loop in loops if not any(isinstance(s, Loop) for s in walk(loop.body))]


def count(kind, body):
    return sum(isinstance(statement, kind) for statement in walk(body))


def test_a_step_keeps_only_its_recurrent_product_and_rows_are_owned():
    x, weights, states = recurrent()
    body = statements([x], lg.grad((states**2).sum(), weights), rng.normal(size=(50, 32, 10)))
    assert [count(Contract, loop.body) for loop in innermost_loops(body)] == [1, 1], listing(body)
    assert count(Split, body) == 2, listing(body)


def test_a_step_that_mixes_rows_is_not_split():
    x, _, states = recurrent(lambda h: h - h.mean(axis=0))
    assert count(Split, statements([x], states, rng.normal(size=(50, 32, 10)))) == 0


def test_a_chain_and_its_sum_are_one_kernel():
    x = T.dvector()
    body = statements([x], (T.exp(-x * x) * T.sin(x) + 1).sum(), np.ones(100))
    assert [type(statement) for statement in body] == [Map]


@pytest.mark.parametrize("read", [lambda states: states[-1], lambda states: states.sum(axis=0)])
def test_scratch_memory_does_not_grow_with_length(read):
    x, _, states = recurrent()
    compiled = Staged(
        [x, *lg.parameters(states)], [read(states)], set(lg.parameters(states)), Backend(), lambda _: None
    )
    peaks = []
    for steps in (3000, 30000):
        compiled([rng.normal(size=(steps, 4, 10)), *(p.get_value() for p in lg.parameters(states))])
        peaks.append(compiled.peak_bytes)
    assert peaks[0] == peaks[1]


def test_many_shapes_take_few_builds(tmp_path):
    x, weights, states = recurrent()
    outputs = [states[-1], *lg.grad(states.mean(), weights)]
    with lg.config.override(cache_dir=tmp_path):
        f, reference = lg.function([x], outputs, device="cpu"), lg.function([x], outputs, mode="reference")
        for steps, batch in [(1, 1), *rng.integers(1, 40, size=(60, 2))]:
            data = rng.normal(size=(steps, batch, 10))
            for got, want in zip(f(data), reference(data), strict=True):
                np.testing.assert_allclose(got, want, atol=1e-12)
    assert 1 <= f.compilations <= 3


def test_a_shared_data_set_of_changing_length_is_not_rebuilt_each_time(tmp_path):
    data = lg.shared(np.ones((5, 3)))
    with lg.config.override(cache_dir=tmp_path):
        f = lg.function([], data.sum(axis=0), device="cpu")
        for rows in range(5, 25):
            data.set_value(np.ones((rows, 3)))
            assert f().tolist() == [rows] * 3
    assert f.compilations == 2


@pytest.mark.parametrize("name", PASSES)
def test_each_pass_can_be_left_out(name):
    x, weights, states = recurrent()
    inputs, outputs = [x, *weights], [states[-1], *lg.grad((states**2).sum(), weights)]
    values = [rng.normal(size=(12, 9, 10)), *(weight.get_value() for weight in weights)]
    compiled = Staged(inputs, outputs, set(weights), Backend(), lambda _: None, disabled=frozenset([name]))
    expected = evaluate(outputs, dict(zip(inputs, values, strict=True)))
    for got, want in zip(compiled(values), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10)


def test_states_that_swap_and_one_that_changes_a_row_at_a_time(backend):
    a, b, rows = T.dvector(), T.dvector(), T.lvector()

    def step(row, first, second, table):
        return second[::-1], first, T.inc_subtensor(table[row], first + table[0])

    (firsts, _, tables), _ = lg.scan(step, sequences=rows, outputs_info=[a, b, T.zeros((4, 19))])
    first, second = rng.normal(size=(2, 19))
    chosen = rng.integers(4, size=11)
    got = lg.function([a, b, rows], [firsts[-1], tables[-1]], **backend)(first, second, chosen)
    table = np.zeros((4, 19))
    for row in chosen:
        table[row] += first + table[0]
        first, second = second[::-1], first
    np.testing.assert_allclose(got[0], first)
    np.testing.assert_allclose(got[1], table)


def test_a_float32_total_over_many_steps_stays_accurate():
    start, steps = T.fvector(), T.lscalar()
    states, _ = lg.scan(lambda h: h[::-1], outputs_info=start, n_steps=steps)
    f = lg.function([start, steps], states.mean(axis=0), device="cpu")
    np.testing.assert_allclose(f(np.full(20, 0.1), 1_000_000), 0.1, rtol=3e-5)


def test_a_state_that_adds_up_keeps_the_order_that_was_written(backend):
    terms, start = T.dvector(), T.dscalar()
    totals, _ = lg.scan(lambda term, total: total + term, sequences=terms, outputs_info=start)
    assert lg.function([terms, start], totals[-1], **backend)([1e308, 1e308], -1e308) == 1e308


def test_the_mean_of_an_empty_batch_is_nan_at_each_step(backend):
    x = T.dtensor3()
    (_, means), _ = lg.scan(
        lambda x_t, h: (h + x_t, (h + x_t).mean()), sequences=x, outputs_info=[T.zeros(x.shape[1:]), None]
    )
    f = lg.function([x], means, **backend)
    assert f(np.ones((2, 0, 40))).shape == (2,)
    assert np.isnan(f(np.ones((2, 0, 40)))).all()
    assert f(np.ones((2, 3, 40))).tolist() == [1, 2]


def test_a_stacked_state_is_one_kernel_over_its_columns():
    start = T.dmatrix()

    def step(y):
        return y + 0.1 * T.stack([y[:, 1], -T.sin(y[:, 0])], axis=1)

    states, _ = lg.scan(step, outputs_info=start, n_steps=50)
    body = statements([start], states[-1], np.ones((40, 2)))
    assert [len(loop.body) for loop in innermost_loops(body)] == [1], listing(body)


def test_outer_products_of_a_state_with_no_batch_leave_the_steps(backend):
    x, weights = T.dmatrix(), [lg.shared(rng.normal(size=shape) / 5) for shape in [(24, 10), (24, 24)]]

    def step(x_t, h):
        return T.tanh(weights[0] @ x_t + weights[1] @ T.tanh(h @ weights[1]))

    gradients = lg.grad((lg.scan(step, sequences=x, outputs_info=T.zeros(24))[0] ** 2).sum(), weights)
    data = rng.normal(size=(50, 10))
    maps = [s for loop in innermost_loops(statements([x], gradients, data)) for s in loop.body]
    assert max(np.prod(s.domain) for s in maps if isinstance(s, Map)) == 24
    expected = lg.function([x], gradients, mode="reference")(data)
    for got, want in zip(lg.function([x], gradients, **backend)(data), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10)


def test_a_loop_is_not_split_where_each_part_would_repeat_its_work():
    costs = T.dmatrix()

    def step(rows, columns):
        rows = T.logsumexp(columns - costs, axis=1)
        return rows, T.logsumexp(rows[:, None] - costs, axis=0)

    starts = [T.zeros(length) for length in costs.shape]
    (rows, columns), _ = lg.scan(step, outputs_info=starts, n_steps=50)
    body = statements([costs], [rows[-1], columns[-1]], np.ones((200, 180)))
    assert (count(Loop, body), count(Split, body)) == (1, 0), listing(body)


def test_rows_are_owned_through_an_inner_loop_that_runs_in_chunks(backend):
    start, gains = T.dvector(), np.linspace(0.5, 1, 9)

    def step(h):
        inner, _ = lg.scan(
            lambda gain, g: T.sin(g * T.cos(gain) + h), sequences=T.constant(gains), outputs_info=h
        )
        return inner[-1], inner

    (_, inners), _ = lg.scan(step, outputs_info=[start, None], n_steps=12)
    data = rng.normal(size=35)
    expected = lg.function([start], inners.sum(axis=0), mode="reference")(data)
    np.testing.assert_allclose(lg.function([start], inners.sum(axis=0), **backend)(data), expected)
