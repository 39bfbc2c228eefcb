"""Layers in hand-written graphs: sizes, dtypes, masks, states and modes."""

import multiprocessing
import os
import pickle

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn
from labgraph.graph.traversal import toposort

pytestmark = pytest.mark.usefixtures("in_numpy")
random = np.random.default_rng(0)
X = random.normal(size=(3, 6, 2)).astype("float32")
MASK = np.array([[1, 1, 1, 1, 1, 1], [0, 1, 0, 1, 1, 0], [0, 0, 1, 0, 0, 0]], bool)


def run(x, outputs, value):
    return lg.function([x], outputs)(value)


class Cell(nn.Layer):
    """Its output is not its state."""

    state_size = 4

    def __init__(self):
        super().__init__()
        self.inner, self.outer = nn.Dense(4, "tanh"), nn.Dense(3)

    def forward(self, x, h):
        h = self.inner(T.concatenate([x, h], axis=1))
        return self.outer(h), [h]


RECURRENT = [
    lambda **options: nn.SimpleRNN(4, **options),
    lambda **options: nn.GRU(1, **options),
    lambda **options: nn.LSTM(4, **options),
    lambda **options: nn.RNN(Cell(), **options),
]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("make", RECURRENT)
def test_a_masked_step_is_as_if_it_were_not_there(make, backwards):
    layer = make(return_sequences=True, return_state=True, go_backwards=backwards)
    x = T.ftensor3()
    outputs = layer(x, mask=MASK)
    gradients = lg.grad(outputs[0].sum(), layer.parameters)
    sequence, *states = run(x, outputs, np.where(MASK[..., None], X, np.nan))
    for row, kept in enumerate(MASK):
        alone, *alone_states = run(x, layer(x), X[row : row + 1, kept])
        latest = np.cumsum(kept[::-1] if backwards else kept)
        np.testing.assert_allclose(sequence[row], np.r_[0 * alone[0, :1], alone[0]][latest], atol=1e-6)
        for state, expected in zip(states, alone_states, strict=True):
            np.testing.assert_allclose(state[row], expected[0], atol=1e-6)
    assert all(np.isfinite(g).all() for g in run(x, gradients, np.where(MASK[..., None], X, np.nan)))


@pytest.mark.parametrize("make", RECURRENT)
def test_states_carry_over_and_go_backwards_reverses(make):
    layer, x = make(return_state=True), T.ftensor3()
    _, *states = layer(x[:, :2])
    resumed, whole = layer(x[:, 2:], initial_state=states)[0], layer(x)[0]
    backwards = layer(x[:, ::-1], go_backwards=True)[0]
    results = run(x, [whole, resumed, backwards], X)
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-6)


def test_a_function_is_a_cell_and_a_learned_state_serves_every_sample():
    start, x = lg.shared(np.float32([1, 2])), T.ftensor3()
    total = nn.RNN(lambda x_t, h: h + x_t, state_size=2)(x, initial_state=start)
    value, gradient = run(x, [total, lg.grad(total.sum(), start)], X)
    np.testing.assert_allclose(value, X.sum(1) + np.array([1, 2]), atol=1e-5)
    assert gradient.tolist() == [3, 3]


def test_bidirectional_sums_two_aligned_halves_with_weights_of_their_own():
    layer, x = nn.Bidirectional(nn.LSTM(1, return_sequences=True, seed=1), "sum"), T.ftensor3()
    both = layer(nn.Masking()(x))
    halves = [half(x, mask=MASK) for half in (layer.layer, layer.backward_layer)]
    total, forward, backward = run(x, [both, *halves], X * MASK[..., None])
    np.testing.assert_allclose(total, (forward + backward[:, ::-1]) * MASK[..., None], atol=1e-7)
    assert not np.allclose(layer.layer.kernel.get_value(), layer.backward_layer.kernel.get_value())
    assert len({weight.name for weight in layer.weights}) == 6


