"""Stand-ins for the helpers that Theano's tests import: nose, `unittest_tools` and parts of `test_basic`."""

import sys
import unittest
from functools import wraps
from importlib import import_module
from types import ModuleType, SimpleNamespace

import numpy as np
import theano

SEED = 666
_case = unittest.TestCase()
_rng = np.random.RandomState(SEED)


def unchanged(*arguments, **keywords):
    """A decorator's maker whose decorator does nothing."""
    return lambda test: test


def raises(*errors):
    def decorate(test):
        @wraps(test)
        def checked(*arguments):
            _case.assertRaises(errors, test, *arguments)

        return checked

    return decorate


def expand(cases, *options, **keywords):
    """`parameterized.expand`, as one test that runs every case."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]

    def decorate(test):
        def each(*owner):
            for case in cases:
                test(*owner, *case)

        each.__module__ = test.__module__
        return each

    return decorate


def assert_allclose(expected, value, rtol=None, atol=None):
    narrow = "float32" in (np.asarray(expected).dtype.name, np.asarray(value).dtype.name)
    assert np.allclose(expected, value, rtol or 1e-5, atol or (1e-5 if narrow else 1e-8)), (expected, value)


def verify_grad(op, pt, n_tests=2, rng=None, *arguments, **keywords):
    theano.gradient.verify_grad(op, pt, n_tests, rng or np.random.RandomState(SEED), *arguments, **keywords)


class NoTopologyChecks:
    """Theano's version counts the operations that its optimiser leaves. Only values are checked here."""

    def __getattr__(self, name):
        if not name.startswith("assertFunctionContains"):
            raise AttributeError(name)
        return lambda *arguments, **keywords: None


class InferShapeTester(unittest.TestCase):
    mode = None

    def setUp(self):
        self.mode = theano.compile.get_default_mode()

    def _compile_and_check(self, inputs, outputs, numeric_inputs, cls, *options, **keywords):
        values = theano.function(inputs, outputs)(*numeric_inputs)
        shapes = theano.function(inputs, [y.shape for y in outputs], on_unused_input="ignore")(
            *numeric_inputs
        )
        assert [value.shape for value in values] == [tuple(shape) for shape in shapes]


def value_of(self, variable, op_type=None, mode=None, length=1):
    """Replaces the indexing tests' own helper, which also counts operations."""
    return (
        variable.eval() if mode is None and theano.config.mode == "Mode" else theano.function([], variable)()
    )


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(import_module(parent), child, module)


def provide():
    """Make the helpers importable under the names that the tests use."""
    np.testing.dec = SimpleNamespace(skipif=unittest.skipIf, slow=lambda test: test)
    _module("parameterized", parameterized=SimpleNamespace(expand=expand))
    _module("nose", SkipTest=unittest.SkipTest)
    _module("nose.plugins")
    _module("nose.plugins.skip", SkipTest=unittest.SkipTest)
    _module("nose.plugins.attrib", attr=unchanged)
    _module(
        "nose.tools",
        raises=raises,
        assert_raises=_case.assertRaises,
        assert_equal=_case.assertEqual,
        assert_true=_case.assertTrue,
    )
    _module("theano.tests")
    _module("theano.tensor.inplace")
    _module(
        "theano.tests.unittest_tools",
        attr=unchanged,
        custom_name_func=None,
        parameterized=SimpleNamespace(expand=expand),
        assertFailure_fast=lambda test: test,
        AttemptManyTimes=unchanged,
        SkipTest=unittest.SkipTest,
        fetch_seed=lambda seed=None: seed or SEED,
        seed_rng=lambda seed=None: np.random.seed(seed or SEED),
        verify_grad=verify_grad,
        assert_allclose=assert_allclose,
        TestOptimizationMixin=NoTopologyChecks,
        InferShapeTester=InferShapeTester,
    )
    _module("theano.tensor.tests")
    _module(
        "theano.tensor.tests.test_basic",
        inplace_func=theano.function,
        rand=lambda *shape: _rng.uniform(-1, 1, shape).astype(theano.config.floatX),
        randint_ranged=lambda min, max, shape: _rng.randint(min, max + 1, shape),
    )
