"""Every operation against NumPy or SciPy, and its derivatives to second order against differences."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.graph.traversal import leaves, toposort
from tests.support.operation_table import OPERANDS, REFERENCE, TABLE, cases

pytestmark = pytest.mark.filterwarnings("ignore::labgraph.GraphWarning")
FLOATS = [name for name, value in OPERANDS.items() if value.dtype.kind == "f"]
STEP = 1e-6
# The second derivatives of these take long to compile.
SLOW = ("decompositions", "linalg", "convolution")
MARKED = [pytest.param(family, marks=[pytest.mark.full] * (family in SLOW)) for family in TABLE]


def build(family, operands, declared=False):
    inputs = {
        name: T.tensor(name, value.dtype, value.shape if declared else [None] * value.ndim)
        for name, value in operands.items()
    }
    return inputs, [eval(expression, {**vars(T), **inputs}) for expression, _ in cases(family)]


def expected(family, operands):
    return [np.asarray(eval(reference, {**REFERENCE, **operands})) for _, reference in cases(family)]


def compile_on(backend, inputs, outputs):
    used = set(leaves(outputs))
    names = [name for name, x in inputs.items() if x in used]
    function = lg.function([inputs[name] for name in names], outputs, **backend)
    return lambda operands: function(*(operands[name] for name in names))


def assert_close(labels, results, wanted, tolerance):
    wrong = [
        f"{label}: {got!r} is not {want!r}"
        for label, got, want in zip(labels, results, wanted, strict=True)
        if got.shape != want.shape or not np.allclose(got, want, tolerance, tolerance, equal_nan=True)
    ]
    assert not wrong, "\n".join(wrong)


def single_precision():
    return {name: value.astype("float32") if name in FLOATS else value for name, value in OPERANDS.items()}


@pytest.mark.parametrize("family", TABLE)
def test_values(family, backend):
    inputs, outputs = build(family, OPERANDS)
    results, wanted = compile_on(backend, inputs, outputs)(OPERANDS), expected(family, OPERANDS)
    assert_close(cases(family), results, wanted, 1e-11)
    labels = [expression for expression, _ in cases(family)]
    dtypes = [
        {label: a.dtype for label, a in zip(labels, arrays, strict=True)} for arrays in (results, wanted)
    ]
    assert dtypes[0] == dtypes[1]


@pytest.mark.full
@pytest.mark.parametrize("family", TABLE)
def test_values_in_single_precision(family, backend):
    operands = single_precision()
    results = compile_on(backend, *build(family, operands))(operands)
    assert_close(cases(family), results, expected(family, operands), 1e-4)


@pytest.mark.parametrize("family", TABLE)
def test_declared_shapes_settle_the_shape_of_the_result(family):
    _, outputs = build(family, OPERANDS, declared=True)
    for case, output, want in zip(cases(family), outputs, expected(family, OPERANDS), strict=True):
        assert all(a in (None, b) for a, b in zip(output.type.shape, want.shape, strict=True)), case
        depends_on_data = family in ("masks", "sorting") or {"n", "s"} & {x.name for x in leaves([output])}
        assert depends_on_data or None not in output.type.shape, case


def cost_of(y, sin):
    """A scalar that is not linear in `y`, so that second derivatives pass through every rule twice."""
    return sin(0.3 * y + 0.5).sum()


def differentiable(family, inputs, outputs):
    """Each float case's number, expression and cost, and the names of its float operands."""
    for number, (case, output) in enumerate(zip(cases(family), outputs, strict=True)):
        used = set(leaves([output]))
        names = [name for name in FLOATS if inputs[name] in used and OPERANDS[name].size]
        if output.type.is_float and names and "empty_rows" not in case[0]:
            yield number, case[0], cost_of(output, T.sin), names


def gradients(cost, inputs, names):
    return lg.grad(cost, [inputs[name] for name in names], disconnected_inputs="ignore")


@pytest.mark.parametrize("family", MARKED)
def test_derivatives(family, backend):
    check_derivatives(family, backend)


@pytest.mark.parametrize("family", SLOW)
def test_slow_derivatives_on_the_reference(family):
    check_derivatives(family, {"mode": "reference"})


def check_derivatives(family, backend):
    random = np.random.default_rng(5)
    direction = {name: random.normal(size=OPERANDS[name].shape) for name in FLOATS}
    ahead, behind = (
        {**OPERANDS, **{n: OPERANDS[n] + h * d for n, d in direction.items()}} for h in (STEP, -STEP)
    )
    inputs, outputs = build(family, OPERANDS)
    numbers, labels, slopes, firsts, seconds = [], [], [], [], []
    for number, label, cost, names in differentiable(family, inputs, outputs):
        first = gradients(cost, inputs, names)
        numbers.append((number, label))
        slopes.append(sum((g * direction[name]).sum() for g, name in zip(first, names, strict=True)))
        labels += [f"{label} by {name}" for name in names]
        firsts += first
        seconds += gradients(slopes[-1], inputs, names)
    function = compile_on(backend, inputs, [*slopes, *firsts, *seconds])
    here, there, before = function(OPERANDS), function(ahead), function(behind)

    high, low = expected(family, ahead), expected(family, behind)
    differences = [(cost_of(high[n], np.sin) - cost_of(low[n], np.sin)) / (2 * STEP) for n, _ in numbers]
    assert_close(numbers, here[: len(slopes)], differences, 1e-5)
    changes = [(a - b) / (2 * STEP) for a, b in zip(there, before, strict=True)]
    assert_close(labels, here[-len(seconds) :], changes[len(slopes) : -len(seconds)], 1e-5)


@pytest.mark.parametrize("family", TABLE)
def test_no_float64_enters_a_float32_graph(family):
    with lg.config.override(floatX="float32"):
        inputs, outputs = build(family, single_precision())
        for _, label, cost, names in differentiable(family, inputs, outputs):
            made = [x for node in toposort([cost, *gradients(cost, inputs, names)]) for x in node.outputs]
            assert not [x for x in made if x.type.dtype == "float64" and not x.type.weak], label
