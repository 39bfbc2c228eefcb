"""Turning random bits into draws. Every sampler is a fixed graph, so that it runs natively anywhere."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from labgraph.graph.nodes import Node, Variable
from labgraph.graph.types import FLOATS, TensorType
from labgraph.tensor import reductions
from labgraph.tensor.arithmetic import floor, minimum, sqrt, square
from labgraph.tensor.composite import Composite
from labgraph.tensor.lengths import as_length, known_shape, length_of, product
from labgraph.tensor.logic import equal, switch
from labgraph.tensor.philox import random_bits
from labgraph.tensor.promotion import Precision, convert
from labgraph.tensor.shapes import Iota, Reshape, along, positions, with_rank
from labgraph.tensor.transcendental import erfinv, exp, gammaln, log, log1p, tan, xlogy

# Rejection samplers make all their attempts at once. That for gamma accepts at least 95% and that for
# counts 70%, so all fail less than once in 50 million draws, which then take a typical value.
GAMMA_ATTEMPTS, COUNT_ATTEMPTS = 6, 16
# Counts with a mean below this are drawn by inverting their distribution function over its first terms.
SMALL_MEAN, TERMS = 10, 56


class Source:
    """Hands out independent tensors of random numbers, all of one shape, from one state."""

    def __init__(self, state: Variable, lengths: Sequence[Variable], dtype: str) -> None:
        self.state, self.lengths, self.dtype = state, list(lengths), dtype
        self.used: Variable | None = None

    def bits(self, attempts: int = 0) -> Variable:
        """uint64 bits, with a leading axis of attempts if asked."""
        lengths = [as_length(attempts), *self.lengths] if attempts else self.lengths
        count = product(lengths)
        index = Reshape()(Iota()(count), *lengths)
        start, self.used = self.used, count if self.used is None else self.used + count
        return random_bits(self.state, index if start is None else index + start)

    def uniform(self, attempts: int = 0) -> Variable:
        """The midpoints of equal parts of (0, 1), so never 0 or 1."""
        digits, integer = (23, "int32") if self.dtype == "float32" else (52, "int64")
        whole = (self.bits(attempts) >> (64 - digits)).astype(integer).astype(self.dtype)
        return (whole + 0.5) * 2.0**-digits

    def normal(self, attempts: int = 0) -> Variable:
        """Standard normal numbers."""
        return math.sqrt(2) * erfinv(2 * self.uniform(attempts) - 1)

    def count(self) -> Variable:
        """0, 1, 2 and so on along a new leading axis."""
        return along(Iota()(as_length(TERMS)), 0, len(self.lengths) + 1).astype(self.dtype)


def _first_accepted(accepted: Variable, candidates: Variable, fallback: Variable) -> Variable:
    attempt, count = positions(accepted, 0), length_of(accepted, 0)
    first = reductions.min(switch(accepted, attempt, count), 0)
    return switch(first < count, reductions.sum(switch(equal(attempt, first), candidates, 0), 0), fallback)


def _log_gamma(source: Source, shape: Variable) -> Variable:
    """The logarithm of a gamma draw, by Marsaglia and Tsang's method. The draw itself may underflow."""
    d = switch(shape < 1, shape + 1, shape) - 1 / 3
    x = source.normal(GAMMA_ATTEMPTS)
    step = x / sqrt(9 * d)
    log_v = 3 * log1p(step)
    accepted = log(source.uniform(GAMMA_ATTEMPTS)) < 0.5 * square(x) + d * (
        log_v - step * (3 + step * (3 + step))
    )
    result = log(d) + _first_accepted(accepted, log_v, 0 * d)
    return switch(shape < 0, math.nan, switch(shape < 1, result + log(source.uniform()) / shape, result))


def _by_inversion(source: Source, log_masses: Variable) -> Variable:
    below = reductions.cumsum(exp(log_masses), 0) < with_rank(source.uniform(), log_masses.ndim)
    return reductions.sum(below, 0).astype(source.dtype)


