"""Runs one file of Theano's own tests on labgraph, and prints each test's outcome as a line of JSON.

    python -m labgraph.theano run.py FILE [NAME ...]

A name that the file cannot import from Theano's internals fails only the tests that use it.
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
from types import ModuleType

import helpers


class Internal:
    """Stands for a name that labgraph does not provide. Any use of it fails."""

    def __init__(self, reason):
        self.reason = reason

    def _fail(self, *arguments, **keywords):
        raise ImportError(self.reason)

    __getattr__ = __call__ = __instancecheck__ = __eq__ = _fail
    __hash__ = object.__hash__


def statements(tree):
    """The file's statements, with one import for each name."""
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            for name in statement.names:
                yield ast.copy_location(ast.ImportFrom(statement.module, [name], statement.level), statement)
        else:
            yield statement


def load(path):
    """The file as a module, and for each test that could not even be defined, the error."""
    module = sys.modules["upstream_tests"] = ModuleType("upstream_tests")
    module.__file__, undefined = path, {}
    with open(path, encoding="utf-8") as file:
        tree = ast.parse(file.read())
    for statement in statements(tree):
        try:
            exec(compile(ast.Module([statement], []), path, "exec"), vars(module))
        except Exception as error:
            if isinstance(statement, ast.ImportFrom):
                setattr(module, statement.names[0].asname or statement.names[0].name, Internal(str(error)))
            for node in ast.walk(statement):
                if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
                    undefined[node.name if node is statement else f"{statement.name}.{node.name}"] = error
    return module, undefined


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


def tests_in(module):
    for name, member in list(vars(module).items()):
        if type(member) is Internal or getattr(member, "__module__", None) != module.__name__:
            continue
        if inspect.isclass(member):
            if hasattr(member, "eval_output_and_check"):
                member.eval_output_and_check = helpers.value_of
            if issubclass(member, unittest.TestCase) or name.lower().startswith("test"):
                for method in [method for method in dir(member) if method.startswith("test")]:
                    yield f"{name}.{method}", lambda cls=member, method=method: run_method(cls, method)
        elif name.startswith("test") and callable(member):
            yield name, lambda test=member: run_function(test)


def described(error, path):
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == path] or frames
    return f"{type(error).__name__}: {error}"[:300] + f" @ {own[-1].lineno}: {own[-1].line}"


def main(path, *chosen):
    warnings.simplefilter("ignore")
    helpers.provide()
    module, undefined = load(path)
    for name, error in undefined.items():
        print(json.dumps([name, "failed", described(error, path)]))
    for name, test in tests_in(module):
        if chosen and not any(name.endswith(part) for part in chosen):
            continue
        outcome = ["passed", ""]
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                test()
        except unittest.SkipTest as reason:
            outcome = ["skipped", str(reason)]
        except Exception as error:
            outcome = ["failed", described(error, path)]
            if chosen:
                traceback.print_exc()
        print(json.dumps([name, *outcome]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
