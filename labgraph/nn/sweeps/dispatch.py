"""`nn.sweep`: sending runs to a cluster, and gathering what they report."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from importlib import import_module
from typing import Any
from uuid import uuid4

from labgraph.graph.settings import config
from labgraph.nn.choices import count
from labgraph.nn.sweeps.cluster import local_cluster
from labgraph.nn.sweeps.relay import News
from labgraph.nn.sweeps.runs import Sweep, WorkerDied, planned
from labgraph.nn.sweeps.shipping import Parcel
from labgraph.nn.sweeps.worker import SECONDS_BETWEEN_LOOKS, Channel, carry_out
from labgraph.runtime.monitor import TrainingStopped
from labgraph.runtime.monitor.progress import in_notebook, progress_bar

# How often a run is sent again whose task was lost while it waited for its turn.
RESUBMISSIONS = 3


def sweep(
    function: Callable[..., Any],
    settings: Any,
    *,
    data: Mapping[str, Any] | None = None,
    client: Any = None,
    workers: int | None = None,
    show: bool = True,
) -> Sweep:
    """Call `function(**data, **setting)` for each setting on a Dask cluster, and give the runs.

    `settings` is a dict of lists, for every combination, or a list of dicts. Without a `client`, a local
    cluster of at most `workers` processes serves this sweep alone. Every run's curves and guard reports
    stream to one monitor. A run that raises, or whose worker dies, has an `error`, and the others go on.
    An interrupt stops the sweep and gives the runs as they are.
    """
    runs = planned(settings)
    if not callable(function):
        raise TypeError(f"sweep needs a function that trains one run, not {function!r:.60}")
    if workers is not None and client is not None:
        raise ValueError("workers= sizes the default cluster, so it cannot go with client=")
    parcels = [Parcel.of(partial(function, **run.settings)) for run in runs]
    try:
        from distributed import Client
    except ImportError:
        raise ImportError('a sweep needs Dask: pip install "dask[distributed]" cryptography') from None
    # An interrupt, even a second one while the cluster shuts down, must not cost the runs that have ended.
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(_end_the_rest, runs, TrainingStopped("the sweep was stopped"))
        if client is None:
            cluster = stack.enter_context(
                local_cluster(len(runs), None if workers is None else count(workers, "workers"))
            )
            client = stack.enter_context(Client(cluster, set_as_default=False))
        if show and in_notebook():
            import_module("labgraph.widgets").show_monitor({run.name: run.monitor for run in runs})
        elif show:
            bar = stack.enter_context(progress_bar(" runs", len(runs)))
            for run in runs:
                run.monitor.subscribe(lambda _, event: bar.update() if event == "closed" else None)
        dispatcher = _Dispatcher(client, runs, parcels, dict(data or {}))
        try:
            with closing(dispatcher):
                dispatcher.run()
        except Exception as error:  # such as the loss of the scheduler
            _end_the_rest(runs, error)
    return runs


def _end_the_rest(runs: Sweep, error: BaseException) -> None:
    for run in runs:
        if run.status == "running":
            run.end(None, error)


class _Dispatcher:
    """Follows one sweep's tasks until each run has an outcome."""

    def __init__(self, client: Any, runs: Sweep, parcels: list[Parcel], data: dict[str, Any]) -> None:
        from dask import delayed

        self.client, self.runs, self.parcels = client, runs, parcels
        self.name = f"labgraph-sweep-{uuid4().hex}"
        self.channel = Channel(self.name, client)
        # As a task, the data is sent once, and unlike scattered data it outlives the workers that hold it.
        self.data = client.compute(delayed(data, name=f"{self.name}-data", traverse=False))
        self.pending: dict[int, Any] = {}
        self.tries = [0] * len(runs)
        self.is_paused = False

    def run(self) -> None:
        self.channel.open.set()
        for number in range(len(self.runs)):
            self._submit(number)
        while self.pending and self._obey():
            # A task's messages are in the queue before it ends, so look at the tasks first.
            ended = {number: task for number, task in self.pending.items() if task.done()}
            self._receive()
            for number in ended.keys() & self.pending.keys():
                self._lost(number, ended[number])
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def close(self) -> None:
        """Stop what still runs, and leave nothing on the scheduler."""
        self.channel.open.clear()
        self.channel.paused.clear()
        self._receive()
        self.client.cancel([*self.pending.values(), self.data])
        for number in range(len(self.runs)):
            self.channel.started(number).clear()
        self.channel.messages.close()

    def _submit(self, number: int) -> None:
        self.tries[number] += 1
        task = partial(carry_out, self.name, number, self.parcels[number], floatX=config.floatX)
        key = f"{self.name}-{number}-{self.tries[number]}"
        self.pending[number] = self.client.submit(task, self.data, key=key, priority=-number)

    def _obey(self) -> bool:
        """Pass the monitor's buttons on to the workers. False once it was told to stop."""
        states = {self.runs[number].monitor.state for number in self.pending}
        if self.is_paused != ("paused" in states):
            self.is_paused = not self.is_paused
            (self.channel.paused.set if self.is_paused else self.channel.paused.clear)()
        return "stopped" not in states

    def _receive(self) -> None:
        for number, payload in self.channel.messages.get(batch=True):
            try:
                message = pickle.loads(payload)
            except Exception as error:  # such as a result whose class only the worker can import
                self._finish(number, None, error)
                continue
            if isinstance(message, News):
                self.runs[number].monitor.receive(message)
            else:
                self._finish(number, *message)

    def _lost(self, number: int, task: Any) -> None:
        """A task ended, and sent no outcome."""
        if self.channel.started(number).is_set():
            self._finish(number, None, WorkerDied("the worker's process ended during this run"))
        elif self.tries[number] <= RESUBMISSIONS:
            self._submit(number)
        else:
            cause = task.exception() if task.status == "error" else None
            self._finish(number, None, cause or WorkerDied("no worker could start this run"))

    def _finish(self, number: int, result: Any, error: BaseException | None) -> None:
        self.runs[number].end(result, error)
        self.pending.pop(number, None)
