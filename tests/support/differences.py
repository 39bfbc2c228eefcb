"""Central differences, as the independent judge of derivatives."""

import numpy as np

import labgraph as lg
import labgraph.tensor as T


def differences(function, values, step=1e-6):
    """The derivative of a NumPy function for each argument, of shape (*result.shape, *argument.shape)."""
    values = [np.array(value, float) for value in values]
    result_shape = np.shape(function(*values))
    derivatives = []
    for value in values:
        derivative = np.zeros(result_shape + value.shape)
        for index in np.ndindex(value.shape):
            original = value[index]
            value[index] = original + step
            above = np.array(function(*values))
            value[index] = original - step
            derivative[(..., *index)] = (above - function(*values)) / (2 * step)
            value[index] = original
        derivatives.append(derivative)
    return derivatives


def inputs_for(values):
    """A float64 input of undeclared shape for each value."""
    return [T.tensor(dtype="float64", shape=[None] * np.ndim(value)) for value in values]


def assert_cost_and_gradients(symbolic, numeric, values, backend):
    """A symbolic cost has the value of a NumPy one, and its gradients are that one's differences."""
    inputs = inputs_for(values)
    cost = symbolic(*inputs)
    gradients = lg.grad(cost, inputs, disconnected_inputs="ignore")
    value, *results = lg.function(inputs, [cost, *gradients], **backend)(*values)
    np.testing.assert_allclose(value, numeric(*values), rtol=1e-9, atol=1e-12)
    for result, expected in zip(results, differences(numeric, values), strict=True):
        assert result.shape == expected.shape
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
