"""Conflicts and warnings as users read them, and each fix applied to the source that it is for."""

import pickle
import runpy
import subprocess
import sys
import warnings
from textwrap import dedent

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.control import infer_shapes
from labgraph.graph.traversal import toposort

HEADER = "import numpy as np, labgraph as lg, labgraph.tensor as T\n"

STRAY_WEIGHT = """\
x, y = T.tensor3(), T.tensor3()
W = lg.shared(np.random.randn(8, 32) * 0.1, dtype="float32")
U = lg.shared(np.eye(32) * 0.5)  # float64 by accident

def step(x_t, h):
    return T.tanh(x_t @ W + h @ U)

hs, _ = lg.scan(step, sequences=x, outputs_info=T.zeros((x.shape[1], 32)))
"""


@pytest.fixture(autouse=True)
def single_precision():
    with lg.config.override(floatX="float32"):
        yield


@pytest.fixture
def run(tmp_path):
    """Run source text as a new script named model.py, and return the error or its variables."""
    folders = (tmp_path / str(number) for number in range(100))

    def run(code):
        (folder := next(folders)).mkdir()
        (path := folder / "model.py").write_text(code, encoding="utf-8")
        try:
            return runpy.run_path(str(path))
        except lg.GraphError as error:
            return error

    return run


def test_the_report_of_a_stray_weight(run):
    error = run(HEADER + STRAY_WEIGHT)
    assert isinstance(error, lg.ScanConflictError)
    assert str(error) == dedent(
        """\
        state 'h' starts as float32 but step() returns float64

          model.py, line 7    return T.tanh(x_t @ W + h @ U)
                                                      ^^^^^ first float64 here, because U is float64
          model.py, line 4    U = lg.shared(np.eye(32) * 0.5)

          Fix: lg.shared(np.eye(32) * 0.5, dtype="float32")"""
    )
    (diagnostic,) = error.diagnostics
    assert (diagnostic.kind, diagnostic.severity, diagnostic.state) == ("dtype", "error", "h")
    assert diagnostic.source.text[slice(*diagnostic.source.columns)] == "h @ U"
    assert (diagnostic.path[0].name, diagnostic.path[-1].name) == ("U", "h")
    assert diagnostic.variable.owner in toposort(error.outputs[0].owner.op.step.outputs)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_script_shows_only_the_users_frames(tmp_path):
    for body, last in [
        (STRAY_WEIGHT, "ScanConflictError"),
        ("T.zeros(3) + T.zeros(4)", "GraphError"),
        ("bool(T.zeros(3))", "TypeError"),
    ]:
        (script := tmp_path / "model.py").write_text(f'{HEADER}lg.config.floatX = "float32"\n{body}')
        code = f"exec(compile(open({str(script)!r}).read(), {str(script)!r}, 'exec'))"
        lines = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True
        ).stderr.splitlines()
        assert [line.split('"')[1] for line in lines if line.startswith("  File")] == [
            "<string>",
            str(script),
        ]
        assert any(line.removeprefix("labgraph.").startswith(f"{last}: ") for line in lines)
        assert len(lines) <= 25


def test_a_mistake_in_the_step_shows_only_the_users_frames():
    with pytest.raises(KeyError) as caught:
        lg.map(lambda row: {}["missing"], T.matrix())
    assert [str(entry.path) for entry in caught.traceback] == [__file__] * 2


def loop(setup, result, initial="T.zeros((x.shape[1], 4))"):
    return (
        f"{HEADER}x = T.tensor3()\n{setup}\ndef step(x_t, h):\n    return {result}\n"
        f"hs, _ = lg.scan(step, sequences=x, outputs_info={initial})\n"
        "lg.function([x], hs, mode='reference', givens=globals().get('givens'))(np.ones((2, 3, 4)))\n"
    )


