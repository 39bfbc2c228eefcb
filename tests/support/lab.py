"""A real JupyterLab, and a notebook in it that tests fill and run."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import nbformat
from jupyter_server.serverapp import list_running_servers
from playwright.sync_api import expect

PATIENCE = 120
_numbers = count(1)


@contextmanager
def jupyterlab(folder, *, extension=True, python=sys.executable, environment=os.environ):
    """Serve a folder with settings of its own, and yield the address with its token."""
    private = Path(folder) / ".jupyter"
    names = "JUPYTER_CONFIG JUPYTER_DATA JUPYTER_RUNTIME JUPYTERLAB_SETTINGS JUPYTERLAB_WORKSPACES IPYTHON"
    folders = {f"{name}_DIR".replace("IPYTHON_", "IPYTHON"): str(private / name) for name in names.split()}
    command = [
        *(
            python,
            "-m",
            "jupyterlab",
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            "--expose-app-in-browser",
        ),
        *(f"--IdentityProvider.token=t{secrets.token_hex()}", "--LabApp.extension_manager=readonly"),
    ]
    page_config = private / "JUPYTER_CONFIG" / "labconfig" / "page_config.json"
    page_config.parent.mkdir(parents=True)
    disabled = {"labgraph-jupyter": not extension, "@jupyterlab/apputils-extension:announcements": True}
    page_config.write_text(json.dumps({"disabledExtensions": disabled}))
    log = Path(folder) / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env={**environment, **folders}, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := next(list_running_servers(folders["JUPYTER_RUNTIME_DIR"]), None)):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"{found['url']}lab?token={found['token']}"
    finally:
        server.terminate()
        server.wait(PATIENCE)


class Notebook:
    """A new notebook with a kernel, open in a page. `errors` collects the page's uncaught exceptions."""

    def __init__(self, page, address, folder):
        self.page, self.errors = page, []
        self.path = Path(folder) / f"notebook{next(_numbers)}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(nbformat.v4.new_notebook(metadata={"kernelspec": kernel}), self.path)
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 500)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.goto(f"{address}&reset")
        self._open()
        self._with_panel("await panel.sessionContext.ready")
        self.command("application:toggle-left-area")

    def _open(self, **options):
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => null)")
        self.command("docmanager:open", path=self.path.name, **options)
        self.page.locator(".jp-NotebookPanel .jp-Cell").first.wait_for()

    def _with_panel(self, code, argument=None):
        find = "const panel = [...jupyterapp.shell.widgets('main')].find((widget) => widget.sessionContext);"
        return self.page.evaluate(f"async (argument) => {{ {find} {code} }}", argument)

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, given]) => { await jupyterapp.commands.execute(name, given) }", [name, arguments]
        )

    def write(self, *sources):
        """Replace all the cells."""
        self._with_panel(
            """const model = panel.model.sharedModel, old = model.cells.length;
            model.insertCells(old, argument.map((source) => ({ cell_type: "code", source })));
            model.deleteCellRange(0, old);""",
            sources,
        )

    def start(self, index):
        """Start a cell, and return its locator."""
        self._with_panel(
            """jupyterapp.shell.activateById(panel.id);
            panel.content.deselectAll();
            panel.content.activeCellIndex = argument;
            window.running = jupyterapp.commands.execute("notebook:run-cell");""",
            index,
        )
        return self.cell(index)

    def wait(self):
        """Wait for the running cell, and tell whether it succeeded."""
        self.page.evaluate("window.done = false; void running.then((ok) => { window.done = { ok } })")
        self.page.wait_for_function("window.done")
        return self.page.evaluate("done.ok")

    def run(self, *sources, succeeds=True):
        """Replace the cells, run them all, and return the last one's locator."""
        self.write(*sources)
        for index in range(len(sources)):
            cell = self.start(index)
            assert self.wait() == (succeeds or index < len(sources) - 1), cell.inner_text()
        return cell

    def cell(self, index):
        return self.page.locator(f".jp-NotebookPanel .jp-Cell[data-windowed-list-index='{index}']")

    def source(self, index):
        return self._with_panel("return panel.model.sharedModel.cells[argument].getSource()", index)

    def cursor(self):
        """The active cell's index, and the text that is selected in it."""
        return self._with_panel(
            """const { state } = panel.content.activeCell.editor.editor, { from, to } = state.selection.main;
            return [panel.content.activeCellIndex, state.sliceDoc(from, to)];"""
        )

    def is_busy(self):
        return self.page.evaluate(
            "Promise.race([running.then(() => false), new Promise((r) => setTimeout(r, 50, true))])"
        )

    def save(self):
        self._with_panel("await panel.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reopen(self, *, kernel):
        """Save and close, load the page again, and open the notebook with its old kernel or with none."""
        self.save()
        if not kernel:
            self._with_panel("await panel.sessionContext.shutdown(); await panel.context.save()")
        self._with_panel("panel.dispose()")
        self.page.goto(f"{self.page.url.split('/lab')[0]}/lab?reset")
        self._open(kernelPreference={"shouldStart": kernel})

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


def card(scope, name):
    """The drawn node whose first line is this text."""
    return scope.locator(".lg-card", has=scope.page.get_by_text(name, exact=True))
