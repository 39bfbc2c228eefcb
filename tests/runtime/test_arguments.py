"""How arguments meet inputs."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import labgraph as lg
import labgraph.tensor as T


def identity(dtype, shape=(None,), **options):
    data = T.tensor(dtype=dtype, shape=shape)
    return lg.function([data], data, **{"mode": "reference", **options})


def test_every_kind_of_array_is_an_ordinary_argument(backend):
    x = T.fmatrix()
    f = lg.function([x], x * 2, **backend)
    base = np.arange(6, dtype="float32").reshape(2, 3)
    frozen = base.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + base.tobytes(), "float32", offset=1).reshape(2, 3)
    mixed = pd.DataFrame(base).astype({0: "Int64", 1: "Float64"})
    for argument in (
        base,
        base.tolist(),
        base.astype("float64"),
        base.astype("uint8"),
        base.astype(">f4"),
        np.asfortranarray(base),
        np.repeat(base, 2, axis=1)[:, ::2],
        frozen,
        unaligned,
        pd.DataFrame(base),
        mixed,
    ):
        result = f(argument)
        assert type(result) is np.ndarray and result.dtype == "float32"
        np.testing.assert_array_equal(result, base * 2)


@pytest.mark.parametrize(
    ("dtype", "argument"),
    [
        ("float32", [0.1, np.inf, np.nan]),
        ("int8", [-128.0, 127.0]),
        ("uint64", [2**64 - 1]),
        ("int64", [-(2.0**63)]),
        ("bool", [0, 1]),
        ("int32", []),
        ("float64", [10**30]),
        ("float32", [Fraction(1, 3), Decimal("0.1")]),
        ("int64", [2**60 + 1, 1.0]),
    ],
)
def test_a_value_that_only_rounds_is_converted(dtype, argument):
    np.testing.assert_array_equal(identity(dtype)(argument), np.array(argument, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "argument", "message"),
    [
        ("float32", [1, 1e39], r"1e\+39 at \[1\] overflows"),
        ("int32", [1, 2.5], "2.5 at .* not a whole number"),
        ("int32", [np.nan], "not a whole number"),
        ("int64", [np.inf], "out of its range"),
        ("int64", [2.0**63], "out of its range"),
        ("int64", [2**70], "out of its range"),
        ("int32", np.float32([2**31]), "out of its range"),
        ("int8", [128], "out of its range"),
        ("uint8", [-1], "out of its range"),
        ("int64", [-(2**63) - 1], "-9223372036854775809 at .* out of its range"),
        ("float64", [10**400], "out of its range"),
        ("int32", [Fraction(1, 2)], "not a whole number"),
        ("float64", [1, None], r"None at \[1\]"),
        ("float64", np.ma.masked, "masked"),
        ("float64", [np.ma.masked_equal([1.0, 2], 2)], "masked"),
        ("bool", [2], "out of its range"),
        ("float64", [[1.0]], r"has 1 dimension\(s\), but its argument has 2"),
        ("float64", [[1.0], [1, 2]], "rectangular"),
        ("float64", ["1"], "real numbers"),
        ("float64", [1j], "real numbers"),
        ("float64", None, "but got None"),
        ("float64", T.vector(), "symbolic"),
        ("float64", np.ma.masked_equal([1.0, 2], 2), "masked"),
    ],
)
def test_any_other_value_is_refused_by_the_inputs_name(dtype, argument, message):
    with pytest.raises(TypeError, match=f"input 'data' .*{message}"):
        identity(dtype)(argument)


def test_a_table_keeps_its_large_integers_beside_a_column_of_floats():
    table = pd.DataFrame({"id": [2**60 + 1], "count": [2.0]})
    assert identity("int64", (None, 2))(table).tolist() == [[2**60 + 1, 2]]


def test_a_shared_variable_refuses_a_mask_too():
    with pytest.raises(TypeError, match="mask"):
        lg.shared(np.zeros(2)).set_value(np.ma.masked_equal([1.0, 2], 2))


def test_an_input_may_be_called_self():
    x = T.scalar("self")
    assert lg.function([x], x, mode="reference")(self=2) == 2


def test_a_declared_length_is_enforced():
    f = identity("float64", (None, 2))
    assert f(np.ones((5, 2))).shape == (5, 2)
    with pytest.raises(ValueError, match=r"input 'data' has shape \(\?, 2\).*\(5, 3\)"):
        f(np.ones((5, 3)))


def test_rounding_may_be_forbidden():
    f = identity("float32", allow_input_downcast=False)
    assert f([0.5, 3]).tolist() == [0.5, 3]
    for argument in (np.array([0.1]), [0.1], [2**24 + 1]):
        with pytest.raises(TypeError, match="would be rounded"):
            f(argument)


def test_arguments_by_name():
    a, b = T.scalar(), T.scalar("second")
    f = lg.function([a, b], a - b, mode="reference")
    assert f(second=1, a=5) == f(5, second=1) == 4
    for message, call in {
        "no argument was given for input 'second'": lambda: f(1),
        "takes 2 argument": lambda: f(1, 2, 3),
        "no input named 'b'": lambda: f(1, b=2),
        "'a' was given twice": lambda: f(1, a=2),
    }.items():
        with pytest.raises(TypeError, match=message):
            call()
