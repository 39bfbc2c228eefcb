"""Executes notebooks. `python -m tests.support.notebooks FILE ...` renews the outputs that they carry."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"


def execute(path, folder):
    """The notebook, run in a folder. Only a cell tagged `raises-exception` may fail."""
    notebook = nbformat.read(path, as_version=4)
    options = {"timeout": 900, "startup_timeout": 180, "record_timing": False, "store_widget_state": False}
    return NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}, **options).execute()


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        executed = execute(path, path.parent)
        for output in outputs_of(executed):
            # A saved widget has no model behind it, so only its still image is kept.
            output.get("data", {}).pop(WIDGET_TYPE, None)
        nbformat.write(executed, path)
