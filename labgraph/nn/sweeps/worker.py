"""One run, as a Dask worker carries it out."""

from __future__ import annotations

import copy
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import cloudpickle

from labgraph.graph.settings import config
from labgraph.nn.sweeps.relay import News, Relay
from labgraph.nn.sweeps.shipping import Parcel
from labgraph.runtime.monitor import TrainingStopped

SECONDS_BETWEEN_LOOKS = 0.1

# Runs take turns within a process, so that its death costs only one. Each has all its cores anyway.
_turn = threading.Lock()


class Outcome(NamedTuple):
    """How a run ended."""

    result: Any
    error: BaseException | None


class Channel:
    """The names, on the scheduler, through which a sweep and its runs talk."""

    def __init__(self, name: str, client: Any) -> None:
        from distributed import Event, Queue

        self.messages = Queue(name, client)
        self.paused = Event(f"{name}-paused", client)
        self.open = Event(f"{name}-open", client)
        self.started = lambda number: Event(f"{name}-started-{number}", client)


def carry_out(
    name: str,
    number: int,
    parcel: Parcel,
    data: Any,
    *,
    floatX: str,
) -> None:
    """Call the function under a relay. Dask retries a task whose worker dies; only the first try counts.

    The outcome goes home as a message, since a task's result would be lost if the next run killed the worker.
    """
    from distributed import get_client

    channel = Channel(name, get_client())
    with closing(channel.messages):
        # The worker keeps the data for later runs, which must not see what this one does to it.
        _attempt(channel, number, lambda: parcel.open()(**copy.deepcopy(data)), floatX)


def _attempt(channel: Channel, number: int, train: Callable[[], Any], floatX: str) -> None:
    started = channel.started(number)
    if started.is_set():
        return

    def send(message: News | Outcome) -> None:
        channel.messages.put((number, cloudpickle.dumps(message)))

    def relay(news: News) -> None:
        if channel.open.is_set():
            send(news)
        while channel.paused.is_set() and channel.open.is_set():
            time.sleep(SECONDS_BETWEEN_LOOKS)
        if not channel.open.is_set():
            monitor.stop()

    with _turn:
        if not channel.open.is_set():
            return
        started.set()
        monitor = Relay(relay)
        outcome = Outcome(None, TrainingStopped("the sweep was stopped"))
        try:
            with config.override("the sweep", floatX=floatX), monitor:
                outcome = Outcome(train(), None)
        except (Exception, SystemExit) as error:
            error.add_note("On the worker:\n" + "".join(traceback.format_tb(error.__traceback__)[2:][-5:]))
            outcome = Outcome(None, error)
        if channel.open.is_set():
            send(_portable(outcome))


def _portable(outcome: Outcome) -> Outcome:
    """The outcome, or an error that says why it cannot be sent."""
    try:
        cloudpickle.loads(cloudpickle.dumps(outcome))
    except Exception as cause:
        what = "its result" if outcome.error is None else f"its error, {outcome.error!r},"
        return Outcome(None, RuntimeError(f"the run ended, but {what} cannot be pickled: {cause}"))
    return outcome
