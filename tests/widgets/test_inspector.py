"""What the inspector draws, read from the JSON and the SVG that it sends."""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from benchmarks.engines.labgraph import WORKLOADS, training_step
from labgraph import nn
from labgraph.graph.origin import group
from labgraph.widgets.folding import MOST_CHILDREN


def shown(graph, box=0):
    """The items on a sheet, by their name or else their label."""
    numbers = re.findall(r'data-item="(\d+)"', graph["sheets"][str(box)]["svg"])
    return {item.get("name", item["label"]): item for item in (graph["items"][int(n)] for n in numbers)}


def number(graph, text):
    return next(n for n, item in enumerate(graph["items"]) if text in (item.get("name"), item["label"]))


def boxes_around(graph, text):
    labels, item = [], graph["items"][number(graph, text)]
    while item["parent"]:
        item = graph["items"][item["parent"]]
        labels += [item["label"]] if item["kind"] not in ("statement", "call") else []
    return labels[::-1]


def assert_sound(graph):
    """Every item can be reached, on a sheet that is well-formed and small."""
    drawn = {}
    for box, sheet in graph["sheets"].items():
        groups = ElementTree.fromstring(sheet["svg"])
        drawn[int(box)] = {int(g.get("data-item")) for g in groups if g.get("data-item")}
        assert len(drawn[int(box)]) <= 2 * MOST_CHILDREN
    for index, item in enumerate(graph["items"][1:], 1):
        assert index in drawn[item["home"]] or item["kind"] in ("statement", "call"), item


def recurrence(**options):
    x = T.dmatrix()
    decay = lg.shared(np.linspace(0.1, 0.9, 3))

    def step(x_t, h):
        leak = decay * h
        return T.tanh(leak + x_t)

    hs, _ = lg.scan(step, sequences=x, outputs_info=T.zeros((3,), "float64"))
    loss = (hs**2).mean()
    return lg.function([x], loss, updates={decay: decay - lg.grad(loss, decay)}, **options)


def test_a_scan_is_a_box_whose_state_loops_back():
    graph = lg.inspect(recurrence()).graph
    assert_sound(graph)
    top = shown(graph)
    assert {"x", "decay", "x_t", "h", "leak", "hs", "loss", "scan of step()", "gradient", "updates"} <= set(
        top
    )
    assert (top["decay"]["type"], top["hs"]["type"]) == ("float64 (3,)", "float64 (?, 3)")
    loop = f'lg-loop" data-from="{number(graph, "tanh")}" data-to="{number(graph, "h")}"'
    assert loop in graph["sheets"]["0"]["svg"]
    assert graph["locations"][top["leak"]["location"]]["text"].strip() == "leak = decay * h"
    assert [tab["title"] for tab in graph["tabs"]] == ["Graph", "Gradient"]
    assert graph["sheets"]["0"]["svg"].count("lg-kind-scan") == 1


def test_helpers_and_layers_fold_where_they_were_called():
    def activation(value):
        return T.tanh(value) + 1

    def encoder(value):
        for name in ("first", "second"):
            with group(name):
                value = activation(value @ lg.shared(np.eye(2), name=f"W_{name}"))
        return value

    def decoder(value):
        doubled = value * 2
        return T.exp(doubled)

    graph = lg.inspect(decoder(encoder(T.dmatrix("x")))).graph
    assert_sound(graph)
    assert set(shown(graph)) == {"x", "encoder()", "decoder()"}
    assert boxes_around(graph, "W_second") == ["encoder()", "second"]
    assert boxes_around(graph, "tanh") == ["encoder()", "first", "activation()"]


def test_a_model_is_a_chain_of_layers():
    model = nn.Sequential([nn.LSTM(4), nn.Dense(1)], seed=0)
    prediction = model(T.ftensor3("x"))
    graph = lg.inspect(prediction).graph
    assert_sound(graph)
    assert set(shown(graph)) == {"x", "model", "lstm", "dense"}
    assert sum("prediction" in item.get("name", "") for item in graph["items"]) == 1


def test_a_fitted_models_gradient_follows_its_loss():
    model, data = nn.Sequential([nn.Dense(1, "sigmoid")]), np.eye(2)
    model.fit(
        data, data[0], loss="binary_crossentropy", metrics=["accuracy"], mode="reference", verbose=False
    )
    graph = lg.inspect(model.objective(model.layout.batch(data, data[0])).train).graph
    assert {"dense", "loss", "metrics", "gradient", "updates"} <= set(shown(graph))
    (cost,) = (graph["items"][n] for n in shown(graph)["gradient"]["producers"])
    assert cost["type"] == "float32 ()" and graph["items"][cost["home"]]["label"] == "loss"


