"""Random graphs and scans agree with the reference, however the work is cut up."""

import pytest

from tests.support.guard_pages import cut_finely
from tests.support.random_graphs import check_random_model

pytestmark = pytest.mark.filterwarnings("ignore::labgraph.graph.errors.GraphWarning")

# These found faults: a loop with no states inside a split, and one loop needed by two branches.
FOUND_FAULTS = [28, 150]


def seeds(quick, full):
    return [*quick, *(pytest.param(seed, marks=pytest.mark.full) for seed in full)]


@pytest.mark.parametrize("seed", seeds([*range(4), *FOUND_FAULTS], range(200, 300)))
def test_back_ends_agree(seed, backend):
    check_random_model(seed, backend)


@pytest.mark.parametrize("seed", seeds(range(10, 24), range(300, 600)))
def test_tiny_parts_and_chunks_change_nothing(seed):
    with cut_finely(threads=2 + seed % 6):
        check_random_model(seed, {"device": "cpu"}, calls=2)
