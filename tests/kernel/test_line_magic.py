"""`%labgraph`, and loading the extension."""

import pytest

import labgraph as lg
from tests.support.cells import MODEL

PLAIN = "import labgraph.tensor as T\ny = T.vector() + 1"


def test_config_shows_and_sets(run):
    run("%labgraph config floatX=float64 threads=3  # a comment")
    assert (lg.config.floatX, lg.config.threads) == ("float64", 3)
    assert "%labgraph config" in run("%labgraph config").text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("config floatX=float64 colour=red", "no setting 'colour'"),
        ("config floatX=float64 threads=0", "threads must be"),
        ("config floatX", "floatX must be"),
        ("inspect nothing", "cannot find 'nothing'"),
        ("on --loud", "--loud"),
        ("", "use %labgraph config"),
    ],
)
def test_a_wrong_line_changes_nothing(run, line, words):
    assert words in run(f"%labgraph {line}", succeeds=False).text
    assert lg.config.floatX == "float32"


def test_devices(run):
    assert [line[:3] for line in run("%labgraph devices").text.splitlines()[:2]] == ["cpu", "cud"]


def test_inspect_takes_example_arguments(run):
    run(MODEL)
    assert ">float32 (?, ?, ?)<" in run("%labgraph inspect loss").value.svg
    assert ">float32 (5, 4, 8)<" in run("%labgraph inspect train xs[:5] ys").value.svg


def test_on_and_off(run, shell):
    assert not run(PLAIN).pictures
    run("%labgraph on --floatX float64")
    assert run(PLAIN).pictures and shell.user_ns["y"].dtype == "float64"
    assert not run("%%labgraph --quiet\n" + PLAIN).pictures
    run("%labgraph off")
    assert not run(PLAIN).pictures and shell.user_ns["y"].dtype == "float32"


def test_a_setting_made_in_a_labgraph_cell_stays(run):
    run("%%labgraph\n%labgraph config floatX=float64")
    assert lg.config.floatX == "float64"


def test_reloading_and_unloading(run):
    run("%reload_ext labgraph")
    assert len(run("%%labgraph\n" + PLAIN).pictures) == 1
    run("%unload_ext labgraph")
    assert "not found" in run("%%labgraph\n" + PLAIN, succeeds=False).text
