"""What can go wrong with a GPU, each with its remedy."""

from __future__ import annotations

from labgraph.graph.tracebacks import UserError

INSTALL = (
    "install labgraph-jupyter[cuda12] or labgraph-jupyter[cuda13], to match the driver that nvidia-smi shows"
)
USE_THE_CPU = "or pass device='cpu'"

# The runtime and the driver give these statuses the same numbers.
OUT_OF_MEMORY = 2
REMEDIES = {
    OUT_OF_MEMORY: "the GPU has no memory left: free what other arrays or processes hold on it",
    3: "CUDA could not start, as in a process forked after its parent used it: start workers with 'spawn'",
    35: "there is no NVIDIA driver, or it is too old for this CuPy: install a recent one",
    46: "the card is in exclusive mode and another process holds it: wait for that one, choose another card",
    100: "no NVIDIA card is visible: check nvidia-smi and CUDA_VISIBLE_DEVICES",
    803: "the NVIDIA driver's library and kernel module differ: restart the machine",
}


class CudaError(UserError, RuntimeError):
    """The GPU cannot be used, or has failed."""


class GpuMemoryError(CudaError, MemoryError):
    """The GPU has too little memory for a call. No shared variable has changed."""


def from_status(status: int, text: str) -> CudaError:
    """The error for a status of the CUDA runtime or driver."""
    remedy = REMEDIES.get(status, f"the GPU failed with {text}: restart Python")
    return (GpuMemoryError if status == OUT_OF_MEMORY else CudaError)(f"{remedy}, {USE_THE_CPU}")


def out_of_memory(size: int) -> GpuMemoryError:
    """The error for an allocation that failed."""
    return GpuMemoryError(
        f"the GPU has no room for another {size / 2**20:,.0f} MiB: use a smaller batch, give the scan "
        "checkpoint_every, or free what other arrays or processes hold on the card"
    )
