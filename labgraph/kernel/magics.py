"""`%labgraph` and `%%labgraph`."""

from __future__ import annotations

import shlex
from importlib import import_module
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from labgraph.graph.settings import config
from labgraph.kernel.hooks import Hooks
from labgraph.kernel.namespaces import look_up
from labgraph.kernel.options import parse_options
from labgraph.widgets import inspect

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

USAGE = "use %labgraph config [NAME=VALUE ...], devices, inspect NAME [ARGUMENT ...], on [OPTION ...] or off"


@magics_class
class LabgraphMagics(Magics):
    """The magics of one shell."""

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.hooks = Hooks(shell)

    @no_var_expand
    @line_cell_magic
    def labgraph(self, line: str, cell: str | None = None) -> Any:
        """Run a cell as Python, then check and draw the graphs that it made, and plot its training.

        %%labgraph [--device D] [--floatX F] [--mode M] [--profile] [--keep] [--show NAME ...] [--quiet]

        %labgraph config [NAME=VALUE ...]       show or change the settings
        %labgraph devices                       list the devices
        %labgraph inspect NAME [ARGUMENT ...]   draw a graph or a function, with example arguments
        %labgraph on [OPTION ...]               treat plain cells as %%labgraph cells
        %labgraph off
        """
        shell = self.hooks.shell
        if cell is not None:
            # The hooks run a typed cell without coming here, unless its options are wrong.
            parse_options(line, shell.user_ns)
            return shell.run_cell(f"%%labgraph {line}\n{cell}").raise_error()
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise UsageError(str(error)) from None
        match words:
            case ["config", *assignments]:
                _configure(assignments)
            case ["devices"]:
                print(
                    f"cpu: {config.threads} threads",
                    import_module("labgraph.cuda").describe_devices(),
                    sep="\n",
                )
            case ["inspect", *names] if names:
                return inspect(*(look_up(name, shell.user_ns) for name in names))
            case ["on", *options]:
                parse_options(shlex.join(options), shell.user_ns)
                self.hooks.options_for_plain_cells = shlex.join(options)
            case ["off"]:
                self.hooks.options_for_plain_cells = None
            case _:
                raise UsageError(USAGE)
        return None


def _configure(assignments: list[str]) -> None:
    """Change every setting or none, or with no assignments print them."""
    if not assignments:
        print(config)
    try:
        pairs = [assignment.partition("=") for assignment in assignments]
        values = {name: config.parse(name, value) for name, _, value in pairs}
    except (AttributeError, ValueError) as error:
        raise UsageError(str(error)) from None
    for name, value in values.items():
        config.set(name, value, "%labgraph config")