def _by_transformed_rejection(
    source: Source,
    a: Variable,
    b: Variable,
    centre: Variable,
    log_hat: Variable,
    log_mass: Callable[[Variable], Variable],
) -> Variable:
    """Hörmann's method, for Poisson and binomial counts with a large mean."""
    u = source.uniform(COUNT_ATTEMPTS) - 0.5
    rest = 0.5 - abs(u)
    k = floor((2 * a / rest + b) * u + centre)
    accepted = log(source.uniform(COUNT_ATTEMPTS) / (a / square(rest) + b)) + log_hat <= log_mass(k)
    return _first_accepted(accepted & (k >= 0), k, floor(centre))


def _poisson(source: Source, mean: Variable) -> Variable:
    def log_mass(k: Variable) -> Variable:
        return xlogy(k, mean) - mean - gammaln(k + 1)

    b = 0.931 + 2.53 * sqrt(mean)
    log_hat = log(1.1239 + 1.1328 / (b - 3.4))
    large = _by_transformed_rejection(source, 0.02483 * b - 0.059, b, mean + 0.43, log_hat, log_mass)
    return switch(mean < SMALL_MEAN, _by_inversion(source, log_mass(source.count())), large)


def _binomial(source: Source, n: Variable, chance: Variable) -> Variable:
    p = minimum(chance, 1 - chance)

    def log_mass(k: Variable) -> Variable:
        ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        return switch(k <= n, ways + xlogy(k, p) + (n - k) * log1p(-p), -math.inf)

    spread = sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    log_hat = log((2.83 + 5.1 / b) * spread) + log_mass(floor((n + 1) * p))
    large = _by_transformed_rejection(
        source, 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, log_hat, log_mass
    )
    k = switch(n * p < SMALL_MEAN, minimum(_by_inversion(source, log_mass(source.count())), n), large)
    return switch(chance > 0.5, n - k, k)


def _laplace(source: Source) -> Variable:
    u = source.uniform()
    return switch(u < 0.5, log(2 * u), -log(2 - 2 * u))


def _logistic(source: Source) -> Variable:
    u = source.uniform()
    return log(u / (1 - u))


# Each distribution in its standard form: a function of a source and of any parameters but place and scale.
SAMPLERS: dict[str, Callable[..., Variable]] = {
    "bits": Source.bits,
    "uniform": Source.uniform,
    "normal": Source.normal,
    "exponential": lambda source: -log(source.uniform()),
    "gumbel": lambda source: -log(-log(source.uniform())),
    "cauchy": lambda source: tan(math.pi * (source.uniform() - 0.5)),
    "laplace": _laplace,
    "logistic": _logistic,
    "log_gamma": _log_gamma,
    "poisson": _poisson,
    "binomial": _binomial,
}


@dataclass(frozen=True)
class Draw(Composite):
    """A tensor from a standard distribution, given a random state, `rank` lengths, and parameters."""

    distribution: str
    dtype: str
    rank: int

    @property
    def label(self) -> str:
        return f"random {self.distribution}"

    def length_inputs(self, node: Node) -> Sequence[Variable]:
        return node.inputs[1 : 1 + self.rank]

    def infer(self, *inputs: Variable) -> TensorType:
        return TensorType(self.dtype, known_shape(inputs[1 : 1 + self.rank]))

    def expand(self, *inputs: Variable) -> Variable:
        state, *rest = inputs
        working = Precision(self.dtype if self.dtype in FLOATS else "float64")
        parameters = [with_rank(convert(x, working), self.rank) for x in rest[self.rank :]]
        result = SAMPLERS[self.distribution](Source(state, rest[: self.rank], working.dtype), *parameters)
        return convert(result, Precision(self.dtype))

    def pull(self, node: Node, g: Variable, position: int) -> Variable:
        raise NotImplementedError(
            "a draw is differentiable in its location and scale, but not in the shape of its distribution: "
            "wrap that parameter in lg.stop_gradient"
        )
