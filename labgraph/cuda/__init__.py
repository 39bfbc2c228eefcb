"""NVIDIA GPUs as a device: CUDA C from the loop program, built by NVRTC and run through CuPy."""

from labgraph.cuda.backend import Backend
from labgraph.cuda.cards import describe_devices
from labgraph.cuda.errors import CudaError

__all__ = ["Backend", "CudaError", "describe_devices"]
