"""Losses, metrics and optimisers, by themselves."""

import numpy as np
import pytest
from scipy import special
from sklearn import metrics

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn
from labgraph.nn import losses

random = np.random.default_rng(0)
SCORES, LABELS = random.normal(size=(20, 3)), np.arange(20) % 3
P, SOFT = special.softmax(SCORES, 1), random.dirichlet([1, 1, 1], 20)
BITS = LABELS % 2
ONE, Q = SCORES[:, :1], special.expit(SCORES[:, :1])


@pytest.mark.parametrize(
    ("measure", "prediction", "target", "expected"),
    [
        (losses.mse, ONE, BITS, metrics.mean_squared_error(BITS, ONE)),
        (losses.mse, ONE[:, 0], BITS[:, None], metrics.mean_squared_error(BITS, ONE)),
        (losses.mae, SCORES, SOFT, metrics.mean_absolute_error(SOFT, SCORES)),
        (losses.huber, SCORES, SOFT, special.huber(1, SCORES - SOFT).mean()),
        (losses.log_cosh, SCORES, SOFT, np.log(np.cosh(SCORES - SOFT)).mean()),
        (losses.hinge, ONE, BITS, metrics.hinge_loss(BITS, ONE[:, 0])),
        (losses.poisson, Q, LABELS, (Q[:, 0] - LABELS * np.log(Q[:, 0])).mean()),
        (losses.binary_crossentropy, Q, BITS, metrics.log_loss(BITS, Q)),
        (losses.sigmoid_crossentropy, ONE, BITS, metrics.log_loss(BITS, Q)),
        (losses.categorical_crossentropy, P, LABELS, metrics.log_loss(LABELS, P)),
        (losses.categorical_crossentropy, P, LABELS[:, None], metrics.log_loss(LABELS, P)),
        (losses.softmax_crossentropy, SCORES, np.eye(3)[LABELS], metrics.log_loss(LABELS, P)),
        (losses.kl_divergence, P, SOFT, special.rel_entr(SOFT, P).sum(1).mean()),
        (nn.metrics.binary_accuracy, Q, BITS, metrics.accuracy_score(BITS, Q > 0.5)),
        (nn.metrics.categorical_accuracy, P, LABELS, metrics.accuracy_score(LABELS, P.argmax(1))),
    ],
)
def test_values(measure, prediction, target, expected):
    value = lg.function([], measure(T.constant(prediction), target).mean(), mode="reference")()
    assert value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("activation", "loss", "target", "expected"),
    [("softmax", "categorical_crossentropy", [0], 400), ("sigmoid", "binary_crossentropy", [[1, 0]], 200)],
)
def test_saturated_outputs_keep_their_loss_and_gradient(activation, loss, target, expected):
    model = nn.Sequential([nn.Dense(2, activation, kernel_initializer=[[-200, 200]]), nn.Dropout(0.0)])
    history = model.fit([[1.0]], target, loss=loss, optimizer=nn.SGD(1.0), verbose=False)
    assert history["loss"] == [expected]
    assert model.layers[0].bias.get_value().tolist() == [expected / 400, -expected / 400]


def test_defaults_are_those_of_keras():
    first_steps = {nn.SGD: 0.02, nn.RMSprop: 0.002 / np.sqrt(0.4 + 1e-7), nn.Adam: 0.001, nn.AdamW: 0.001004}
    for kind, expected in first_steps.items():
        w = lg.shared(np.float64(1))
        lg.function([], updates=kind().updates(w**2), mode="reference")()
        assert 1 - w.get_value() == pytest.approx(expected, rel=1e-5)


def test_the_learning_rate_changes_with_no_rebuild():
    w, optimizer = lg.shared(np.float32([0, 0])), nn.SGD(0.5)
    step = lg.function([], updates=optimizer.updates(w.sum()))
    step()
    optimizer.learning_rate /= 4
    builds = step.compilations
    step()
    assert w.get_value().tolist() == [-0.625] * 2 and step.compilations == builds


def test_global_clipping_survives_a_gradient_whose_square_overflows():
    a, b = lg.shared(np.float32([0])), lg.shared(np.float32([0]))
    lg.function([], updates=nn.SGD(1, global_clipnorm=5).updates((3e30 * a + 4e30 * b).sum()))()
    np.testing.assert_allclose([a.get_value(), b.get_value()], [[-3], [-4]], rtol=1e-6)


@pytest.mark.parametrize(
    "mistake",
    [lambda: nn.SGD(-1), lambda: nn.Adam(beta_1=1), lambda: nn.SGD(clipnorm=0), lambda: nn.SGD(np.nan)],
)
def test_settings_out_of_range_are_refused(mistake):
    with pytest.raises(ValueError, match="must be"):
        mistake()
