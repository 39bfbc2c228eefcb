"""With no GPU: every benchmark builds within a card's limits, and launches do not grow with length."""

import re
from importlib.util import find_spec

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from benchmarks.engines.labgraph import training_step
from benchmarks.models import WORKLOADS
from labgraph.cuda import CudaError, nvrtc
from labgraph.graph.traversal import leaves
from labgraph.graph.types import DTYPES
from tests.support.emulator import needs
from tests.support.emulator.cases import CASES, built
from tests.support.operation_table import OPERANDS, TABLE, cases

SHARED_BYTES = {"sm_75": 64 << 10, "sm_80": 163 << 10, "sm_90": 227 << 10}
BLOCK_REGISTERS = 1 << 16
# A thread's stack holds what the compiler could not keep in registers.
LARGEST_STACK = 1024
QUICK = {("lngru", "sm_80"), ("lstm", "sm_90"), ("ode", "sm_90"), ("kalman", "sm_80"), ("mlp", "sm_90")}


@pytest.fixture(autouse=True)
def _nvrtc():
    needs(find_spec("cuda") and find_spec("cuda.bindings"), "NVRTC")


def lowered(name, **sizes):
    step, values = training_step(name, device="cpu", **sizes)
    return step.lower(*values, device="cuda")


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        pytest.param(name, arch, marks=() if (name, arch) in QUICK else pytest.mark.full)
        for name in WORKLOADS
        for arch in ("sm_80", "sm_90")
    ],
)
def test_a_workload_builds_within_the_limits(name, arch):
    program = lowered(name)
    assert not program.host_nodes
    for code in program.codes:
        log = nvrtc.build(code.source, arch, "--ptxas-options=-v").log
        pattern = r"properties for (kernel\d+)\n.*?(\d+) bytes stack frame.*\n.*Used (\d+) registers(.*)"
        used = {kernel: rest for kernel, *rest in re.findall(pattern, log)}
        for kernel, threads, shared_bytes in code.plan.kernels:
            stack, registers, others = used[kernel]
            assert int(registers) <= 255 and int(registers) * threads <= BLOCK_REGISTERS
            assert int(stack) <= LARGEST_STACK
            assert "smem" not in others and shared_bytes <= SHARED_BYTES[arch]


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_each_mechanism_builds_for_the_oldest_card(name):
    function, values, _ = built(name, "cpu")
    assert function.lower(*values, device="cuda").compile(arch="sm_75").startswith(b"\x7fELF")


@pytest.mark.parametrize("name", ["lngru", "lstm", "ode", "garch", "kalman"])
def test_launches_do_not_grow_with_length(name):
    short, medium, long = (lowered(name, steps=steps).launches for steps in (3, 100, 4000))
    assert short == medium == long < 30


def test_compile_gives_a_cubin_and_refuses_an_unknown_architecture():
    program = lowered("garch")
    assert program.compile(arch="sm_90").startswith(b"\x7fELF")
    with pytest.raises(CudaError, match="sm_90.*not for 'sm_12'"):
        program.compile(arch="sm_12")


@pytest.mark.parametrize(
    "family", [pytest.param(family, marks=[pytest.mark.full] * (family != "arithmetic")) for family in TABLE]
)
def test_every_operation_builds(family):
    inputs = {name: T.tensor(name, value.dtype, [None] * value.ndim) for name, value in OPERANDS.items()}
    outputs = [eval(expression, {**vars(T), **inputs}) for expression, _ in cases(family)]
    used = [name for name, variable in inputs.items() if variable in set(leaves(outputs))]
    function = lg.function([inputs[name] for name in used], outputs, device="cpu")
    program = function.lower(*(OPERANDS[name] for name in used), device="cuda")
    assert program.compile(arch="sm_90").startswith(b"\x7fELF")


def test_every_dtype_builds():
    inputs = [T.matrix(dtype=dtype) for dtype in DTYPES]
    outputs = [
        result for x in inputs for result in (x.max(0), x.min(1), x.astype("uint8"), x.astype("float32"))
    ]
    values = [np.ones((300, 300), dtype) for dtype in DTYPES]
    program = lg.function(inputs, outputs, device="cpu").lower(*values, device="cuda")
    assert program.compile(arch="sm_75").startswith(b"\x7fELF")
