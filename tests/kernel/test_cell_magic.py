"""`%%labgraph` and its options."""

import gc
import weakref

import ipywidgets
import numpy as np
import pytest
from IPython.core.completer import provisionalcompleter

import labgraph as lg
from labgraph.widgets import base
from tests.support.cells import CONFLICT, MODEL

SMALL = """
x = T.vector()
w = lg.shared(np.ones({size}, "{dtype}"))
cost = (w * x).sum()
train = lg.function([x], cost, updates={{w: w + 1}}, mode="reference")
"""


def small(options="", size=3, dtype="float32"):
    return f"%%labgraph {options}" + SMALL.format(size=size, dtype=dtype)


def test_the_cell_is_ordinary_python(run, shell):
    shell.user_ns["np"] = "mine"
    shown = run("%%labgraph\nimport asyncio\nawait asyncio.sleep(0)\nhere = %pwd\nanswer = 6 * 7\nanswer")
    assert "Out[2]: 42" in shown.text
    assert (shell.user_ns["np"], shell.user_ns["lg"], shell.user_ns["T"]) == ("mine", lg, lg.tensor)
    assert run("%%labgraph\nanswer;").text == ""


@pytest.mark.parametrize(("typed", "completed"), [("long_var", "long_variable"), ("T.logsum", "logsumexp")])
def test_python_is_completed_in_the_cell(run, shell, typed, completed):
    run("%%labgraph\nlong_variable = 1")
    cell = f"%%labgraph --quiet\nvalue = {typed}"
    with provisionalcompleter():
        assert completed in [
            found.text.split(".")[-1] for found in shell.Completer.completions(cell, len(cell))
        ]


def test_the_graph_comes_with_a_widget_and_a_still_image(run):
    (output,) = run(MODEL).outputs
    assert {"application/vnd.jupyter.widget-view+json", base.MIME_TYPE, "text/plain"} < set(output)
    for text in (">hs<", ">W<", ">loss<", ">scan of step()<", ">float32 (8, 32)<", ">gradient<"):
        assert text in output["image/svg+xml"]
    assert run("%%labgraph\nagain = loss").outputs == []


def test_a_conflict_fails_the_cell_with_a_short_report_and_its_places(run):
    shown = run(CONFLICT, succeeds=False)
    assert isinstance(shown.error, lg.ScanConflictError)
    assert "Cell [2], line 8    return T.tanh(x_t @ W + h @ U)" in shown.text
    assert len(shown.text.splitlines()) <= 25
    assert "labgraph/" not in shown.text
    assert "lg-error" in shown.pictures[0].split("</style>")[1]
    marks = shown.outputs[0][base.MIME_TYPE]
    place = marks["conflicts"][0]["places"][0]["location"]
    assert CONFLICT.splitlines()[place["line"] - 1][place["from"] : place["to"]] == "h @ U"
    assert marks["cells"] == {place["cell"]: CONFLICT}


@pytest.mark.parametrize("options", ["", "--quiet"])
def test_an_error_that_only_the_check_finds_fails_the_cell(run, options):
    source = "a, b = lg.shared(np.ones((2, 3))), lg.shared(np.ones((4, 5)))\nc = a @ b"
    shown = run(f"%%labgraph {options}\n{source}", succeeds=False)
    assert isinstance(shown.error, lg.GraphError)
    assert "line 3    c = a @ b" in shown.text
    assert len(shown.pictures) == (not options)


def test_a_bad_call_that_the_cell_catches_does_not_fail_it(run):
    run(small() + "try:\n    train(np.ones(7))\nexcept lg.GraphError:\n    pass")


def test_settings_last_for_the_cell_even_if_it_fails(run, shell):
    run(
        "%%labgraph --floatX float64 --device cpu\nx = T.vector()\ndevice = lg.config.device\n1 / 0",
        succeeds=False,
    )
    assert (shell.user_ns["x"].dtype, shell.user_ns["device"]) == ("float64", "cpu")
    assert (lg.config.floatX, lg.config.device) == ("float32", "auto")


