"""The elementary functions, the activations, and erf's family. Dtypes and `out` are as in acosh."""

from typing import Any

from tilewise._elementwise import _apply, _elementwise


@_elementwise
def exp(x: Any, /, out: Any = None) -> Any:
    """Exponential. Within 1 ULP."""
    return _apply(exp, (x,), out)


@_elementwise
def expm1(x: Any, /, out: Any = None) -> Any:
    """`exp(x) - 1`, accurate near 0. Within 1 ULP."""
    return _apply(expm1, (x,), out)


@_elementwise
def log(x: Any, /, out: Any = None) -> Any:
    """Natural logarithm. -inf at 0, and NaN below. Within 1 ULP."""
    return _apply(log, (x,), out)


@_elementwise
def log1p(x: Any, /, out: Any = None) -> Any:
    """`log(1 + x)`, accurate near 0. -inf at -1, and NaN below. Within 1 ULP."""
    return _apply(log1p, (x,), out)


@_elementwise
def tanh(x: Any, /, out: Any = None) -> Any:
    """Hyperbolic tangent. Within 1 ULP."""
    return _apply(tanh, (x,), out)


@_elementwise
def asinh(x: Any, /, out: Any = None) -> Any:
    """Inverse hyperbolic sine. Within 1 ULP."""
    return _apply(asinh, (x,), out)


@_elementwise
def atanh(x: Any, /, out: Any = None) -> Any:
    """Inverse hyperbolic tangent. Infinite at -1 and 1, and NaN beyond. Within 1 ULP."""
    return _apply(atanh, (x,), out)


@_elementwise
def sin(x: Any, /, out: Any = None) -> Any:
    """Sine of radians, however large. Within 1 ULP."""
    return _apply(sin, (x,), out)


@_elementwise
def cos(x: Any, /, out: Any = None) -> Any:
    """Cosine of radians, however large. Within 1 ULP."""
    return _apply(cos, (x,), out)


@_elementwise
def sigmoid(x: Any, /, out: Any = None) -> Any:
    """The logistic function, `1 / (1 + exp(-x))`. Within 1 ULP, or 2 in float64."""
    return _apply(sigmoid, (x,), out)


@_elementwise
def gelu(x: Any, /, out: Any = None) -> Any:
    """The Gaussian error linear unit, `x * ndtr(x)`. Within 2 ULP, or 4 in float64."""
    return _apply(gelu, (x,), out)


@_elementwise
def gelu_tanh(x: Any, /, out: Any = None) -> Any:
    """`x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`. Within 2 ULP, or 4 in float64."""
    return _apply(gelu_tanh, (x,), out)


@_elementwise
def silu(x: Any, /, out: Any = None) -> Any:
    """The sigmoid linear unit, `x * sigmoid(x)`. Within 2 ULP, or 4 in float64."""
    return _apply(silu, (x,), out)


@_elementwise
def erf(x: Any, /, out: Any = None) -> Any:
    """The error function. Within 1 ULP, or 2 in float64."""
    return _apply(erf, (x,), out)


@_elementwise
def erfc(x: Any, /, out: Any = None) -> Any:
    """`1 - erf(x)`, accurate far into its tail. Within 1 ULP, or 2 in float64."""
    return _apply(erfc, (x,), out)


@_elementwise
def erfinv(x: Any, /, out: Any = None) -> Any:
    """Inverse of `erf`. NaN outside [-1, 1]. Within 1 ULP, or 2 in float64."""
    return _apply(erfinv, (x,), out)


@_elementwise
def erfcinv(x: Any, /, out: Any = None) -> Any:
    """Inverse of `erfc`. NaN outside [0, 2]. Within 1 ULP, or 2 in float64."""
    return _apply(erfcinv, (x,), out)


@_elementwise
def log_ndtr(x: Any, /, out: Any = None) -> Any:
    """`log(ndtr(x))`, accurate in both tails. Within 1 ULP, or 2 in float64."""
    return _apply(log_ndtr, (x,), out)


@_elementwise
def ndtri_exp(x: Any, /, out: Any = None) -> Any:
    """`ndtri(exp(x))`, the inverse of `log_ndtr`. NaN above 0. Within 1 ULP, or 2 in float64."""
    return _apply(ndtri_exp, (x,), out)
