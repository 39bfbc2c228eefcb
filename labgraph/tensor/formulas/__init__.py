"""Elementwise functions as scalar expressions."""

from labgraph.graph.scalar import Scalar, call, select


def exp(x: Scalar) -> Scalar:
    return call("exp", x)


def exp2(x: Scalar) -> Scalar:
    return call("exp2", x)


def expm1(x: Scalar) -> Scalar:
    return call("expm1", x)


def log(x: Scalar) -> Scalar:
    return call("log", x)


def log2(x: Scalar) -> Scalar:
    return call("log2", x)


def log10(x: Scalar) -> Scalar:
    return call("log10", x)


def log1p(x: Scalar) -> Scalar:
    return call("log1p", x)


def tanh(x: Scalar) -> Scalar:
    return call("tanh", x)


def sin(x: Scalar) -> Scalar:
    return call("sin", x)


def cos(x: Scalar) -> Scalar:
    return call("cos", x)


def tan(x: Scalar) -> Scalar:
    return call("tan", x)


def sinh(x: Scalar) -> Scalar:
    return call("sinh", x)


def cosh(x: Scalar) -> Scalar:
    return call("cosh", x)


def cbrt(x: Scalar) -> Scalar:
    return call("cbrt", x)


def erf(x: Scalar) -> Scalar:
    return call("erf", x)


def erfc(x: Scalar) -> Scalar:
    return call("erfc", x)


def arcsin(x: Scalar) -> Scalar:
    return call("asin", x)


def arccos(x: Scalar) -> Scalar:
    return call("acos", x)


def arctan(x: Scalar) -> Scalar:
    return call("atan", x)


def arcsinh(x: Scalar) -> Scalar:
    return call("asinh", x)


def arccosh(x: Scalar) -> Scalar:
    return call("acosh", x)


def arctanh(x: Scalar) -> Scalar:
    return call("atanh", x)


def gamma(x: Scalar) -> Scalar:
    return call("tgamma", x)


def gammaln(x: Scalar) -> Scalar:
    return call("lgamma", x)


def arctan2(x: Scalar, y: Scalar) -> Scalar:
    return call("atan2", x, y)


def power(x: Scalar, y: Scalar) -> Scalar:
    return call("pow", x, y)


def hypot(x: Scalar, y: Scalar) -> Scalar:
    return call("hypot", x, y)


def fmod(x: Scalar, y: Scalar) -> Scalar:
    return call("fmod", x, y)


def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + exp(-x))


def softplus(x: Scalar) -> Scalar:
    return select(x < 0, 0, x) + log1p(exp(-abs(x)))


def logaddexp(x: Scalar, y: Scalar) -> Scalar:
    return select(x < y, y, x) + log1p(exp(-abs(x - y)))


def erfcx(x: Scalar) -> Scalar:
    return exp(x * x) * erfc(x)


def erfinv(x: Scalar) -> Scalar:
    raise NotImplementedError


def digamma(x: Scalar) -> Scalar:
    raise NotImplementedError


def polygamma(n: int, x: Scalar) -> Scalar:
    raise NotImplementedError