@pytest.mark.parametrize(
    ("code", "kind", "guilty", "edit"),
    [
        (
            loop("U = lg.shared(np.eye(4), 'U')", "x_t + h @ U.T"),
            "dtype",
            "h @ U.T",
            "'U', dtype=\"float32\")",
        ),
        (loop("U = lg.shared(\n  np.eye(4),\n)", "x_t + h @ U"), "dtype", "h @ U", '(4), dtype="float32"\n)'),
        (
            loop("U = lg.shared(np.eye(4), dtype='float64')", "h @ U + x_t"),
            "dtype",
            "h @ U",
            'dtype="float32")',
        ),
        (loop("k = T.dscalar(); givens = {k: 2}", "x_t + k * h"), "dtype", "k * h", "T.fscalar()"),
        (loop("U = lg.shared(np.eye(4))\nV = 2 * U", "x_t + h @ V"), "dtype", "h @ V", 'dtype="float32")'),
        (
            loop("σ = 1; grid = np.arange(4) - 1.5", "x_t * T.exp(grid - h)"),
            "dtype",
            "grid - h",
            "1.5).astype(",
        ),
        (loop("", "x_t + h * np.ones(4)"), "dtype", "h * np.ones(4)", 'np.ones(4, dtype="float32")'),
        (loop("", "x_t + T.maximum(h, np.hanning(4))"), "dtype", "T.maximum(h, np.hanning(4))", ".astype("),
        (loop("c = T.constant(np.ones(4))", "x_t + h * c"), "dtype", "h * c", 'np.ones(4), dtype="float32")'),
        (loop("", "x_t + h.astype('float64')"), "dtype", "h.astype('float64')", 'h.astype("float32")'),
        (loop("", "x_t + T.ones(4, 'float64')"), "dtype", "x_t + T.ones(4, 'float64')", '(4, "float32")'),
        (
            loop("stream = T.RandomStreams(0)", "x_t + h * stream.normal(dtype='float64')"),
            *("dtype", "h * stream.normal(dtype='float64')", 'normal(dtype="float32")'),
        ),
        (loop("", "h + x_t", "T.zeros((3, 4), dtype='int32')"), "dtype", "h + x_t", 'dtype="float32"'),
        (loop("", "h + x_t.sum()", "[np.int64(0)]"), "dtype", "h + x_t.sum()", "np.float32(0)"),
        (loop("h0 = np.zeros((3, 4), int)", "h + x_t", "h0"), "dtype", "h + x_t", '(3, 4), "float32")'),
        (loop("", "T.tanh(h + x_t)", "T.zeros((1, 4))"), "broadcast", "h + x_t", "T.zeros((x.shape[1], 4))"),
        (loop("h0 = T.ones(4)", "h * x_t", "h0"), "broadcast", "h * x_t", "T.ones((x.shape[1], 4))"),
        (
            loop("b = lg.shared(np.ones(5, 'float32'))", "h + b", "T.zeros((x.shape[1], 1))"),
            *("broadcast", "h + b", "T.zeros((x.shape[1], b.shape[0]))"),
        ),
    ],
)
def test_each_edit_mends_its_conflict(run, code, kind, guilty, edit):
    (diagnostic,) = run(code).diagnostics
    assert (diagnostic.kind, diagnostic.state, diagnostic.source.expression) == (kind, "h", guilty)
    (fix,) = diagnostic.fixes
    assert edit in fix.edit.text
    assert isinstance(run(fix.edit.apply(code)), dict)


def test_arrays_that_are_passed_straight_to_scan(run):
    code = HEADER + dedent(
        """\
        data, A = np.ones((5, 3)), np.eye(3)
        W = lg.shared(np.eye(3, dtype="float32"))
        lg.scan(lambda row, h, A: h @ A @ W + row, [data], T.zeros(3), non_sequences=A)
        """
    )
    for name in ("A", "data"):
        error = run(code)
        assert f"first float64 here, because {name} is float64" in str(error)
        code = error.diagnostics[0].fixes[0].edit.apply(code)
    assert isinstance(run(code), dict)


def test_an_integer_state_is_not_blamed_on_floats():
    x = T.matrix()
    with pytest.raises(lg.ScanConflictError) as caught:
        lg.scan(lambda row, token: row.argmax() + token, x, np.int32(0))
    assert "because x" not in str(caught.value)
    assert caught.value.diagnostics[0].fixes[0].edit.text == "np.int64(0)"


