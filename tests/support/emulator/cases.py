"""Graphs sized to reach each way in which the CUDA back end lays out work.

`python -m tests.support.emulator.cases SANITIZER [--plant FAULT] NAME...` checks some under a sanitizer,
whose library must be preloaded, or with "card" on a GPU.
"""

import argparse
import re

import numpy as np

import labgraph as lg
import labgraph.tensor as T
from tests.support.emulator import Emulated

CASES = {}


class Data:
    """Makes the inputs of a case, and remembers their values."""

    def __init__(self):
        self.rng, self.inputs, self.values = np.random.default_rng(0), [], []

    def given(self, value):
        self.inputs.append(T.tensor(dtype=value.dtype.name, shape=(None,) * value.ndim))
        self.values.append(value)
        return self.inputs[-1]

    def normal(self, *shape, dtype="float32"):
        return self.given(self.rng.normal(size=shape).astype(dtype))

    def indices(self, count, limit):
        return self.given(self.rng.integers(-limit, limit, size=count))

    def weights(self, *shape, dtype="float32"):
        return lg.shared(self.rng.normal(scale=shape[0] ** -0.5, size=shape).astype(dtype))


def case(build):
    CASES[build.__name__] = build
    return build


def built(name, device):
    """A case's function on a device, its arguments, and what NumPy makes of them."""
    data = Data()
    outputs = CASES[name](data)
    expected = lg.function(data.inputs, outputs, mode="reference")(*data.values)
    return lg.function(data.inputs, outputs, device=device), data.values, expected


def check(name, device):
    """Twice, so that the emulator runs each kernel's threads in both orders."""
    function, values, expected = built(name, device)
    runs = []
    for backwards in (False, True):
        if isinstance(device, Emulated):
            device.driver.backwards = backwards
        runs.append(function(*values))
    for first, second, wanted in zip(*runs, expected, strict=True):
        assert first.dtype == wanted.dtype
        precision = 1e-4 if wanted.dtype == "float32" else 1e-10
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        np.testing.assert_allclose(first, wanted, rtol=precision, atol=precision * scale)
        np.testing.assert_array_equal(first, second)
    return function, values


def recurrence(data, steps, rows, units, cell=T.tanh, dtype="float32", **options):
    x, weights = data.normal(steps, rows, units, dtype=dtype), data.weights(units, units, dtype=dtype)
    states, _ = lg.scan(lambda x_t, h: cell(x_t + h @ weights), [x], [x[0]], **options)
    return [states, *lg.grad((states**2).sum(), [weights, x])]


@case
def reductions(data):
    wide, tall, cube = data.normal(5, 700), data.normal(300, 37), data.normal(7, 9, 11, dtype="float64")
    return [wide.sum(1), wide.max(0), tall.sum(0), tall.min(1), cube.sum((0, 2)), cube.prod(1), cube.max()]


@case
def long_reductions(data):
    x, columns = data.normal(9001), data.normal(4500, 3)
    return [T.exp(x), T.exp(x).sum(), x.max(), columns.sum(0), columns.argmax(0), (x > 3).any()]


@case
def narrow_integers_and_nan(data):
    small = data.given(data.rng.integers(-128, 128, size=(3, 500)).astype("int8"))
    holes = data.rng.normal(size=(6, 300))
    holes[[1, 4], [0, 299]] = np.nan
    x = data.given(holes)
    return [small.max(1), small * small, (small > 0).all(0), x.max(1), x.min(0), T.maximum(x, 0)]


@case
def library_products(data):
    a, b, batch = data.normal(40, 33), data.normal(33, 50), data.normal(3, 40, 33)
    doubles = data.normal(35, 36, dtype="float64")
    transposed = [(a @ b).T * 2, a.T @ a, b @ b.T, b.T[3:] @ a.T[:, :-2]]
    return [a @ b, *transposed, batch @ b, batch @ batch.swapaxes(1, 2), doubles @ doubles.T]


@case
def tiled_products(data):
    a, b, doubles = data.normal(70, 45), data.normal(45, 134), data.normal(2, 30, 50, dtype="float64")
    return [a[::-1] @ b[:, ::2], doubles[:, :, ::2] @ doubles[:, ::-1, 1::2].swapaxes(1, 2)]


