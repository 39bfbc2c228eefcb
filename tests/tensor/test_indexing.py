"""Random mixtures of every kind of index read and write what NumPy does."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T

SHAPE = (3, 4, 1, 5)


def random_part(random, length):
    def bound():
        return None if random.random() < 0.4 else int(random.integers(-length - 1, length + 2))

    kinds = [
        lambda: int(random.integers(-length, length)),
        lambda: slice(bound(), bound(), [None, 1, 2, -1, -3][random.integers(5)]),
        lambda: slice(None),
        lambda: random.integers(-length, length, [(2,), (1,), (3, 1)][random.integers(3)]),
        lambda: np.arange(length) == random.integers(length),
    ]
    return kinds[random.choice(5, p=[0.2, 0.35, 0.15, 0.25, 0.05])]()


def random_key(random):
    key = [random_part(random, length) for length in SHAPE]
    if random.random() < 0.5:
        start = random.integers(5)
        key[start : start + random.integers(3)] = [...]
    if random.random() < 0.4:
        key.insert(random.integers(len(key) + 1), None)
    return tuple(key)


def symbolic(part, random, given):
    """The part of a key, with some of its numbers and arrays made inputs."""
    if isinstance(part, slice):
        return slice(*(symbolic(bound, random, given) for bound in (part.start, part.stop, part.step)))
    if part is None or part is ... or random.random() < 0.6:
        return part
    variable = T.tensor(dtype=np.asarray(part).dtype, shape=[None] * np.ndim(part))
    given[variable] = part
    return variable


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 20))])
def test_random_keys(backend, seed):
    random = np.random.default_rng(seed)
    x, data = T.dtensor4(), random.normal(size=SHAPE)
    given, outputs, wanted = {x: data}, [], []
    for _ in range(20):
        key = random_key(random)
        part = x[tuple(symbolic(entry, random, given) for entry in key)]
        shape = data[key].shape[random.integers(2) :]
        value = random.normal(size=[1 if random.random() < 0.2 else length for length in shape])
        replaced, added = data.copy(), data.copy()
        replaced[key] = value
        np.add.at(added, key, np.broadcast_to(value, data[key].shape))
        outputs += [part, T.set_subtensor(part, value), T.inc_subtensor(part, value)]
        wanted += [(key, result) for result in (data[key], replaced, added)]
    results = lg.function(list(given), outputs, **backend)(*given.values())
    for got, (key, want) in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, 1e-12, err_msg=str(key), strict=True)


@pytest.mark.parametrize("stepped", [lambda x, k: x[::k], lambda x, k: T.arange(0, x.shape[0], k)])
def test_a_step_that_turns_out_to_be_zero_is_an_error(stepped, backend):
    x, k = T.lvector(), T.lscalar()
    f = lg.function([x, k], stepped(x, k), **backend)
    assert f(np.arange(5), 2).tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="step of a slice or a range cannot be zero"):
        f(np.arange(5), 0)
