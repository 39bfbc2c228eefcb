"""Every workload, at a small size, trains alike on each back end."""

from functools import cache

import numpy as np
import pytest

from benchmarks.engines.labgraph import training_step
from benchmarks.models import WORKLOADS

NAMES = [
    pytest.param(name, marks=[] if workload.group == "headline" else [pytest.mark.full])
    for name, workload in WORKLOADS.items()
]


def first_losses(name, **options):
    function, arguments = training_step(name, small=True, **options)
    return np.array([function(*arguments) for _ in range(3)])


@cache
def reference_losses(name):
    return first_losses(name, mode="reference")


@pytest.mark.parametrize("name", NAMES)
def test_losses_match_the_reference(name, backend):
    problem = WORKLOADS[name].problem(**WORKLOADS[name].small)
    losses = first_losses(name, **backend)
    assert losses.dtype == problem.dtype
    assert (losses[1] != losses[0]) == problem.trains
    tolerance = 1e-4 if problem.dtype == "float32" else 1e-10
    np.testing.assert_allclose(losses, reference_losses(name), rtol=tolerance, equal_nan=False)
