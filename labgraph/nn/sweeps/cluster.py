"""The cluster that a sweep starts when it is given none."""

from __future__ import annotations

import logging
import os
from typing import Any

from labgraph.graph.settings import config
from labgraph.runtime.device import gpu_count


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
    """Worker processes that are started again if they die, and that only this process can command.

    A cluster runs whatever it is sent, and every user of the machine can reach its ports. So it asks for a
    key, which is made for this sweep alone, and it serves no web pages.
    """
    import dask
    from distributed import Nanny, Scheduler, Security, SpecCluster

    environments = worker_environments(runs, workers, 0 if config.device == "cpu" else gpu_count())
    key = Security.temporary()
    private = {"host": "127.0.0.1", "protocol": "tls", "security": key}
    private |= {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = private | {"nthreads": 1, "memory_limit": 1 / len(environments), "silence_logs": logging.ERROR}
    options["config"] = {"distributed.worker.http.routes": []}
    nannies = [{"cls": Nanny, "options": options | {"env": environment}} for environment in environments]
    scheduler = {"cls": Scheduler, "options": private | {"port": 0}}
    with dask.config.set({"distributed.scheduler.http.routes": []}):
        return SpecCluster(dict(enumerate(nannies)), scheduler, security=key, silence_logs=logging.ERROR)
