"""Exponentials, logarithms, trigonometry and special functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.graph.scalar import select
from labgraph.graph.types import Array
from labgraph.tensor.arithmetic import sqrt, square
from labgraph.tensor.elementwise import Function, Over, define, formula, scipy
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_integer
from labgraph.tensor.logic import equal, isnan, switch
from labgraph.tensor.promotion import as_float, promote_to_float

LOG_2, LOG_10, ROOT_PI = math.log(2), math.log(10), math.sqrt(math.pi)


def _numpy(name: str, summary: str, *partials: Callable[..., Any]) -> Function:
    return define(name, summary, getattr(np, name), formula(name), *partials)


def _special(name: str, summary: str, *partials: Callable[..., Any]) -> Function:
    return define(name, summary, scipy(name), formula(name), *partials)


exp = _numpy("exp", "`e ** x`.", lambda x, y: y)
exp2 = _numpy("exp2", "`2 ** x`.", lambda x, y: y * LOG_2)
expm1 = _numpy("expm1", "`exp(x) - 1`, accurate near zero.", lambda x, y: exp(x))
log = _numpy("log", "The natural logarithm.", lambda x, y: Over(x))
log2 = _numpy("log2", "The logarithm to base 2.", lambda x, y: Over(x * LOG_2))
log10 = _numpy("log10", "The logarithm to base 10.", lambda x, y: Over(x * LOG_10))
log1p = _numpy("log1p", "`log(1 + x)`, accurate near zero.", lambda x, y: Over(1 + x))
cbrt = _numpy("cbrt", "The cube root.", lambda x, y: Over(3 * square(y)))

sin = _numpy("sin", "The sine.", lambda x, y: cos(x))
cos: Function = _numpy("cos", "The cosine.", lambda x, y: -sin(x))
tan = _numpy("tan", "The tangent.", lambda x, y: 1 + square(y))
arcsin = _numpy("arcsin", "The inverse sine.", lambda x, y: Over(sqrt((1 - x) * (1 + x))))
arccos = _numpy("arccos", "The inverse cosine.", lambda x, y: Over(-sqrt((1 - x) * (1 + x))))
arctan = _numpy("arctan", "The inverse tangent.", lambda x, y: Over(1 + square(x)))
sinh = _numpy("sinh", "The hyperbolic sine.", lambda x, y: cosh(x))
cosh: Function = _numpy("cosh", "The hyperbolic cosine.", lambda x, y: sinh(x))
tanh = _numpy("tanh", "The hyperbolic tangent.", lambda x, y: 1 - square(y))
arcsinh = _numpy("arcsinh", "The inverse hyperbolic sine.", lambda x, y: Over(hypot(x, 1)))
arccosh = _numpy("arccosh", "The inverse hyperbolic cosine.", lambda x, y: Over(sqrt(x - 1) * sqrt(x + 1)))
arctanh = _numpy("arctanh", "The inverse hyperbolic tangent.", lambda x, y: Over((1 - x) * (1 + x)))


def nonzero_or_one(x: Variable) -> Variable:
    """`x` with 1 for 0: a safe divisor where the dividend is zero as well."""
    return switch(equal(x, 0), 1, x)


def _over_squared_radius(x: Variable, a: Variable, b: Variable) -> Variable:
    radius = hypot(a, b)
    return x / radius / radius


def _log_share(own: Variable, rival: Variable) -> Variable:
    # Equal infinities have no difference, but still share evenly.
    return sigmoid(switch(equal(own, rival) & isnan(own - rival), 0, own - rival))


arctan2 = _numpy(
    "arctan2",
    "`arctan2(y, x)`: the angle of the point (x, y).",
    lambda a, b, y: _over_squared_radius(b, a, b),
    lambda a, b, y: _over_squared_radius(-a, a, b),
)
hypot: Function = _numpy(
    "hypot",
    "`sqrt(a * a + b * b)`, without overflow.",
    lambda a, b, y: a / nonzero_or_one(y),
    lambda a, b, y: b / nonzero_or_one(y),
)
logaddexp = _numpy(
    "logaddexp",
    "`log(exp(a) + exp(b))`, without overflow.",
    lambda a, b, y: _log_share(a, b),
    lambda a, b, y: _log_share(b, a),
)


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


sigmoid = define("sigmoid", "`1 / (1 + exp(-x))`.", _sigmoid, formula("sigmoid"), lambda x, y: y * (1 - y))
softplus = define(
    "softplus",
    "`log(1 + exp(x))`, without overflow.",
    lambda x: np.logaddexp(x, 0),
    formula("softplus"),
    lambda x, y: sigmoid(x),
)
_relu = define(
    "relu",
    "`x` where it is positive or NaN, else 0.",
    lambda x: np.where(x <= 0, 0, x),
    lambda x: select(x <= 0, 0, x),
    lambda x, y: lambda g: switch(y <= 0, 0, g),
    domain="number",
)

erf = _special("erf", "The error function.", lambda x, y: exp(-square(x)) * (2 / ROOT_PI))
erfc = _special(
    "erfc", "`1 - erf(x)`, accurate for large `x`.", lambda x, y: exp(-square(x)) * (-2 / ROOT_PI)
)
erfcx = _special("erfcx", "`exp(x * x) * erfc(x)`, without overflow.", lambda x, y: 2 * x * y - 2 / ROOT_PI)
erfinv = _special("erfinv", "The inverse of `erf`.", lambda x, y: exp(square(y)) * (ROOT_PI / 2))
gamma = _special("gamma", "The gamma function.", lambda x, y: y * digamma(x))
gammaln = _special("gammaln", "The logarithm of the gamma function's size.", lambda x, y: digamma(x))
digamma: Function = _special("digamma", "The derivative of `gammaln`.", lambda x, y: polygamma(1, x))

HIGHEST_POLYGAMMA = 12


def _define_polygamma(order: int) -> Function:
    reference, native = partial(scipy("polygamma"), order), partial(formula("polygamma"), order)
    return define(f"polygamma{order}", "", reference, native, lambda x, y: polygamma(order + 1, x))


_POLYGAMMAS = [digamma, *map(_define_polygamma, range(1, HIGHEST_POLYGAMMA + 1))]


def polygamma(order: int, x: Value) -> Variable:
    """The derivative of `digamma` of that order."""
    order = as_integer(order, "the order of polygamma")
    if not 0 <= order <= HIGHEST_POLYGAMMA:
        raise ValueError(f"polygamma has orders 0 to {HIGHEST_POLYGAMMA}, not {order}")
    return _POLYGAMMAS[order](x)


def relu(x: Value, alpha: Value = 0) -> Variable:
    """`x` where it is positive, else `alpha * x`. The gradient at 0 is `alpha`."""
    if isinstance(alpha, int | float) and alpha == 0:
        return _relu(x)
    x, alpha = promote_to_float(x, alpha)
    return switch(x > 0, x, alpha * x)


def log_sigmoid(x: Value) -> Variable:
    """`log(sigmoid(x))`, without underflow."""
    return -softplus(-as_float(x))


def logit(p: Value) -> Variable:
    """The inverse of `sigmoid`."""
    p = as_float(p)
    return log(p) - log1p(-p)


def log1mexp(x: Value) -> Variable:
    """`log(1 - exp(x))` for negative `x`, accurate at both ends."""
    x = as_float(x)
    return switch(x < -LOG_2, log1p(-exp(x)), log(-expm1(x)))


def logaddexp2(a: Value, b: Value) -> Variable:
    """`log2(2 ** a + 2 ** b)`, without overflow."""
    a, b = promote_to_float(a, b)
    return logaddexp(a * LOG_2, b * LOG_2) / LOG_2


def xlogy(x: Value, y: Value) -> Variable:
    """`x * log(y)`, and zero where both are zero."""
    x, y = promote_to_float(x, y)
    return x * log(switch(equal(x, 0) & equal(y, 0), 1, y))


def sinc(x: Value) -> Variable:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    angle = as_float(x) * math.pi
    # Near zero the quotient's derivatives cancel badly, and its series is exact to rounding.
    near, t = abs(angle) < 0.1, square(angle)
    series = 1 - t / 6 * (1 - t / 20 * (1 - t / 42 * (1 - t / 72 * (1 - t / 110))))
    return switch(near, series, sin(angle) / switch(near, 1, angle))


def erfcinv(x: Value) -> Variable:
    """The inverse of `erfc`, accurate also for tiny `x`."""
    x = as_float(x)
    in_tail = (x > 0) & (x < 0.01)
    # 1 - x has lost the digits of a tiny x, so there Newton's method refines an asymptotic guess.
    target = log(switch(in_tail, x, 0.01))
    y = sqrt(-target - 0.5 * log(-math.pi * target))
    for _ in range(4):
        y = y + (log(erfcx(y)) - square(y) - target) * erfcx(y) * (ROOT_PI / 2)
    return switch(in_tail, y, erfinv(1 - x))


def log_erfc(x: Value) -> Variable:
    """`log(erfc(x))`, without underflow."""
    x = as_float(x)
    return switch(x > 0, log(erfcx(x)) - square(x), log1p(erf(-x)))


def ndtr(x: Value) -> Variable:
    """The standard normal distribution function."""
    return 0.5 * erfc(as_float(x) * -math.sqrt(0.5))


def log_ndtr(x: Value) -> Variable:
    """`log(ndtr(x))`, without underflow."""
    z = as_float(x) * math.sqrt(0.5)
    return switch(z < 0, log(0.5 * erfcx(-z)) - square(z), log1p(-0.5 * erfc(z)))


def ndtri(p: Value) -> Variable:
    """The inverse of `ndtr`."""
    return -math.sqrt(2) * erfcinv(2 * as_float(p))


def betaln(a: Value, b: Value) -> Variable:
    """The logarithm of the beta function."""
    a, b = promote_to_float(a, b)
    return gammaln(a) + gammaln(b) - gammaln(a + b)
