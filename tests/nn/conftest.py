"""Most of these tests are about `nn` and not the compiler, so their models train in the reference mode."""

import pytest

from labgraph import nn
from labgraph.runtime import session


@pytest.fixture(autouse=True)
def seeded():
    nn.set_seed(0)


@pytest.fixture
def in_numpy():
    """Every function runs in the reference mode, with no progress bar."""
    with session.cell("reference", monitor=False):
        yield
