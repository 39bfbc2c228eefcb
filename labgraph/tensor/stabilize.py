"""The rewrites that keep logarithms of probabilities and of sums of exponentials finite.

They run in every mode, and before differentiation. Each looks through views, joins, switches and loops.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from labgraph.graph.nodes import Finder, Node, Variable
from labgraph.graph.rewriting import Rewrite
from labgraph.tensor.elementwise import Elementwise
from labgraph.tensor.exponentials import LogSoftmax, LogSumExp, Softmax
from labgraph.tensor.gathering import Gather
from labgraph.tensor.joins import Concatenate
from labgraph.tensor.promotion import Cast
from labgraph.tensor.reductions import Reduce
from labgraph.tensor.shapes import BroadcastTo, DimShuffle, Reshape, SpecifyShape
from labgraph.tensor.slicing import Slice
from labgraph.tensor.transcendental import (
    LOG_2,
    LOG_10,
    erfc,
    log,
    log1p,
    log_erfc,
    log_sigmoid,
    logaddexp,
    softplus,
)

_VIEWS = (Reshape, DimShuffle, Slice, Gather, BroadcastTo, SpecifyShape)
# How many joins and switches, one inside another, are looked through. It bounds the work for each logarithm.
_DEEPEST_JOIN = 3


def _only_moves(node: Node) -> bool:
    if isinstance(node.op, Cast):
        return node.inputs[0].type.is_float and node.outputs[0].type.is_float
    if getattr(node.op, "only_moves", False) or getattr(node.op, "stops_gradient", False):
        return True
    return isinstance(node.op, _VIEWS) or node.op == Elementwise("positive")


def split_views(x: Variable) -> tuple[Variable, Callable[[Variable], Variable]]:
    """The variable whose elements `x` only rearranges, and a function that rearranges another alike."""
    views: list[Node] = []
    while x.owner is not None and _only_moves(x.owner):
        views.append(x.owner)
        x = x.owner.inputs[0]

    def redo(other: Variable) -> Variable:
        for node in reversed(views):
            other = node.op(other, *node.inputs[1:])
        return other

    return x, redo


def _through_views(x: Variable, find: Finder, plain: Finder, joins: int = _DEEPEST_JOIN) -> Variable | None:
    """An elementwise function of `x`, if `find` has a stable form of it for what `x` rearranges."""
    base, redo = split_views(x)
    node = base.owner
    if node is None or not (isinstance(node.op, Concatenate) or node.op.lazy or _operands(base, "switch")):
        if node is not None and node.op.inner_outputs:
            result = node.op.map_output(base, lambda row: _through_views(row, find, plain, joins), plain)
        else:
            result = find(base)
        return None if result is None else redo(result)
    first = 0 if isinstance(node.op, Concatenate) else 1
    # A lazy node has a run of inputs for each branch, with one for each output.
    parts = node.inputs[first + base.index :: len(node.outputs)] if joins else ()
    found = [_through_views(part, find, plain, joins - 1) for part in parts]
    if all(result is None for result in found):
        return None
    results = [plain(part) if result is None else result for part, result in zip(parts, found, strict=True)]
    complete = [result for result in results if result is not None]
    if len(complete) != len(parts):
        return None
    op: Any = node.op
    if op.lazy:
        return redo(op.choose(node.inputs[0], complete[:1], complete[1:])[0])
    return redo(op(*node.inputs[:first], *complete))


def _operands(x: Variable, function: str) -> Sequence[Variable]:
    """The operands of `x` if it is that elementwise function, else none."""
    node = x.owner
    return node.inputs if node and isinstance(node.op, Elementwise) and node.op.function == function else ()


def _exponent(x: Variable) -> Variable | None:
    """`a`, if `x` is `exp(a)`."""
    return _through_views(x, lambda base: next(iter(_operands(base, "exp")), None), lambda part: None)


def _beside_one(x: Variable) -> Variable | None:
    """`a`, if `x` is `1 + a`."""
    terms = [term for term in _operands(x, "add") if term.known != 1]
    return terms[0] if len(terms) == 1 else None


def _exponent_beside_one(x: Variable) -> Variable | None:
    """`a`, if `x` is `1 + exp(a)`."""
    term = _beside_one(x)
    return None if term is None else _exponent(term)


def _logit(x: Variable) -> Variable | None:
    """`a`, if `x` is `sigmoid(a)`, also when that is written out as `1 / (1 + exp(-a))`."""
    match _operands(x, "sigmoid"), _operands(x, "reciprocal"), _operands(x, "divide"):
        case [argument], _, _:
            return argument
        case _, [denominator], _:
            exponent = _exponent_beside_one(denominator)
        case _, _, [numerator, denominator] if numerator.known == 1:
            exponent = _exponent_beside_one(denominator)
        case _:
            return None
    return None if exponent is None else -exponent


def _log_of_term(x: Variable) -> Variable | None:
    """The logarithm of an exponential, or of a sum of them over other axes."""
    if x.owner is not None and isinstance(x.owner.op, Reduce):
        return _log_of_sum(x)
    return next(iter(_operands(x, "exp")), None)


def _log_of_sum(x: Variable) -> Variable | None:
    if x.owner is not None and isinstance(x.owner.op, Reduce) and x.owner.op.kind == "sum":
        exponent = _through_views(x.owner.inputs[0], _log_of_term, lambda part: None)
        return None if exponent is None else LogSumExp(x.owner.op.axes)(exponent)
    if (exponent := _exponent_beside_one(x)) is not None:
        return softplus(exponent)
    exponents = [exponent for term in _operands(x, "add") if (exponent := _exponent(term)) is not None]
    return logaddexp(*exponents) if len(exponents) == 2 else None


def _log_of_quotient(x: Variable) -> Variable | None:
    """A softmax that is written out, or the mean of exponentials."""
    if not (operands := _operands(x, "divide")):
        return None
    numerator, denominator = operands
    if (exponent := _exponent(numerator)) is not None:
        normalizer = _through_views(denominator, _log_of_sum, log)
        return None if normalizer is None else exponent - normalizer
    cast = denominator.owner if denominator.owner and isinstance(denominator.owner.op, Cast) else None
    is_count = cast is not None and cast.inputs[0].type.dtype == "int64" and not denominator.ndim
    if not is_count and not (denominator.known or 0) > 0:
        return None
    total = _through_views(numerator, _log_of_sum, log)
    return None if total is None else total - log(denominator)


def _log_of_tail(x: Variable) -> Variable | None:
    """The logarithm of `erfc`, also once that is multiplied or divided by a positive number."""
    if argument := _operands(x, "erfc"):
        return log_erfc(argument[0])
    factors, quotient = _operands(x, "multiply"), _operands(x, "divide")
    for tail, number in [pair for pair in (factors, factors[::-1], quotient) if pair]:
        if (number.known or 0) > 0 and (argument := _operands(tail, "erfc")):
            return log_erfc(argument[0]) + (-log(number) if quotient else log(number))
    return None


def _log_of(x: Variable) -> Variable | None:
    if (tail := _log_of_tail(x)) is not None:
        return tail
    if x.owner is not None and isinstance(x.owner.op, Softmax) and not x.owner.op.or_zero:
        return LogSoftmax(x.owner.op.axes)(*x.owner.inputs)
    if (logit := _logit(x)) is not None:
        return log_sigmoid(logit)
    if (operands := _operands(x, "subtract")) and operands[0].known == 1:
        return stable_log_complement(operands[1])
    if (term := _beside_one(x)) is not None:
        return _stable_log1p(term)
    total = _log_of_sum(x)
    return _log_of_quotient(x) if total is None else total


def _log_complement_of(x: Variable) -> Variable | None:
    logit = _logit(x)
    return None if logit is None else -softplus(logit)


def _stable_log1p(x: Variable) -> Variable | None:
    if negated := _operands(x, "negative"):
        return stable_log_complement(negated[0])
    exponent = _exponent(x)
    return None if exponent is None else softplus(exponent)


def stable_log(x: Variable) -> Variable | None:
    """`log(x)` in a stable form, if `x` is a softmax, a sigmoid, its complement or a sum of exponentials."""
    return _through_views(x, _log_of, log)


def stable_log_complement(x: Variable) -> Variable | None:
    """`log(1 - x)` in a stable form, if `x` is a sigmoid."""
    return _through_views(x, _log_complement_of, lambda part: log1p(-part))


def stabilize_log(result: Variable) -> Variable | None:
    """`log(softmax)`, `log(sigmoid)`, `log(1 - sigmoid)` and `log(sum(exp))`."""
    for function, scale in (("log", None), ("log2", LOG_2), ("log10", LOG_10)):
        if (operands := _operands(result, function)) and (natural := stable_log(operands[0])) is not None:
            return natural if scale is None else natural / scale
    return None


def stabilize_log1p(result: Variable) -> Variable | None:
    """`log1p(-sigmoid)` and `log1p(exp)`."""
    operands = _operands(result, "log1p")
    return _stable_log1p(operands[0]) if operands else None


def stabilize_erf(result: Variable) -> Variable | None:
    """`1 + erf(x)` and `1 - erf(x)`, which cancel in the tails."""
    if (term := _beside_one(result)) is not None and (argument := _operands(term, "erf")):
        return erfc(-argument[0])
    operands = _operands(result, "subtract")
    argument = _operands(operands[1], "erf") if operands and operands[0].known == 1 else ()
    return erfc(argument[0]) if argument else None


def log_argument(result: Variable) -> tuple[Variable, Finder] | None:
    """For `log(x)` or `log(1 - x)`: `x`, and the finder of that logarithm's stable form."""
    complemented: Sequence[Variable] = ()
    if operands := _operands(result, "log"):
        difference = _operands(operands[0], "subtract")
        complemented = difference[1:] if difference and difference[0].known == 1 else ()
    elif negated := _operands(result, "log1p"):
        complemented = _operands(negated[0], "negative")
    if not (complemented or operands):
        return None
    return (complemented[0], stable_log_complement) if complemented else (operands[0], stable_log)


def stabilize_log_in_loop(result: Variable) -> Variable | None:
    """The same logarithms in the step of a loop, of what is made outside it."""
    outputs = result.owner.op.with_logs_outside(result.owner) if result.owner else ()
    return outputs[result.index] if outputs else None


STABILIZING = [
    Rewrite(rule.__name__, rule)
    for rule in (stabilize_erf, stabilize_log, stabilize_log1p, stabilize_log_in_loop)
]