def test_no_edit_is_offered_where_the_shape_is_in_doubt():
    x, W = T.tensor3(), lg.shared(np.ones((2, 1), "float32"))
    with pytest.raises(lg.ScanConflictError) as caught:
        lg.scan(lambda x_t, h: h + x_t @ W, x, T.zeros((x.shape[1],)))
    assert caught.value.diagnostics[0].fixes[0].edit is None
    with pytest.raises(lg.ScanConflictError, match=r"start 'h' with shape \(x.shape\[1\],\)"):
        lg.scan(lambda x_t, h: h + x_t @ W[:, 0], x, 0)


def test_every_cause_has_its_own_edit(run):
    code = loop("W = lg.shared(np.eye(4))\nU = lg.shared(np.eye(4))\nb = T.ones(4)", "x_t @ W + h @ U + b")
    (diagnostic,) = run(code).diagnostics
    for fix in diagnostic.fixes:
        assert isinstance(run(code), lg.ScanConflictError)
        code = fix.edit.apply(code)
    assert isinstance(run(code), dict)


def test_the_initial_state_is_blamed_when_all_else_is_float64():
    x = T.dmatrix()
    with pytest.raises(lg.ScanConflictError) as caught:
        lg.scan(lambda row, total: total + row, x, T.zeros(3))
    assert caught.value.diagnostics[0].fixes[0].edit.text == 'T.zeros(3, dtype="float64")'


def test_all_conflicts_at_once_nested_ones_too():
    x, rate = T.tensor3(), lg.shared(np.float64(0.5))

    def step(x_t, h, c, count, history, fine):
        inner, _ = lg.scan(lambda row, level: level + row, x_t, T.zeros(()))
        c = rate * c + x_t
        return T.tanh(c) * h, c, count + 0.5, T.concatenate([history, inner.ravel()[:1], history]), fine + 1

    with pytest.raises(lg.ScanConflictError) as caught:
        lg.scan(step, x, [x[0], x[0], np.int32(0), T.zeros(2), 0])
    found = {d.state: (d.kind, d.follows) for d in caught.value.diagnostics}
    assert found == {
        "level": ("broadcast", None),
        "c": ("dtype", None),
        "count": ("dtype", None),
        "h": ("dtype", "c"),
    }
    assert "returns float64, only because state 'c' does" in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 21


def test_a_long_report_still_fits_on_a_screen():
    wide = lg.shared(np.float64(2))
    with pytest.raises(lg.ScanConflictError) as caught:
        lg.scan(lambda *states: [s * wide for s in states], None, [T.zeros(2) for _ in range(40)], n_steps=2)
    assert len({diagnostic.state for diagnostic in caught.value.diagnostics}) == 40
    assert len(str(caught.value).splitlines()) <= 21


def test_a_conflict_of_an_unused_inner_scan_is_still_raised():
    x = T.matrix()

    def step(row):
        lg.scan(lambda v, n: n + v, row, np.int32(0))
        return row

    with pytest.raises(lg.ScanConflictError, match="state 'n'"):
        lg.scan(step, x)


def test_a_shared_update_is_a_state():
    total, x = lg.shared(np.float32(0)), T.dvector()
    with pytest.raises(lg.ScanConflictError, match="state 'total' starts as float32"):
        lg.scan(lambda v: {total: total + v}, x)


def lstm(x, units, batch):
    weights = lg.shared(np.full((2 + units, 4 * units), 0.1, "float32"))

    def step(x_t, h, c):
        gates = x_t @ weights[:2] + h @ weights[2:]
        i, f, o, g = (gates[:, k * units : (k + 1) * units] for k in range(4))
        c = T.sigmoid(f) * c + T.sigmoid(i) * T.tanh(g)
        return T.sigmoid(o) * T.tanh(c), c

    (hs, _), _ = lg.scan(step, x, [T.zeros((batch, units)), T.zeros((batch, units))])
    return hs, weights


