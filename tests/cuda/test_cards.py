"""The CuPy driver: choosing a card, CuPy's arrays, and what each failure says."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph import cuda
from labgraph.cuda import cards
from tests.support import emulator
from tests.support.emulator.cases import check
from tests.support.emulator.cupy import CUBLASError, CUDADriverError, CUDARuntimeError


def doubling(**options):
    x = T.fmatrix("x")
    return lg.function([x], 2 * x, **options)


def test_kernels_and_products_run_through_cupy_on_the_chosen_card(stand_in):
    for name in ("library_products", "weights_beyond_registers"):
        function, _ = check(name, "cuda:1")
    assert function.device == "cuda:1" and stand_in.used == {1} and stand_in.current is None


def test_auto_takes_a_usable_card_and_explains_one_that_is_not(stand_in):
    assert doubling(device="auto").device == "cuda"
    stand_in.faults["free"] = CUDARuntimeError(46)
    with pytest.warns(UserWarning, match="exclusive mode"):
        assert doubling(device="auto").device == "cpu"


def test_devices_are_listed_without_taking_one(stand_in):
    assert cuda.describe_devices() == "cuda:0: Stand-in, 80 GB, sm_80\ncuda:1: Stand-in, 80 GB, sm_80"
    assert not stand_in.used
    stand_in.faults["getDeviceCount"] = CUDARuntimeError(100)
    assert cuda.describe_devices().startswith("cuda: not usable: no NVIDIA card is visible")


@pytest.mark.cuda
def test_cupy_arrays_go_in_and_on_request_come_out(cupy):
    values = np.arange(600, dtype="float32").reshape(20, 30)
    given = cupy.asarray(values)
    np.testing.assert_array_equal(doubling(device="cuda")(given[::2, 1:]), 2 * values[::2, 1:])
    x, kept = T.fmatrix("x"), lg.shared(values)
    outputs = [x + kept, x.sum(), kept]
    results = lg.function([x], outputs, [(kept, x + kept)], device="cuda", device_outputs=True)(given)
    assert all(type(result) is type(given) for result in results)
    np.testing.assert_array_equal(results[0].get(), 2 * values)
    for array in (given, *results):
        array.fill(-1)
    np.testing.assert_array_equal(kept.get_value(), 2 * values)


def test_a_cupy_array_is_read_in_place_unless_it_is_on_another_card(stand_in):
    given = stand_in.array(np.ones((100, 100), "float32"))
    assert doubling(device="cuda")(given).sum() == 20_000 and given.gets == 0
    assert doubling(device="cuda:1")(given).sum() == 20_000 and given.gets == 1


def test_no_driver(monkeypatch):
    monkeypatch.setattr(cards, "DRIVER_LIBRARY", "libabsent.so")
    with pytest.raises(cuda.CudaError, match="no NVIDIA driver.*install one"):
        cuda.Backend()


def test_no_cupy(stand_in, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(cuda.CudaError, match=r"CuPy is missing.*labgraph-jupyter\[cuda12\]"):
        doubling(device="cuda")


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("getDeviceCount", CUDARuntimeError(35), "too old"),
        ("getDeviceCount", CUDARuntimeError(100), "CUDA_VISIBLE_DEVICES"),
        ("free", CUDARuntimeError(46), "exclusive mode"),
        ("free", CUDARuntimeError(2), "no memory left"),
        ("gemm", CUBLASError(3), "no memory left"),
        ("launch", CUDADriverError(719), "status 719: restart Python"),
    ],
)
def test_an_unusable_card_says_why_in_a_line(stand_in, function, error, message):
    stand_in.faults[function] = error
    with pytest.raises(cuda.CudaError, match=message) as caught:
        doubling(device="cuda")
    assert len(str(caught.value)) < 160 and "device='cpu'" in str(caught.value)


def test_a_missing_or_old_card(stand_in):
    with pytest.raises(cuda.CudaError, match="no cuda:2"):
        doubling(device="cuda:2")
    stand_in.major = 7
    with pytest.raises(cuda.CudaError, match="sm_75 or later"):
        doubling(device="cuda")


def test_a_card_that_computes_wrongly_fails_the_self_test(stand_in, monkeypatch):
    monkeypatch.setattr(cuda.Backend, "identity", "a card whose maximum hides NaN")
    hiding = re.compile(r" \|\| (\w+) != \1 \?")
    monkeypatch.setattr(
        cuda.Backend, "binary", lambda self, code: emulator.build(hiding.sub(" ?", code.source))
    )
    with pytest.raises(cuda.CudaError, match="self-test, on a maximum with NaN"):
        doubling(device="cuda")


def test_running_out_of_memory_loses_no_shared_value(stand_in):
    x, total = T.fvector("x"), lg.shared(np.zeros(200, "float32"))
    step = lg.function([x], T.outer(x, x), [(total, total + x.sum())], device="cuda")
    step(np.ones(3))
    with pytest.raises(MemoryError, match="no room for another 38,147 MiB: use a smaller batch"):
        step(np.ones(100_000))
    step(np.ones(3))
    np.testing.assert_array_equal(total.get_value(), np.full(200, 6))


def test_building_and_lowering_a_graph_touch_no_gpu():
    script = """if True:
        import sys, labgraph as lg, labgraph.tensor as T
        x = T.vector()
        assert "__global__" in lg.function([x], x * 2, device="cpu").lower([1], device="cuda").source
        assert not [name for name in sys.modules if name.split(".")[0] in ("cupy", "cuda")]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.cuda
def test_the_stand_in_has_the_names_and_signatures_of_cupy():
    real = pytest.importorskip("cupy", reason="CuPy comes with the cuda12 and cuda13 extras").cuda
    ours = emulator.cupy.CuPy().cuda
    for own, module in ((ours.runtime, real.runtime), (ours.driver, real.driver), (ours.cublas, real.cublas)):
        for name, value in vars(own).items():
            theirs = getattr(module, name)
            if isinstance(value, int):
                assert value == theirs
            elif inspect.ismethod(value):
                # Cython writes each signature as the first line of the docstring.
                expected = re.findall(r"(\w+)[,)]", theirs.__doc__.splitlines()[0])
                method = ours.cublas.sgemmStridedBatched if "gemm" in name else value
                assert [p for p in inspect.signature(method).parameters if p != "dtype"] == expected
    assert all(hasattr(real, name) for name in vars(ours))
