"""Exact values of the elementwise functions, and errors measured against them.

An error is |result - exact| in units in the last place (ULP) of the exact value, so a correctly
rounded result is within 0.5. Where the exact value is NaN or overflows the error is 0 or infinite.
"""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from mpmath import mp

from tools.definitions import DEFINITIONS, Floats

BOUNDS = {
    name: {"float16": 0.5, "bfloat16": 0.5, "float32": f.float32_bound, "float64": f.float64_bound}
    for name, f in DEFINITIONS.items()
}
WORKING_BITS = 140  # ndtri next to 1/2 loses 54 of them to cancellation
TIE_BITS = 400  # enough to see which side of a tie any 16-bit input's result lies on
EXPONENT_BITS = 0x7FF << 52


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


def ulp_of(values: Floats, dtype: np.dtype[Any]) -> Floats:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    binade = (values.view(np.int64) & EXPONENT_BITS).view(np.float64)
    spacing: Floats = np.maximum(binade, float(info.smallest_normal)) * float(info.eps)
    return spacing


def from_precise(values: list[Any], dtype: np.dtype[Any]) -> Exact:
    """Exact values from mpmath numbers, for results of `dtype`."""
    near = np.array([float(value) for value in values])
    rounded_up = [abs(n) > abs(value) for n, value in zip(near.tolist(), values, strict=True)]
    ulp = ulp_of(np.where(rounded_up, np.nextafter(near, 0), near), dtype)
    rest = [float((v - n) / u) for v, n, u in zip(values, near.tolist(), ulp.tolist(), strict=True)]
    return Exact(near, ulp, np.array(rest))


@np.errstate(all="ignore")
def in_float64(function: str, x: Floats, dtype: np.dtype[Any]) -> Floats:
    """The function's values, but infinite where they would overflow `dtype`."""
    return _overflowing(DEFINITIONS[function].in_float64(x.astype(np.float64)), dtype)


def _overflowing(near: Floats, dtype: np.dtype[Any]) -> Floats:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    overflow = float(info.max) + 2.0 ** (info.maxexp - info.nmant - 2)
    return np.where(abs(near) >= overflow, near * np.inf, near)


def _in_mpmath(function: str, x: Floats) -> list[Any]:
    rough = in_float64(function, x, x.dtype)
    return [
        DEFINITIONS[function].in_mpmath(mp.mpf(value))
        if np.isfinite(near) and np.isfinite(value)
        else mp.mpf(near)
        for value, near in zip(x.astype(np.float64).tolist(), rough.tolist(), strict=True)
    ]


@np.errstate(all="ignore")
def exact(function: str, x: Floats) -> Exact:
    """mpmath judges float64. NumPy and SciPy in float64 judge the rest, to 1e-6 ULP."""
    if x.dtype == np.float64:
        with mp.workprec(WORKING_BITS):
            return from_precise(_in_mpmath(function, x), x.dtype)
    near = in_float64(function, x, x.dtype)
    ulp = ulp_of(near, x.dtype)
    if x.itemsize == 2:
        # Where float64 is too close to a tie to judge, move 1e-6 ULP to the side that is right.
        ties = np.flatnonzero(abs(near / ulp % 1 - 0.5) < 1e-6)
        middles = (np.floor(near[ties] / ulp[ties]) + 0.5) * ulp[ties]
        with mp.workprec(TIE_BITS):
            values = zip(_in_mpmath(function, x[ties]), middles.tolist(), strict=True)
            sides = np.array([float(mp.sign(value - middle)) for value, middle in values])
        near[ties] = middles + 1e-6 * sides * ulp[ties]
    return Exact(near, ulp)


@np.errstate(all="ignore")
def exact_power(x: Floats, y: Floats) -> Exact:
    """mpmath judges float64, and NumPy in float64 the rest."""
    near = _overflowing(np.power(x.astype(np.float64), y.astype(np.float64)), x.dtype)
    if x.dtype != np.float64:
        return Exact(near, ulp_of(near, x.dtype))
    is_plain = np.isfinite(near) & np.isfinite(x) & np.isfinite(y) & (near != 0)
    with mp.workprec(WORKING_BITS):
        triples = zip(x.tolist(), y.tolist(), near.tolist(), is_plain, strict=True)
        values = [mp.power(a, b) if plain else mp.mpf(rough) for a, b, rough, plain in triples]
        return from_precise(values, x.dtype)
