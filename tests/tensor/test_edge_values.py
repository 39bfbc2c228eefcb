"""Elementwise functions are exact to NumPy at the ends of their dtypes."""

import itertools

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T

ANY = (
    "add multiply maximum minimum fmax fmin less less_equal greater greater_equal equal not_equal logical_xor"
)
NUMBERS = f"{ANY} subtract floor_divide remainder fmod"
BITS = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "int" in dtype:
        limits = np.iinfo(dtype)
        values = [
            0,
            1,
            2,
            7,
            -1,
            -2,
            -7,
            limits.bits - 1,
            limits.bits,
            limits.min,
            limits.min + 1,
            limits.max,
        ]
        return np.array([value for value in values if value >= limits.min], dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.1, 0.5, 1, 1.5, 2.5, 7, 1e20, limits.max, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def check(backend, dtype, binary, unary):
    first, second = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    a, b = T.vector(dtype=dtype), T.vector(dtype=dtype)
    outputs = {name: getattr(T, name)(a, b) for name in binary.split()}
    outputs |= {name: getattr(T, name)(a) for name in unary.split()}
    for name, got in lg.function([a, b], outputs, **backend)(first, second).items():
        with np.errstate(all="ignore"):
            want = getattr(np, name)(*((first,) if name in unary.split() else (first, second)))
        np.testing.assert_array_equal(got, want, name, strict=True)
        # Which of two zeros is the larger depends, in NumPy, on the processor.
        if want.dtype.kind == "f" and "max" not in name and "min" not in name:
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), name)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats(backend, dtype):
    unary = "negative absolute sign floor ceil trunc rint sqrt square reciprocal isnan isinf isfinite signbit"
    check(backend, dtype, f"{NUMBERS} divide copysign nextafter heaviside", unary)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_integers(backend, dtype):
    check(
        backend,
        dtype,
        f"{NUMBERS} {BITS} gcd",
        "bitwise_count negative absolute sign invert square isnan logical_not",
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_parts_of_a_float(backend, dtype):
    x, data = T.vector(dtype=dtype), edges(dtype)
    results = lg.function([x], [*T.frexp(x), *T.modf(x), T.spacing(x)], **backend)(data)
    with np.errstate(all="ignore"):
        for got, want in zip(results, [*np.frexp(data), *np.modf(data), np.spacing(data)], strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_booleans(backend):
    check(backend, "bool", f"{ANY} {BITS} floor_divide", "invert absolute logical_not")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_integer_powers_wrap_and_negative_ones_truncate(backend, dtype):
    pairs = list(itertools.product(edges(dtype).tolist(), repeat=2))
    exact = [pow(b, e, 2**64) if e >= 0 else (b ** (e % 2) if abs(b) == 1 else 0) % 2**64 for b, e in pairs]
    base, exponent = T.vector(dtype=dtype), T.vector(dtype=dtype)
    got = lg.function([base, exponent], base**exponent, **backend)(*np.array(pairs, dtype).T)
    np.testing.assert_array_equal(got, np.array(exact, "uint64").astype(dtype), strict=True)


def test_nan_is_kept_by_extremes_and_by_arithmetic(backend):
    x = T.fmatrix()
    data = np.float32([[2, 9, np.nan, np.nan], [-np.inf, 1, 1, 0]])
    outputs = [x.max(1), x.min(), x.argmin(1), x.argmax(1), T.relu(x), T.clip(x, 0, 1), x - x, 0 * x]
    with np.errstate(invalid="ignore"):
        wanted = [
            data.max(1),
            np.nan,
            [2, 0],
            [2, 1],
            np.maximum(data, 0),
            data.clip(0, 1),
            data - data,
            0 * data,
        ]
    for got, want in zip(lg.function([x], outputs, **backend)(data), wanted, strict=True):
        np.testing.assert_array_equal(got, want)


def test_a_failed_matrix_is_nan_and_spares_its_batch(backend):
    a = T.dtensor3()
    good, singular, indefinite = [[4.0, 1], [1, 3]], [[0.0, 0], [0, 4]], [[1.0, 3], [3, 1]]
    outputs = [T.linalg.inv(a), T.linalg.cholesky(a), *T.linalg.slogdet(a), T.linalg.eigvalsh(a)]
    data = np.array([good, singular, indefinite, np.full((2, 2), np.nan)])
    inverse, factor, sign, logarithm, values = lg.function([a], outputs, **backend)(data)
    np.testing.assert_allclose(inverse[[0, 2]], np.linalg.inv([good, indefinite]))
    np.testing.assert_allclose(factor[0], np.linalg.cholesky(good))
    np.testing.assert_allclose(values[:3], np.linalg.eigvalsh(data[:3]))
    assert np.isnan(inverse[[1, 3]]).all() and np.isnan(factor[1:]).all() and np.isnan(values[3]).all()
    np.testing.assert_array_equal(sign[:3], [1, 0, -1])
    np.testing.assert_allclose(logarithm, [np.log(11), -np.inf, np.log(8), np.nan])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tanh_is_odd(dtype, backend):
    x, data = T.vector(dtype=dtype), np.geomspace(1e-6, 30, 2001, dtype=dtype)
    f = lg.function([x], T.tanh(x), **backend)
    np.testing.assert_array_equal(f(-data), -f(data))


def test_argsort_of_float32_keeps_ties_in_order():
    x = T.fvector()
    data = np.float32([0.0, np.nan, -0.0, -np.inf, 2, -np.nan, 0.0, -3, np.inf, 2, -1e-45, np.nan])
    np.testing.assert_array_equal(T.argsort(x).eval({x: data}), np.argsort(data, kind="stable"))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_division_by_a_constant(dtype, backend):
    limits, k = np.iinfo(dtype), T.vector(dtype=dtype)
    data = np.array([limits.min, limits.min + 1, 0, 6, 7, limits.max], dtype)
    results = lg.function([k], [part for d in (1, 7, 64) for part in divmod(k, d)], **backend)(data)
    np.testing.assert_array_equal(results, [part for d in (1, 7, 64) for part in divmod(data, d)])
