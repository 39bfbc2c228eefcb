"""Draws follow their distributions, their seeds, and their parameters' gradients."""

import numpy as np
import pytest
from scipy import stats

import labgraph as lg
import labgraph.tensor as T
from labgraph.tensor.philox import philox

COUNT = 20_000
PLACE = {"loc": 1.0, "scale": 2.0}
CONTINUOUS = [
    ("random", {}, stats.uniform()),
    ("uniform", {"low": -1, "high": 3}, stats.uniform(-1, 4)),
    ("normal", PLACE, stats.norm(1, 2)),
    ("truncated_normal", {**PLACE, "lower": -1}, stats.truncnorm(-1, 2, 1, 2)),
    ("lognormal", {"mean": 1, "sigma": 0.5}, stats.lognorm(0.5, scale=np.e)),
    ("exponential", {"scale": 2}, stats.expon(scale=2)),
    ("laplace", PLACE, stats.laplace(1, 2)),
    ("logistic", PLACE, stats.logistic(1, 2)),
    ("gumbel", PLACE, stats.gumbel_r(1, 2)),
    ("cauchy", PLACE, stats.cauchy(1, 2)),
    ("weibull", {"a": 1.5}, stats.weibull_min(1.5)),
    ("gamma", {"shape": 0.3, "scale": 2}, stats.gamma(0.3, scale=2)),
    ("beta", {"a": 1, "b": 40}, stats.beta(1, 40)),
    ("standard_t", {"df": 3}, stats.t(3)),
]
DISCRETE = [
    ("bernoulli", {"p": 0.2}, stats.bernoulli(0.2)),
    ("integers", {"low": -3, "high": 4}, stats.randint(-3, 4)),
    ("geometric", {"p": 0.3}, stats.geom(0.3)),
    *[("poisson", {"lam": mean}, stats.poisson(mean)) for mean in (9.5, 10, 5000)],
    *[("binomial", {"n": n, "p": p}, stats.binom(n, p)) for n, p in ((5, 0.7), (21, 0.5), (4000, 0.9))],
    ("categorical", {"p": [2.0, 0, 6, 0]}, stats.rv_discrete(values=([0, 2], [0.25, 0.75]))),
    ("categorical", {"logits": [0, -np.inf, 0]}, stats.rv_discrete(values=([0, 2], [0.5, 0.5]))),
    ("choice", {"a": [4, 9], "p": [0.1, 0.9]}, stats.rv_discrete(values=([4, 9], [0.1, 0.9]))),
]


def sample(backend, table, **keywords):
    streams = T.RandomStreams(1)
    draws = [getattr(streams, name)(size=COUNT, **parameters, **keywords) for name, parameters, _ in table]
    return zip(lg.function([], draws, **backend)(), table, strict=True)


def test_philox_gives_the_published_words(backend):
    """The three known answers for philox4x32-10 that come with Random123."""
    key, counter, index = (T.vector(dtype="uint64") for _ in range(3))
    columns = [0x299F31D0A4093822, 0x0370734413198A2E, 0x85A308D3243F6A88]
    function = lg.function([key, counter, index], philox(key, counter, index), **backend)
    got = function(*(np.array([0, 2**64 - 1, last], "uint64") for last in columns))
    assert got.tolist() == [0xE169C58D6627E8D5, 0x41C83B0E408F276D, 0x94FDCCEBD16CFE09]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_continuous_distributions(backend, dtype):
    for values, (name, _, distribution) in sample(backend, CONTINUOUS, dtype=dtype):
        assert values.dtype == dtype and np.isfinite(values).all(), name
        assert stats.kstest(values, distribution.cdf).pvalue > 1e-3, name


def test_discrete_distributions(backend):
    for values, (name, parameters, distribution) in sample(backend, DISCRETE):
        seen, counts = np.unique(values, return_counts=True)
        assert values.dtype == "int64" and (distribution.pmf(seen) > 0).all(), name
        assert np.abs(counts.cumsum() / COUNT - distribution.cdf(seen)).max() < 1.9 / COUNT**0.5, parameters


def test_vector_distributions(backend):
    streams, covariance = T.RandomStreams(2), np.array([[2.0, 1], [1, 3]])
    draws = [
        streams.multivariate_normal(mean=[1, -1], cov=covariance, size=COUNT),
        streams.dirichlet(alpha=[0.01, 2, 6], size=COUNT // 10),
        streams.multinomial(n=[3, 50], pvals=[0.2, 0.8], size=(500, 2)),
        streams.permutation(x=50),
        streams.choice(a=9, size=(2, 4), replace=False, p=np.arange(9) / 36),
    ]
    normal, shares, counts, order, chosen = lg.function([], draws, **backend)()
    np.testing.assert_allclose([normal.mean(0), *np.cov(normal.T)], [[1, -1], *covariance], atol=0.1)
    np.testing.assert_allclose(shares.mean(0), [0, 0.25, 0.75], atol=0.02)
    np.testing.assert_allclose(counts.mean(0), [[0.6, 2.4], [10, 40]], atol=0.4)
    assert (counts.sum(-1) == [3, 50]).all()
    assert sorted(order) == list(range(50)) != list(order) and sorted(chosen.ravel()) == list(range(1, 9))


def test_a_seed_gives_one_stream_everywhere(backend):
    def build(**options):
        streams = T.RandomStreams(3)
        return streams, lg.function(
            [], [streams.uniform(size=(3, 7)), streams.uniform(size=(3, 7))], **options
        )

    (streams, function), (_, reference) = build(**backend), build(mode="reference")
    calls = [function(), function()]
    np.testing.assert_array_equal(calls, [reference(), reference()])
    assert len(np.unique(calls)) == 84
    streams.seed(3)
    np.testing.assert_array_equal(function(), calls[0])


def test_draws_are_differentiable_in_place_and_scale(backend):
    loc, scale = T.fmatrix(), T.fvector()
    draw = T.RandomStreams(4).normal(loc=loc, scale=scale)
    function = lg.function([loc, scale], [draw, *lg.grad(draw.sum(), [loc, scale])], **backend)
    values, by_loc, by_scale = function(np.ones((4, 1)), [2, 2, 2])
    assert values.dtype == "float32" and len(np.unique(values)) == 12
    np.testing.assert_array_equal(by_loc, np.full((4, 1), 3))
    np.testing.assert_allclose(by_scale, (values - 1).sum(0) / 2, atol=1e-5)


def test_each_step_of_a_scan_draws_afresh(backend):
    streams = T.RandomStreams(5)
    steps, _ = lg.scan(lambda: streams.uniform(size=5), n_steps=6)
    function = lg.function([], steps, **backend)
    assert len(np.unique([function(), function()])) == 60


def test_misuse_is_refused():
    streams, shape = T.RandomStreams(), T.scalar()
    with pytest.raises(TypeError, match="positional"):
        streams.normal(0, 1)
    with pytest.raises(ValueError, match="p must be from 0 to 1"):
        streams.bernoulli(p=1.5)
    with pytest.raises(lg.GraphError, match="cannot broadcast"):
        streams.normal(loc=np.zeros((2, 3)), size=3)
    with pytest.raises(Exception, match="stop_gradient"):
        lg.grad(streams.gamma(shape=shape), shape)
