"""The cluster that a sweep starts when it is given none."""

from __future__ import annotations

import ctypes
import logging
import os
from contextlib import suppress
from typing import Any

from labgraph.graph.settings import config
from labgraph.runtime.device import CUDA_DRIVER


def gpu_count() -> int:
    """How many GPUs this process may use. The driver tells without making a context on any."""
    number = ctypes.c_int(0)
    with suppress(OSError):
        driver = ctypes.CDLL(CUDA_DRIVER)
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(number))
    return number.value


def worker_environments(runs: int, workers: int | None, gpus: int) -> list[dict[str, str]]:
    """The settings of each worker: one worker to a GPU where there are GPUs, and else one to a core."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = ([card.strip() for card in visible.split(",")] if visible else list(map(str, range(gpus))))[:gpus]
    kind, _, index = config.device.partition(":")
    cards = [] if kind == "cpu" else cards[int(index) : int(index) + 1] if index else cards
    number = min(workers or len(cards) or config.threads, len(cards) or runs, runs)
    common = {
        "LABGRAPH_THREADS": str(max(config.threads // number, 1)),
        "LABGRAPH_CACHE_DIR": config.cache_dir,
    }
    if not cards:
        return [common | {"LABGRAPH_DEVICE": config.device}] * number
    return [common | {"LABGRAPH_DEVICE": kind, "CUDA_VISIBLE_DEVICES": card} for card in cards[:number]]


def local_cluster(runs: int, workers: int | None) -> Any:
    """Worker processes that are started again if they die, and that only this machine can reach."""
    from distributed import Nanny, Scheduler, SpecCluster

    environments = worker_environments(runs, workers, 0 if config.device == "cpu" else gpu_count())
    private = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = private | {"nthreads": 1, "memory_limit": 1 / len(environments), "silence_logs": logging.ERROR}
    return SpecCluster(
        {
            number: {"cls": Nanny, "options": options | {"env": env}}
            for number, env in enumerate(environments)
        },
        {"cls": Scheduler, "options": private | {"port": 0}},
        silence_logs=logging.ERROR,
    )
