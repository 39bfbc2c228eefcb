"""Every notebook in examples/ runs, and the committed one shows its results."""

import re
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter

from tests.support.notebooks import execute, outputs_of

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.ipynb"))
QUICK = "LABGRAPH_EXAMPLE_QUICK"
SHORTENED = [path for path in EXAMPLES if QUICK in path.read_text("utf-8")]


def still_images(notebook):
    return sum(any(kind.startswith("image/") for kind in o.get("data", ())) for o in outputs_of(notebook))


@pytest.mark.parametrize(
    ("path", "quick"),
    [pytest.param(path, "1", id=path.stem) for path in EXAMPLES]
    + [pytest.param(path, "", id=f"{path.stem}-whole", marks=pytest.mark.full) for path in SHORTENED],
)
def test_it_runs(path, quick, tmp_path, monkeypatch):
    """Each notebook that trains a model asserts that it has learned."""
    monkeypatch.setenv(QUICK, quick)
    notebook = execute(path, tmp_path)
    for cell in notebook.cells:
        failed = any(output.output_type == "error" for output in cell.get("outputs", ()))
        assert failed == ("raises-exception" in cell.metadata.get("tags", ())), cell.source
    printed = "".join(output.get("text", "") for output in outputs_of(notebook))
    assert "Error in callback" not in printed
    page, _ = HTMLExporter().from_notebook_node(notebook)
    assert len(re.findall(r'<img [^>]*src="data:image/', page)) >= still_images(notebook) > 0
    if path.stem == "01-first-model":
        assert float(re.search(r"Held-out accuracy: ([\d.]+)%", printed)[1]) >= 95


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_it_is_committed_with_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert still_images(notebook) > 0
    assert path.stat().st_size < 500_000
    assert not re.search(
        r"site-packages|ipykernel_\d+|/(home|root|tmp|work)/\w+[/.]", path.read_text("utf-8")
    )
