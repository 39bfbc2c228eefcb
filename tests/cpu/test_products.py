"""Products, transposes and sums at sizes that reach every tile, block and edge, at each vector width."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.cpu import Backend
from labgraph.cpu.backend import ARCHITECTURES
from labgraph.cpu.machine import host

rng = np.random.default_rng(0)
SIZES = [0, 1, 2, 3, 5, 6, 7, 8, 11, 13, 14, 16, 17, 31, 33, 64, 100, 290]


def device(name):
    machine = ARCHITECTURES[name]
    if machine.triple != host().triple or not all(host().has(f[1:]) for f in machine.features.split(",")):
        return None
    backend = Backend(machine)
    backend.name = "cpu"
    return backend


RUNNABLE = [backend for name in ARCHITECTURES if (backend := device(name))] or ["cpu"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("backend", RUNNABLE)
def test_products_of_any_shape(backend, dtype):
    a, b, c, d = (T.matrix(dtype=dtype) for _ in range(4))
    f = lg.function([a, b, c, d], [a @ b, c.T @ b, a @ d.T, (c.T @ d.T).T, a.T], device=backend)
    for rows, depth, columns in [(300, 700, 1100), *rng.choice(SIZES, size=(60, 3)), (9, 5000, 7)]:
        left, right = (
            rng.normal(size=(rows, depth)).astype(dtype),
            rng.normal(size=(depth, columns)).astype(dtype),
        )
        want = left.astype("float64") @ right
        *products, transposed = f(left, right, left.T, right.T)
        for got in (*products[:3], products[3].T):
            np.testing.assert_allclose(got, want, atol=1e-3 if dtype == "float32" else 1e-11)
        np.testing.assert_array_equal(transposed, left.T)


@pytest.mark.parametrize("rows", [1, 3, 9, 50])
def test_packed_weights_in_a_loop(rows):
    x = T.dtensor3()
    matrices = [rng.normal(size=shape) / 30 for shape in [(83, 900), (83, 900)]]
    first, second = map(lg.shared, matrices)
    states, _ = lg.scan(lambda x_t, h: T.tanh(h @ first) @ second.T + x_t, sequences=x, outputs_info=x[0])
    data = rng.normal(size=(4, rows, 83))
    state = data[0]
    for row in data:
        state = np.tanh(state @ matrices[0]) @ matrices[1].T + row
    np.testing.assert_allclose(lg.function([x], states[-1], device="cpu")(data), state, atol=1e-12)


def test_long_float32_sums_stay_accurate_and_repeat_exactly():
    x = T.fmatrix()
    f = lg.function([x], [x.sum(), x.sum(axis=0), x[:, 0] @ x[:, 1], x.T @ x], device="cpu")
    data = rng.uniform(0.9, 1.1, size=(400_000, 20)).astype("float32")
    exact = data.astype("float64")
    results = f(data)
    for got, want in zip(
        results, [exact.sum(), exact.sum(0), exact[:, 0] @ exact[:, 1], exact.T @ exact], strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=3e-6)
    assert [r.tobytes() for r in f(data)] == [r.tobytes() for r in results]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_training_step_builds_for_each_processor(name):
    x, weights = T.ftensor3(), lg.shared(np.ones((70, 70), "float32"))
    states, _ = lg.scan(lambda x_t, h: T.tanh(h @ weights + x_t), sequences=x, outputs_info=x[0])
    backend = Backend(ARCHITECTURES[name])
    backend.name = "cpu"
    lowered = lg.function([x], lg.grad(states.sum(), weights), device=backend).lower(
        np.ones((9, 12, 70), "float32")
    )
    assert f"<{ARCHITECTURES[name].vector_bytes // 4} x float>" in lowered.source
    elf_machine = int.from_bytes(lowered.compile()[18:20], "little")
    assert elf_machine == (183 if name == "neon" else 62)
