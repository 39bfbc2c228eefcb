"""Makes `%%labgraph` cells run as ordinary ones, between IPython's events before and after a cell.

The `%%` line becomes a comment. So line numbers, `await`, the last expression's display and errors all
stay IPython's own, and `%labgraph on` needs nothing more.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from IPython.core.error import UsageError

from labgraph.graph.nodes import next_serial
from labgraph.kernel.options import parse_options
from labgraph.kernel.runs import Run
from labgraph.kernel.weights import Weights
from labgraph.widgets.base import open_views
from labgraph.widgets.locations import NotebookCell, notebook_cells

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

# Other cell magics, such as %%time, may stand above ours. %%capture runs the rest as a cell of its own.
_MAGIC_LINE = re.compile(r"\s*(?:%%(?!capture).*\n)*?%%labgraph(?!\S)(.*)")


class Hooks:
    """The hooks in one shell. `options_for_plain_cells` is None unless `%labgraph on` was given."""

    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.options_for_plain_cells: str | None = None
        self._first_serials: list[int] = []
        self._running: tuple[ExecutionInfo, Weights, Run | None] | None = None

    def install(self) -> None:
        """Start to watch the shell's cells."""
        self.shell.input_transformers_cleanup.append(self._comment_out)
        self.shell.events.register("pre_run_cell", self._before)
        self.shell.events.register("post_run_cell", self._after)

    def remove(self) -> None:
        """Stop, and undo the options of a cell that is running."""
        self.shell.input_transformers_cleanup.remove(self._comment_out)
        self.shell.events.unregister("pre_run_cell", self._before)
        self.shell.events.unregister("post_run_cell", self._after)
        self._after(None)

    def _comment_out(self, lines: list[str]) -> list[str]:
        return [f"#{lines[0]}", *lines[1:]] if lines and self._options_in(lines[0]) is not None else lines

    def _options_in(self, cell: str) -> str | None:
        """The options on a cell's `%%labgraph` line. Wrong ones are left for the magic to refuse."""
        match = _MAGIC_LINE.match(cell)
        try:
            return match[1] if match and parse_options(match[1], self.shell.user_ns) else None
        except UsageError:
            return None

    def _before(self, info: ExecutionInfo) -> None:
        text, namespace = info.raw_cell or "", self.shell.user_ns
        if info.cell_id:
            open_views.begin_cell(info.cell_id)
            number = self.shell.execution_count - bool(info.store_history)
            file = self.shell.compile.get_code_name(text, self.shell.transform_cell(text), number)
            notebook_cells[file] = NotebookCell(info.cell_id, text)
        line = self._options_in(text)
        if self._running is None:
            self._first_serials.append(next_serial())
            self._running = info, Weights(namespace, self._first_serials), None
            line = self.options_for_plain_cells if line is None else line
        # A cell may run another, as %%capture does. They count as one.
        outer, weights, run = self._running
        if line is not None and run is None:
            self._running = outer, weights, Run(self.shell, parse_options(line, namespace), weights, info)

    def _after(self, result: ExecutionResult | None) -> None:
        if self._running is None:
            return
        outer, weights, run = self._running
        ended = result and result.info and result.info.raw_cell
        ends_outer = ended in (None, outer.raw_cell)
        ends_run = run is not None and ended in (None, run.info.raw_cell)
        self._running = None if ends_outer else (outer, weights, None if ends_run else run)
        if ends_outer:
            weights.mark_replaced()
        if run is not None and ends_run:
            run.finish(result)
