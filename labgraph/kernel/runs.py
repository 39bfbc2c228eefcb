"""One run of a `%%labgraph` cell: its options while it runs, and its checks and pictures afterwards."""

from __future__ import annotations

from argparse import Namespace
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.display import display

from labgraph import control
from labgraph.graph.errors import GraphError, ScanConflictError
from labgraph.graph.nodes import Variable
from labgraph.graph.settings import config
from labgraph.kernel.namespaces import bindings, bound, look_up
from labgraph.kernel.weights import Weights
from labgraph.nn.model import Model
from labgraph.runtime import session
from labgraph.runtime.functions import Function
from labgraph.widgets.inspector import Inspector, describe, graphs_in, inspect

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

_PROVIDED = {"lg": "labgraph", "T": "labgraph.tensor", "np": "numpy"}


class Run:
    """Starts when it is made, and lasts until `finish`."""

    def __init__(
        self, shell: InteractiveShell, options: Namespace, weights: Weights, info: ExecutionInfo
    ) -> None:
        self.info = info
        self._shell, self._options, self._first_serial = shell, options, weights.first_serial
        for name, module in _PROVIDED.items():
            shell.user_ns.setdefault(name, import_module(module))
        self._in_force = ExitStack()
        self._in_force.enter_context(config.override("%%labgraph", **options.settings))
        self._cell = self._in_force.enter_context(
            session.cell(options.mode, options.profile, not options.quiet)
        )
        if options.keep:
            self._in_force.enter_context(weights.kept())

    def finish(self, result: ExecutionResult | None) -> None:
        """Check and show what the cell made. An error that only the check finds fails the cell too."""
        with self._in_force:
            if result is None:
                return
            try:
                self._conclude(result)
            except (GraphError, UsageError) as error:
                result.error_in_exec, self._shell.last_execution_succeeded = error, False
                self._shell.showtraceback((type(error), error, None))

    def _conclude(self, result: ExecutionResult) -> None:
        quiet, error = self._options.quiet, result.error_in_exec
        if isinstance(error, GraphError) and not quiet:
            called = self._cell.called.latest
            display(inspect(error, shapes=called[-1].last_shapes if called else None))
        if not result.success:
            return
        outputs, functions = self._made(result.result)
        results = [
            *outputs,
            *(variable for function in functions for variable in function.definition.results),
        ]
        errors = [diagnostic for diagnostic in control.check(results) if diagnostic.severity == "error"]
        profiled = [function for function in self._cell.called if self._options.profile and function.profile]
        if self._options.show:
            outputs, functions = self._chosen()
        elif profiled:
            functions = list(dict.fromkeys([*functions, *profiled]))
        if (outputs or functions) and not quiet and not isinstance(result.result, Inspector):
            display(Inspector(describe(outputs, functions)))
        for function in profiled:
            display(function.profile)
        if errors:
            raise (ScanConflictError if errors[0].state else GraphError)(diagnostics=errors)

    def _made(self, last_value: object) -> tuple[list[Variable], list[Function]]:
        """The new expressions that the user can reach, and the new functions."""
        namespace, built = self._shell.user_ns, list(self._cell.built)
        values = [*bindings(namespace).values(), last_value]
        # A model's functions hold its graph already.
        values += [] if built else [output for model in bound(namespace, Model) for output in model.outputs]
        new = [v for v in values if isinstance(v, Variable) and v.serial > self._first_serial and v.owner]
        return list(dict.fromkeys(new)), built

    def _chosen(self) -> tuple[list[Variable], list[Function]]:
        outputs: list[Variable] = []
        functions: list[Function] = []
        for name in self._options.show:
            variables, named = graphs_in(look_up(name, self._shell.user_ns))
            if not variables and not named:
                raise UsageError(f"--show needs a graph or a function, and {name!r} is neither")
            outputs += variables
            functions += named
        return outputs, functions
