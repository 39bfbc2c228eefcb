"""The monitor: a bounded history of training calls, snapshots to rewind to, and controls."""

from labgraph.runtime.monitor.history import SeriesName
from labgraph.runtime.monitor.recorder import Monitor, TrainingStopped

__all__ = ["Monitor", "SeriesName", "TrainingStopped"]
