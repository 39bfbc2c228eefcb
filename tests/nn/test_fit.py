"""`fit`, `evaluate`, `predict` and `summary`."""

import itertools
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn
from tests.runtime.interrupts import interrupted

in_numpy = pytest.mark.usefixtures("in_numpy")
random = np.random.default_rng(0)
X = random.normal(size=(50, 3))
Y = X @ [1, -2, 0.5] + 0.3
LABELS = X.argmax(1)
STILL = {"loss": "mse", "optimizer": nn.SGD(0.0)}


def line():
    return nn.Sequential([nn.Dense(1)], seed=0)


def error_of(model, x, y):
    return np.mean((model.predict(x)[:, 0] - y) ** 2)


def test_two_lstms_learn(backend):
    x = random.normal(size=(44, 6, 3))
    y = 0.5 * np.tanh(np.cumsum(x[..., :1], axis=1))
    model = nn.Sequential([nn.LSTM(8, return_sequences=True), nn.LSTM(1, return_sequences=True)], seed=0)
    options = {"epochs": 12, "batch_size": 16, "validation_split": 0.25, **backend}
    history = model.fit(x, y, loss="mse", optimizer=nn.RMSprop(0.02), verbose=False, **options)
    assert history["loss"][-1] < history["loss"][0] / 3
    assert history["val_loss"][-1] == pytest.approx(np.mean((model.predict(x[33:]) - y[33:]) ** 2), rel=1e-4)
    assert model.predict(x[:2, :4]).shape == (2, 4, 1) and model.predict(x[:0]).shape == (0, 6, 1)


@in_numpy
@pytest.mark.parametrize("loss", ["mse", lambda p, t: (p - t) ** 2])
def test_a_vector_of_targets_meets_a_column_one_to_one(loss):
    model = line()
    history = model.fit(X, Y, loss=loss, optimizer=nn.SGD(0.0), batch_size=16)
    assert history["loss"][0] == pytest.approx(error_of(model, X, Y), rel=1e-5)


@in_numpy
@pytest.mark.parametrize("shape", [(50,), (50, 1), (50, 3), (50, 1, 2)])
def test_targets_never_broadcast(shape):
    model = nn.Sequential([nn.Dense(2)])
    with pytest.raises(ValueError, match=r"targets has shape .* predictions have shape \(32, 2\)"):
        model.fit(X, np.ones(shape), loss="mse")
    with pytest.raises(ValueError, match="targets has shape"):
        model.fit([(X, np.ones((50, 2))), (X, np.ones((50, 1)))], loss="mse")


@in_numpy
def test_every_kind_of_data_trains_alike():
    batches = [(X[start : start + 16], Y[start : start + 16]) for start in range(0, 50, 16)]
    forms = [
        {"x": X, "y": Y},
        {"x": X.tolist(), "y": Y.tolist()},
        {"x": pd.DataFrame(X, index=range(50, 0, -1)).convert_dtypes(), "y": pd.Series(Y, range(7, 57))},
        {"x": batches},
        {"x": lambda: iter(batches)},
        {"x": (batch for batch in batches * 2), "steps_per_epoch": 4},
    ]
    histories = [line().fit(**form, loss="mse", epochs=2, batch_size=16, shuffle=False) for form in forms]
    assert all(history == histories[0] for history in histories)
    with pytest.raises(ValueError, match="only one epoch"):
        line().fit(iter(batches), loss="mse", epochs=2)
    model = line()
    np.testing.assert_allclose(model.predict(iter(batches)), model.predict(X), rtol=1e-5)


