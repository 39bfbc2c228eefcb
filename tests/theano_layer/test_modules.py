"""The module tree, `install()` and the command."""

import importlib
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import labgraph as lg
import labgraph.theano
from labgraph.theano import importer, layout


def test_every_name_in_the_table_resolves(theano):
    names = [(path, name) for path in layout.MODULES for name in importer.names_of(path)]
    assert len(names) > 1000
    assert [pair for pair in names if not hasattr(importlib.import_module(pair[0]), pair[1])] == []


def test_submodules_resolve_as_attributes(theano):
    assert theano.scan_module.until is lg.until
    assert theano.compile.mode.get_default_mode() is theano.compile.mode.FAST_RUN
    with pytest.raises(theano.gof.fg.MissingInputError, match="not an input"):
        theano.function([], theano.tensor.vector() * 2)


def test_a_submodule_does_not_hide_the_function_of_its_name(theano):
    importlib.import_module("theano.tensor.sort")
    assert theano.tensor.sort([2, 1]).eval().tolist() == [1, 2]


def test_a_star_import_gives_the_public_names(theano):
    namespace = {}
    exec("from theano.tensor import *", namespace)
    assert namespace["dmatrix"]("x").ndim == 2
    assert "Any" not in namespace
    exec("from theano import *", namespace)
    assert namespace["tensor"] is theano.tensor and namespace["shared"] is theano.shared


def test_a_missing_name_says_so(theano):
    with pytest.raises(AttributeError, match="labgraph does not provide theano.tensor.nothing"):
        _ = theano.tensor.nothing
    with pytest.raises(ImportError, match="labgraph does not provide theano.tensor.nothing"):
        exec("from theano.tensor import nothing")
    with pytest.raises(ImportError, match="set device=cuda"):
        importlib.import_module("theano.gpuarray.dnn")


def test_nothing_is_shadowed_or_changed_unasked():
    code = "import labgraph.theano, importlib.util as u, collections as c; "
    code += "assert u.find_spec('theano') is None and not hasattr(c, 'Iterable')"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_install_refuses_to_replace_an_imported_theano(monkeypatch):
    monkeypatch.setitem(sys.modules, "theano", ModuleType("theano"))
    with pytest.raises(RuntimeError, match="already imported"):
        labgraph.theano.install()


def test_truth_values_are_theanos_and_graphs_stay_elementwise(T):
    x, length = T.vector(), T.lscalar()
    assert x and x != 0 and not x == 0  # noqa: SIM201
    assert x in [0, None, x] and x not in [0, T.vector()]
    assert not sum(n == -1 for n in (length, -1, length)) > 1
    assert sum(n == -1 for n in (length, -1)) == 1
    with pytest.raises(TypeError, match="no truth value"):
        bool(x > 0)
    assert (x != 0).eval({x: [0, 2]}).tolist() == [False, True]


def test_removed_names_are_back(theano):
    from collections import Iterable  # noqa: UP035

    assert isinstance([], Iterable)
    assert np.cast["float32"](np.Inf).dtype == np.float32
    assert np.zeros(1, np.float).dtype == np.float64


def test_the_command_runs_a_script_as_python_would(run, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/neighbour.py").write_text("import theano.tensor as T")
    script = tmp_path / "folder/main.py"
    script.write_text(
        "import sys, neighbour\nprint(__name__, sys.argv[1:], neighbour.T.arange(3).eval())\nsys.exit(3)"
    )
    result = run(script, "-m", "--help", check=False)
    assert (result.stdout, result.returncode) == ("__main__ ['-m', '--help'] [0 1 2]\n", 3)
    assert "there is no file" in run(tmp_path / "absent.py", check=False).stderr


def test_sandbox_cuda_maps_onto_the_device(theano):
    from theano.sandbox import cuda

    assert cuda.cuda_available == (lg.function([], [], device="auto").device != "cpu")
    x = cuda.fvector("x")
    assert theano.function([x], cuda.host_from_gpu(x * 2))([1]).dtype == "float32"
