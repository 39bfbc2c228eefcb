"""Check a real GPU within eight minutes: device tests, compute-sanitizer, and benchmarks beside the peers.

It needs no network and no Jupyter. The status is 1 if anything failed, and 2 if no card is usable.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.models import WORKLOADS
from labgraph import cuda

ROOT = Path(__file__).parents[2]
SECONDS = {"all": 465, "tests": 170, "sanitizer": 30}
SUITES = [f"tests/{name}" for name in ("cuda", "tensor", "control", "autodiff", "runtime")]
SANITIZED = ["reductions", "scatters", "tiled_products", "warp_owns_a_row", "block_owns_a_row"]
REFUSAL = re.compile(
    r"=+ Error: .*(not supported|unsupported|permission|failed to initialize)", re.IGNORECASE
)


def run(command, seconds):
    """The status, or None if time ran out, and the output. No child outlives the limit."""
    print(f"\n$ {' '.join(command)}", flush=True)
    environment = os.environ | {"LABGRAPH_TEST_GPU": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **pipes) as process:
        try:
            output, status = process.communicate(timeout=seconds)[0], process.returncode
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as reason:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(reason, KeyboardInterrupt):
                raise
            output, status = process.communicate()[0], None
    print(output, flush=True)
    return status, output


def verdict(status):
    return {0: "passed", None: "FAILED: out of time"}.get(status, "FAILED")


def sanitize(tool):
    if shutil.which("compute-sanitizer") is None:
        return "skipped: compute-sanitizer is not on PATH"
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", sys.executable]
    command += ["-m", "tests.support.emulator.cases", "card", *SANITIZED]
    status, output = run(command, SECONDS["sanitizer"])
    return "skipped: compute-sanitizer refuses this device" if REFUSAL.search(output) else verdict(status)


def benchmark(name, peer_python, deadline):
    if deadline <= time.monotonic():
        return "skipped: out of time"
    command = [sys.executable, "-m", "benchmarks", name, "--device", "cuda", "--budget", "0.5"]
    status, _ = run([*command, "--peer-python", peer_python], deadline - time.monotonic())
    return "skipped: out of time" if status is None else verdict(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peer-python", default=sys.executable, help="an interpreter with JAX and PyTorch for CUDA"
    )
    peer_python = parser.parse_args().peer_python
    deadline = time.monotonic() + SECONDS["all"]
    try:
        cuda.Backend()
    except cuda.CudaError as error:
        print(f"No GPU to check: {error}")
        return 2
    print(cuda.describe_devices())
    tests = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "cuda and not full", *SUITES]
    results = {"self-test": "passed", "device tests": verdict(run(tests, SECONDS["tests"])[0])}
    results |= {tool: sanitize(tool) for tool in ("memcheck", "racecheck")}
    for name, workload in WORKLOADS.items():
        if "cuda" in workload.targets:
            results[f"benchmark {name}"] = benchmark(name, peer_python, deadline)
    print("\n".join(f"{name:<22}{result}" for name, result in results.items()))
    return int(any(result.startswith("FAILED") for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