@pytest.mark.parametrize("block_bytes", [1, 100, 1 << 20])
@in_numpy
def test_each_epoch_sees_each_sample_once_in_a_new_order(block_bytes, monkeypatch):
    monkeypatch.setattr(nn.data, "BLOCK_BYTES", block_bytes)
    seen, x = lg.shared(np.zeros(0, "float32")), T.fmatrix()
    model = nn.Model(x, nn.Dense(1)(x), updates={seen: T.concatenate([seen, x[:, 0]])}, seed=0)
    model.fit(np.arange(13.0), np.zeros(13), epochs=2, batch_size=3, validation_split=0.2, **STILL)
    first, second = seen.get_value().reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert len({tuple(first), tuple(second), tuple(range(10))}) == 3


@in_numpy
def test_masked_steps_count_for_nothing():
    lengths = [5, 1, 3, 2, 4]
    x = nn.pad_sequences([random.normal(size=(n, 2)) for n in lengths], np.nan)
    y = nn.pad_sequences([random.integers(3, size=n) for n in lengths], -100)
    model = nn.Sequential([nn.Masking(np.nan), nn.GRU(3, return_sequences=True), nn.Dense(3, "softmax")])
    model.fit(x, y, loss="categorical_crossentropy", metrics=["accuracy"])
    p, labels = model.predict(x)[y >= 0], y[y >= 0]
    expected = {"loss": -np.log(p[range(15), labels]).mean(), "accuracy": np.mean(p.argmax(1) == labels)}
    assert model.evaluate(x, y, batch_size=2) == pytest.approx(expected)


@in_numpy
@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_that_is_no_class_is_an_error(label):
    model, labels = nn.Sequential([nn.Dense(3)]), np.append(LABELS[1:], label)
    with pytest.raises(IndexError, match=f"label {label}, but the model's classes are 0 to 2"):
        model.fit(X, labels, loss="softmax_crossentropy", shuffle=False)
    assert model.optimizer.iterations.get_value() == 0
    with pytest.raises(IndexError, match=f"label {label},"):
        model.fit([(X, LABELS), (X, labels)])


@in_numpy
@pytest.mark.parametrize("token", [-1, 5])
def test_a_token_that_has_no_row_is_an_error(token):
    tokens, table = T.bmatrix(), nn.Embedding(5, 2)
    with pytest.raises(IndexError):
        table(tokens).eval({tokens: [[0, token]]})
    with pytest.raises(IndexError, match=f"x holds {token}, but layer 'table' has rows 0 to 4"):
        nn.Sequential([table]).predict([[0, token]])


@in_numpy
def test_a_loss_that_does_not_suit_its_targets_or_its_activation():
    with pytest.raises(ValueError, match="from 0 to 1, but y holds -1"):
        nn.Sequential([nn.Dense(1, "sigmoid")]).fit(X, np.sort(np.sign(Y))[::-1], loss="binary_crossentropy")
    with pytest.warns(lg.GraphWarning, match="use categorical_crossentropy") as caught:
        nn.Sequential([nn.Dense(3, "softmax")]).fit(X, LABELS, loss="softmax_crossentropy")
    assert caught[0].filename == __file__
    with pytest.warns(lg.GraphWarning, match="always 1"):
        nn.Sequential([nn.Dense(1, "softmax")]).evaluate(X, Y, loss="mse")


@in_numpy
def test_a_loss_may_name_its_prediction_second():
    def excess(y, y_hat):
        return y_hat - y

    model = line()
    assert model.evaluate(X, Y, loss=excess)["loss"] == pytest.approx(
        np.mean(model.predict(X)[:, 0] - Y), 1e-4
    )


@pytest.mark.parametrize(
    ("name", "sign"), [("val_auc", -1), ("F1", -1), ("top5accuracy", -1), ("dice_loss", 1), ("various", 1)]
)
def test_a_measures_name_tells_whether_more_is_better(name, sign):
    assert nn.history.sign_of(name, None) == sign


@in_numpy
def test_images_with_their_channels_last_are_refused_for_that():
    model = nn.Sequential([nn.Conv2D(2, 3), nn.Flatten(), nn.Dense(1)])
    with pytest.raises(lg.GraphError, match=r"does not fit in x \(4, 8, 8, 1\)"):
        model.predict(np.ones((4, 8, 8, 1)))


