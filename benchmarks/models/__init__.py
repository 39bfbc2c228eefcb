"""The workloads. Importing a module here registers its models."""

from benchmarks.models import cells, feedforward, headline, memories, statistical
from benchmarks.workload import WORKLOADS

__all__ = ["WORKLOADS", "cells", "feedforward", "headline", "memories", "statistical"]