def test_the_mode_reaches_functions_that_the_cell_only_calls(run):
    run("%%labgraph\nx = T.vector()\nf = lg.function([x], T.log(x))\nlax = lg.NanGuardMode(False)")
    assert isinstance(
        run("%%labgraph --mode NanGuardMode\nf([-1.0])", succeeds=False).error, lg.NanGuardError
    )
    run("%%labgraph --mode lax\nf([-1.0])")
    run("assert np.isnan(f([-1.0]))")


def test_profile_gives_a_table_and_colours(run):
    run(small())
    shown = run("%%labgraph --profile\ntrain(np.ones(3));")
    assert 'class="lg-time"' in shown.pictures[0]
    assert "cost = (w * x).sum()" in shown.outputs[-1]["text/plain"]


def test_graphs_are_found_in_containers_and_objects(run):
    source = """%%labgraph
class Model:
    def __init__(self):
        self.score = T.tanh(T.vector("x"))
model, table = Model(), {"title": "costs", "penalty": T.exp(T.vector("y"))}"""
    (picture,) = run(source).pictures
    assert ">score<" in picture and ">penalty<" in picture


def test_the_search_for_graphs_runs_none_of_the_users_code(run):
    run("""class Touchy:
    __slots__ = ()
    __getattr__ = __repr__ = __iter__ = lambda *_: 1 / 0
class Rows(Touchy, list): pass
one, rows = Touchy(), Rows()""")
    assert run("%%labgraph\nby_key = {one: T.exp(T.vector())}").pictures


def test_a_model_is_drawn_before_it_is_fitted(run):
    source = "from labgraph import nn\nmodel = nn.Sequential([nn.Dropout(0.5), nn.Dense(2)]{})"
    assert "dense" in run("%%labgraph\n" + source.format(", input_shape=(3,)")).pictures[0]
    assert "seen no data" in run(source.format("") + "\nlg.inspect(model)", succeeds=False).text
    assert "(5, 2)" in run("lg.inspect(model, np.ones((5, 3)))").value.svg


def test_show_and_quiet(run):
    graphs = "\nx = T.vector()\nfirst = x + 1\nsecond = x * 2"
    (picture,) = run("%%labgraph --show first" + graphs).pictures
    assert ">first<" in picture and ">second<" not in picture
    assert run("%%labgraph --quiet" + graphs).outputs == []
    assert "cannot find 'third'" in run("%%labgraph --show third" + graphs, succeeds=False).text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--floatX half", "floatX must be"),
        ("--mode slow", "mode must be"),
        ("--fast", "--fast"),
        ("'", "quotation"),
    ],
)
def test_wrong_options_run_nothing(run, shell, options, words):
    assert words in run(f"%%labgraph {options}\nran = True", succeeds=False).text
    assert "ran" not in shell.user_ns


def test_under_other_magics_and_called_directly(run, shell):
    assert len(run("%%time\n" + small()).pictures) == 1
    run("%%capture caught\n" + small("--floatX float64", dtype="float64"))
    assert (len(shell.user_ns["caught"].outputs), shell.user_ns["x"].dtype) == (1, "float64")
    assert len(run("get_ipython().run_cell_magic('labgraph', '', 'z = T.vector() + 1')").pictures) == 1
    with pytest.raises(ZeroDivisionError):
        shell.run_cell_magic("labgraph", "", "1 / 0")


def test_a_cell_that_trains_is_monitored(run):
    run(small() + "for _ in range(4): train(np.ones(3))")
    np.testing.assert_array_equal(lg.last_monitor.history["cost"], [3, 6, 9, 12])


def test_a_loop_of_monitors_gets_only_a_few_widgets(run, shell, monkeypatch):
    shown = []
    monkeypatch.setattr(shell, "kernel", None, raising=False)
    monkeypatch.setattr("labgraph.widgets.show_monitor", shown.append)
    run(small("--quiet"))
    for cells in (1, 2):
        assert "1 calls" in run("for _ in range(20):\n    with lg.Monitor(): train(np.ones(3))").text
        assert len(shown) == 8 * cells


