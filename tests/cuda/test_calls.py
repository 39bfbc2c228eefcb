"""What a call asks of the device."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from benchmarks.engines.labgraph import training_step
from tests.cuda import gpu_check
from tests.support.emulator import Emulated
from tests.support.emulator.cases import built


def second_call(function, values, device):
    function(*values)
    device.driver.calls.clear()
    function(*values)
    return device.driver.calls


def test_a_training_step_keeps_its_weights_on_the_device_and_downloads_once():
    device = Emulated()
    step, values = training_step("lngru", small=True, units=64, device=device)
    calls = second_call(step, values, device)
    assert calls["download"] == 1 and calls["upload"] == 1 + len(values)
    assert calls["downloaded_bytes"] + calls["uploaded_bytes"] < 64 * 192
    assert calls["launch"] + calls["library"] == step.lower(*values).launches


def test_launches_by_step_do_not_wait_for_the_device():
    device = Emulated()
    function, values, _ = built("coupled_rows_by_step", device)
    calls = second_call(function, values, device)
    assert calls["waits"] == 1 and calls["library"] >= 2 * len(values[0])


def test_a_loop_that_stops_early_is_not_launched_to_its_limit():
    device, x = Emulated(), T.fvector("x")

    def step(h):
        return h / 2, lg.until(h.max() < 1e-3)

    last = lg.scan(step, outputs_info=[x], n_steps=10**12)[0][-1]
    function = lg.function([x], last, device=device)
    assert function(np.ones(3)).tolist() == [2.0**-11] * 3
    assert device.driver.calls["launch"] < 20


def test_an_interrupt_between_launches_commits_nothing(monkeypatch):
    device = Emulated()
    step, values = training_step("ode", small=True, device=device)
    step(*values)
    before = [variable.get_value() for variable in step.shared]

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(device.driver, "launch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        step(*values)
    for variable, value in zip(step.shared, before, strict=True):
        np.testing.assert_array_equal(variable.get_value(), value)


def test_a_shared_variable_has_one_value_on_every_device():
    count = lg.shared(np.zeros(1000))
    steps = [lg.function([], [], [(count, count + 1)], device=d) for d in (Emulated(), "cpu", Emulated())]
    for step in (*steps, *steps):
        step()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(count)).get_value(), np.full(1000, 6))


def test_a_second_function_takes_its_kernels_from_the_disk_cache():
    x = T.dvector("x")
    first, second = (lg.function([x], T.tanh(x) * 1.2345, device=Emulated()) for _ in range(2))
    np.testing.assert_array_equal(first([1, 2]), second([1, 2]))
    assert (first.compilations, second.compilations) == (1, 0)


def test_a_profile_times_each_launch():
    step, values = training_step("lngru", small=True, device=Emulated(), profile=True)
    step(*values)
    kernels = step.profile.by_kernel()
    assert sum(runs for *_, runs in kernels) == step.lower(*values).launches
    assert [label for label, *_ in kernels].count("whole loop") == 2


def test_the_gpu_check_says_when_there_is_no_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run(
        [sys.executable, "-m", gpu_check.__name__], cwd=gpu_check.ROOT, capture_output=True, text=True
    )
    assert done.returncode == 2 and done.stdout.startswith("No GPU to check")


def test_the_gpu_check_reports_each_part(stand_in, monkeypatch, capsys):
    def run(command, seconds):
        assert 0 < seconds < 480
        if "racecheck" in command:
            return 1, "========= Error: Device not supported. Please refer to the documentation"
        return {"garch": 1, "unet": None}.get(command[3], 0), ""

    monkeypatch.setattr(gpu_check, "run", run)
    monkeypatch.setattr(gpu_check.shutil, "which", lambda name: name)
    monkeypatch.setattr(sys, "argv", ["gpu_check"])
    assert gpu_check.main() == 1
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"device tests passed", "memcheck passed", "benchmark garch FAILED"} <= lines
    assert {
        "racecheck skipped: compute-sanitizer refuses this device",
        "benchmark unet skipped: out of time",
    } <= lines


def test_the_gpu_check_stops_a_part_that_overruns():
    script = "import time; print('begun', flush=True); time.sleep(60)"
    assert gpu_check.run([sys.executable, "-c", script], 1)[0] is None


def test_a_wild_index_ends_an_endless_loop():
    links, steps = T.lvector(), T.lscalar()
    visited, _ = lg.scan(lambda place: links[place], outputs_info=np.int64(0), n_steps=steps)
    with pytest.raises(IndexError, match="index 30 is out of bounds"):
        lg.function([links, steps], visited[-1], device=Emulated())(np.arange(1, 31), 2**55)