@case
def convolution(data):
    images, kernels = data.normal(2, 3, 24, 23), data.weights(9, 3, 3, 3)
    result = T.max_pool2d(T.conv2d(images, kernels, padding="same"), 2)
    return [result, *lg.grad((result**2).sum(), [kernels, images])]


@case
def scatters(data):
    table, rows, indices = data.normal(13, 5), data.normal(200, 5), data.indices(200, 13)
    return [
        T.inc_subtensor(table[indices], rows),
        T.set_subtensor(table[indices], rows),
        T.inc_subtensor(table[indices, indices % 5], rows[:, 0]),
        table[indices],
    ]


@case
def thread_owns_a_row(data):
    x, rate = data.normal(12, 70), data.weights(1)
    states, _ = lg.scan(lambda x_t, h: T.tanh(x_t + rate[0] * h), [x], [x[0]])
    return [states, lg.grad((states**2).sum(), rate)]


@case
def warp_owns_a_row(data):
    return recurrence(data, 9, 3, 12)


@case
def block_owns_a_row(data):
    def normalised(z):
        return (z - z.mean(-1, keepdims=True)) / T.sqrt(z.var(-1, keepdims=True) + 0.1)

    return recurrence(data, 9, 2, 70, normalised)


@case
def empty_batch(data):
    return recurrence(data, 9, 0, 12)


@case
def weights_beyond_registers(data):
    return recurrence(data, 3, 2, 250)


@case
def state_beyond_shared_memory(data):
    x, gain = data.normal(3, 2, 5000), data.weights(5000)
    states, _ = lg.scan(
        lambda x_t, h: T.tanh(x_t + gain * h[:, ::-1] - h.mean(1, keepdims=True)), [x], [x[0]]
    )
    return [states, lg.grad((states**2).sum(), gain)]


@case
def coupled_rows_in_one_block(data):
    return recurrence(data, 9, 5, 20, lambda z: T.tanh(z - z.mean(0)), dtype="float64")


@case
def coupled_rows_by_step(data):
    return recurrence(data, 3, 40, 256, lambda z: T.tanh(z - z.mean(0)))


@case
def checkpoints(data):
    return recurrence(data, 11, 3, 10, checkpoint_every=4)


def _halving(data, units):
    weights, start = data.weights(units, units), data.normal(40, units)

    def step(h):
        h = lg.ifelse(h.sum() > 0, 0.5 * T.tanh(h @ weights), -0.4 * h)
        return h, lg.until(abs(h).max() < 0.1)

    return [lg.scan(step, outputs_info=[start], n_steps=200)[0]]


@case
def until_in_one_block(data):
    return _halving(data, 6)


@case
def until_by_step(data):
    return _halving(data, 256)


@case
def lazy_branches(data):
    x, indices = data.normal(50, 60), data.given(np.array([3, 99]))
    return [lg.ifelse(x.sum() > 1e6, x[indices].sum(0), (x.T @ x).sum(0))]


def _without(pattern):
    return lambda source: re.sub(pattern, "", source)


FAULTS = {
    "no_barriers": _without(r"__sync(threads|warp)\(\);"),
    "no_barrier_between_steps": _without(r"(?m)^    __syncthreads\(\);(?=\n  \})"),
    "divergent_barrier": lambda source: source.replace("__syncthreads();", "if (thread) __syncthreads();"),
    "shared_overrun": lambda source: source.replace("(shared_memory + ", "(shared_memory + 16 + "),
    "blocks_collide": lambda source: source.replace(" = blockIdx.x;\n", " = 0;\n"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sanitizer", choices=["thread", "address", "card"])
    parser.add_argument("--plant", choices=list(FAULTS))
    parser.add_argument("names", nargs="+", choices=list(CASES))
    options = parser.parse_args()
    for name in options.names:
        on_card = options.sanitizer == "card"
        check(name, "cuda" if on_card else Emulated(options.sanitizer, FAULTS.get(options.plant)))
        print("passed", name)
