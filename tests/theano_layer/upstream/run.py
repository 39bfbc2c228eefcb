"""Runs one file of Theano's own tests on labgraph, and prints each test's outcome as a line of JSON.

    python -m labgraph.theano run.py FILE [NAME ...] [-LEFT_OUT ...]

The outcome "values" means that the test ran to its end, and that only assertions about nodes failed.
"""

import ast
import contextlib
import inspect
import io
import json
import sys
import traceback
import unittest
import warnings
from importlib import import_module
from pathlib import Path

import helpers
from loading import Loader


def run_function(test):
    """A test may also yield further tests, as nose allowed."""
    result = test()
    for case in result if inspect.isgenerator(result) else ():
        function, *arguments = case if isinstance(case, tuple) else (case,)
        function(*arguments)


def run_method(cls, name):
    getattr(cls, "setup_class", lambda: None)()
    case = cls(name) if issubclass(cls, unittest.TestCase) else cls()
    getattr(case, "setUp", lambda: None)()
    try:
        run_function(getattr(case, name))
    finally:
        getattr(case, "tearDown", lambda: None)()


def needs_arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)


def tests_in(module):
    statements = ast.parse(Path(module.__file__).read_text("utf-8")).body
    imported = {n.asname or n.name for s in statements if isinstance(s, ast.ImportFrom) for n in s.names}
    for name, member in list(vars(module).items()):
        if name in imported:
            continue
        if inspect.isclass(member):
            if issubclass(member, unittest.TestCase) or name.lower().startswith("test"):
                member.check_name = False  # Some classes would look themselves up where nose put them.
                for method in [method for method in dir(member) if method.startswith("test")]:
                    if callable(getattr(member, method)):
                        yield f"{name}.{method}", lambda cls=member, method=method: run_method(cls, method)
        elif name.startswith("test") and inspect.isfunction(member) and not needs_arguments(member):
            yield name, lambda test=member: run_function(test)


def described(error, path):
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == str(path)] or frames
    return f"{type(error).__name__}: {error}"[:300] + f" @ {own[-1].lineno}: {own[-1].line}"


def main(file, *names):
    chosen = tuple(name for name in names if name[0] != "-")
    left_out = tuple(name[1:] for name in names if name[0] == "-")
    warnings.simplefilter("ignore")
    helpers.provide()
    path = Path(file).resolve()
    loader = Loader(next(folder for folder in path.parents if folder.name == "theano"))
    loader.install()
    module = import_module(".".join(path.with_suffix("").relative_to(loader.root.parent).parts))
    for name, error in loader.undefined[module].items():
        print(json.dumps([name, "failed", described(error, path)]))
    for name, test in tests_in(module):
        if name.endswith(left_out) or (chosen and not name.endswith(chosen)):
            continue
        loader.node_failures.clear()
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                test()
            outcome = (
                ["values", described(loader.node_failures[0], path)]
                if loader.node_failures
                else ["passed", ""]
            )
        except unittest.SkipTest as reason:
            outcome = ["skipped", str(reason)]
        except Exception as error:
            outcome = ["failed", described(error, path)]
            if chosen:
                traceback.print_exc()
        print(json.dumps([name, *outcome]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
