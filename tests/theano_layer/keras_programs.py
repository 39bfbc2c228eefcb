"""Keras 2.3.1 programs, each run by `test_libraries.py` in a process of its own: `keras_programs.py NAME`."""

import io
import sys

import h5py
import keras
import numpy as np
import pytest
import theano
from keras import backend, callbacks, layers, optimizers
from keras.models import Model, Sequential, load_model
from numpy.testing import assert_allclose
from scipy.special import expit

import labgraph as lg

np.random.seed(0)


def normal(*shape):
    return np.random.normal(size=shape).astype("float32")


def numpy_lstm(x, weights, mask=None):
    kernel, recurrent, bias = weights
    h = c = np.zeros((len(x), len(recurrent)))
    outputs = []
    for time in range(x.shape[1]):
        enter, forget, candidate, leave = np.split(x[:, time] @ kernel + h @ recurrent + bias, 4, axis=1)
        cell = expit(forget) * c + expit(enter) * np.tanh(candidate)
        kept = True if mask is None else mask[:, time, None]
        h, c = np.where(kept, expit(leave) * np.tanh(cell), h), np.where(kept, cell, c)
        outputs.append(h)
    return np.stack(outputs, 1)


def assert_reloads(model, x):
    model.save("model.h5")
    assert_allclose(load_model("model.h5").predict(x), model.predict(x), rtol=1e-6)


def stacked_lstm():
    x = normal(191, 128, 3) @ normal(3, 130) / 2
    y = np.tanh(x[..., :1])
    model = Sequential(
        [
            layers.LSTM(128, return_sequences=True, input_shape=(128, 130)),
            layers.LSTM(1, return_sequences=True),
        ]
    )
    model.compile("rmsprop", "mse")
    watching = [
        callbacks.ModelCheckpoint("best.h5", save_best_only=True),
        callbacks.EarlyStopping(patience=5),
    ]
    watching += [callbacks.CSVLogger("log.csv"), callbacks.LearningRateScheduler(lambda epoch: 0.003)]
    history = model.fit(x, y, epochs=3, validation_split=0.25, callbacks=watching).history
    assert history["loss"][-1] < 0.8 * history["loss"][0] and history["val_loss"][-1] < history["val_loss"][0]
    first, second = (layer.get_weights() for layer in model.layers)
    assert_allclose(model.predict(x[:2]), numpy_lstm(numpy_lstm(x[:2], first), second), atol=1e-5)
    assert_reloads(model, x[:2])
    with h5py.File("best.h5") as file:
        assert file.attrs["backend"] == "theano"

    x[0, 5, 7], before = np.nan, model.get_weights()
    with pytest.raises(lg.NanGuardError) as caught:
        model.train_on_batch(x[:32], y[:32])
    assert (caught.value.report.phase, caught.value.report.index) == ("input", (0, 5, 7))
    assert all(map(np.array_equal, model.get_weights(), before))


