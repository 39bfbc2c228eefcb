"""The workloads on PyTorch: eager, with `nn.LSTM` for LSTM layers, and on a GPU also under a CUDA graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.namespace import DECAY, EPSILON, LEARNING_RATE, History, Namespace
from benchmarks.workload import Problem, Tensor

VERSION = torch.__version__
VARIANTS: dict[str, list[dict[str, Any]]] = {"cpu": [{}], "cuda": [{}, {"cuda_graph": True}]}

torch.backends.cudnn.allow_tf32 = False  # IEEE float32
torch.backends.cudnn.benchmark = True


@cache
def _lstm_layer(features: int, units: int, device: str) -> Any:
    return torch.nn.LSTM(features, units, device=device).requires_grad_(False)


class Torch(Namespace):
    """Runs PyTorch operations at once."""

    libraries = (torch, functional)
    # The checked forms wait for the device, which is slow and cannot be captured.
    linalg = SimpleNamespace(solve=lambda a, b: torch.linalg.solve_ex(a, b)[0], slogdet=torch.linalg.slogdet)

    def __init__(self, dtype: str, device: str):
        super().__init__(dtype)
        self.device = device
        self.arange = partial(torch.arange, device=device)
        self.constants: dict[tuple[tuple[int, ...], bytes], Tensor] = {}

    def scan(
        self,
        step: Callable[..., Sequence[Tensor]],
        sequences: Sequence[Tensor],
        initial: Sequence[Tensor | None],
        reverse: bool = False,
        n_steps: Tensor = None,
    ) -> list[History]:
        order = slice(None, None, -1 if reverse else 1)
        carried = [index for index, state in enumerate(initial) if state is not None]
        steps = [initial]
        rows = zip(*(sequence.unbind()[order] for sequence in sequences), strict=True)
        for elements in rows if sequences else [()] * n_steps:
            steps.append(step(*elements, *[steps[-1][index] for index in carried]))
        return [
            History(partial(torch.stack, values[order]), partial(values.__getitem__, -1))
            for values in zip(*steps[1:], strict=True)
        ]

    def conv2d(self, images: Tensor, kernels: Tensor) -> Tensor:
        return functional.conv2d(images, kernels, padding="same")

    def max_pool(self, images: Tensor) -> Tensor:
        return functional.max_pool2d(images, 2)

    def upsample(self, images: Tensor) -> Tensor:
        return functional.interpolate(images, scale_factor=2)

    def zeros(self, *shape: Tensor) -> Tensor:
        return torch.zeros(shape, dtype=getattr(torch, self.dtype), device=self.device)

    def constant(self, array: np.ndarray) -> Tensor:
        key = array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = upload(array.astype(self.dtype), self.device)
        return self.constants[key]

    def lstm(self, x: Tensor, W: Tensor, U: Tensor, b: Tensor, units: int) -> Tensor:
        weights = {
            "weight_ih_l0": W.T.contiguous(),
            "weight_hh_l0": U.T.contiguous(),
            "bias_ih_l0": b,
            "bias_hh_l0": torch.zeros_like(b),
        }
        return torch.func.functional_call(_lstm_layer(W.shape[0], units, self.device), weights, (x,))[0]

    def columns(self, matrix: Tensor, count: int, width: int) -> Sequence[Tensor]:
        return list(matrix.chunk(count, dim=1))

    def sort(self, values: Tensor, axis: int) -> Tensor:
        """The sorted values alone, as in NumPy."""
        return torch.sort(values, axis).values

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels)


def upload(array: np.ndarray, device: str) -> Tensor:
    """A copy of the array on the device."""
    return torch.tensor(array, device=device)


def prepare(
    problem: Problem, arguments: list[Tensor], device: str, cuda_graph: bool = False
) -> Callable[[], float]:
    """One step."""
    ns = Torch(problem.dtype, device)
    parameters = {
        name: upload(array, device).requires_grad_(problem.trains)
        for name, array in problem.parameters.items()
    }
    optimizer = torch.optim.RMSprop(
        parameters.values(), lr=LEARNING_RATE, alpha=DECAY, eps=EPSILON, capturable=cuda_graph
    )

    def advance() -> Tensor:
        loss = problem.loss(ns, SimpleNamespace(**parameters), *arguments)
        if problem.trains:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.detach()

    run = _captured(advance) if cuda_graph else advance
    return lambda: float(run())


def _captured(advance: Callable[[], Tensor], warm_ups: int = 3) -> Callable[[], Tensor]:
    """`advance`, replayed from a CUDA graph after the eager calls on a side stream that capture needs."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    losses: list[Tensor] = []

    def run() -> Tensor:
        if len(losses) < warm_ups:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                losses.append(advance())
            torch.cuda.current_stream().wait_stream(stream)
            return losses[-1]
        if len(losses) == warm_ups:
            with torch.cuda.graph(graph):
                losses.append(advance())
        graph.replay()
        return losses[-1]

    return run


def elementwise_call(expression: Callable[[Tensor], Tensor], array: np.ndarray) -> Callable[[], Any]:
    """A call of the expression, from a NumPy array to a NumPy array."""
    return lambda: expression(torch.from_numpy(array)).numpy()
