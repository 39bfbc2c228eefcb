"""Layers and optimisers against the values that make_torch_values.py stored."""

from pathlib import Path

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn

STORED = dict(np.load(Path(__file__).parent / "data" / "torch.npz"))
WIDE = {"dtype": "float64"}
SEQUENCES = {"return_sequences": True, **WIDE}
MASK = np.arange(5) < np.array([[5], [2], [4]])

LAYERS = {
    "dense": lambda: nn.Dense(4, **WIDE),
    "embedding": lambda: nn.Embedding(6, 3, **WIDE),
    "conv1d": lambda: nn.Conv1D(2, 3, strides=2, padding=1, **WIDE),
    "conv2d": lambda: nn.Conv2D(3, (3, 2), (2, 1), 1, dilation_rate=(1, 2), **WIDE),
    "conv_transpose2d": lambda: nn.ConvTranspose2D(3, 3, 2, 1, output_padding=1, **WIDE),
    "max_pool2d": lambda: nn.MaxPool2D(3, 2),
    "up_sampling2d": lambda: nn.UpSampling2D((2, 3)),
    "layer_norm": lambda: nn.LayerNorm(**WIDE),
    "batch_norm": lambda: nn.BatchNorm(**WIDE),
    "simple_rnn": lambda: nn.SimpleRNN(4, **SEQUENCES),
    "gru": lambda: nn.GRU(4, **SEQUENCES),
    "lstm": lambda: nn.LSTM(4, **SEQUENCES),
    "masked_bidirectional_lstm": lambda: nn.Bidirectional(nn.LSTM(4, **SEQUENCES)),
    "masked_bidirectional_gru": lambda: nn.Bidirectional(nn.GRU(4, **SEQUENCES)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_outputs_and_gradients(name, backend):
    stored = {key.partition("/")[2]: value for key, value in STORED.items() if key.startswith(f"{name}/")}
    layer, options = LAYERS[name](), {"mask": MASK} if name.startswith("masked") else {}
    if "h" in stored:
        options["initial_state"] = [stored["h"], stored["c"]] if name == "lstm" else stored["h"]
    x = T.tensor(dtype=stored["x"].dtype, shape=(None, *stored["x"].shape[1:]))
    output = layer(x, training=True, **options)
    expected = {output: stored["output"]}
    cost = (output * stored["direction"]).sum()
    for number, weight in enumerate(layer.parameters):
        weight.set_value(stored[f"weight{number}"])
        expected[lg.grad(cost, weight)] = stored[f"gradient{number}"]
    assert f"weight{len(layer.parameters)}" not in stored
    if "x_gradient" in stored:
        expected[lg.grad(cost, x)] = stored["x_gradient"]
    results = lg.function([x], list(expected), **backend)(stored["x"])
    for result, value in zip(results, expected.values(), strict=True):
        np.testing.assert_allclose(result, value, rtol=1e-9, atol=1e-11, strict=True)
    if name == "batch_norm":
        np.testing.assert_allclose(layer.moving_mean.get_value(), stored["running_mean"])
        np.testing.assert_allclose(layer.moving_variance.get_value(), stored["running_var"])


OPTIMIZERS = {
    "momentum": lambda: nn.SGD(momentum=0.9),
    "nesterov": lambda: nn.SGD(momentum=0.9, nesterov=True),
    "rmsprop": lambda: nn.RMSprop(0.01, momentum=0.5, epsilon=0),
    "adam": lambda: nn.Adam(0.1, epsilon=0),
    "adamw": lambda: nn.AdamW(0.1, weight_decay=0.3, epsilon=0),
    "clipvalue": lambda: nn.SGD(0.1, clipvalue=2),
    "clipnorm": lambda: nn.SGD(0.1, clipnorm=2),
}


def test_optimizer_steps(backend):
    weights, updates = {name: lg.shared(np.linspace(-1, 2, 5)) for name in OPTIMIZERS}, {}
    for name, w in weights.items():
        updates |= OPTIMIZERS[name]().updates((w**4 + T.sin(3 * w)).sum())
    step = lg.function([], updates=updates, **backend)
    for _ in range(6):
        step()
    for name, w in weights.items():
        np.testing.assert_allclose(w.get_value(), STORED[f"steps/{name}"], rtol=1e-5, err_msg=name)
