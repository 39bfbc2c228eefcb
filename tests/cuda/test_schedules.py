"""Random models agree with NumPy when small limits send them down the paths that large ones take."""

from dataclasses import replace

import numpy as np
import pytest

import labgraph as lg
from labgraph import cuda
from labgraph.cuda import blas, launches, residence, schedule, teams, tiles
from tests.support.emulator import cuda_device
from tests.support.random_graphs import check_random_model

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("ignore::labgraph.GraphWarning")]

SHORT_CHUNKS = replace(cuda.Backend.target, longest_chunk=5)
# Each seed applies about half of these groups.
LIMITS = [
    [(teams, "LONGEST_WINDOW", 3)],
    [(cuda.Backend, "target", SHORT_CHUNKS)],
    [(teams, "LARGEST_STEP", 2000), (schedule, "LARGEST_STEP", 2000)],
    [(teams, "MOST_COPIED_TOTALS", 64)],
    [(teams, "MOST_PRIVATE_BYTES", 400), (teams, "LARGEST_PRIVATE_BUFFER", 200)],
    [(teams, "WIDEST_FOR_A_THREAD", 40)],
    [(residence, "WEIGHT_REGISTERS", 3), (residence, "FEWER_WEIGHT_REGISTERS", 0)],
    [(launches, "LARGEST_SMALL_MAP", 4), (launches, "LARGEST_SMALL_PRODUCT", 4)],
    [(schedule, "PART_SIZE", 16), (schedule, "PART_DEPTH", 4), (schedule, "MOST_PARTS", 5)],
    [(blas, "SMALLEST", 1), (blas, "LARGEST_TINY_MATRIX", 0)],
    [(tiles, "SMALLEST", 1), (tiles, "NARROWEST", 2)],
]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(s, marks=pytest.mark.full) for s in range(4, 80))]
)
def test_small_limits_change_no_result(seed, monkeypatch, tmp_path):
    rng = np.random.default_rng(seed)
    for group in LIMITS:
        for limit in group * (rng.random() < 0.5):
            monkeypatch.setattr(*limit)
    with lg.config.override(cache_dir=tmp_path):
        check_random_model(1000 + seed, {"device": cuda_device()}, calls=2)