def test_masks_pass_through_layers_and_keep_padding_out():
    def make():
        stack = [nn.Embedding(5, 3, mask_zero=True), nn.Dense(3), nn.Conv1D(2, 2), nn.LayerNorm(), nn.GRU(2)]
        return nn.Sequential(stack, seed=0)

    short, padded = make().predict([[3, 1, 4]]), make().predict(nn.pad_sequences([[3, 1, 4]], length=6))
    np.testing.assert_allclose(short, padded, atol=1e-7)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layers_keep_their_dtype_whatever_comes_in(dtype):
    x = T.tensor(dtype="float64" if dtype == "float32" else "uint8", shape=(None, None, 2))
    options = {} if dtype == "float32" else {"dtype": dtype}
    layers = [nn.LSTM(2, return_sequences=True, dropout=0.1, recurrent_dropout=0.1, **options)]
    layers += [nn.BatchNorm(**options), nn.Dropout(0.5), nn.LayerNorm(**options), nn.Dense(1, **options)]
    cost = nn.Sequential(layers)(x, training=True).mean()
    updates = nn.Adam().updates(cost)
    assert {v.dtype for v in [cost, *updates, *updates.values()]} == {dtype, "int64"}
    assert {node.outputs[0].dtype for node in toposort([cost]) if node.op.label == "scan"} == {dtype}


def test_initializers_have_the_documented_spread():
    layer = nn.LSTM(50, seed=0)
    layer(T.tensor(shape=(None, None, 100)))
    kernel, recurrent, bias = layer.get_weights()
    limit = np.sqrt(6 / (100 + 200))
    assert 0.99 * limit < np.abs(kernel).max() <= limit
    np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(50), atol=1e-6)
    assert bias.tolist() == [0] * 50 + [1] * 50 + [0] * 100
    kernel = nn.initializers.INITIALIZERS["he_normal"]((64, 32, 3, 3), random)
    assert kernel.std() == pytest.approx(np.sqrt(2 / (32 * 9)), rel=0.02)


def test_sizes_come_from_declarations_shared_variables_or_the_first_data():
    x, w = T.ftensor4(), lg.shared(np.ones((7, 5), "float32"))
    eager, late = nn.Dense(2), nn.Dense(2)
    eager(T.fmatrix() @ w)
    assert eager.kernel.get_value().shape == (5, 2)
    y = late(nn.Flatten()(nn.BatchNorm()(nn.Conv2D(4, 3)(x), training=True)))
    assert y.type.shape == (None, 2)
    assert lg.check(y, shapes={x: (2, 3, 5, 6)}) == []
    step = pickle.loads(pickle.dumps(lg.function([x], y, nn.Adam().updates((y**2).mean()))))
    assert step(random.normal(size=(2, 3, 5, 6))).shape == (2, 2)
    assert sum(v.get_value().shape == (48, 2) for v in step.shared) == 3


@pytest.mark.parametrize("in_model", [False, True])
def test_a_layer_inside_a_scan_takes_its_size_from_the_data(in_model):
    x, inner = T.ftensor3(), nn.Dense(4)
    rows = T.concatenate([nn.Dense(5)(x), x], axis=2).swapaxes(0, 1)
    start = T.zeros((x.shape[0], 4), "float32")
    states, _ = lg.scan(lambda row, h: T.tanh(inner(T.concatenate([row, h], axis=1))), rows, start)
    assert (nn.Model(x, states[-1]).predict(X) if in_model else run(x, states[-1], X)).shape == (3, 4)
    assert inner.kernel.get_value().shape == (11, 4)


def test_a_seed_gives_the_same_weights_early_or_late():
    early = nn.Sequential([nn.Sequential([nn.Dense(3)]), nn.Dense(3)], seed=4, input_shape=(3,))
    late = nn.Sequential([nn.Sequential([nn.Dense(3)]), nn.Dense(3)], seed=4)
    run(x := T.fmatrix(), late(x), np.ones((1, 3)))
    np.testing.assert_equal(early.get_weights(), late.get_weights())
    assert not np.allclose(early.get_weights()[0], early.get_weights()[2])


@pytest.mark.parametrize("layer", [nn.Dropout(0.5), nn.BatchNorm(), nn.GRU(2, dropout=0.5)])
@pytest.mark.parametrize("mode", ["reference", "fast"])
def test_an_open_mode_is_an_error_and_never_a_guess(layer, mode):
    x = T.tensor(dtype="float32", shape=(None, None, 2))
    y = layer(x)
    with pytest.raises(lg.GraphError, match="training=True or training=False"):
        lg.grad(y.sum(), x)
    with lg.runtime.session.cell(mode), pytest.raises(lg.GraphError, match=layer.name):
        run(x, y, X)
    np.testing.assert_equal(*run(x, [nn.in_mode(y, training=False), layer(x, training=False)], X))