def test_example_arguments_give_values_and_commit_nothing():
    train, data = recurrence(), np.random.default_rng(0).normal(size=(7, 3))
    top = shown(lg.inspect(train, data).graph)
    decay = np.linspace(0.1, 0.9, 3)
    states = [np.zeros(3)]
    for row in data:
        states.append(np.tanh(decay * states[-1] + row))
    leaks = decay * np.array(states[:-1])
    assert (top["leak"]["heat"]["steps"], top["leak"]["heat"]["elements"]) == (7, 3)
    assert float(top["leak"]["statistics"]["high"]) == pytest.approx(leaks.max(), rel=1e-2)
    assert top["decay"]["statistics"]["counts"][::31] == [1, 1]
    np.testing.assert_array_equal(train.shared[0].get_value(), decay)


def test_a_graph_takes_its_examples_by_variable_by_name_or_in_order():
    a = T.dvector()
    b = T.dvector()
    total = (b - a).sum()
    for inspector in (
        lg.inspect(total, {a: [1], b: [5]}),
        lg.inspect(total, b=[5], a=[1]),
        lg.inspect(total, [1], [5]),
    ):
        assert shown(inspector.graph)["total"]["statistics"]["rows"] == [["value", "4"]]


def test_namesakes_get_their_own_values():
    x = T.dvector()

    def step(v, h):
        h = h + v
        return h

    h, _ = lg.scan(step, sequences=x, outputs_info=np.float64(0))
    items = lg.inspect(h, [1.0, 2, 3]).graph["items"]
    highest = {item["kind"]: item["statistics"]["high"] for item in items if item.get("name") == "h"}
    assert highest == {"state": "3", "operation": "6", "result": "6"}


@pytest.mark.parametrize(
    ("value", "rows"),
    [
        (np.array([np.nan, np.inf, 1.0, 3]), {"NaN": "1", "inf": "1", "mean": "2"}),
        (np.array([-1.7e308, 1.7e308]), {"mean": "0", "std": "1.7e+308"}),
        (np.array([True, False]), {"mean": "0.5"}),
        (np.full(2, np.nan), {"NaN": "2"}),
        (np.zeros((0, 2)), {}),
    ],
)
def test_statistics_of_awkward_values(value, rows):
    item = shown(lg.inspect(lg.shared(value, name="w")).graph)["w"]
    assert rows.items() <= dict(item["statistics"]["rows"]).items()


def test_the_compiled_view_tells_what_was_fused_and_hoisted():
    x, w = T.fmatrix(), T.fvector()
    hs, _ = lg.scan(lambda x_t, h: T.tanh(h * w + T.exp(x_t.sum() * w.max())), sequences=x, outputs_info=w)
    f = lg.function([x, w], hs)
    assert "lg.inspect(f, *arguments)" in lg.inspect(f).graph["compiled"]["summary"]
    f(np.ones((9, 40)), np.ones(40))
    compiled = lg.inspect(f).graph["compiled"]
    notes = " ".join(note for statement in compiled["statements"] for note in statement["notes"])
    assert "fused" in notes and "hoisted" in notes
    assert "define" in compiled["source"]


def masked(row, count):
    part = row[row > 0]
    return part.sum()


def sliced(row, count):
    part = row[:count]
    return part.sum()


@pytest.mark.parametrize("step", [masked, sliced])
def test_the_compiled_view_names_the_line_that_keeps_a_loop_in_python(step):
    x, counts = T.dmatrix(), T.lvector()
    f = lg.function([x, counts], lg.map(step, [x, counts])[0])
    graph = lg.inspect(f, np.ones((3, 2)), [1, 2, 1]).graph
    (loop,) = [row for row in graph["compiled"]["statements"] if row["label"] == "scan runs in Python"]
    assert graph["locations"][loop["locations"][0]]["text"].strip().startswith("part = ")


def test_python_operations_never_run_on_made_up_arguments():
    x, seen = T.dvector(), []
    noted = lg.as_op([T.dvector], [T.dvector])(lambda value: seen.append(value.tolist()) or value)
    f = lg.function([x], noted(x + 1) * 2)
    f([1.0])
    (row,) = lg.inspect(f).graph["compiled"]["statements"]
    assert "runs in Python" in row["label"] and seen == [[2.0]]


def test_a_profile_tints_the_graph():
    train = recurrence(profile=True)
    train(np.ones((50, 3)))
    graph = lg.inspect(train).graph
    assert 'class="lg-time"' in graph["sheets"]["0"]["svg"]
    assert sum(row["share"] for row in graph["profile"]["tables"][0]["rows"]) == pytest.approx(1)


