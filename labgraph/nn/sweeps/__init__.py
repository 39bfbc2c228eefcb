"""Sweeps over settings or seeds on a Dask cluster. Dask is imported only when one runs."""

from labgraph.nn.sweeps.dispatch import sweep
from labgraph.nn.sweeps.runs import Run, Sweep, WorkerDied

__all__ = ["Run", "Sweep", "WorkerDied", "sweep"]