def test_no_false_alarm_for_one_unit_or_a_batch_of_one(backend):
    x = T.tensor3()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        outputs = [lstm(x, 1, x.shape[1])[0], lstm(x, 3, 1)[0]]
        assert lg.check(outputs, shapes={x: (5, 1, 2)}) == []
        assert lg.check(outputs[0], shapes={"x": (5, 6, 2)}) == []
        results = lg.function([x], outputs, **backend)(np.ones((5, 1, 2)))
    assert [result.shape for result in results] == [(5, 1, 1), (5, 1, 3)]


def test_a_call_gives_the_report_of_check_and_changes_nothing(backend):
    x = T.tensor3()
    hs, weights = lstm(x, 3, 1)
    found = lg.check(hs, shapes={x: (5, 4, 2)})
    assert [(d.state, d.kind, d.source.expression) for d in found] == [
        ("h", "broadcast", "x_t @ weights[:2] + h @ weights[2:]"),
        ("c", "broadcast", "T.sigmoid(f) * c"),
    ]
    f = lg.function([x], [], updates={weights: weights - lg.grad(hs.sum(), weights)}, **backend)
    f(np.ones((5, 1, 2)))
    before = weights.get_value()
    with pytest.raises(lg.ScanConflictError) as caught:
        f(np.ones((5, 4, 2)))
    assert list(map(str, caught.value.diagnostics)) == list(map(str, found))
    assert (weights.get_value() == before).all()


def test_check_uses_the_present_shapes_of_shared_variables():
    h0, U = T.matrix(), lg.shared(np.ones((4, 4), "float32"))
    hs, _ = lg.scan(lambda h: T.tanh(h @ U), outputs_info=h0, n_steps=2)
    assert lg.check(hs, {h0: (4, 4)}) == []
    U.set_value(np.ones((4, 6)))
    (diagnostic,) = lg.check(hs, {h0: (4, 4)})
    assert (diagnostic.kind, diagnostic.source.expression) == ("shape", "h @ U")
    assert "first (4, 6) here, because U is (4, 6)" in str(diagnostic)


def test_a_shape_that_depends_on_data_is_caught_at_its_step(backend):
    sizes = T.lvector()
    hs, _ = lg.scan(lambda k, h: T.ones(k) * h.sum(), sizes, T.ones(2))
    with pytest.raises(lg.ScanConflictError, match=r"'h' starts with shape \(2,\) .* \(3,\) at step 2"):
        lg.function([sizes], hs, **backend)([2, 2, 3, 2])
    with pytest.raises(lg.GraphError, match="cannot be stacked"):
        lg.function([sizes], lg.map(T.ones, sizes)[0], **backend)([2, 3])


def test_ordinary_shape_errors_are_all_found_once():
    a, b = T.matrix(), T.matrix()
    cost = T.tanh(a @ b).sum() + T.concatenate([a, b]).sum() + a.reshape((5, -1)).sum()
    found = lg.check([cost, lg.grad(cost, a)], {a: (2, 3), b: (4, 5)})
    assert {d.source.expression for d in found} == {"a @ b", "T.concatenate([a, b])", "a.reshape((5, -1))"}
    assert [(d.kind, d.state) for d in found] == [("shape", None)] * 3
    assert "a, b = T.matrix(), T.matrix()" in str(found[0])
    assert "a is declared (?, ?), not (2,)" in lg.check(cost, {a: (2,)})[0].message


def test_a_shape_error_inside_a_step_is_in_the_users_names(backend):
    x, W = T.tensor3(), lg.shared(np.ones((7, 4), "float32"))
    ys, _ = lg.map(lambda x_t: x_t @ W, x)
    with pytest.raises(lg.GraphError, match=r"x_t \(3, 8\) by W \(7, 4\)") as caught:
        lg.function([x], lg.grad(ys.sum(), x) + ys.sum(), **backend)(np.ones((2, 3, 8)))
    assert [d.source.expression for d in caught.value.diagnostics] == ["x_t @ W"]


