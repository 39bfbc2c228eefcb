"""The options of `%%labgraph`."""

from __future__ import annotations

import shlex
from argparse import Namespace
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser

from labgraph.graph.settings import config
from labgraph.runtime.modes import DebugMode, NanGuardMode, resolve_mode

parser = MagicArgumentParser(prog="%%labgraph")
parser.add_argument(
    "--device", metavar="D", help="auto, cpu, cuda or such as cuda:1, for what the cell builds"
)
parser.add_argument("--floatX", "--floatx", metavar="F", help="float32 or float64, for what the cell builds")
parser.add_argument("--mode", metavar="M", help="fast, reference, NanGuardMode, DebugMode, or a mode's name")
parser.add_argument("--profile", action="store_true", help="time the functions that the cell builds or calls")
parser.add_argument("--keep", action="store_true", help="start new shared variables from those they replace")
parser.add_argument("--show", nargs="+", action="extend", metavar="NAME", help="draw only these")
parser.add_argument("--quiet", action="store_true", help="show neither the inspector nor the monitor")


def parse_options(line: str, namespace: dict[str, Any]) -> Namespace:
    """The options, with `settings` for `lg.config`. Raises `UsageError` for any that is wrong."""
    try:
        options = parser.parse_args(shlex.split(line, comments=True))
        given = {"device": options.device, "floatX": options.floatX}
        options.settings = {name: config.parse(name, value) for name, value in given.items() if value}
        if options.mode is not None:
            named = namespace.get(options.mode)
            options.mode = (
                named if isinstance(named, NanGuardMode | DebugMode) else resolve_mode(options.mode)
            )
    except ValueError as error:
        raise UsageError(str(error)) from None
    return options
