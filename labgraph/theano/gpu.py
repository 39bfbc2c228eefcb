"""The common uses of `theano.sandbox.cuda`. A function's device decides where its variables live."""

from __future__ import annotations

from typing import Any

from labgraph.runtime.device import choose_device
from labgraph.theano.settings import config
from labgraph.theano.variables import TensorType


def use(device: str = "gpu", *options: Any, **keywords: Any) -> None:
    """Run the functions that are made from now on on that card."""
    config.update([("device", device, "theano.sandbox.cuda.use")])


def dnn_available() -> bool:
    """False: labgraph has its own kernels, so programs should take their path for Theano without cuDNN."""
    return False


vars(dnn_available)["msg"] = "labgraph does not use cuDNN"


def CudaNdarrayType(broadcastable: Any, name: str | None = None, dtype: str = "float32") -> Any:
    """The ordinary type with these axes."""
    return TensorType(dtype, broadcastable)


def __getattr__(name: str) -> bool:
    """Whether there is a usable GPU, and whether functions run on it, are found only when asked."""
    if name == "cuda_available":
        return choose_device("auto").name != "cpu"
    if name == "cuda_enabled":
        return config.device != "cpu" and choose_device("auto").name != "cpu"
    raise AttributeError(name)
