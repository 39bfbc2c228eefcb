"""Sources and Python names, pickling, and printing."""

import copy
import pickle

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.graph.naming import names_in
from labgraph.graph.source import source_of


def test_names_come_from_assignments():
    def returned():
        return lg.shared(1.0)

    def through_a_local():
        value = lg.shared(1.0)
        return value

    class Layer:
        def __init__(self):
            self.kernel = lg.shared(1.0)

    x, (y, z) = T.vector(), (T.vector(), T.vector("declared"))
    first, second = returned(), through_a_local()
    table = {"bias": lg.shared(0.0)}
    total = (x + 1).sum()
    (hs, cs), _ = lg.map(lambda v: (v, -v), x)
    both = lg.map(lambda v: (v, -v), x)[0]
    named = [x, y, z, first, second, Layer().kernel, table["bias"], total, hs, cs, both[1]]
    expected = ["x", "y", "declared", "first", "second", "kernel", "bias", "total", "hs", "cs", "both[1]"]
    assert [variable.name for variable in named] == expected
    assert [(x * 2).name, lg.grad(total, x).name] == [None, None]


def test_only_the_result_of_an_expression_is_named():
    x = T.vector()
    average = T.mean(x)
    doubled = average * 2
    assert list(names_in([doubled]).items()) == [(x, "x"), (doubled, "doubled"), (average, "average")]


def test_columns_count_characters():
    größe = T.vector()
    source = source_of((größe + T.exp(größe)).origin)
    assert source.text[slice(*source.columns)] == source.expression == "größe + T.exp(größe)"
    assert source.file == __file__


def test_code_with_no_source_still_has_errors():
    with pytest.raises(lg.GraphError, match="<string>, line 1"):
        eval("T.zeros(3) + T.zeros(4)")


def test_a_deep_graph_pickles_with_its_sharing_names_and_sources():
    x = y = T.dscalar()
    for _ in range(3000):
        y = T.sin(y)
    ys, _ = lg.scan(lambda h: h * x, outputs_info=y, n_steps=2)
    y.note = "attached"
    for new_x, new_y, new_ys in (pickle.loads(pickle.dumps((x, y, ys))), copy.deepcopy((x, y, ys))):
        assert (new_x.name, new_ys.name, new_y.note) == ("x", "ys", "attached")
        assert source_of(new_y.origin) == source_of(y.origin)
        np.testing.assert_allclose(lg.function([new_x, new_y], new_ys, mode="reference")(2, 3), [6, 12])


def test_a_draw_pickles_although_its_state_refers_back_to_itself():
    draw = T.RandomStreams(4).normal(size=(3,))
    f, g = (lg.function([], y, mode="reference") for y in (draw, pickle.loads(pickle.dumps(draw))))
    np.testing.assert_array_equal([f(), f()], [g(), g()])


def test_dprint(capsys):
    x, rate = T.dvector(), lg.shared(0.5)
    levels, _ = lg.scan(lambda v, level: level * rate + v, x, 0.0, name="smooth")
    lg.dprint(levels)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split("#")[0].rstrip() for line in lines] == [
        "x = input",
        "rate = shared",
        "%1 = length(x, axis=0)",
        "%2, levels = scan(%1, rate, 0.0, x, name='smooth')",
        "    level = state from 0.0",
        "    v = row of x",
        "    %3 = multiply(level, rate)",
        "    %4 = add(%3, v)",
        "    yield %4, %4",
        "return levels",
    ]
    assert "# float64 (?,)  test_names.py, line" in lines[0]
    f = lg.function([], [], updates={rate: rate * 2}, mode="reference")
    assert "update rate <- %1" in lg.dprint(f, file="str")