def test_a_guilty_expression_in_a_library_shows_the_callers_line_too(tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "cells.py").write_text("import numpy as np\ndef leaky(h):\n    return h * np.ones(2)\n")
    leaky = runpy.run_path(str(folder / "cells.py"))["leaky"]
    with pytest.raises(lg.ScanConflictError) as caught:
        lg.scan(lambda h: T.tanh(leaky(h)), outputs_info=T.zeros(2), n_steps=2)
    assert "cells.py, line 3" in str(caught.value)
    assert "^^^^^^^^ called from here" in str(caught.value)
    assert caught.value.diagnostics[0].fixes[0].edit is None


def test_infer_shapes_reaches_inside_scans():
    x, n = T.tensor3(), T.iscalar()
    ys, _ = lg.scan(lambda x_t: T.concatenate([x_t, x_t], axis=1), x, n_steps=n)
    types = infer_shapes([ys], {x: (9, 2, 3), n: 4})
    assert types[ys].shape == (4, 2, 6)
    assert types[ys.owner.op.step.stacks[0]].shape == (2, 6)


def test_a_column_that_meets_a_vector(backend):
    prediction, target = T.matrix(), T.vector()
    f = lg.function([prediction, target], ((prediction - target) ** 2).mean(), **backend)
    with pytest.warns(lg.GraphWarning, match=r"(?s)\(3, 1\) meets \(3,\).*prediction is \(3, 1\)") as caught:
        f(np.ones((3, 1)), np.ones(3))
    assert caught[0].filename == __file__
    with pytest.warns(lg.GraphWarning, match="meets"):
        T.zeros((4, 1)) * T.zeros(4)
    kept = prediction.sum(axis=1, keepdims=True) - target
    assert [d.severity for d in lg.check(kept, {prediction: (3, 2), target: (3,)})] == ["warning"]


def test_columns_that_are_meant():
    x, m = T.vector(), T.matrix()
    meant = [2 * x[:, None] - x, T.outer(x, x), T.eye(x.shape[0]), T.one_hot(x.astype("int64"), 3)]
    assert lg.check(meant, {x: (3,)}) == []
    assert lg.check(m - x, {m: (1, 1), x: (1,)}) == []


@pytest.mark.parametrize(
    ("inputs", "initial", "blamed"),
    [
        ("T.ftensor3()", "T.zeros((3, 4))", "the initial state of 'h'"),
        ("T.ftensor3()", "np.zeros((3, 4))", "the initial state of 'h'"),
        ("T.tensor3()", "T.zeros_like(x[0])", "x, which declares no dtype"),
        ("T.tensor3()", "T.zeros((3, 4))", "x, which declares no dtype"),
        ("T.dtensor3()", "T.zeros((3, 4))", None),
    ],
)
def test_a_loop_that_is_float64_by_accident(run, inputs, initial, blamed):
    code = loop("W = lg.shared(np.eye(4, dtype='float32'))", "x_t + h @ W", initial).replace(
        "T.tensor3()", inputs
    )
    with lg.config.override(floatX="float64"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hs = run(code)["hs"]
        assert len(caught) == len(lg.check(hs)) == (blamed is not None)
        if blamed:
            assert blamed in str(caught[0].message)
            for fix in caught[0].message.diagnostics[0].fixes:
                code = fix.edit.apply(code)
            assert run(code)["hs"].dtype == "float32"
            assert len(caught) == 1


@pytest.mark.parametrize(
    ("sequence", "result", "fix"),
    [
        ("x + b", "h + x_t", 'lg.shared(np.zeros(4), dtype="float32")'),
        ("x", "T.einsum('i,ij->j', h + x_t, M)", 'np.eye(4, dtype="float32")'),
        ("x", "T.linalg.solve(M, h + x_t)", 'np.eye(4, dtype="float32")'),
        ("x", "T.concatenate([h[:2] + x_t[:2], np.ones(2)])", 'np.ones(2, dtype="float32")'),
    ],
)
def test_the_fix_is_at_the_stray_value(sequence, result, fix, run):
    code = f"{HEADER}x = T.matrix()\nb = lg.shared(np.zeros(4))\nM = np.eye(4)\n"
    code += f"lg.scan(lambda x_t, h: {result}, {sequence}, T.zeros(4))\n"
    (found,) = run(code).diagnostics[0].fixes
    assert found.description == fix
    assert isinstance(run(found.edit.apply(code)), dict)