@pytest.mark.parametrize(
    ("again", "expected"),
    [(small("--keep"), 2), (small(), 1), (small("--keep", size=4), 1), (small("--keep", dtype="float64"), 1)],
    ids=["kept", "not asked", "other shape", "other dtype"],
)
def test_keep(run, shell, again, expected):
    run(small() + "train(np.ones(3))")
    run(again + "at_once = w.get_value()")
    assert set(shell.user_ns["at_once"]) == {expected}


def test_keep_follows_lists_and_namesakes_in_order(run, shell):
    source = """%%labgraph --keep --quiet
class Layer:
    def __init__(self):
        self.w = lg.shared(np.zeros(2))
layers, biases = [Layer(), Layer()], [lg.shared(np.zeros(2)) for _ in range(2)]
weights = [*(layer.w for layer in layers), *biases]
lg.function([], updates=[(v, v + n) for n, v in enumerate(weights, 1)], mode="reference")()
"""
    for _ in range(3):
        run(source)
    assert [v.get_value()[0] for v in shell.user_ns["weights"]] == [3, 6, 9, 12]


def test_keep_carries_a_models_training(run, shell):
    source = """%%labgraph --keep --quiet
from labgraph import nn
model, data = nn.Sequential([nn.Dense(3), nn.Dense(1)], seed=0), np.eye(4)
losses = model.fit(data, data[:, :1], loss="mse", optimizer="sgd", epochs=5)["loss"]"""
    run(source)
    earlier = shell.user_ns["losses"]
    run(source)
    assert shell.user_ns["losses"][0] < earlier[-1]


def test_keep_waits_with_a_model_for_its_first_data(run, shell):
    build = """%%labgraph --keep --quiet
from labgraph import nn
model = nn.Sequential([nn.Bidirectional(nn.SimpleRNN(2)), nn.Dense(1)])"""
    run(build)
    run("data = np.ones((4, 2, 3))")
    run('model.fit(data, data[:, 0, 0], loss="mse", mode="reference", verbose=False);')
    trained = shell.user_ns["model"].get_weights()
    for _ in range(2):
        run(build)
        gc.collect()
    run("model.summary(data)")
    np.testing.assert_equal(shell.user_ns["model"].get_weights(), trained)


def test_a_function_on_replaced_weights_warns_once(run, recwarn):
    run(small())
    run("for p in [w]: pass")
    run("other = lg.shared(np.ones(3))\nfor p in [other]: pass\ntrain(np.ones(3))")
    assert not recwarn.list
    run("w = lg.shared(np.zeros(3, 'float32'))")
    run("train(np.ones(3)); train(np.ones(3))")
    (warning,) = recwarn.list
    assert "old 'w'" in str(warning.message) and "Cell [2]" in str(warning.message)


def test_running_a_cell_again_closes_only_its_own_widgets(run):
    other = run("%%labgraph\nlg.inspect(T.vector())").value
    first, second = (run("lg.inspect(T.vector())", cell="again").value for _ in range(2))
    assert [view.comm is not None for view in (other, first, second)] == [True, False, True]


@pytest.mark.parametrize("cells", [2 * base.MOST_OPEN, pytest.param(1000, marks=pytest.mark.full)])
def test_widgets_and_weights_do_not_pile_up(run, shell, cells):
    def alive():
        gc.collect()
        return sum(issubclass(type(thing), ipywidgets.Widget) for thing in gc.get_objects())

    weights, counts = [], []
    for _ in range(2):
        for _ in range(cells // 2):
            run(small())
            weights.append(weakref.ref(shell.user_ns["w"]))
        counts.append(alive())
    assert counts[1] <= counts[0]
    assert sum(weight() is not None for weight in weights) == 1
