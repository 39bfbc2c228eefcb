"""Fit the formulas' polynomials: `python -m tests.formulas.fit` rewrites `formulas/coefficients.py`.

Each is the polynomial of least degree whose weighted error stays within a fraction of the dtype's
rounding error. Coefficients are rounded one at a time, and the rest refitted to make up for it.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

TARGET = Path(__file__).parents[2] / "labgraph/tensor/formulas/coefficients.py"
POINTS = 240
BOTH = ("float32", "float64")


@dataclass
class Fit:
    """`function` on an interval. The error is `weight` times the absolute one, or else the relative one."""

    function: Callable
    low: float
    high: float
    fixed: tuple[float, ...] = ()
    weight: Callable | None = None
    tolerance: float = 0.5
    dtypes: tuple[str, ...] = BOTH


def of_square(function):
    return lambda z: function(mp.sqrt(z))


def over_argument(function):
    return of_square(lambda r: function(r) / r)


def log_tail(z, skip=1):
    """What follows the first `skip` terms of 2 artanh(s) / s, over z ** skip, where z = s ** 2."""
    series = 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)
    return (series - sum(2 * z**k / (2 * k + 1) for k in range(skip))) / z**skip


def erfcx_ratio(q):
    a = 3 * (1 + q) / (1 - q)
    return (a + 0.5) * mp.erfc(a) * mp.exp(a * a) - 0.5


def erfinv_ratio(w):
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_rest(x):
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def digamma_ratio(t):
    return mp.digamma(t + 2) * (t + 2) / (t + 2 - DIGAMMA_ROOT)


def digamma_tail(x):
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) * x * x


mp.mp.dps = 60
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
HALF = 0.3467  # half of log(2), and room for rounding
QUARTER_TURN = 0.795**2
LOG = 0.1716**2


def fits(dtype):
    erf_end, floor = {"float32": (4, 1e-5), "float64": (6, 1e-14)}[dtype]
    double = ("float64",)
    return {
        "exp": Fit(mp.exp, -2 * HALF, 2 * HALF, (1, 1)),
        "exp_tail": Fit(lambda r: (mp.expm1(r) - r) / r**2, -HALF, HALF, (0.5,), lambda r: r * r, 0.1),
        "expm1": Fit(lambda r: mp.expm1(r) / r, -HALF, 2 * HALF, (1,)),
        "tanh": Fit(of_square(lambda r: r * mp.coth(r) / 2), 0, (HALF / 2) ** 2, (0.5,)),
        "sigmoid": Fit(of_square(lambda r: r * mp.coth(r / 2) / 2), 0, HALF**2, (1,)),
        "sinh": Fit(over_argument(mp.sinh), 0, 1, (1,)),
        "log": Fit(log_tail, 0, LOG, weight=lambda z: z / 2),
        "log_wide": Fit(log_tail, 0, 1 / 9, weight=lambda z: z / 2),
        "log_tail": Fit(lambda z: log_tail(z, 2), 0, LOG, weight=lambda z: z * z / 2, tolerance=2e-4),
        "sin": Fit(over_argument(mp.sin), 0, QUARTER_TURN, (1,)),
        "cos": Fit(of_square(mp.cos), 0, QUARTER_TURN, (1, -0.5)),
        "cot": Fit(of_square(lambda r: r * mp.cot(r)), 0, QUARTER_TURN, (1,)),
        "arcsin": Fit(
            lambda z: (over_argument(mp.asin)(z) - 1) / z, 0, 0.25, weight=lambda z: z, tolerance=0.2
        ),
        "arctan": Fit(over_argument(mp.atan), 0, 1, (1,)),
        "erf_near": Fit(lambda z: over_argument(mp.erf)(z) - 1, 0, 1, weight=lambda z: 1),
        "erf_far": Fit(
            lambda t: mp.log(mp.erfc(1 + t)), 0, erf_end - 1, weight=lambda t: mp.erfc(1 + t) + floor
        ),
        "erfcx": Fit(erfcx_ratio, -1, 1, weight=lambda q: 2, tolerance=0.3),
        "erfinv_near": Fit(lambda t: erfinv_ratio(t + 2), -2, 3),
        "erfinv_far": Fit(lambda t: erfinv_ratio((t + 3) ** 2), -0.765, 1),
        "erfinv_farthest": Fit(lambda t: erfinv_ratio((t + 5) ** 2), -1, 1.01, dtypes=double),
        "gammaln_near": Fit(lambda t: mp.loggamma(t + 2) / (t * (t + 1)), -1, 1),
        "gammaln_far": Fit(of_square(lambda r: stirling_rest(1 / r) / r), 0, 1 / 36, weight=mp.sqrt),
        "digamma_near": Fit(digamma_ratio, -1, 1, dtypes=double),
        "digamma_far": Fit(
            of_square(lambda r: digamma_tail(1 / r)), 0, 1 / 9, weight=lambda z: z, dtypes=double
        ),
    }


class Problem:
    """A fit on a grid. Residuals are exact, and float64 only solves for corrections to them."""

    def __init__(self, fit):
        self.domain = [fit.low, fit.high]
        self.grid = fit.low + (fit.high - fit.low) * (1 + np.polynomial.chebyshev.chebpts1(POINTS)) / 2
        self.values = [fit.function(mp.mpf(x)) for x in self.grid]
        pairs = zip(self.grid, self.values, strict=True)
        self.weights = np.array([float(fit.weight(x) if fit.weight else 1 / y) for x, y in pairs])

    def residual(self, coefficients):
        pairs = zip(self.grid, self.values, strict=True)
        return self.weights * [float(y - mp.polyval(coefficients[::-1], mp.mpf(x))) for x, y in pairs]

    def improve(self, coefficients, first):
        """Move the coefficients from `first` on towards the minimax ones, by Lawson's reweighting."""
        free = len(coefficients) - first
        columns = [Chebyshev.basis(k, self.domain)(self.grid) for k in range(free)]
        basis = np.stack(columns, axis=1) * (self.weights * self.grid**first)[:, None]
        residual, emphasis = self.residual(coefficients), np.ones(POINTS)
        for _ in range(25):
            root = np.sqrt(emphasis)
            solution = np.linalg.lstsq(basis * root[:, None], residual * root, rcond=1e-15)[0]
            emphasis = emphasis * abs(residual - basis @ solution)
            emphasis = emphasis / emphasis.max() + 1e-12
        for k, change in enumerate(Chebyshev(solution, self.domain).convert(kind=Polynomial).coef):
            coefficients[first + k] += change


