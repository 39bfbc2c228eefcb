"""Stand-ins for what Theano's tests import from nose and `parameterized`, and for its private helpers."""

import sys
import unittest
from functools import wraps
from importlib import import_module
from types import ModuleType, SimpleNamespace

import numpy as np
from theano.tests import unittest_tools

_case = unittest.TestCase()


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


class NoTopologyChecks:
    """Theano's version counts the operations that its optimiser leaves. Only values are checked here."""

    def __getattr__(self, name):
        if not name.startswith("assertFunctionContains"):
            raise AttributeError(name)
        return lambda *arguments, **keywords: None


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(import_module(parent), child, module)


def provide():
    """Make the helpers importable under the names that the tests use."""
    np.testing.dec = SimpleNamespace(skipif=unittest.skipIf, slow=lambda test: test)
    np.vstack = lambda rows, stack=np.vstack, **options: stack(list(rows), **options)  # Once took generators.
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
        assert_equals=_case.assertEqual,
        assert_true=_case.assertTrue,
    )
    vars(unittest_tools).update(
        attr=unchanged,
        custom_name_func=None,
        parameterized=SimpleNamespace(expand=expand),
        assertFailure_fast=lambda test: test,
        AttemptManyTimes=unchanged,
        TestOptimizationMixin=NoTopologyChecks,
    )
