"""Whole models run natively, with no part left to Python, and agree with the reference."""

import numpy as np
import pytest

import labgraph as lg
from tests.support.six_models import MODELS

pytestmark = pytest.mark.filterwarnings("error::labgraph.GraphWarning")


def compiled(model, **options):
    inputs, outputs, arguments = model(np.random.default_rng(0))
    return lg.function(inputs, outputs, **options), arguments


@pytest.mark.parametrize("model", MODELS)
def test_no_host_statement_on_either_device(model):
    function, arguments = compiled(model, device="cpu")
    for device in ("cpu", "cuda"):
        assert not function.lower(*arguments, device=device).host_nodes


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("model", MODELS)
def test_values_and_gradients_agree_with_the_reference(model, backend):
    (function, arguments), (reference, _) = compiled(model, **backend), compiled(model, mode="reference")
    for result, expected in zip(function(*arguments), reference(*arguments), strict=True):
        tolerance = 1e-4 if expected.dtype == "float32" else 1e-9
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(result, expected, tolerance, tolerance / 100, strict=True)