def test_a_shape_error_marks_its_operands():
    left, right = T.tensor(shape=(2, 3)), T.tensor(shape=(4, 5))
    with pytest.raises(lg.GraphError) as caught:
        left @ right
    assert lg.inspect(caught.value).graph["sheets"]["0"]["svg"].count("lg-error") == 2


def test_a_warning_is_listed_and_marked():
    column, vector = T.dmatrix(), T.dvector()
    graph = lg.inspect(column - vector, shapes={column: (5, 1), vector: (5,)}).graph
    assert [conflict["severity"] for conflict in graph["conflicts"]] == ["warning"]
    assert "lg-warning" in graph["sheets"]["0"]["svg"]


def test_five_thousand_nodes_fold():
    value = T.dscalar()
    for _ in range(1700):
        value = value + 1e-4 * T.sin(value)
    graph = lg.inspect(value).graph
    assert len(graph["items"]) > 5000
    assert_sound(graph)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "draw" else pytest.mark.full) for n in WORKLOADS]
)
def test_a_training_graph_reads_at_a_glance(name):
    graph = lg.inspect(training_step(name, small=True)[0]).graph
    assert_sound(graph)
    assert len(shown(graph)) <= 40


def nested(x, w):
    def outer(row, total):
        inner, _ = lg.scan(lambda v, s: s * w + v, sequences=row, outputs_info=total)
        return inner[-1]

    return lg.scan(outer, sequences=x, outputs_info=np.float64(0))[0]


def with_taps(x, w):
    taps = {"initial": x[:2], "taps": [-2, -1]}
    return lg.scan(
        lambda a, b, c, d: w * a + b + c * d, sequences={"input": x, "taps": [0, 1]}, outputs_info=taps
    )[0]


def with_until(x, w):
    return lg.scan(lambda row, h: (h + w * row, lg.until(h.sum() > 9)), sequences=x, outputs_info=x[0])[0]


def with_draws(x, w):
    random = T.RandomStreams(0)
    return lg.scan(lambda h: h * w + random.normal(size=h.shape), outputs_info=x[0], n_steps=3)[0]


def with_checkpoints(x, w):
    return lg.scan(lambda row, h: T.tanh(h * w + row), sequences=x, outputs_info=x[0], checkpoint_every=2)[0]


def unchanged_state(x, w):
    return lg.scan(lambda h, k: (h, h * w), outputs_info=[x[0], x[1]], n_steps=2)[0][1]


def with_branches(x, w):
    return lg.ifelse(w > 0, lg.map(T.exp, x)[0], lg.jacobian(x[0] * w, x).sum(0))


@pytest.mark.parametrize(
    "build", [nested, with_taps, with_until, with_draws, with_checkpoints, unchanged_state, with_branches]
)
def test_every_kind_of_loop_is_drawn_with_its_derivatives(build):
    x, w = T.dmatrix(), lg.shared(np.float64(0.5))
    cost = build(x, w).sum()
    slope = lg.grad(cost, w)
    for target in (cost, slope, [cost, lg.grad(slope, w, disconnected_inputs="ignore")]):
        assert_sound(lg.inspect(target).graph)
    graph = lg.inspect(lg.function([x], cost, updates={w: w - slope}), np.ones((5, 2))).graph
    assert_sound(graph)
    assert graph["compiled"]["statements"] and {"x", "gradient", "updates"} <= set(shown(graph))


def test_odd_graphs():
    x = T.dvector()
    loaded = pickle.loads(pickle.dumps(recurrence()))
    for target in (x, x.shape[0], T.constant(1.0), lg.function([], []), {"g": lg.grad(x.sum(), x)}, loaded):
        assert_sound(lg.inspect(target).graph)
    with pytest.raises(TypeError, match="inspect takes a variable"):
        lg.inspect(np.ones(3))


@pytest.mark.parametrize("name", ['</text><script>"&', "a\x00\n\ud800", "重み" * 40])
def test_saved_files_keep_names_as_text(tmp_path, name):
    inspector = lg.inspect(T.dvector(name) + 1)
    inspector.save(tmp_path / "graph.svg")
    texts = ElementTree.parse(tmp_path / "graph.svg").getroot().itertext()
    assert any(text.startswith(name[:1]) for text in texts)
    inspector.save(tmp_path / "graph.html")
    assert (tmp_path / "graph.html").read_text("utf-8").count("<script") == 1
    with pytest.raises(ValueError, match=r"\.html or \.svg"):
        inspector.save(tmp_path / "graph.png")
