"""Turns the operands of an elementwise function into real arrays and Python floats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewise._operands.arrays import Array, as_number_array, as_real_array

_REAL_NUMBERS = (float, int, bool)
_NUMBER_KINDS = {float: "f", int: "i", bool: "b", complex: "c"}


def as_inputs(names: Sequence[str], operands: tuple[Any, ...]) -> tuple[Array | float, ...]:
    """Python numbers become floats and not arrays, because they promote differently."""
    if len(operands) < 4:  # not a comparison
        return tuple(map(_as_real, names, operands))
    a, b, rtol, atol = operands
    a, b = _as_comparand(names[0], a), _as_comparand(names[1], b)
    tolerances = _as_real(names[2], rtol), _as_real(names[3], atol)
    kinds = _kind(a), _kind(b)
    if "c" in kinds:
        # The parts are views, which the driver gathers a tile at a time.
        imaginary = [x.imag if kind == "c" else 0.0 for x, kind in zip((a, b), kinds, strict=True)]
        return _as_real(names[0], a.real), _as_real(names[1], b.real), *tolerances, *imaginary
    if kinds[0] in "biu" and kinds[1] in "biu":
        a, b = _as_integer(a), _as_integer(b)
    return _as_real(names[0], a), _as_real(names[1], b), *tolerances


def _as_real(name: str, value: Any) -> Array | float:
    return as_float(name, value) if type(value) in _REAL_NUMBERS else as_real_array(name, value)


def as_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} must be within float64's range") from None


def _as_comparand(name: str, value: Any) -> Any:
    return value if type(value) in _NUMBER_KINDS else as_number_array(name, value)


def _kind(value: Any) -> str:
    return _NUMBER_KINDS.get(type(value)) or str(value.dtype.kind)


def _as_integer(value: Any) -> Any:
    """As a float, a Python integer could lose digits before it is subtracted."""
    return np.asarray(value) if type(value) is int and -(2**63) <= value < 2**64 else value