def test_the_first_layer_may_give_the_input_shape():
    assert nn.Sequential([nn.Dense(2, input_shape=(3,))]).get_weights()[0].shape == (3, 2)


@in_numpy
def test_sample_weights_and_keras_argument_order():
    model, weights = line(), random.random(50)
    loss = model.evaluate(X, Y, sample_weight=weights, loss=lambda y_true, y_pred: y_true - y_pred)["loss"]
    assert loss == pytest.approx(np.mean(weights * (Y - model.predict(X)[:, 0])), rel=1e-4)
    assert model.setup.loss is None


@in_numpy
def test_several_inputs_and_outputs():
    left, right = T.fmatrix(), T.fmatrix()
    both = T.concatenate([left, right], axis=1)
    model = nn.Model([left, right], {"value": nn.Dense(1)(both), "kind": nn.Dense(3, "softmax")(both)})
    x, y = {"left": X[:, :1], "right": X[:, 1:]}, {"kind": LABELS, "value": Y}
    loss = {"value": "mse", "kind": "categorical_crossentropy"}
    history = model.fit(
        x, y, loss=loss, loss_weights=[1, 3], optimizer=nn.Adam(0.1), epochs=30, validation_data=(x, y)
    )
    assert history["loss"][0] == pytest.approx(history["value_loss"][0] + 3 * history["kind_loss"][0])
    assert history["val_value_loss"][-1] < 0.05
    assert np.mean(model.predict([X[:, 0], X[:, 1:]])["kind"].argmax(1) == LABELS) > 0.9


@in_numpy
def test_a_hand_written_graph_with_its_own_loss():
    x, centre = T.matrix(), lg.shared(np.zeros(3))
    distance = ((x - centre) ** 2).sum(axis=1)
    model = nn.Model(x, distance)
    history = model.fit(
        X, loss=distance, metrics={"far": distance > 3}, optimizer=nn.SGD(0.5), batch_size=50, epochs=2
    )
    np.testing.assert_allclose(centre.get_value(), X.mean(0))
    assert history["far"][1] == np.mean(model.predict(X) > 3)


@in_numpy
def test_fit_trains_and_predict_infers_and_frozen_layers_stay():
    model = nn.Sequential([nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(1)], seed=0)
    history = model.fit(X + 5, Y, epochs=2, shuffle=False, validation_data=(X + 5, Y), **STILL)
    assert history["loss"][0] != history["loss"][1]
    assert history["val_loss"][1] == pytest.approx(error_of(model, X + 5, Y), rel=1e-5)
    assert model.layers[0].moving_mean.get_value().min() > 1
    model.layers[0].trainable, before = False, model.get_weights()
    model.fit(X, Y, optimizer=nn.SGD(0.1))
    assert [np.array_equal(*pair) for pair in zip(before, model.get_weights(), strict=True)] == [
        1,
        1,
        1,
        1,
        0,
        0,
    ]


@in_numpy
def test_two_fits_are_one_and_a_pickled_model_goes_on():
    once, twice = line(), line()
    whole = once.fit(X, Y, loss="mse", optimizer="adam", epochs=3)
    twice.fit(X, Y, loss="mse", optimizer="adam", epochs=2)
    twice = pickle.loads(pickle.dumps(twice))
    assert twice.fit(X, Y, loss="mse", optimizer="adam")["loss"] == whole["loss"][2:]
    assert twice.history == whole and len(whole.figure().axes) == 1


@in_numpy
def test_early_stopping_and_checkpoints_keep_the_best(tmp_path):
    model, best = line(), nn.Checkpoint(tmp_path / "best.safetensors", best_only=True)
    options = {"validation_data": (X, Y * 0.4), "checkpoint": best}
    losses = model.fit(X, Y, loss="mse", optimizer=nn.SGD(0.05), epochs=50, early_stopping=2, **options)[
        "val_loss"
    ]
    assert 3 < len(losses) == np.argmin(losses) + 3
    assert error_of(model, X, Y * 0.4) == pytest.approx(min(losses), rel=1e-5)
    model.fit(X, Y * 9, **options)
    assert error_of(nn.load(best.path), X, Y * 0.4) == pytest.approx(min(losses), rel=1e-5)