def test_dropout_keeps_the_mean_and_draws_afresh():
    x = T.fmatrix()
    drop = lg.function([x], nn.Dropout(0.25, noise_shape=(None, 1))(x, training=True))
    first, second = drop(np.ones((4000, 2))), drop(np.ones((4000, 2)))
    assert set(np.unique(first)) == {0, np.float32(4 / 3)}
    assert first.mean() == pytest.approx(1, abs=0.03)
    assert (first[:, 0] == first[:, 1]).all() and (first != second).any()


def test_batch_norm_leaves_masked_steps_out_and_infers_by_its_averages():
    layer, x = nn.BatchNorm(momentum=0.0), T.ftensor3()
    run(x, layer(x, mask=MASK, training=True), X)
    expected = (X - X[MASK].mean(0)) / np.sqrt(X[MASK].var(0, ddof=1) + 1e-5)
    np.testing.assert_allclose(run(x, layer(x, training=False), X), expected, atol=1e-5)
    assert len(lg.parameters(layer(x, training=True))) == 2


def test_layers_fold_under_names_of_their_own():
    encoder, x = nn.Dense(3), T.fmatrix()
    y = nn.Dense(2)(nn.Dense(2)(encoder(x)))
    assert list(dict.fromkeys(node.origin.groups for node in toposort([y]))) == [
        ("encoder",),
        ("dense",),
        ("dense_2",),
    ]


def built(layer):
    layer(T.tensor(shape=(None, None, 3)))
    return layer


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Dense(0), "units must be a whole number"),
        (lambda: nn.Dense(2, "rulu"), "activation must be a function or one of"),
        (lambda: nn.Dense(2, dtype="int32"), "float32 or float64"),
        (lambda: nn.Dropout(1.0), "rate must be"),
        (lambda: nn.LSTM(2)(T.fmatrix()), r"takes \(batch, time, features\)"),
        (lambda: nn.LSTM(2)(X, initial_state=np.zeros((3, 2))), "2 state"),
        (lambda: nn.RNN(lambda x, h: h)(X), "state_size"),
        (lambda: nn.RNN(lambda x, h: (h, h), 2)(X), "returns 2"),
        (lambda: nn.RNN(lambda x, h: nn.BatchNorm()(h), 2)(X), "inside a scan"),
        (lambda: nn.Embedding(3, 2)(T.fmatrix()), "takes integers"),
        (lambda: built(nn.Dense(2))(X), "built for 3 features"),
        (lambda: built(nn.Dense(2)).set_weights([np.ones((2, 3)), np.ones(2)]), r"has shape \(3, 2\)"),
        (lambda: run(x := T.ftensor3(), built(nn.LayerNorm())(x), X[..., :1]), "1"),
        (lambda: nn.Bidirectional(built(nn.GRU(2))), "backward_layer"),
        (lambda: nn.Bidirectional(nn.GRU(2), "mean"), "merge_mode"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_batch_of_one_leaves_the_moving_variance_alone():
    layer, x = nn.BatchNorm(), T.fmatrix()
    run(x, layer(x, training=True), [[10, 20]])
    np.testing.assert_allclose(layer.get_weights()[2:], [[1, 2], [1, 1]], rtol=1e-6)


def test_layers_without_weights_round_nothing():
    model = nn.Sequential([nn.Masking(), nn.Dropout(0.5), nn.Dense(1, dtype="float64", kernel_initializer=1)])
    assert model.predict([1 + 1e-12, 2]).tolist() == [[1 + 1e-12], [2]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_processes_make_different_weights_unless_seeded():
    def first_weight(queue):
        queue.put(nn.Sequential([nn.Dense(1)], input_shape=(1,)).get_weights()[0].item())

    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    for seed, distinct in ((None, 2), (0, 1)):
        nn.set_seed(seed)
        for _ in range(2):
            child = context.Process(target=first_weight, args=(queue,))
            child.start()
            child.join()
            assert child.exitcode == 0
        assert len({queue.get(), queue.get()}) == distinct
