"""Each way of laying out work gives NumPy's values, and the same bits every time."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from benchmarks.engines.labgraph import training_step
from labgraph.cuda import teams
from tests.support.emulator import Emulated, cuda_device
from tests.support.emulator.cases import CASES, check

pytestmark = pytest.mark.cuda

# What shows that a case reached the mechanism that it is named for.
SIGNS = {
    "reductions": "__shfl_xor_sync",
    "long_reductions": "if (blockIdx.x < ",
    "tiled_products": "sums",
    "convolution": "sums",
    "scatters": "2654435761u",
    "thread_owns_a_row": "blockIdx.x * 32LL + thread",
    "warp_owns_a_row": "__syncwarp",
    "block_owns_a_row": "held",
    "weights_beyond_registers": "column",
    "until_in_one_block": "break;",
    "until_by_step": ")) return;",
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    function, values = check(name, cuda_device())
    assert SIGNS.get(name, "") in function.lower(*values).source


@pytest.mark.parametrize(("name", "calls"), [("library_products", 7), ("tiled_products", 0)])
def test_cublas_takes_the_products_whose_strides_suit_it(name, calls):
    device = Emulated()
    check(name, device)
    assert device.driver.calls["library"] == 2 * calls


@pytest.mark.parametrize(
    "name",
    [
        "thread_owns_a_row",
        "block_owns_a_row",
        "state_beyond_shared_memory",
        "coupled_rows_in_one_block",
        "checkpoints",
        "until_in_one_block",
    ],
)
def test_a_long_loop_resumes_from_one_launch_to_the_next(name, monkeypatch, tmp_path):
    function, values = check(name, cuda_device())
    whole = function.lower(*values).launches
    monkeypatch.setattr(teams, "LONGEST_WINDOW", 2)
    with lg.config.override(cache_dir=tmp_path):
        function, values = check(name, cuda_device())
        assert function.lower(*values).launches > whole


def test_weights_fit_whatever_shared_memory_the_card_has():
    function, values = check("weights_beyond_registers", Emulated(shared_bytes=64 << 10))
    (code,) = function.lower(*values).codes
    assert 60 << 10 < max(shared for _, _, shared in code.plan.kernels) <= 64 << 10


def test_one_build_serves_other_lengths_and_empty_ones():
    x, y = T.matrix("x"), T.matrix("y")
    function = lg.function([x, y], [x @ y, x.sum(), T.exp(x).sum(0)], device=cuda_device())
    rng = np.random.default_rng(0)
    for rows, depth, columns in [(40, 50, 60), (5000, 7, 9), (3, 300, 2), (0, 5, 4), (6, 0, 4), (6, 5, 0)]:
        a, b = (rng.normal(size=shape).astype(x.dtype) for shape in ((rows, depth), (depth, columns)))
        for result, wanted in zip(function(a, b), [a @ b, a.sum(), np.exp(a).sum(0)], strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)
    assert function.compilations <= 3


def test_a_long_float32_sum_keeps_its_digits():
    x = T.fmatrix("x")
    tenths = np.full((200_000, 2), 0.1, "float32")
    total, columns = lg.function([x], [x.sum(), x.sum(0)], device=cuda_device())(tenths)
    np.testing.assert_allclose([total, *columns], [40_000, 20_000, 20_000], rtol=3e-7)


def test_an_index_out_of_range_is_an_error():
    x, indices = T.vector("x"), T.lvector("indices")
    for output in (x[indices], T.inc_subtensor(x[indices], 1)):
        with pytest.raises(IndexError):
            lg.function([x, indices], output, device=cuda_device())(np.ones(3), [0, 3])


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("lstm", {"steps": 4, "batch": 2}),
        ("lngru", {"steps": 9, "batch": 4}),
        ("draw", {"steps": 2, "batch": 2}),
        ("kalman", {"steps": 20}),
        ("mlp", {"batch": 16}),
        ("unet", {"batch": 1, "side": 16}),
    ],
)
def test_benchmarks_at_their_full_widths(name, sizes):
    step, values = training_step(name, device=cuda_device(), **sizes)
    reference, _ = training_step(name, mode="reference", **sizes)
    for _ in range(2):
        np.testing.assert_allclose(step(*values), reference(*values), rtol=1e-3)
