"""What each function means, twice: by NumPy and SciPy in float64, and by mpmath.

The float64 forms also give the special values. The mpmath forms see only finite inputs whose
result is finite.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from mpmath import mp
from numpy.typing import NDArray
from scipy import special

Floats: TypeAlias = NDArray[Any]

GELU_CUBIC = "0.044715"
LN2_ERROR = 2.3190468138462996e-17  # log 2, less its nearest float64


@dataclass(frozen=True)
class Definition:
    in_float64: Callable[[Floats], Floats]
    in_mpmath: Callable[[Any], Any]
    float32_bound: float = 1.0
    float64_bound: float = 1.0


def _settled(x: Any, limit: float) -> Any:
    """Beyond the limit no float can tell the difference, and mpmath would be slow or overflow."""
    return min(max(x, -limit), limit)


def _ndtr(x: Any) -> Any:
    return mp.ncdf(_settled(x, 100))


def _log_ndtr(x: Any) -> Any:
    if x < -1e20:  # the asymptotic series' next term is below 1e-80 of this
        return -x * x / 2 - mp.log(-x * mp.sqrt(2 * mp.pi))
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-_ndtr(-x))


def _log_ndtr_in_float64(x: Floats) -> Floats:
    """SciPy's overflows one float too soon."""
    return np.where(x < -1e100, -x / 2 * x, special.log_ndtr(x))


def _ndtri(p: Any) -> Any:
    """One Newton step squares the error of SciPy's value, whatever it is."""
    q = min(p, 1 - p)
    x = mp.mpf(
        float(special.ndtri(float(q)) if q > 1e-300 else special.ndtri_exp(float(mp.log(q))))
    )
    x -= (mp.ncdf(x) - q) / mp.npdf(x)
    return x if p < 0.5 else -x


def _erfinv(x: Any) -> Any:
    if abs(x) > 0.5:
        return _ndtri((1 + x) / 2) / mp.sqrt(2)
    y = mp.mpf(float(special.erfinv(float(x))))
    return y - (mp.erf(y) - x) * mp.exp(y * y) * mp.sqrt(mp.pi) / 2


def _ndtri_exp(x: Any) -> Any:
    if x > -0.5:
        return -_ndtri(-mp.expm1(x))
    if x > -100:
        return _ndtri(mp.exp(x))
    y = -mp.sqrt(-2 * x)
    for _ in range(8):  # Newton's method, with a slope that is good to 1e-5
        y += (_log_ndtr(y) - x) / (y + 1 / y - 2 / y**3)
    return y


def _ndtri_exp_in_float64(x: Floats) -> Floats:
    """SciPy's loses its relative accuracy where it crosses zero."""
    central = np.sqrt(2) * special.erfinv(np.expm1(x + np.log(2) + LN2_ERROR))
    values: Floats = np.where(abs(x + np.log(2)) < 0.1, central, special.ndtri_exp(x))
    return values


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-_settled(x, 5000)))


def _softplus(x: Any) -> Any:
    return max(x, 0) + mp.log1p(mp.exp(-abs(_settled(x, 5000))))


def _gelu_tanh_gate(x: Any) -> Any:
    return _sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf(GELU_CUBIC) * x**3))


def _gelu_tanh_gate_in_float64(x: Floats) -> Floats:
    gate: Floats = special.expit(np.sqrt(8 / np.pi) * (x + float(GELU_CUBIC) * x * x * x))
    return gate


def _activation(in_float64: Callable[[Floats], Floats], gate: Callable[[Any], Any]) -> Definition:
    """x gate(x), and its limit at -inf."""
    return Definition(lambda x: np.maximum(x, -1e300) * in_float64(x), lambda x: x * gate(x), 2, 4)


DEFINITIONS = {
    "acosh": Definition(np.arccosh, mp.acosh),
    "ndtri": Definition(special.ndtri, _ndtri, 1, 2),
    "ndtr": Definition(special.ndtr, _ndtr, 1, 2),
    "exp": Definition(np.exp, lambda x: mp.exp(_settled(x, 5000))),
    "expm1": Definition(np.expm1, lambda x: mp.expm1(_settled(x, 5000))),
    "log": Definition(np.log, mp.log),
    "log2": Definition(np.log2, lambda x: mp.log(x, 2)),
    "log1p": Definition(np.log1p, mp.log1p),
    "tanh": Definition(np.tanh, lambda x: mp.tanh(_settled(x, 100))),
    "asinh": Definition(np.arcsinh, mp.asinh),
    "atanh": Definition(np.arctanh, mp.atanh),
    "sin": Definition(np.sin, mp.sin),
    "cos": Definition(np.cos, mp.cos),
    "sigmoid": Definition(special.expit, _sigmoid, 1, 2),
    "gelu": _activation(special.ndtr, _ndtr),
    "gelu_tanh": _activation(_gelu_tanh_gate_in_float64, _gelu_tanh_gate),
    "silu": _activation(special.expit, _sigmoid),
    "softplus": Definition(lambda x: np.logaddexp(0, x), _softplus),
    "erf": Definition(special.erf, lambda x: mp.erf(_settled(x, 100)), 1, 2),
    "erfc": Definition(special.erfc, lambda x: mp.erfc(_settled(x, 100)), 1, 2),
    "erfinv": Definition(special.erfinv, _erfinv, 1, 2),
    "erfcinv": Definition(
        # SciPy halves its argument, and so loses the least subnormal.
        lambda x: special.erfcinv(np.where(x == 5e-324, 1e-323, x)) + 0.0,
        lambda x: -_ndtri(x / 2) / mp.sqrt(2),
        1,
        2,
    ),
    "log_ndtr": Definition(_log_ndtr_in_float64, _log_ndtr, 1, 2),
    "ndtri_exp": Definition(_ndtri_exp_in_float64, _ndtri_exp, 1, 2),
}
