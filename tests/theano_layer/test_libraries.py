"""Keras 2.3.1 and Lasagne 0.1, as published. They change settings on import, so each gets a process."""

from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("keras_programs.py")


@pytest.mark.parametrize(
    ("program", "mode"),
    [
        ("stacked_lstm", "FAST_RUN"),
        ("masked_both_ways", "FAST_RUN"),
        ("u_net", "FAST_RUN"),
        ("u_net", "DebugMode"),
        ("stock_optimizers", "FAST_RUN"),
        ("stock_layers", "FAST_COMPILE"),
        pytest.param("stock_layers", "FAST_RUN", marks=pytest.mark.full),
    ],
)
def test_keras(run, program, mode):
    assert run(PROGRAMS, program, THEANO_FLAGS=f"mode={mode}").returncode == 0


def test_lasagne_trains_a_recurrent_network_with_symbolic_lengths(run):
    script = """
        import lasagne, numpy as np, theano
        from lasagne import layers

        np.random.seed(0)
        inputs, mask = layers.InputLayer((None, None, 2)), layers.InputLayer((None, None))
        batch, steps, _ = inputs.input_var.shape
        hidden = layers.LSTMLayer(layers.DropoutLayer(inputs, 0.05), 4, mask_input=mask, grad_clipping=5)
        dense = layers.DenseLayer(layers.ReshapeLayer(hidden, (-1, 4)), 1, nonlinearity=None)
        network = layers.ReshapeLayer(dense, (batch, steps))
        loss = lasagne.objectives.squared_error(layers.get_output(network), inputs.input_var[:, :, 0]).mean()
        updates = lasagne.updates.adam(loss, layers.get_all_params(network, trainable=True), 0.05)
        train = theano.function([inputs.input_var, mask.input_var], loss, updates=updates)
        x = np.random.normal(size=(16, 5, 2))
        losses = [train(x, np.ones((16, 5))) for _ in range(60)]
        print(losses[-1] / losses[0])
    """
    assert float(run(script).stdout) < 0.3
