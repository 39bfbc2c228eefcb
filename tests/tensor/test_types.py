"""The type rules, Python's protocols on variables, shared variables, and what misuse is told."""

import pickle

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T

NAMES = {"f": T.fvector(), "d": T.dvector(), "i": T.lvector(), "b": T.vector(dtype="uint8"), "np": np, "T": T}
NAMES |= {
    "mask": T.vector(dtype="bool"),
    "x": T.tensor("x", shape=(3, 4)),
    "y": T.matrix("y"),
    "n": T.iscalar(),
}


def kind(x):
    return "weak" if x.type.weak else x.type.dtype


@pytest.mark.parametrize(
    ("expression", "expected"),
    {
        "f * i": "float32", "f + mask": "float32", "f * 0.1": "float32", "np.float64(2) * f": "float32",
        "f * [0.5, 2]": "float32", "f / f.shape[0]": "float32", "f * (T.arange(n) - n / 2)": "float32",
        "f * T.exp(-i)": "float32", "f * i.mean()": "float32", "T.concatenate([f, i / 2])": "float32",
        "T.switch(d > 0, f, 0.0)": "float32", "T.set_subtensor(f[0], d[0])": "float32",
        "np.float32(2) * i": "float32", "np.ones(3, 'float32') @ f": "float32",
        "np.tanh(f)": "float32", "f * T.linspace(0, 1, n)": "float32",
        "f * d": "float64", "np.ones(3) * f": "float64", "f * T.constant([0.5])": "float64",
        "f * T.zeros(3)": "float64", "f * T.eye(2)": "float64", "f * T.full((), 0.5)": "float64",
        "f * (i / 2).astype('float64')": "float64", "f * T.RandomStreams(0).normal()": "float64",
        "i / 2": "weak", "1 / y.shape[0]": "weak", "T.sqrt(n)": "weak", "mask * 0.5": "weak",
        "T.switch(mask, 1.0, 0)": "weak", "(i / 2)[1:].sum()": "weak", "n ** -1": "weak",
        "b + 1": "uint8", "b + 300": "int64", "b * -1": "int64", "b + n": "int32", "1 - mask": "int64",
        "b.sum()": "uint64", "mask.sum()": "int64", "mask & (f > 0)": "bool", "np.float32(1) < d": "bool",
    }.items(),
)  # fmt: skip
def test_result_type(expression, expected):
    assert kind(eval(expression, NAMES)) == expected


def test_a_weak_float_is_not_rounded_on_its_way_to_float64(backend):
    with lg.config.override(floatX="float32"):
        n, d = T.iscalar(), T.dscalar()
        third = 1 / n
        alone, met = lg.function([n, d], [third, d + third + 0.1], **backend)(3, 0.0)
    assert (alone.dtype, met) == ("float32", 1 / 3 + 0.1)


def test_equality_is_identity_as_a_truth_value():
    a, b, other = T.tensor(shape=(2,)), T.tensor(shape=(3,)), T.vector()
    assert [b, other, a].index(a) == 2 and a != b and a not in (None, "a", other)
    assert (a == other).type.shape == (2,)
    with pytest.raises(lg.GraphError, match="cannot broadcast"):
        T.switch(a == b, 1, 0)


def test_each_expression_is_a_new_variable():
    x = T.vector()
    shape = x.shape
    assert not any(
        new is x for new in (x[:], x[...], +x, x**1, x.astype(x.dtype), x.T, x.sum(()), T.pad(x, 0))
    )
    assert shape[0] is not shape[0]


def test_arithmetic_on_a_shape_is_still_a_shape():
    x = T.tensor(shape=(2, None, 5))
    assert T.zeros(T.concatenate([x.shape[::-1] * 2, [x.shape[::2].prod()]])).type.shape == (10, None, 4, 10)
    assert T.ones(T.set_subtensor(x.shape[1], 7)).type.shape == (2, 7, 5)


def test_prefixed_and_plural_inputs():
    assert [str(x.type) for x in (T.bcol(), T.frow(), T.ltensor3())] == [
        "int8 (?, 1)",
        "float32 (1, ?)",
        "int64 (?, ?, ?)",
    ]
    assert [x.name for x in T.dmatrices("ab") + T.iscalars("one", "two")] == ["a", "b", "one", "two"]


