"""Time labgraph beside its peers, and print the tables as Markdown."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks import engines, machine
from benchmarks.jobs import Run
from benchmarks.models import WORKLOADS
from benchmarks.sections import fitting, guards, interfaces, models, operations, theano, threads

SECTIONS = {
    "models": models,
    "operations": operations,
    "interfaces": interfaces,
    "guards": guards,
    "fitting": fitting,
    "theano": theano,
    "threads": threads,
}


def parser() -> argparse.ArgumentParser:
    """The command line."""
    listing = "\n".join(
        f"  {name:<11} {each.group:<9} {each.description}" for name, each in WORKLOADS.items()
    )
    result = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"sections: {', '.join(SECTIONS)}\n\nworkloads, with their groups:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = result.add_argument
    add("names", nargs="*", help="workloads, groups or sections (default: all)")
    add("--engines", nargs="+", choices=list(engines.TITLES), default=["labgraph", "jax", "torch"])
    add("--peer-python", default=sys.executable, metavar="PATH", help="the interpreter that has the peers")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--budget", type=float, default=Run.budget, metavar="SECONDS", help="for each measurement")
    add("--small", action="store_true", help="tiny sizes, to check that everything runs and agrees")
    add("--output", type=Path, metavar="FOLDER", help="also write results.json, results.md and chart.svg")
    return result


def select(names: list[str], device: str) -> tuple[list[str], list[str]]:
    """The workloads and the sections that the names ask for."""
    groups = {each.group for each in WORKLOADS.values()}
    if unknown := [name for name in names if name not in {*WORKLOADS, *groups, *SECTIONS}]:
        raise ValueError(f"no workload, group or section is called {', '.join(unknown)}; --help lists them")
    wanted = set(names or (SECTIONS if device == "cpu" else ["models"]))
    if device != "cpu" and wanted & (SECTIONS.keys() - {"models"}):
        raise ValueError("only the models can be timed with --device cuda")
    workloads = [
        name
        for name, each in WORKLOADS.items()
        if {name, each.group} & wanted or ("models" in wanted and device in each.targets)
    ]
    return workloads, [name for name in SECTIONS if name in wanted or (name == "models" and workloads)]


def report(results: dict[str, Any]) -> str:
    """The Markdown for whichever sections were measured."""
    parts = [machine.summary(results["machine"])] if results["machine"] else []
    parts += [
        text for name, section in SECTIONS.items() if name in results for text in section.tables(results)
    ]
    if results["failures"]:
        parts.append("### Failures\n\n" + "\n".join(f"- {line}" for line in results["failures"]))
    return "\n\n".join(parts) + "\n"


def main() -> int:
    """Run the command. The status is 1 if a measurement failed or the losses differed."""
    command = parser()
    options = command.parse_args()
    try:
        workloads, sections = select(options.names, options.device)
    except ValueError as error:
        command.error(str(error))
    peer_python = shutil.which(options.peer_python)
    if peer_python is None:
        command.error(f"--peer-python: cannot run {options.peer_python}")
    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)

    # Not resolved: a virtual environment's interpreter is a link out of it.
    run = Run(
        workloads,
        options.engines,
        options.device,
        os.path.abspath(peer_python),
        options.budget,
        options.small,
    )
    results: dict[str, Any] = {"device": run.device, "failures": run.failures}
    results["machine"] = run.job("the machine's peak", machine.describe, device=run.device)
    for name in sections:
        print(f"Measuring {name}", file=sys.stderr)
        results[name] = SECTIONS[name].measure(run)
        if options.output:  # after each section, so that an interrupt keeps what is done
            (options.output / "results.json").write_text(json.dumps(results, indent=1) + "\n")

    text = report(results)
    print(text, end="")
    if options.output:
        (options.output / "results.md").write_text(text, encoding="utf-8")
        if "models" in results:
            from benchmarks.chart import draw

            draw(results, options.output / "chart.svg")
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
