"""Every public name has a docstring, and docs/reference.md lists them as they are.

`python -m tests.project.test_reference` writes the page anew.
"""

import inspect
from pathlib import Path

import labgraph as lg
import labgraph.tensor as T
from labgraph import nn, widgets

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
HEADER = """# API reference

Each entry is the start of the name's docstring; `help(name)` has the rest. [Operations](operations.md)
describes `labgraph.tensor`, and [guards](guards.md) covers `lg.last_report` and `lg.last_monitor`.
"""


def public(module):
    names = getattr(module, "__all__", None) or [name for name in dir(module) if not name.startswith("_")]
    return {name: value for name in names if callable(value := getattr(module, name))}


def parameters(value):
    if isinstance(value, type) and issubclass(value, BaseException):
        return ""
    signature = inspect.signature(value)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return "(...)" if "<" in text else text


def row(name, value):
    summary = " ".join(inspect.getdoc(value).split("\n\n")[0].split()).replace("|", "\\|")
    return f"| `{name}{parameters(value) if callable(value) else ''}` | {summary} |"


def members(owner):
    return {
        name: value
        for name, value in vars(owner).items()
        if name[0] != "_" and (callable(value) or isinstance(value, property))
    }


def page():
    sections = {
        "`import labgraph as lg`": {
            name: value for name, value in public(lg).items() if "ipython" not in name
        },
        "`lg.Function`": members(lg.Function),
        "`lg.Monitor`": members(lg.Monitor),
        "`from labgraph import nn`": public(nn),
        "`nn.Model`": members(nn.Model),
    }
    tables = [
        "\n".join(
            [
                f"## {title}",
                "",
                "| Name | What it does |",
                "|---|---|",
                *(row(*entry) for entry in entries.items()),
            ]
        )
        for title, entries in sections.items()
    ]
    return "\n".join([HEADER, "\n\n".join(tables), ""])


def test_every_public_name_has_a_docstring():
    modules = (lg, T, T.nnet, T.linalg, nn, nn.losses, nn.metrics, nn.initializers)
    ours = [
        (m, name, value)
        for m in modules
        for name, value in public(m).items()
        if "labgraph" in getattr(value, "__module__", "")
    ]
    assert len(ours) > 300
    assert [f"{module.__name__}.{name}" for module, name, value in ours if not value.__doc__] == []


def test_every_public_method_has_a_docstring_or_inherits_one():
    classes = [value for m in (lg, nn, widgets) for value in public(m).values() if isinstance(value, type)]
    ours = {base for kind in classes for base in kind.__mro__ if base.__module__.startswith("labgraph")}
    bare = [
        f"{c.__name__}.{name}" for c in ours for name in members(c) if not inspect.getdoc(getattr(c, name))
    ]
    assert len(ours) > 40 and bare == []


def test_the_reference_is_current():
    assert PAGE.read_text("utf-8") == page(), "run: python -m tests.project.test_reference"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