@pytest.mark.parametrize(
    ("expression", "error", "text"),
    [
        ("bool(f > 0)", TypeError, "T.switch"),
        ("bool(f == 0)", TypeError, "T.switch"),
        ("list(f)", TypeError, "lg.scan"),
        ("f.__setitem__(0, 1)", TypeError, "T.set_subtensor"),
        ("np.asarray(f)", TypeError, "lg.as_op"),
        ("len(f)", TypeError, "x.shape"),
        ("range(n)", TypeError, "T.arange"),
        ("np.ones(3)[n]", TypeError, "T.constant"),
        ("T.inc_subtensor(i[0], 0.5)", TypeError, "astype"),
        ("T.set_subtensor(b[0], 300)", OverflowError, "uint8 cannot hold 300"),
        ("float(n)", TypeError, "astype"),
        ("f > 0 & f", TypeError, "parentheses"),
        ("f + 'text'", TypeError, "not this str"),
        ("T.vector(dtype='complex64')", TypeError, "no dtype complex64"),
        ("T.zeros((n / 2,))", TypeError, "//"),
        ("T.zeros(i)", TypeError, "T.specify_shape"),
        ("T.set_subtensor(f, 1)", TypeError, r"x\[1:3\]"),
        ("T.fft", AttributeError, "lg.as_op"),
        ("f[d]", IndexError, "astype"),
        ("f[0, 0]", IndexError, "2 are indexed"),
        ("x[3]", IndexError, r"out of range for axis 0 of x \(3, 4\)"),
        ("x[np.ones(4, bool)]", IndexError, "does not match"),
        ("y.sum(2)", ValueError, "axis 2"),
        ("x + x.T", lg.GraphError, r"add cannot broadcast x \(3, 4\) and"),
        ("x @ x", lg.GraphError, "has length 4, but axis 0 of the second has 3"),
        ("x.reshape(5, -1)", lg.GraphError, r"cannot reshape x \(3, 4\) to \(5, -1\)"),
        ("T.concatenate([x, x.T])", lg.GraphError, "cannot join"),
        ("T.set_subtensor(x[0], x[:, 0])", lg.GraphError, "cannot write"),
        ("x[:0].max(0)", lg.GraphError, "empty"),
        ("T.linalg.inv(x)", lg.GraphError, "square"),
        ("T.conv1d(x[None], x[None, :2])", lg.GraphError, "3 channels"),
        ("T.max_pool2d(x, 4)", lg.GraphError, "does not fit"),
        ("T.einsum('ijk', x)", ValueError, "do not fit"),
    ],
)
def test_misuse_is_explained(expression, error, text):
    with pytest.raises(error, match=text):
        eval(expression, NAMES)


@pytest.mark.parametrize(
    "expression", ["d[i]", "d[i[0]]", "T.inc_subtensor(d[i], 1)", "T.set_subtensor(d[i[0]], 1)"]
)
def test_an_index_out_of_range_is_an_index_error(backend, expression):
    function = lg.function([NAMES["d"], NAMES["i"]], eval(expression, NAMES), **backend)
    function([1.0, 2], [-2])
    for index in (2, -3, 2**40):
        with pytest.raises(IndexError):
            function([1.0, 2], [index])


def test_shared_values_are_private_copies():
    source = np.ones((2, 3), "float32")
    w = lg.shared(source.T)
    source[:] = w.get_value().T[:] = 5
    assert w.get_value().tolist() == [[1, 1]] * 3
    w.set_value([[0.1]])
    assert (w.get_value().dtype, w.get_value().shape) == ("float32", (1, 1))
    for value, error in (([1.0], TypeError), ([[1e300]], ValueError)):
        with pytest.raises(error, match="w "):
            w.set_value(value)
    with pytest.raises(ValueError, match="0.5, which int64 cannot hold"):
        lg.shared(3).set_value(0.5)


def test_shared_dtypes_and_parameters():
    with lg.config.override(floatX="float32"):
        variables = [lg.shared(value) for value in (0.5, [0.5], np.float64(0.5), np.zeros(1), 3)]
    assert [w.dtype for w in variables] == ["float32", "float32", "float64", "float64", "int64"]
    assert lg.parameters(sum(variables) + T.RandomStreams(0).normal()) == variables[:4]


def test_eval_builds_once_and_does_not_stop_pickling():
    x = T.dvector("x")
    y = (x * 2)[1:]
    assert (
        y.eval({x: [1, 2]}).tolist() == y.eval({"x": [5, 2]}).tolist() == y.eval({x: [0, 2]}).tolist() == [4]
    )
    assert len(y._functions) == 2
    assert pickle.loads(pickle.dumps(y)).eval({"x": [1, 3]}).tolist() == [6]
