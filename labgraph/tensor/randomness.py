"""`RandomStreams`: symbolic draws that differ from call to call, and agree on every device."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.graph.types import FLOATS
from labgraph.tensor import linalg, reductions
from labgraph.tensor.arithmetic import ceil, clip, maximum, minimum, sqrt
from labgraph.tensor.creation import arange, one_hot
from labgraph.tensor.digits import nextafter
from labgraph.tensor.exponentials import softmax
from labgraph.tensor.inputs import Value, as_variable, dtype_name
from labgraph.tensor.lengths import INDEX, as_length, as_lengths, length_of, product
from labgraph.tensor.logic import switch
from labgraph.tensor.philox import UINT64, advanced
from labgraph.tensor.promotion import Precision, as_float, as_operand, common_precision, convert, convert_for
from labgraph.tensor.sampling import Draw
from labgraph.tensor.shapes import (
    BroadcastTo,
    broadcast_lengths,
    expand_dims,
    positions,
    specify_shape,
    with_rank,
)
from labgraph.tensor.shared import Shared
from labgraph.tensor.sorting import argsort, searchsorted
from labgraph.tensor.transcendental import erf, erfinv, exp, log1p, sigmoid


def _float_dtype(dtype: Any, parameters: Sequence[Value]) -> str:
    """The dtype asked for, else that of the parameters that are real floats, else `floatX`."""
    if dtype is None:
        common = common_precision([0.0, *map(as_operand, parameters)])
        dtype = None if common.weak else common.dtype
    if dtype_name(dtype) not in FLOATS:
        raise TypeError(f"this distribution has float values, not {dtype}: see integers(), or use .astype()")
    return dtype_name(dtype)


def _fitted(
    size: Value, parameters: Sequence[Value], precision: Precision
) -> tuple[list[Variable], list[Variable]]:
    """A draw's lengths, and its parameters, which must broadcast to them."""
    operands = [convert(x, precision) for x in parameters]
    lengths = broadcast_lengths(operands) if size is None else as_lengths(size)
    return lengths, [BroadcastTo()(x, *lengths) if x.ndim else x for x in operands]


def _require(name: str, value: Value, low: float = 0, high: float = math.inf) -> None:
    """Refuse a parameter that is given as numbers and is out of range."""
    value = value.known if isinstance(value, Variable) else value
    if isinstance(value, int | float | np.ndarray | np.generic) and not np.all(
        np.clip(value, low, high) == value
    ):
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")


def _advising(draw: Callable[..., Variable]) -> Callable[..., Variable]:
    """A method that, given arguments in Theano's or another library's way, names its own."""
    names = [name for name in inspect.signature(draw).parameters if name != "self"]

    @wraps(draw)
    def method(self: Any, *positional: Any, **keywords: Any) -> Variable:
        if positional or not set(keywords) <= set(names):
            usage = ", ".join(f"{name}=" for name in names)
            raise TypeError(
                f"a draw takes no positional arguments, and these keywords: {draw.__name__}({usage})"
            )
        return draw(self, **keywords)

    return method


