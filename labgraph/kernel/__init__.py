"""IPython: the magics, and the hooks around each cell."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labgraph.kernel.magics import LabgraphMagics

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Register `%%labgraph` and `%labgraph`. IPython calls this for `%load_ext labgraph`."""
    unload_ipython_extension(shell)
    magics = LabgraphMagics(shell)
    shell.register_magics(magics)
    magics.hooks.install()


def unload_ipython_extension(shell: InteractiveShell) -> None:
    """Remove the magics and the hooks."""
    manager = shell.magics_manager
    if magics := manager.registry.pop(LabgraphMagics.__name__, None):
        magics.hooks.remove()
        del manager.magics["line"]["labgraph"], manager.magics["cell"]["labgraph"]
