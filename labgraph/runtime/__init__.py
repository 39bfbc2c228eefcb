"""Calling graphs: functions, their updates, guards and the monitor."""

from labgraph.runtime.functions import Function, function
from labgraph.runtime.guards.report import NanGuardError
from labgraph.runtime.modes import NanGuardMode
from labgraph.runtime.watches import watch

__all__ = ["Function", "NanGuardError", "NanGuardMode", "function", "watch"]