class RandomStreams:
    """A source of draws. Each draw owns a random state, which a call of a function that uses it advances.

    Arguments are keywords, under NumPy's names. Without `size`, a draw has the shape of its parameters.
    Without `dtype`, a float draw has that of its parameters, or `floatX` if they are Python numbers.
    """

    def __init__(self, seed: int | None = None) -> None:
        self.states: list[Shared] = []
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Start every draw, made or yet to be made, afresh from a seed (None takes one from the system)."""
        self.entropy = np.random.SeedSequence(seed).entropy
        for number, state in enumerate(self.states):
            state.set_value(self._initial_state(number))

    def _initial_state(self, number: int) -> Any:
        (key,) = np.random.SeedSequence(self.entropy, spawn_key=(number,)).generate_state(1, np.uint64)
        return np.array([key, 0], "uint64")

    def _draw(
        self, distribution: str, dtype: str, lengths: Sequence[Variable], *parameters: Variable
    ) -> Variable:
        state = Shared(self._initial_state(len(self.states)), "random_state")
        state.is_random_state = True
        state.default_update = advanced(state)
        self.states.append(state)
        return Draw(distribution, dtype, len(lengths))(state, *lengths, *parameters)

    def _standard(self, distribution: str, size: Value, dtype: Any, *parameters: Value) -> list[Variable]:
        """A standard draw, followed by the parameters in its dtype."""
        name = _float_dtype(dtype, parameters)
        lengths, fitted = _fitted(size, parameters, Precision(name))
        return [self._draw(distribution, name, lengths), *fitted]

    def _placed(self, distribution: str, loc: Value, scale: Value, size: Value, dtype: Any) -> Variable:
        _require("scale", scale)
        draw, loc, scale = self._standard(distribution, size, dtype, loc, scale)
        draw = draw if scale.known == 1 and scale.owner is None else draw * scale
        return draw if loc.known == 0 and loc.owner is None else draw + loc

    def _log_gammas(
        self, size: Value, dtype: Any, shapes: dict[str, Value], *others: Value
    ) -> list[Variable]:
        """The logarithm of a gamma draw for each shape, followed by the other parameters."""
        for name, shape in shapes.items():
            _require(name, shape)
        dtype = _float_dtype(dtype, [*shapes.values(), *others])
        lengths, fitted = _fitted(size, [*shapes.values(), *others], Precision(dtype))
        return [self._draw("log_gamma", dtype, lengths, x) for x in fitted[: len(shapes)]] + fitted[
            len(shapes) :
        ]

    def _counts(self, distribution: str, size: Value, dtype: Any, *parameters: Value) -> Variable:
        lengths, fitted = _fitted(size, parameters, Precision(_float_dtype(None, parameters)))
        return convert(self._draw(distribution, "int64", lengths, *fitted), Precision(dtype_name(dtype)))

    def random(self, *, size: Value = None, dtype: Any = None) -> Variable:
        """Uniform between 0 and 1, and never either."""
        return self._standard("uniform", size, dtype)[0]

    def uniform(
        self, *, low: Value = 0.0, high: Value = 1.0, size: Value = None, dtype: Any = None
    ) -> Variable:
        """Uniform from `low` to `high`."""
        u, low, high = self._standard("uniform", size, dtype, low, high)
        if low.known == 0 and high.known == 1:
            return u
        # Rounding could reach the upper end, which is left out.
        return clip(low + u * (high - low), None, switch(low < high, nextafter(high, low), low))

    def normal(
        self, *, loc: Value = 0.0, scale: Value = 1.0, size: Value = None, dtype: Any = None
    ) -> Variable:
        """Normal, with mean `loc` and standard deviation `scale`."""
        return self._placed("normal", loc, scale, size, dtype)

    def standard_normal(self, *, size: Value = None, dtype: Any = None) -> Variable:
        """Normal, with mean 0 and standard deviation 1."""
        return self.normal(size=size, dtype=dtype)

    def truncated_normal(
        self,
        *,
        loc: Value = 0.0,
        scale: Value = 1.0,
        lower: Value = -2.0,
        upper: Value = 2.0,
        size: Value = None,
        dtype: Any = None,
    ) -> Variable:
        """Normal, but only from `lower` to `upper` standard deviations away from `loc`."""
        _require("scale", scale)
        u, loc, scale, lower, upper = self._standard("uniform", size, dtype, loc, scale, lower, upper)
        low, high = erf(lower * math.sqrt(0.5)), erf(upper * math.sqrt(0.5))
        return loc + scale * clip(math.sqrt(2) * erfinv(low + u * (high - low)), lower, upper)

    def lognormal(
        self, *, mean: Value = 0.0, sigma: Value = 1.0, size: Value = None, dtype: Any = None
    ) -> Variable:
        """The exponential of a normal draw."""
        return exp(self._placed("normal", mean, sigma, size, dtype))

    def multivariate_normal(
        self, *, mean: Value, cov: Value, size: Value = None, dtype: Any = None
    ) -> Variable:
        """Normal vectors with a positive definite covariance, along a last axis after `size`."""
        precision = Precision(_float_dtype(dtype, [mean, cov]))
        mean, cov = convert(mean, precision), convert(cov, precision)
        batch = broadcast_lengths([mean[..., 0], cov[..., 0, 0]]) if size is None else as_lengths(size)
        z = self._draw("normal", precision.dtype, [*batch, length_of(cov, -1), as_length(1)])
        return mean + (linalg.cholesky(cov) @ z)[..., 0]

    def exponential(self, *, scale: Value = 1.0, size: Value = None, dtype: Any = None) -> Variable:
        """Exponential, with mean `scale`."""
        return self._placed("exponential", 0, scale, size, dtype)

    def laplace(
        self, *, loc: Value = 0.0, scale: Value = 1.0, size: Value = None, dtype: Any = None
    ) -> Variable:
        """The double exponential distribution."""
        return self._placed("laplace", loc, scale, size, dtype)

    def logistic(
        self, *, loc: Value = 0.0, scale: Value = 1.0, size: Value = None, dtype: Any = None
    ) -> Variable:
        """The logistic distribution."""
        return self._placed("logistic", loc, scale, size, dtype)

    def gumbel(
        self, *, loc: Value = 0.0, scale: Value = 1.0, size: Value = None, dtype: Any = None
    ) -> Variable:
        """The Gumbel distribution of maxima."""
        return self._placed("gumbel", loc, scale, size, dtype)

    def cauchy(
        self, *, loc: Value = 0.0, scale: Value = 1.0, size: Value = None, dtype: Any = None
    ) -> Variable:
        """The Cauchy distribution."""
        return self._placed("cauchy", loc, scale, size, dtype)

    def weibull(self, *, a: Value, size: Value = None, dtype: Any = None) -> Variable:
        """The Weibull distribution of shape `a`."""
        _require("a", a)
        draw, a = self._standard("exponential", size, dtype, a)
        return draw ** (1 / a)

    def gamma(self, *, shape: Value, scale: Value = 1.0, size: Value = None, dtype: Any = None) -> Variable:
        """The gamma distribution. It is differentiable in `scale` only."""
        _require("scale", scale)
        logarithm, scale = self._log_gammas(size, dtype, {"shape": shape}, scale)
        return exp(logarithm) * scale

    def beta(self, *, a: Value, b: Value, size: Value = None, dtype: Any = None) -> Variable:
        """The beta distribution."""
        first, second = self._log_gammas(size, dtype, {"a": a, "b": b})
        return sigmoid(first - second)

    def dirichlet(self, *, alpha: Value, size: Value = None, dtype: Any = None) -> Variable:
        """Vectors that sum to one, along a last axis after `size`."""
        size = None if size is None else [*as_lengths(size), length_of(as_variable(alpha), -1)]
        return softmax(self._log_gammas(size, dtype, {"alpha": alpha})[0])

    def chisquare(self, *, df: Value, size: Value = None, dtype: Any = None) -> Variable:
        """The chi-square distribution with `df` degrees of freedom."""
        return self.gamma(shape=as_float(df) / 2, scale=2.0, size=size, dtype=dtype)

    def standard_t(self, *, df: Value, size: Value = None, dtype: Any = None) -> Variable:
        """Student's t distribution with `df` degrees of freedom."""
        squares = self.chisquare(df=df, size=size, dtype=dtype)
        return self.normal(size=squares.shape, dtype=squares.dtype) * sqrt(convert_for(df, squares) / squares)

    def bernoulli(self, *, p: Value = 0.5, size: Value = None, dtype: Any = "int64") -> Variable:
        """1 with probability `p`, else 0."""
        _require("p", p, 0, 1)
        if isinstance(p, int | float):
            # In integers, the draw is cheap, exact, and the same under either floatX.
            bits = self._draw("bits", "uint64", as_lengths(() if size is None else size))
            hits = bits >> 11 < math.ceil(p * 2**53)
        else:
            u, p = self._standard("uniform", size, None, p)
            hits = u < p
        return convert(hits, Precision(dtype_name(dtype)))

    def binomial(self, *, n: Value = 1, p: Value = 0.5, size: Value = None, dtype: Any = "int64") -> Variable:
        """The number of successes in `n` trials."""
        if isinstance(n, int) and n == 1:
            return self.bernoulli(p=p, size=size, dtype=dtype)
        _require("n", n)
        _require("p", p, 0, 1)
        return self._counts("binomial", size, dtype, n, p)

    def poisson(self, *, lam: Value = 1.0, size: Value = None, dtype: Any = "int64") -> Variable:
        """Poisson counts with mean `lam`."""
        _require("lam", lam)
        return self._counts("poisson", size, dtype, lam)

    def geometric(self, *, p: Value, size: Value = None, dtype: Any = "int64") -> Variable:
        """The number of trials up to and including the first success."""
        _require("p", p, 0, 1)
        draw, p = self._standard("exponential", size, None, p)
        return maximum(ceil(draw / -log1p(-p)), 1).astype(dtype)

    def integers(
        self,
        *,
        low: Value = 0,
        high: Value = None,
        size: Value = None,
        dtype: Any = "int64",
        endpoint: bool = False,
    ) -> Variable:
        """Integers from `low` up to, but without, `high`. With no `high`, from 0 up to `low`."""
        bounds = [as_variable(x) for x in ((0, low) if high is None else (low, high))]
        if any(x.type.is_float for x in bounds):
            raise TypeError("the bounds of integers() must be integers: see uniform()")
        lengths, (low, high) = _fitted(size, bounds, INDEX)
        if low.known is not None and high.known is not None and low.known >= high.known + endpoint:
            raise ValueError(f"there are no integers from {low.known} up to {high.known}")
        offset = self._draw("bits", "uint64", lengths) % convert(high - low + int(endpoint), UINT64)
        return convert(low + convert(offset, INDEX), Precision(dtype_name(dtype)))

    def categorical(
        self, *, p: Value = None, logits: Value = None, size: Value = None, dtype: Any = "int64"
    ) -> Variable:
        """A position on the last axis of `p`, or of `softmax(logits)`, drawn in proportion to its weight."""
        if (p is None) == (logits is None):
            raise TypeError("categorical needs either p= or logits=")
        _require("p", p)
        running = reductions.cumsum(softmax(logits) if p is None else as_float(p), -1)
        u, total = self._standard("uniform", size, running.type.dtype, running[..., -1])
        # The second test keeps rounding from ever choosing a last position that has no weight.
        running = with_rank(running, u.ndim + 1)
        passed = (running <= expand_dims(u * total, -1)) & (running < running[..., -1:])
        return convert(reductions.sum(passed, -1), Precision(dtype_name(dtype)))

    def multinomial(
        self, *, n: Value = 1, pvals: Value, size: Value = None, dtype: Any = "int64"
    ) -> Variable:
        """How often each position on the last axis of `pvals` comes up in `n` categorical draws."""
        pvals, n = as_float(pvals), as_variable(n)
        batch = broadcast_lengths([pvals[..., 0], n]) if size is None else as_lengths(size)
        trials = as_length(reductions.max(n) if n.ndim else n)
        picks = self.categorical(p=pvals, size=[trials, *batch])
        if n.ndim:
            picks = switch(positions(picks, 0) < with_rank(n, picks.ndim), picks, -1)
        return convert(
            reductions.sum(one_hot(picks, length_of(pvals, -1), "bool"), 0), Precision(dtype_name(dtype))
        )

    def permutation(self, *, x: Value) -> Variable:
        """The integers below `x`, or the rows of `x`, in a random order."""
        x = as_variable(x)
        order = argsort(self._draw("bits", "uint64", [length_of(x, 0) if x.ndim else as_length(x)]))
        return x[order] if x.ndim else order

    def choice(self, *, a: Value, size: Value = None, replace: bool = True, p: Value = None) -> Variable:
        """Integers below `a`, or rows of `a`, drawn evenly or with probabilities `p`."""
        a, lengths = as_variable(a), as_lengths(() if size is None else size)
        count = length_of(a, 0) if a.ndim else as_length(a)
        _require("p", p)
        p = None if p is None else specify_shape(as_float(p), [count])
        if replace and p is None:
            picks = self.integers(high=count, size=lengths)
        elif replace:
            # The draws of `categorical`, by a search, since there may be many among very many.
            running = reductions.cumsum(p)
            u = self.random(size=lengths, dtype=running.type.dtype)
            picks = minimum(
                searchsorted(running, u * running[-1], "right"), searchsorted(running, running[-1])
            )
        else:
            waits = self._draw("exponential", "float64" if p is None else p.type.dtype, [count])
            picks = argsort(waits if p is None else waits / p)[arange(product(lengths))].reshape(lengths)
        return a[picks] if a.ndim else picks


for _name, _draw in list(vars(RandomStreams).items()):
    if not _name.startswith("_") and _name != "seed":
        setattr(RandomStreams, _name, _advising(_draw))