@in_numpy
@pytest.mark.parametrize("error", [KeyboardInterrupt, lg.NanGuardError])
def test_the_model_and_its_history_outlive_an_error(error):
    batches, passes = [(X[:25], Y[:25]), (X[25:], Y[25:])], []

    def source():
        passes.append(None)
        if len(passes) == 3 and error is KeyboardInterrupt:
            raise KeyboardInterrupt
        yield from batches if len(passes) < 3 else [(X * np.nan, Y)]

    model, twin = line(), line()
    with pytest.raises(error):
        model.fit(source, loss="mse", epochs=5)
    assert model.history == twin.fit(batches, loss="mse", epochs=2)
    assert model.fit(batches) == twin.fit(batches)


@in_numpy
def test_skipped_batches_leave_the_loss_alone_and_a_nan_loss_warns():
    clean = line().fit([(X, Y)], **STILL)
    assert line().fit([(X * np.nan, Y), (X, Y)], guard="skip", **STILL) == clean
    with pytest.warns(RuntimeWarning, match="may lack its softmax"):
        nn.Sequential([nn.Dense(3)]).fit(X, LABELS, loss="categorical_crossentropy")


def test_progress_goes_to_a_bar_or_to_the_open_monitor(capsys):
    options = {"loss": "mse", "epochs": 2, "validation_split": 0.2, "mode": "reference"}
    line().fit(X, Y, **options)
    assert "4/4" in (shown := capsys.readouterr().err) and "val_loss=" in shown
    with lg.Monitor(show=False) as monitor:
        history = line().fit(X, Y, **options)
    assert monitor.history["val_loss"].tolist() == history["val_loss"]
    assert len(monitor.history["loss"]) == len(monitor.history["dense/kernel/norm"]) == 4
    line().fit(X, Y, verbose=False, **options)
    assert capsys.readouterr().err == ""


def test_a_cells_options_end_with_the_cell():
    model = line()
    with lg.runtime.session.cell("NanGuardMode", profile=True, monitor=False):
        model.predict(X)
        with pytest.raises(lg.NanGuardError):
            model.predict(X * np.nan)
    with lg.runtime.session.cell() as later:
        assert np.isnan(model.predict(X * np.nan)).all()
    assert later.called.latest[0].profile is None


@in_numpy
def test_a_tables_columns_keep_their_meaning(tmp_path):
    table, model = pd.DataFrame(X, columns=["a", "b", 3]), line()
    model.fit(table, Y, loss="mse", checkpoint=tmp_path / "model")
    np.testing.assert_equal(nn.load(tmp_path / "model").predict(table[[3, "a", "b"]]), model.predict(X))
    np.testing.assert_equal(model.predict(pd.DataFrame(X)), model.predict(X))
    with pytest.raises(ValueError, match=r"differ .* \['b', 'c'\]"):
        model.predict(table.rename(columns={"b": "c"}))


@in_numpy
@pytest.mark.parametrize("stride", [97, pytest.param(3, marks=pytest.mark.full)])
def test_a_fit_that_is_interrupted_anywhere_can_go_on(stride, tmp_path):
    def fit():
        model.fit(X[:4], Y[:4], loss="mse", validation_split=0.25, checkpoint=tmp_path / "model")

    for moment in itertools.count(0, stride):
        model = nn.Sequential([nn.Dense(2), nn.Dropout(0.1), nn.Dense(1)], seed=0)
        if not interrupted(fit, moment):
            break
        fit()
        np.testing.assert_equal(nn.load(tmp_path / "model").predict(X), model.predict(X))
        assert len(model.weights) == 4 and len(list(tmp_path.iterdir())) == 1
    assert moment > 1000


