"""Every formula against mpmath across its range, and against NumPy or SciPy at the special values."""

import math
from functools import cache, partial

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import labgraph as lg
import labgraph.tensor as T
from labgraph.tensor import formulas
from tests.support.scalars import evaluate_formula

DTYPES = ["float32", "float64"]
BINARY = {"arctan2", "fmod", "hypot", "logaddexp", "power"}
NAMES = sorted({*formulas.__all__, "trigamma", "tetragamma"} - {"polygamma"})
ORDERS = {"trigamma": 1, "tetragamma": 2}
# In float64 these are the C library's, or cancel at negative arguments as SciPy's do.
LIMITS = {"gamma": 8}
REFLECTED = {"digamma", "gammaln", *ORDERS}


def exact_erfcx(x):
    return mp.erfc(x) * mp.exp(x * x) if x < 1e9 else 1 / (x * mp.sqrt(mp.pi))


def exact_polygamma(order, x):
    """mpmath itself would sum a term for each integer down to a negative x."""
    if x > 0:
        return mp.psi(order, x)
    reflection = (mp.pi / mp.sinpi(x)) ** (order + 1) * (1 if order == 1 else -2 * mp.cospi(x))
    return reflection + (-1) ** order * mp.psi(order, 1 - x)


EXACT = {
    **{
        f"arc{name}": getattr(mp, f"a{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    **{name: partial(exact_polygamma, order) for name, order in ORDERS.items()},
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "erfc": lambda x: mp.erfc(min(max(x, -50), 50)),
    "erfcx": exact_erfcx,
    "exp2": lambda x: 2**x,
    "fmod": lambda x, y: mp.sign(x) * (abs(x) % abs(y)),
    "gammaln": lambda x: mp.loggamma(x).real,
    "log2": lambda x: mp.log(x, 2),
    "logaddexp": lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y))),
    "softplus": lambda x: max(x, 0) + mp.log1p(mp.exp(-abs(x))),
}
LIBRARY = {
    **{name: partial(special.polygamma, order) for name, order in ORDERS.items()},
    "erfinv": lambda x: np.copysign(special.erfinv(x), x),
    "gammaln": lambda x: np.where(abs(x) < 1e-300, -np.log(abs(x)), special.gammaln(x)),
    "sigmoid": lambda x: np.exp(special.log_expit(x)),
    "softplus": lambda x: np.logaddexp(0, x),
}


def function_of(module, name):
    return partial(module.polygamma, ORDERS[name]) if name in ORDERS else getattr(module, name)


def samples(dtype, rng, count=24):
    """Every binade, the usual scales, and the edges: near 1, multiples of pi / 2, overflow and underflow."""
    info = np.finfo(dtype)
    spread = np.ldexp(
        rng.uniform(0.5, 1, 2 * count), rng.integers(info.minexp - info.nmant, info.maxexp, 2 * count)
    )
    parts = [spread, *(rng.uniform(0, scale, count) for scale in (0.4, 1, 1, 2, 4, 10, 30, 1e4))]
    parts.append(1 + rng.uniform(-1, 1, count) * 2.0 ** -rng.integers(info.nmant, size=count))
    parts.append(np.rint(2 ** rng.uniform(0, 42, count)) * (np.pi / 2))
    parts.append(math.log(info.max) + rng.uniform(-0.7, 0.7, count))
    parts.append(rng.uniform(-math.log(info.tiny), -math.log(info.smallest_subnormal), count))
    values = np.concatenate(parts)
    return (values * rng.choice([-1, 1], values.size)).astype(dtype)


def special_values(dtype):
    info = np.finfo(dtype)
    values = np.array([0, 0.5, 1, 2, 3, np.inf, np.nan, info.max, info.smallest_subnormal], dtype)
    return np.concatenate([values, -values])