def solve(fit, dtype):
    """The rounded coefficients, constant term first, and their error in units of the rounding error."""
    problem, unit = Problem(fit), float(np.finfo(dtype).eps) / 2
    coefficients = [mp.mpf(value) for value in fit.fixed]
    while True:
        coefficients.append(mp.mpf(0))
        for _ in range(2):
            problem.improve(coefficients, len(fit.fixed))
        if abs(problem.residual(coefficients)).max() < fit.tolerance * unit:
            break
    for index in range(len(fit.fixed), len(coefficients)):
        problem.improve(coefficients, index)
        coefficients[index] = mp.mpf(float(np.array(float(coefficients[index]), dtype)))
    return np.array(coefficients, float).astype(dtype), abs(problem.residual(coefficients)).max() / unit


def main():
    lines = [
        '"""Polynomial coefficients, constant term first. Written by `python -m tests.formulas.fit`."""',
        "",
        "# fmt: off",
        "COEFFICIENTS: dict[str, dict[str, tuple[float, ...]]] = {",
    ]
    for dtype in BOTH:
        lines.append(f'    "{dtype}": {{')
        for name, fit in fits(dtype).items():
            if dtype in fit.dtypes:
                coefficients, error = solve(fit, dtype)
                print(f"{dtype} {name}: degree {len(coefficients) - 1}, {error:.2g} roundings", flush=True)
                text = f'"{name}": ({", ".join(map(str, coefficients))}),'
                lines += textwrap.wrap(
                    text, 110, initial_indent=" " * 8, subsequent_indent=" " * 12, break_on_hyphens=False
                )
        lines.append("    },")
    TARGET.write_text("\n".join([*lines, "}", "# fmt: on", ""]))


if __name__ == "__main__":
    main()
