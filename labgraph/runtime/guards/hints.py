"""One sentence on the likely cause of a report, and what to do about it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from labgraph.graph.types import Array
from labgraph.runtime import latest
from labgraph.runtime.guards.report import Report
from labgraph.tensor.shared import Shared

MARGIN = " " * len("  Hint: ")
GROWTH = 100.0  # a factor that counts as growing
HUGE_WEIGHT = 1e4
REMEDY = "Lower the learning rate or clip the gradients"
ROUNDING = (
    "NumPy's replay of this call stayed finite, so some value on the way to this update is within rounding "
    "of overflow or of a pole. lg.NanGuardMode() shows big values sooner."
)
UNREPLAYED = (
    "skipped calls are too frequent to replay each, so this is only where the value arrived. "
    "A function with guard=True, given this report's inputs, finds where it was born."
)
TOO_LARGE = (
    "there is too little memory to replay this call, so this is only where the value arrived. "
    "A smaller part of this report's inputs may show where it was born."
)
LOGARITHMS = ("log", "log2", "log10", "log1p")
DIVISIONS = ("divide", "reciprocal", "floor_divide", "remainder")
FACTORISATIONS = ("cholesky", "solve", "inv", "slogdet", "signlogdet", "solvetriangular", "solve_triangular")


def hint(report: Report, shared: Mapping[Shared, Array]) -> str:
    """The operation's own trouble, and any growth that led to it."""
    if report.phase == "input":
        return _input_hint(report, shared)
    growth = _growing_weights(shared) or _growing_state(report)
    return f"{_operation_hint(report)}\n{MARGIN}{growth}" if growth else _operation_hint(report)


def _input_hint(report: Report, shared: Mapping[Shared, Array]) -> str:
    if isinstance(report.variable, Shared):
        return _growing_weights(shared) or "it was so before this call. Check its initial value, or rewind."
    if report.kind == "big":
        return "the data is this large. Standardise it, or raise NanGuardMode's big=."
    return "the data holds NaN or inf. Clean it, or mask it with T.switch(T.isfinite(x), x, 0)."


def _operation_hint(report: Report) -> str:
    op, operands = report.op, [float(operand) for operand in report.operands]
    first = operands[0] if operands else np.nan
    has_zero = 0 in operands[-1:] and report.inner_op in DIVISIONS
    if report.phase == "backward" and (has_zero or (report.inner_op == "power" and first == 0)):
        return f"the derivative of {op} is infinite here. Add a small epsilon to its operand."
    if report.phase != "backward" and op in LOGARITHMS and report.kind != "big":
        what = "zero" if report.kind == "inf" else "a negative number"
        return f"log of {what}. Use T.log_softmax or T.softplus on the logits, or clip the operand."
    if has_zero:
        return "division by zero. Add a small epsilon to the denominator."
    if op in ("sqrt", "power") and report.kind == "nan" and first < 0:
        return f"{op} of a negative number. Keep the operand positive, with T.softplus or T.maximum."
    if op in FACTORISATIONS:
        return "the matrix is singular or not positive definite. Add a small multiple of the identity."
    if report.kind == "nan" and np.isinf(operands).any():
        return (
            f"{report.inner_op} of an infinity has no value. Use a finite mask, or discard it with T.switch."
        )
    if report.kind == "nan" and np.isnan(operands).any():
        return "a constant holds NaN. Discard it with T.switch before computing with it."
    if report.kind == "nan":
        return f"the operand is outside the domain of {op}. Clip it, or discard it with T.switch."
    cause = "overflow" if report.kind == "inf" else "on the way to overflow"
    if op in ("exp", "exp2", "expm1", "cosh", "sinh"):
        return f"{cause} in {op}. Use T.logsumexp, T.softmax or T.softplus, or clip the operand."
    if report.phase == "backward":
        return f"{cause}: the gradient is exploding. Clip it, or shorten the scan with truncate_gradient."
    return f"{cause}. Scale the operands down."


def _growing_weights(shared: Mapping[Shared, Array]) -> str:
    sizes = {
        variable: float(np.abs(value[np.isfinite(value)]).max(initial=0))
        for variable, value in shared.items()
        if variable.type.is_float
    }
    monitor = latest.last_monitor
    if monitor is not None and monitor.state != "closed":
        for variable, size in sorted(sizes.items(), key=lambda item: -item[1]):
            calls, values = monitor.magnitudes(variable)
            # An optimiser's state starts at nothing, so the level is that of the first calls together.
            level = max(float(np.median(values[:10])), 1.0) if len(values) > 10 else 1.0
            calm = np.flatnonzero(values <= 2 * level)
            if size > GROWTH * level and calm.size:
                since = int(calls[calm[-1]])
                return (
                    f"{variable.name} has been growing since call {since}, from {values[calm[-1]]:.3g} to "
                    f"{size:.3g}.\n{MARGIN}Go back with lg.last_monitor.rewind({since}).\n{MARGIN}{REMEDY}."
                )
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if largest is not None and sizes[largest] > HUGE_WEIGHT:
        state = f"{largest.name} already holds {sizes[largest]:.3g}"
        return f"{state}, and may have been growing for many calls.\n{MARGIN}{REMEDY}."
    return ""


def _growing_state(report: Report) -> str:
    for name, magnitudes in report.states.items():
        finite = magnitudes[np.isfinite(magnitudes)]
        if finite.size > 1 and finite.max() > GROWTH**2 * max(finite.min(), 1.0):
            return f"State {name} grows to {finite.max():.3g} over the steps, so the recurrence is unstable."
    return ""
