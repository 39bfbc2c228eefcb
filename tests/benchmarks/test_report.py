"""The command's bookkeeping, on made-up figures: nothing here is timed."""

import numpy as np
import pytest

from benchmarks import chart, tables
from benchmarks.__main__ import report, select
from benchmarks.families import FAMILIES, operands, same_result
from benchmarks.jobs import Run
from benchmarks.sections import models


def engine(step, losses=(1.0, 0.9, 0.85)):
    figures = {"step": step, "first": 100 * step, "memory": 1e8, "losses": losses, "version": "1"}
    return figures | {"variants": [figures]}


def results(**rows):
    facts = {"group": "further", "target": 1, "dtype": "float32", "flops": 1e8, "agree": True}
    machine = {"name": "A processor", "system": "Linux", "peak": {"float32": 2e11}}
    measured = {name: facts | row for name, row in rows.items()}
    return {"device": "cpu", "machine": machine, "failures": [], "models": measured}


def cells(text, name):
    line = next(line for line in text.splitlines() if f"`{name}`" in line)
    return [cell.strip() for cell in line.strip("|").split("|")][1:]


def test_ratios_are_against_the_fastest_peer(tmp_path):
    figures = results(
        fast={"engines": {"labgraph": engine(1e-3), "jax": engine(9e-3), "torch": engine(8e-3)}},
        slow={"engines": {"labgraph": engine(2e-3), "jax": engine(1e-3)}},
    )
    text = report(figures)
    assert cells(text, "fast") == ["1 ms", "9 ms", "8 ms", "8.00×", "1×", "50%"]
    assert cells(text, "slow") == ["2 ms", "1 ms", "", "0.50× (missed)", "1×", "25%"]
    assert "Geometric mean: **2.00× (missed)**" in text
    chart.draw(figures, tmp_path / "chart.svg")
    assert "8.0×" in (tmp_path / "chart.svg").read_text(encoding="utf-8")


def test_no_ratio_or_mean_is_given_where_losses_differ():
    both = {"labgraph": engine(1e-3), "jax": engine(9e-3)}
    text = report(results(good={"engines": both}, bad={"engines": both, "agree": False}))
    assert "losses differ" in cells(text, "bad")
    assert "Geometric mean: " not in text


@pytest.mark.parametrize(
    ("losses", "agree"),
    [
        ((1.0, 0.9999, 0.9998), True),
        ((1.01, 1.0099, 1.0098), False),
        ((1.0, 1.0, 1.0), False),
        ((1.0, 0.9999, np.nan), False),
    ],
)
def test_losses_and_their_changes_must_agree(losses, agree):
    figures = {"labgraph": engine(1, losses), "jax": engine(1, (1.000001, 0.999901, 0.999801))}
    assert models.losses_agree(figures, "float32") is agree


def test_names_choose_workloads_groups_and_sections():
    assert select(["lstm"], "cpu") == (["lstm"], ["models"])
    assert select(["guards"], "cpu") == ([], ["guards"])
    assert len(select(["headline"], "cpu")[0]) == 8
    assert "lstm1024" in select([], "cuda")[0]
    assert "lstm1024" not in select([], "cpu")[0]
    with pytest.raises(ValueError, match="lsmt"):
        select(["lsmt"], "cpu")


def test_a_failed_job_is_reported_and_the_run_goes_on():
    run = Run([], [])
    assert (
        run.job(
            "first", models.time_workload, name="absent", engine="labgraph", device="cpu", budget=0, sizes={}
        )
        == {}
    )
    assert run.failures == ["first: KeyError: 'absent'"]


def test_durations_keep_three_figures():
    seconds = [2.5e-7, 9.9999e-4, 0.01234, 61]
    assert [tables.duration(value) for value in seconds] == ["0.25 µs", "1 ms", "12.3 ms", "61 s"]


@pytest.mark.parametrize("name", FAMILIES)
def test_both_sides_of_a_family_compute_the_same(name):
    ours, theirs = FAMILIES[name].actions(operands(1000), mode="reference")
    assert same_result(FAMILIES[name], ours(), theirs())
