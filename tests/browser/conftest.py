"""One browser, one server and one kernel serve most of these tests."""

from contextlib import ExitStack

import pytest

from tests.support.browser import chromium
from tests.support.lab import Notebook, jupyterlab

WINDOW = {"width": 1280, "height": 1400}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def open_notebook(browser, tmp_path_factory):
    """Opens a notebook in a new server."""
    with ExitStack() as servers:

        def opened(*, extension=True):
            folder = tmp_path_factory.mktemp("lab")
            address = servers.enter_context(jupyterlab(folder, extension=extension))
            notebook = Notebook(browser.new_page(viewport=WINDOW), address, folder)
            notebook.run("%load_ext labgraph\n%labgraph config floatX=float32")
            return notebook

        yield opened


@pytest.fixture(scope="module")
def shared_notebook(open_notebook):
    return open_notebook()


@pytest.fixture
def notebook(shared_notebook):
    yield shared_notebook
    assert [error for error in shared_notebook.errors if "blob:" in error or "labgraph" in error] == []