def test_a_report_and_a_profile_name_the_layer():
    model = nn.Sequential([nn.Dense(1), nn.Dense(1, "exponential", kernel_initializer=1.0)], seed=0)
    model.fit(X, Y, loss="mse", mode="reference", profile=True, verbose=False)
    with pytest.raises(lg.NanGuardError, match=r"\^ in dense_2"):
        model.fit(X * 1e6, Y, verbose=False)
    assert " in " in str(lg.last_report.function.profile).partition("kernel\n")[2]


def test_threads_that_bring_the_first_data_share_one_set_of_weights():
    def slowly(shape, generator):
        time.sleep(0.05)
        return generator.normal(size=shape)

    model = nn.Sequential([nn.Dense(1, kernel_initializer=slowly)])
    model.compile(mode="reference")
    with ThreadPoolExecutor(3) as pool:
        predictions = list(pool.map(model.predict, [X] * 3))
    np.testing.assert_equal(predictions, [model.predict(X)] * 3)


@in_numpy
def test_common_assignments_take_effect():
    x = T.fmatrix()
    base = nn.Model(x, nn.Dense(2)(x))
    model = nn.Model(x, nn.Dense(1)(*base.outputs))
    first = model.evaluate(X, Y, loss="mse"), base.predict(X)
    base.trainable = False
    model.compile(loss="mse", optimizer="sgd")
    model.optimizer.lr = 0
    model.fit(X, Y)
    assert model.evaluate(X, Y) == first[0]
    model.optimizer.lr = 0.1
    model.fit(X, Y)
    assert model.evaluate(X, Y) != first[0] and (base.predict(X) == first[1]).all()


@in_numpy
def test_lists_of_one_input_and_one_output():
    x = T.fmatrix()
    model = nn.Model([x], [nn.Dense(1)(x)])
    assert model.evaluate([X], [Y], loss="mse") == model.evaluate(X, Y, loss="mse")
    assert model.predict([X[0]])[0].shape == (1, 1)


def test_summary(capsys):
    layers = [nn.Conv2D(2, 3), nn.BatchNorm(), nn.MaxPool2D(), nn.Flatten(), nn.Dense(3)]
    text = nn.Sequential(layers).summary(np.zeros((1, 1, 6, 6)))
    assert text + "\n" == capsys.readouterr().out
    assert text.splitlines() == [
        "Layer       Output        Weights",
        "conv2d      (?, 2, 4, 4)       20",
        "batch_norm  (?, 2, 4, 4)        8",
        "max_pool2d  (?, 2, 2, 2)        0",
        "flatten     (?, 8)              0",
        "dense       (?, 3)             27",
        "Total                          55",
        "Trained                        51",
    ]


@in_numpy
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[:49]}, "x has 50, y has 49"),
        ({"x": X[:0], "y": Y[:0]}, "no samples"),
        ({"x": [[1, 2], [3]], "y": [1, 2]}, "differ in length"),
        ({"y": None}, "needs targets"),
        ({"loss": None}, "no loss yet"),
        ({"loss": "msq"}, "loss must be a function or one of mse"),
        ({"optimizer": "adan"}, "one of sgd"),
        ({"metrics": ["acuracy"]}, "one of accuracy"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"validation_split": 1}, "validation_split must be"),
        ({"validation_split": 0.999}, "leaves none"),
        ({"validation_data": (X[:, :2], Y)}, "axis 1 must have length 3"),
        ({"early_stopping": nn.EarlyStopping(monitor="val_loss")}, "there is only loss"),
        ({"checkpoint": "no/such/folder/m.safetensors"}, "folder does not exist"),
        ({"epoch": 3}, "unexpected argument 'epoch'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        line().fit(**{"x": X, "y": Y, "loss": "mse", **options})
