"""Random graphs and scans agree with the reference, however the work is cut up."""

import pytest

from tests.support.guard_pages import cut_finely
from tests.support.random_graphs import check_random_model
from tests.support.random_programs import check_random_program

pytestmark = pytest.mark.filterwarnings("ignore::labgraph.graph.errors.GraphWarning")


def seeds(quick, full):
    return [*quick, *(pytest.param(seed, marks=pytest.mark.full) for seed in full)]


@pytest.mark.parametrize("seed", seeds(range(6), range(200, 300)))
def test_back_ends_agree(seed, backend):
    check_random_model(seed, backend)


@pytest.mark.parametrize("seed", seeds(range(10, 24), range(300, 600)))
def test_tiny_parts_and_chunks_change_nothing(seed):
    with cut_finely(threads=2 + seed % 6):
        check_random_model(seed, {"device": "cpu"}, calls=2)


@pytest.mark.parametrize("seed", seeds(range(12), range(12, 200)))
def test_programs_of_any_rank_agree(seed, backend):
    check_random_program(seed, backend)
