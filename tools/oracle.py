"""Exact values of acosh, ndtri and ndtr, and errors measured against them.

An error is |result - exact| in units in the last place (ULP) of the exact value, so a correctly
rounded result is within 0.5. Where the exact value is NaN or infinite the error is 0 or infinite.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from mpmath import mp
from numpy.typing import NDArray
from scipy import special

Floats: TypeAlias = NDArray[Any]

BOUNDS = {
    "acosh": {"float16": 0.5, "bfloat16": 0.5, "float32": 1.0, "float64": 1.0},
    "ndtri": {"float16": 0.5, "bfloat16": 0.5, "float32": 1.0, "float64": 2.0},
    "ndtr": {"float16": 0.5, "bfloat16": 0.5, "float32": 1.0, "float64": 2.0},
}
WORKING_BITS = 140  # ndtri next to 1/2 loses 54 of them to cancellation
EXPONENT_BITS = 0x7FF << 52


def _precise_ndtri(p: float) -> Any:
    """One Newton step squares the error of SciPy's value, whatever it is."""
    q = min(p, 1 - p)
    x = mp.mpf(float(special.ndtri(q)))
    x -= (mp.ncdf(x) - q) / mp.npdf(x)
    return x if p < 0.5 else -x


def _precise_ndtr(x: float) -> Any:
    return mp.ncdf(min(max(x, -100.0), 100.0))  # beyond, no float can tell the difference


IN_FLOAT64: dict[str, Callable[[Floats], Floats]] = {
    "acosh": np.arccosh,
    "ndtri": special.ndtri,
    "ndtr": special.ndtr,
}
IN_MPMATH: dict[str, Callable[[float], Any]] = {
    "acosh": mp.acosh,
    "ndtri": _precise_ndtri,
    "ndtr": _precise_ndtr,
}


@dataclass(frozen=True)
class Exact:
    """Exact values, each `near + rest * ulp`."""

    near: Floats
    ulp: Floats
    rest: Floats | float = 0.0

    @np.errstate(all="ignore")
    def errors(self, results: Floats) -> Floats:
        errors: Floats = results.astype(np.float64) - self.near
        errors /= self.ulp
        errors -= self.rest
        np.abs(errors, out=errors)
        undefined = np.isnan(errors)
        if undefined.any():
            same = (results == self.near) | (np.isnan(results) & np.isnan(self.near))
            errors[undefined] = np.where(same[undefined], 0, np.inf)
        return errors


def _ulp(values: Floats, dtype: np.dtype[Any]) -> Floats:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    binade = (values.view(np.int64) & EXPONENT_BITS).view(np.float64)
    spacing: Floats = np.maximum(binade, float(info.smallest_normal)) * float(info.eps)
    return spacing


def from_precise(values: list[Any], dtype: np.dtype[Any]) -> Exact:
    """Exact values from mpmath numbers, for results of `dtype`."""
    near = np.array([float(value) for value in values])
    rounded_up = [abs(n) > abs(value) for n, value in zip(near.tolist(), values, strict=True)]
    ulp = _ulp(np.where(rounded_up, np.nextafter(near, 0), near), dtype)
    rest = [float((v - n) / u) for v, n, u in zip(values, near.tolist(), ulp.tolist(), strict=True)]
    return Exact(near, ulp, np.array(rest))


@np.errstate(all="ignore")
def exact(function: str, x: Floats) -> Exact:
    """mpmath judges float64. NumPy and SciPy in float64 judge the rest, to 1e-6 ULP."""
    near = IN_FLOAT64[function](x.astype(np.float64))
    if x.dtype != np.float64:
        return Exact(near, _ulp(near, x.dtype))
    with mp.workprec(WORKING_BITS):
        values = [
            IN_MPMATH[function](value) if np.isfinite(rough) else mp.mpf(rough)
            for value, rough in zip(x.tolist(), near.tolist(), strict=True)
        ]
        return from_precise(values, x.dtype)
