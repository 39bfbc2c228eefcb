"""The rewrite engine and its patterns."""

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.graph.rewriting import apply_rewrites
from labgraph.graph.source import source_of

EXP_LOG = lg.rewrite(lambda a: T.exp(T.log(a)), lambda a: a, name="exp_log")


@pytest.mark.parametrize("make", [T.fscalar, T.dvector, T.dtensor4])
def test_a_pattern_matches_at_any_dtype_and_rank(make):
    x = make()
    untouched = T.exp(T.sqrt(x))
    first, second = apply_rewrites([T.exp(T.log(T.exp(T.log(x)))), untouched], [EXP_LOG])
    assert first is x
    assert second is untouched


def test_repeated_variables_constants_and_operand_order():
    rule = lg.rewrite(lambda a, b: a * 2 + a * b, lambda a, b: a * (b + 2))
    x, y = T.dmatrix(), T.dvector()
    graphs = [y * x + 2 * x, x * 3 + x * y, x * 2 + y * y]
    results = apply_rewrites(graphs, [rule])
    assert [new is not old for new, old in zip(results, graphs, strict=True)] == [True, False, False]
    np.testing.assert_array_equal(results[0].eval({x: [[1.0, 2]], y: [3.0, 4]}), [[5, 12]])


def test_patterns_whose_operations_depend_on_rank():
    rule = lg.rewrite(lambda a, b: T.exp(a @ b).sum(), lambda a, b: a.sum() + b.sum())
    m, v = T.dmatrix(), T.dvector()
    results = apply_rewrites([T.exp(m @ v).sum(), T.exp(m @ m).sum()], [rule])
    assert lg.function([m, v], results, mode="reference")(np.eye(2), [3, 4]) == [9, 4]


def test_a_pattern_is_not_applied_to_its_own_result():
    x = T.dscalar()
    (result,) = apply_rewrites([T.sin(x)], [lg.rewrite(lambda a: T.sin(a), lambda a: T.sin(a) + 1)])
    assert result.eval({x: 0.0}) == 1
    assert source_of(result.origin).expression == "T.sin(x)"


def test_kept_variables_are_opaque():
    x = T.dvector()
    inner = T.log(x)
    whole = T.exp(inner)
    assert apply_rewrites([whole], [EXP_LOG], keep=[inner])[0] is whole
    assert apply_rewrites([T.exp(T.log(inner))], [EXP_LOG], keep=[inner])[0] is inner


def test_steps_are_entered_and_observed():
    x, seen = T.dmatrix(), []
    ys, _ = lg.map(lambda row: lg.map(lambda v: T.exp(T.log(v)), row)[0], x)
    (result,) = apply_rewrites(
        [ys], [EXP_LOG], observe=lambda rule, old, new: seen.append((rule.name, new.name))
    )
    assert seen == [("exp_log", "v")]
    assert result.eval({x: [[-1.0]]}) == -1


def test_mismatched_functions_are_refused():
    with pytest.raises(lg.GraphError, match="the same variables"):
        lg.rewrite(lambda a: -a, lambda a, b: a)