@cache
def case(name, dtype):
    """Arguments, and the right answers as float64 pairs whose sum has digits to spare."""
    rng, edges = np.random.default_rng(0), special_values(dtype)
    x, y = samples(dtype, rng), rng.permutation(samples(dtype, rng))
    with np.errstate(all="ignore"):
        if name == "power":  # exponents that spread the results over the whole range
            y = (rng.uniform(-1.05, 1, x.size) * math.log(np.finfo(dtype).max) / np.log(abs(x))).astype(dtype)
            y = np.where(x < 0, np.rint(y), y)
        if name == "logaddexp":  # away from results near zero
            x = abs(x) + 1
        if name in REFLECTED and dtype == "float64":
            x = abs(x)
        arguments = [np.r_[x, edges]]
        if name in BINARY:
            arguments = [np.r_[x, np.repeat(edges, edges.size)], np.r_[y, np.tile(edges, edges.size)]]
        library = LIBRARY.get(name) or getattr(np, name, None) or getattr(special, name)
        high = library(*(argument.astype("float64") for argument in arguments))
    low = np.zeros_like(high)
    exact = EXACT.get(name) or getattr(mp, name)
    with mp.workprec(120):
        for index in np.flatnonzero(np.isfinite(high[: x.size])):
            value = exact(*(mp.mpf(float(argument[index])) for argument in arguments))
            if value:  # mpmath's zero has no sign
                high[index] = value
                low[index] = value - high[index]
    return arguments, high, low


def assert_accurate(name, dtype, result):
    arguments, high, low = case(name, dtype)
    assert result.dtype == dtype
    with np.errstate(all="ignore"):
        rounded = high.astype(dtype)
        ulps = abs((result - high) - low) / np.spacing(np.minimum(abs(rounded), np.finfo(dtype).max / 1.5))
    limit = np.full(high.shape, LIMITS.get(name, 4) if dtype == "float64" else 4)
    if name in REFLECTED and dtype == "float64":
        limit[arguments[0] < 0] = 1000
    right = np.where(
        np.isfinite(rounded), ulps <= limit, (result == rounded) | np.isnan(result) & np.isnan(high)
    )
    right &= (high != 0) | (result != 0) | (np.signbit(result) == np.signbit(high))
    wrong = [column[~right][:5] for column in (*arguments, result, high)]
    assert right.all(), f"{name}: arguments, result and expected: {wrong}"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES)
def test_formula_is_within_four_ulp(name, dtype):
    assert_accurate(name, dtype, evaluate_formula(function_of(formulas, name), *case(name, dtype)[0]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_back_ends_keep_that_accuracy(dtype, backend):
    inputs = {name: [T.vector(dtype=dtype) for _ in case(name, dtype)[0]] for name in NAMES}
    outputs = [function_of(T, name)(*inputs[name]) for name in NAMES]
    function = lg.function([x for name in NAMES for x in inputs[name]], outputs, **backend)
    results = function(*(array for name in NAMES for array in case(name, dtype)[0]))
    for name, result in zip(NAMES, results, strict=True):
        if backend.get("mode") == "reference":  # SciPy promises no bound in ulp, and no subnormals
            with np.errstate(over="ignore"):
                expected = case(name, dtype)[1].astype(dtype)
            normal = ~(abs(case(name, dtype)[0][0]) < np.finfo(dtype).tiny)
            np.testing.assert_allclose(result[normal], expected[normal], 1e-4, 1e-4, err_msg=name)
        else:
            assert_accurate(name, dtype, result)


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_that_a_float_holds_are_exact(dtype):
    def run(name, *arguments):
        return evaluate_formula(getattr(formulas, name), *(np.array(values, dtype) for values in arguments))

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    np.testing.assert_array_equal(run("exp2", exponents), np.ldexp(1.0, exponents))
    np.testing.assert_array_equal(run("log2", np.ldexp(1.0, exponents)), exponents)
    np.testing.assert_array_equal(run("log10", [float(f"1e{n}") for n in range(-30, 31)]), range(-30, 31))
    bases, powers = (grid.ravel() for grid in np.mgrid[-15:16, 0:7])
    np.testing.assert_array_equal(run("power", bases, powers), bases**powers)
    np.testing.assert_array_equal(run("power", bases**2, np.full(bases.size, 0.5)), abs(bases))
    for name, value in {"exp": 1, "cos": 1, "cosh": 1, "erfc": 1, "erfcx": 1, "sigmoid": 0.5}.items():
        assert run(name, [0]) == value


@pytest.mark.parametrize("dtype", DTYPES)
def test_bounded_functions_stay_in_bounds(dtype):
    x = np.linspace(-40, 40, 4001, dtype=dtype)
    for name in ("tanh", "sigmoid", "erf"):
        values = evaluate_formula(getattr(formulas, name), x)
        assert abs(values).max() == values[-1] == 1


@pytest.mark.parametrize("order", range(6))
def test_polygamma_reflects_negative_arguments(order):
    x = np.random.default_rng(0).uniform(-20, 0, 40)
    expected = [float(mp.psi(order, value)) for value in x]
    np.testing.assert_allclose(evaluate_formula(partial(formulas.polygamma, order), x), expected, 1e-12)
