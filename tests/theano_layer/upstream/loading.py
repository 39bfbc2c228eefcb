"""Loads a file of Theano's tests as a module, whatever it cannot import from Theano's internals."""

import ast
import contextlib
import sys
from importlib.machinery import ModuleSpec

# An assertion that reads one of these, or a name computed from one, is about Theano's own nodes.
GRAPH_WORDS = {"maker", "fgraph", "toposort", "apply_nodes", "op", "check_stack_trace"}


class Internal:
    """Stands for a name that labgraph does not provide. Any use of it fails."""

    def __init__(self, reason):
        self.reason = reason

    def _fail(self, *arguments, **keywords):
        raise ImportError(self.reason)

    __getattr__ = __call__ = __instancecheck__ = __eq__ = _fail
    __hash__ = object.__hash__


def _words(tree):
    """The names in some code, and its attributes except for those of `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id != "op":
            yield node.id
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            yield node.attr


class GraphAssertions(ast.NodeTransformer):
    """Lets a test go on to its values when an assertion about the nodes of a graph fails."""

    def __init__(self):
        self.words = set(GRAPH_WORDS)

    def visit_FunctionDef(self, function):
        outer, self.words = self.words, set(self.words)
        self.generic_visit(function)
        self.words = outer
        return function

    def _is_about_nodes(self, tree):
        return not self.words.isdisjoint(_words(tree))

    def visit_Assign(self, statement):
        if self._is_about_nodes(statement.value):
            self.words |= {target.id for target in statement.targets if isinstance(target, ast.Name)}
        return statement

    def visit_For(self, loop):
        if self._is_about_nodes(loop.iter):
            names = [node for node in ast.walk(loop) if isinstance(node, ast.Name)]
            self.words |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        return self.generic_visit(loop)

    def visit_Assert(self, statement):
        if not self._is_about_nodes(getattr(statement, "test", statement)):
            return statement
        guard = ast.withitem(ast.parse("about_nodes()", mode="eval").body)
        return ast.fix_missing_locations(ast.copy_location(ast.With([guard], [statement]), statement))

    def visit_Expr(self, statement):
        callee = ast.unparse(statement.value.func) if isinstance(statement.value, ast.Call) else ""
        return self.visit_Assert(statement) if callee.startswith(("self.assert", "assert_")) else statement


def _statements(tree):
    """The file's statements, with one import for each name."""
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            for name in statement.names:
                yield ast.copy_location(ast.ImportFrom(statement.module, [name], statement.level), statement)
        else:
            yield statement


class Loader:
    """Imports the files of tests under `root`, a real Theano's folder, and nothing else from there."""

    def __init__(self, root):
        self.root = root
        self.node_failures = []
        # For each module, the error of each test that could not even be defined.
        self.undefined = {}

    def _path(self, name):
        return self.root.joinpath(*name.split(".")[1:])

    def find_spec(self, name, path=None, target=None):
        parts = name.split(".")
        is_folder = parts[-1] == "tests" and len(parts) > 2 and self._path(name).is_dir()
        is_file = parts[-1].startswith("test_") and self._path(name).with_suffix(".py").is_file()
        return ModuleSpec(name, self, is_package=is_folder) if is_folder or is_file else None

    def create_module(self, spec):
        return None

    @contextlib.contextmanager
    def _about_nodes(self):
        try:
            yield
        except Exception as error:
            self.node_failures.append(error)

    def exec_module(self, module):
        if hasattr(module, "__path__"):
            return
        path = self._path(module.__name__).with_suffix(".py")
        module.__file__, module.about_nodes = str(path), self._about_nodes
        undefined = self.undefined[module] = {}
        for statement in _statements(GraphAssertions().visit(ast.parse(path.read_text("utf-8")))):
            try:
                exec(compile(ast.Module([statement], []), path, "exec"), vars(module))
            except Exception as error:
                if isinstance(statement, ast.ImportFrom):
                    setattr(
                        module, statement.names[0].asname or statement.names[0].name, Internal(str(error))
                    )
                elif isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]).endswith(
                    "Tester"
                ):
                    undefined[ast.unparse(statement.targets[0])] = error
                for node in ast.walk(statement):
                    if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
                        undefined[node.name if node is statement else f"{statement.name}.{node.name}"] = error

    def install(self):
        sys.meta_path.insert(0, self)