def masked_both_ways():
    x = normal(12, 9, 5)
    x[::2, 6:] = x[1, 3] = 0
    inputs, mask = layers.Input((None, 5)), x.any(-1)
    forward, backward = (layers.LSTM(1, return_sequences=True, go_backwards=back) for back in (False, True))
    masked = layers.Masking()(inputs)
    model = Model(inputs, layers.add([forward(masked), backward(masked)]))
    model.compile(optimizers.RMSprop(0.02), "mse")
    losses = model.fit(x, np.full((12, 9, 1), 0.5), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    expected = numpy_lstm(x, forward.get_weights(), mask)
    expected += numpy_lstm(x[:, ::-1], backward.get_weights(), mask[:, ::-1])
    assert_allclose(model.predict(x), expected, atol=1e-5)
    stream = io.BytesIO()
    model.save(stream)
    stream.seek(0)
    assert_allclose(load_model(stream).predict(x), expected, atol=1e-5)


def u_net():
    def convolve(filters, below):
        return layers.Conv2D(filters, 3, padding="same", activation="relu")(below)

    inputs = layers.Input((8, 8, 1))
    fine = convolve(4, inputs)
    coarse = layers.Dropout(0.1)(convolve(8, layers.BatchNormalization()(layers.MaxPooling2D()(fine))))
    joined = layers.concatenate(
        [layers.UpSampling2D()(coarse), layers.Conv2DTranspose(2, 2, strides=2)(coarse), fine]
    )
    model = Model(inputs, layers.Conv2D(1, 1, activation="sigmoid")(convolve(4, joined)))
    model.compile(optimizers.Adam(0.02), "binary_crossentropy", ["accuracy"])
    x = normal(6, 8, 8, 1)
    losses = model.fit(x, x > 0, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < 0.9 * losses[0]
    assert isinstance(model.train_function.function.mode, lg.DebugMode) == (theano.config.mode == "DebugMode")
    assert_reloads(model, x)


def stock_optimizers():
    x = normal(32, 3)
    for name in ("sgd", "rmsprop", "adagrad", "adadelta", "adam", "adamax", "nadam"):
        model = Sequential([layers.Dense(2, activation="softmax", input_dim=3)])
        optimizer = optimizers.get({"class_name": name, "config": {"clipnorm": 5.0}})
        model.compile(optimizer, "sparse_categorical_crossentropy", ["accuracy"])
        losses = [model.train_on_batch(x, x[:, 0] > 0)[0] for _ in range(5)]
        assert losses[-1] < losses[0], name


def stock_layers():
    """Each model's gradient agrees with a finite difference along it."""
    backend.set_floatx("float64")
    L = layers
    models = {
        (6, 3): [
            L.Conv1D(3, 2, padding="causal"), L.SeparableConv1D(3, 2), L.LocallyConnected1D(3, 2),
            L.UpSampling1D(), L.AveragePooling1D(), L.SpatialDropout1D(0.1),
            L.Bidirectional(L.GRU(2, return_sequences=True, dropout=0.1)), L.TimeDistributed(L.Dense(3)),
            L.PReLU(), L.SimpleRNN(3, unroll=True), L.RepeatVector(2), L.GlobalMaxPool1D(),
        ],
        (6, 6, 2): [
            L.ZeroPadding2D(), L.SeparableConv2D(3, 3, dilation_rate=2), L.ELU(),
            L.DepthwiseConv2D(2, depth_multiplier=2), L.UpSampling2D(interpolation="bilinear"),
            L.Cropping2D(1), L.AveragePooling2D(3, 1, "same"), L.LocallyConnected2D(2, 3),
            L.GaussianNoise(0.1), L.Permute((2, 1, 3)), L.LeakyReLU(), L.Flatten(),
        ],
        (3, 4, 4, 1): [
            L.Conv3D(2, 3, padding="same"), L.MaxPooling3D((1, 2, 2)), L.Conv3DTranspose(2, 2),
            L.ConvLSTM2D(2, 2), L.AlphaDropout(0.1), L.GlobalAveragePooling2D(), L.Softmax(),
        ],
        (4,): [
            L.Lambda(abs), L.Embedding(9, 3, mask_zero=True), L.GRU(2, stateful=True, reset_after=True),
            L.Dense(2, activation="selu"),
        ],
    }  # fmt: skip
    for shape, stack in models.items():
        model, x = Sequential([L.InputLayer(batch_input_shape=(2, *shape)), *stack]), 2 * normal(2, *shape)
        cost, weights = backend.sum(model.output**2), model.trainable_weights
        f = backend.function(
            [model.input, backend.learning_phase()], [cost, *backend.gradients(cost, weights)]
        )
        (before, *gradients), step = f([x, 0]), 1e-6
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.set_value(weight.get_value() + step * gradient)
        assert_allclose((f([x, 0])[0] - before) / step, sum((g**2).sum() for g in gradients), rtol=1e-2)
        model.compile("sgd", "mae")
        assert np.isfinite(model.train_on_batch(x, normal(*model.output_shape)))


if __name__ == "__main__":
    assert keras.__version__ == "2.3.1" and backend.backend() == "theano"
    globals()[sys.argv[1]]()
