"""Elementwise functions as branch-free scalar expressions, for float32 and float64.

Each is within 4 ulp over its range, subnormal results included, and gives NumPy's or SciPy's NaN,
infinities and signed zeros. The exceptions are listed in `gamma_function.py`; and
`logaddexp`, like NumPy's, loses digits where its result is near zero.
"""

from labgraph.tensor.formulas.error_function import erf, erfc, erfcx, erfinv
from labgraph.tensor.formulas.exponential import exp, exp2, expm1, sigmoid, tanh
from labgraph.tensor.formulas.gamma_function import digamma, gamma, gammaln, polygamma
from labgraph.tensor.formulas.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh
from labgraph.tensor.formulas.logarithm import log, log1p, log2, log10, logaddexp, softplus
from labgraph.tensor.formulas.powers import cbrt, fmod, hypot, power
from labgraph.tensor.formulas.trigonometric import arccos, arcsin, arctan, arctan2, cos, sin, tan

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "cos",
    "cosh",
    "digamma",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "fmod",
    "gamma",
    "gammaln",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "polygamma",
    "power",
    "sigmoid",
    "sin",
    "sinh",
    "softplus",
    "tan",
    "tanh",
]
