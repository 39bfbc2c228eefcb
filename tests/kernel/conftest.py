"""An IPython shell in this process, with the extension loaded."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import labgraph as lg


@pytest.fixture
def shell(tmp_path):
    settings = Config({"HistoryManager": {"enabled": False}})
    made = InteractiveShell.instance(config=settings, ipython_dir=str(tmp_path), colors="nocolor")
    with lg.config.override(floatX="float32", threads=lg.config.threads):
        made.run_cell("%load_ext labgraph", store_history=True).raise_error()
        yield made
    made.cleanup()
    InteractiveShell.clear_instance()


@pytest.fixture
def run(shell):
    """Runs a cell. The result has its `value`, `error`, printed `text`, `outputs` and `pictures`."""

    def run_cell(source, *, succeeds=True, cell=None):
        with capture_output() as captured:
            result = shell.run_cell(source, store_history=True, cell_id=cell or str(uuid4()))
        text = captured.stdout + captured.stderr
        assert result.success == succeeds, text
        assert "Error in callback" not in text, text
        outputs = [output.data for output in captured.outputs]
        pictures = [output["image/svg+xml"] for output in outputs if "image/svg+xml" in output]
        return SimpleNamespace(
            value=result.result, error=result.error_in_exec, text=text, outputs=outputs, pictures=pictures
        )

    return run_cell
